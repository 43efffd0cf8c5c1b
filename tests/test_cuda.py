from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from support import psnr, small_network, with_noise
from torch.nn.utils import parameters_to_vector

import ffdenoise
from ffdenoise.networks import FAMILIES
from ffdenoise.noise.batches import Batch
from ffdenoise.training.engine import Engine
from ffdenoise.training.feed import Feed
from ffdenoise.training.loop import train
from ffdenoise.training.presets import PRESETS
from ffdenoise.training.processes import Processes

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize(
    "options", [{"sigma": 25}, {}, *({"model": name} for name in ("real", "fast", "ridnet", "scunet"))]
)
def test_half_precision_is_within_a_hundredth_of_a_decibel(photo, options):
    noisy = with_noise(photo, 25)
    cpu, cuda = (psnr(ffdenoise.denoise(noisy, device=device, **options), photo) for device in ("cpu", "cuda"))
    assert cuda == pytest.approx(cpu, abs=0.01)


@pytest.mark.parametrize("scale", [2, 4])
def test_upscaling_matches_the_cpu(photo, scale):
    cpu, cuda = (ffdenoise.upscale(with_noise(photo, 5), scale, device=name).astype(int) for name in ("cpu", "cuda"))
    assert np.abs(cpu - cuda).max() <= 1


def test_deep_images_stay_in_float32(photo):
    noisy = with_noise(photo, 25) / 255
    np.testing.assert_allclose(*(ffdenoise.denoise(noisy, 0.1, device=name) for name in ("cpu", "cuda")), atol=1e-4)


@pytest.mark.parametrize("name", PRESETS)
def test_presets_train(name, databases, vgg, tmp_path):
    state = train(
        replace(PRESETS[name], steps=20, epochs=1, patch_size=64, vgg=str(vgg), data_dir=str(databases)),
        tmp_path,
        device="cuda",
    )
    assert np.isfinite(state.best_score)


@pytest.mark.parametrize("name", ["ffdnet-gray", "real-gray"])
def test_a_step_never_waits_for_the_device(name, databases):
    recipe, processes = replace(PRESETS[name], data_dir=str(databases)), Processes(torch.device("cuda", 0))
    with Feed(recipe, processes) as feed:
        engine, batches = Engine(FAMILIES[recipe.family](1, **recipe.network), recipe, processes), feed.stream(0)
        for mode in ["default"] * 33 + ["error"] * 16:
            torch.cuda.set_sync_debug_mode(mode)
            try:
                engine.step(next(batches), 1e-4)
            finally:
                torch.cuda.set_sync_debug_mode("default")
    assert engine.is_finite()


def test_recorded_steps_learn_what_plain_ones_do(databases):
    recipe = replace(PRESETS["fast-gray"], data_dir=str(databases), float32=True)
    changes = []
    with Feed(recipe, Processes(torch.device("cpu"))) as feed:
        batches = list(islice(feed.stream(0), 10))
    for device in map(torch.device, ("cpu", "cuda:0")):
        network = small_network("fast")
        start, engine = parameters_to_vector(network.parameters()).detach(), Engine(network, recipe, Processes(device))
        for number, batch in enumerate(batches):
            engine.step(Batch(*(part.to(device) for part in batch)), 1e-4 * number)
        changes.append(torch.cat([weight.detach().cpu().flatten() for weight in network.parameters()]) - start)
    assert (changes[0] - changes[1]).norm() < 0.1 * changes[0].norm()


def test_a_stack_in_batches_and_a_tensor_match_the_cpu(gray_photo):
    stack = np.stack([with_noise(gray_photo, 20, seed) for seed in range(6)]).astype(np.float32)
    result = ffdenoise.denoise(torch.tensor(stack[:, None], device="cuda"))
    assert result.is_cuda
    np.testing.assert_allclose(result[:, 0].cpu(), ffdenoise.denoise(stack, device="cpu"), atol=0.05)
