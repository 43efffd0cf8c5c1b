"""Every preset on a small network, and the losses that only some of them use."""

import shutil
import signal
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import pytest
import safetensors.torch
import torch
from support import SMALL, save_network, small_network

from ffdenoise.checkpoints.store import load_network, read_torch_file
from ffdenoise.cli import main
from ffdenoise.errors import InputError
from ffdenoise.networks import FAMILIES
from ffdenoise.noise.batches import reduced, reduced_noise
from ffdenoise.training import perceptual
from ffdenoise.training.adversarial import Adversary, UNetDiscriminator
from ffdenoise.training.engine import Engine
from ffdenoise.training.feed import Feed
from ffdenoise.training.loop import Interrupted, resume, train
from ffdenoise.training.objectives import build_objective
from ffdenoise.training.presets import PRESETS
from ffdenoise.training.processes import Processes


def small(name, databases, vgg, **changes):
    preset = PRESETS[name]
    # SCUNet pads every patch to 64, and VGG19 is slow, so those runs are shorter.
    sizes = {"steps": 70, "batch_size": 3} if preset.family == "scunet" else {"steps": 100, "batch_size": 12}
    if preset.adversarial:
        sizes |= {"steps": 12, "batch_size": 2, "averaging": 0.5, "critic_width": 4, "vgg": str(vgg)}
    sizes |= {"epochs": 1, "patch_size": 24, "lr": 4e-3, "data_dir": str(databases)}
    if name == "scunet":
        # It starts as the identity, which is harder to beat than random weights are.
        sizes |= {"steps": 130, "patch_size": 48}
    return replace(preset, network={**preset.network, **SMALL[preset.family]}, **sizes | changes)


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_learns_resumes_and_reloads(name, databases, vgg, tmp_path):
    recipe = small(name, databases, vgg)
    train(replace(recipe, steps=recipe.steps - 2), tmp_path)
    assert resume(tmp_path, steps=recipe.steps).step == recipe.steps
    with Feed(replace(recipe, seed=9, batch_size=5 * recipe.batch_size), Processes(torch.device("cpu"))) as feed:
        batch = next(feed.stream(0))

    @torch.no_grad()
    def loss(network):
        torch.manual_seed(1)
        return build_objective(network, recipe)(batch)[0]

    torch.manual_seed(recipe.seed)
    start = FAMILIES[recipe.family](batch.clean.shape[1], **recipe.network)
    assert loss(load_network(tmp_path / "net.pth")) < 0.99 * loss(start)


@pytest.mark.parametrize("name", ["ffdnet-gray", "bffdnet-gray", "real", "ridnet", "scunet-gan", "lfdsr"])
def test_every_objective_compiles_as_one_graph(name, databases, vgg):
    recipe = small(name, databases, vgg, batch_size=4)
    with Feed(recipe, Processes(torch.device("cpu"))) as feed:
        batch = next(feed.stream(0))
    sizes = {"depths": [0, 0, 0, 1, 0, 0, 0]} if recipe.family == "scunet" else {}
    objective = build_objective(FAMILIES[recipe.family](batch.clean.shape[1], **recipe.network | sizes), recipe).eval()
    loss, _ = torch.compile(objective, backend="aot_eager", fullgraph=True, dynamic=False)(batch)
    torch.testing.assert_close(loss, objective(batch)[0])


@pytest.mark.parametrize("name", ["scunet-gan", "lfdsr", "real"])
def test_a_broken_run_ends_as_a_whole_one(name, databases, vgg, tmp_path, monkeypatch):
    recipe, step = small(name, databases, vgg, steps=3), Engine.step
    train(recipe, tmp_path / "whole", device="cpu")
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(Engine, "step", lambda *arguments: (step(*arguments), signal.raise_signal(signal.SIGTERM)))
        train(recipe, tmp_path / "parts", device="cpu")
    resume(tmp_path / "parts", device="cpu")
    whole, parts = (read_torch_file(tmp_path / run / "ckpt.pth") for run in ("whole", "parts"))
    for key in ("state_dict", "extras"):
        torch.testing.assert_close(parts[key], whole[key], atol=0, rtol=0)


def test_the_estimator_can_be_trained_alone(databases, vgg, tmp_path):
    start = small_network("profiled", 3)
    recipe = small("real", databases, vgg, steps=3, estimator_only=True)
    train(replace(recipe, init_from=str(save_network(start, tmp_path / "start.pth"))), tmp_path / "run", device="cpu")
    trained = load_network(tmp_path / "run/net.pth").state_dict()
    changed = {name.split(".")[0] for name, tensor in start.state_dict().items() if not tensor.equal(trained[name])}
    assert changed == {"estimator"}


