from dataclasses import replace

import numpy as np
import pytest
import torch
from support import psnr, with_noise

import ffdenoise
from ffdenoise.networks import FFDNet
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


def test_a_step_never_waits_for_the_device(databases):
    recipe, processes = replace(PRESETS["ffdnet-gray"], data_dir=str(databases)), Processes(torch.device("cuda", 0))
    with Feed(recipe, processes) as feed:
        engine, batches = Engine(FFDNet(1, batch_norm=False), recipe, processes), feed.stream(0)
        for mode in ("default", "default", "error"):
            torch.cuda.set_sync_debug_mode(mode)
            try:
                engine.step(next(batches), 1e-4)
            finally:
                torch.cuda.set_sync_debug_mode("default")
    assert engine.is_finite()