def test_the_papers_schedules_end_at_their_published_rates():
    for name, last in (("scunet-gaussian", 3.125e-6), ("scunet-blind", 1e-4), ("lfdsr-paper", 5e-4 / 2**9)):
        recipe = PRESETS[name]
        assert recipe.learning_rate(step=recipe.steps - 1, epoch=0, progress=1) == pytest.approx(last)


def test_flags_switch_the_ablations(databases, tmp_path, capsys):
    words = ["train", "--preset", "ridnet-gaussian", "--gray", "--data_dir", str(databases), "--log_dir", str(tmp_path)]
    assert main([*words, "--network", "colour=red"]) == 1
    assert "colour" in capsys.readouterr().err
    words += ["--steps", "1", "--patch_size", "16", "--network", "width=4", "attention=False", "shrinkage=null"]
    assert main(words) == 0
    config = load_network(tmp_path / "net.pth").config
    assert [config[key] for key in ("num_input_channels", "width", "attention", "shrinkage")] == [1, 4, False, None]


def test_the_discriminator_has_bsrgans_size():
    assert sum(parameter.numel() for parameter in UNetDiscriminator(3).parameters()) == 4_376_897


def test_one_backward_pass_gives_each_player_the_gradient_of_its_own_loss(vgg):
    torch.manual_seed(0)
    adversary, clean = Adversary(3, 4, str(vgg)).eval(), torch.rand(1, 3, 16, 16)
    estimate, judge = torch.rand(1, 3, 16, 16, requires_grad=True), adversary.discriminator
    (value := adversary(estimate, clean)).backward()
    fooling = (judge(estimate) - 1).square().mean() + adversary.perceptual(estimate, clean)
    telling = (judge(clean) - 1).square().mean() + judge(estimate).square().mean()
    torch.testing.assert_close(value, fooling)
    torch.testing.assert_close(estimate.grad, torch.autograd.grad(fooling, estimate)[0])
    torch.testing.assert_close(judge.first.weight.grad, torch.autograd.grad(telling, judge.first.weight)[0])


def test_the_perceptual_loss_taps_each_stages_last_convolution(vgg, tmp_path):
    torch.save(safetensors.torch.load_file(vgg), tmp_path / "torchvision.pth")
    loss, images = perceptual.PerceptualLoss(str(tmp_path / "torchvision.pth")), torch.rand(2, 3, 16, 16)
    assert [loss.features[index].out_channels for index in perceptual.TAPS] == [64, 128, 256, 512, 512]
    normalised = (images - loss.mean) / loss.deviation
    taps = {2: 0.1, 7: 0.1, 16: 1, 25: 1, 34: 1}
    expected = sum(
        weight * loss.features[: tap + 1](normalised).diff(dim=0).abs().mean() for tap, weight in taps.items()
    )
    torch.testing.assert_close(loss(images[:1], images[1:]), expected, rtol=1e-4, atol=0)
    torch.save({"features.0.weight": torch.zeros(1)}, tmp_path / "other.pth")
    with pytest.raises(InputError, match="does not hold VGG19"):
        perceptual.PerceptualLoss(str(tmp_path / "other.pth"))


def test_vgg19_is_downloaded_once_or_the_flag_is_named(vgg, tmp_path, monkeypatch):
    monkeypatch.setattr(perceptual.pooch, "os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            monkeypatch.setattr(perceptual, "ADDRESS", f"http://127.0.0.1:{server.server_port}/model.safetensors")
            with pytest.raises(InputError, match="--vgg"):
                perceptual.PerceptualLoss(None)
            shutil.copy(vgg, tmp_path)
            first = perceptual.PerceptualLoss(None)
            (tmp_path / vgg.name).unlink()
            assert torch.equal(perceptual.PerceptualLoss(None).features[0].weight, first.features[0].weight)
        finally:
            server.shutdown()


def test_reduced_patches_have_the_stated_noise_and_some_are_gray_or_clean():
    clean = torch.rand(300, 3, 34, 34) * 0.4 + 0.3
    batch = reduced_noise(clean, (0, 15), torch.Generator().manual_seed(0), scale=4)
    assert (batch.clean.shape[-1], batch.noisy.shape[-1]) == (32, 8)
    noise, level = batch.noisy - reduced(batch.clean, 4), batch.sigma[:, 0, 0, 0] * 255
    assert (noise / batch.sigma)[level > 5].std() == pytest.approx(1, abs=0.02)
    assert (level == 0).float().mean() == pytest.approx(0.2, abs=0.06)
    assert (batch.noisy.std(1).amax((1, 2)) == 0).float().mean() == pytest.approx(0.12, abs=0.06)


def test_lapsrn_plus_has_no_denoiser_link_or_attention():
    parts = {name for name, _ in small_network("lfdsr", **PRESETS["lapsrn-plus"].network).named_children()}
    assert parts == {"head", "features", "residual", "enlarge"}
