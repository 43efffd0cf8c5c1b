import json
import shutil
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import torch
from support import ROOT, SMALL, psnr, save_network, small_network

import ffdenoise
from dataset import prepare_data
from ffdenoise.checkpoints.store import load_network
from ffdenoise.cli import main
from ffdenoise.errors import InputError
from ffdenoise.images import cast, read_image, write_image
from ffdenoise.networks import FAMILIES
from ffdenoise.noise.batches import mixed_noise
from ffdenoise.training.engine import Engine, has_triton, uses_bfloat16
from ffdenoise.training.loop import Interrupted, resume, train
from ffdenoise.training.recipe import Recipe
from utils import batch_psnr, svd_orthogonalization


@pytest.fixture
def recipe(databases):
    """The reference's recipe on a small network."""
    return Recipe(gray=True, network=SMALL["ffdnet"], batch_size=16, epochs=4, steps=12, data_dir=str(databases))


def load(path):
    return torch.load(path, weights_only=True)


def scores(folder):
    return [float(line.split()[-1]) for line in (folder / "log.txt").read_text().splitlines() if "validation" in line]


def singular_values(network):
    weights = [layer.weight.detach() for layer in network.modules() if isinstance(layer, torch.nn.Conv2d)]
    return torch.cat([torch.linalg.svdvals(weight.flatten(1)) for weight in weights])


def before_each_step(monkeypatch, action):
    """Have `action(number, batch)` run before each step, and give the batch."""
    step, numbers = Engine.step, iter(range(10**6))
    monkeypatch.setattr(
        Engine, "step", lambda self, batch, rate: step(self, action(next(numbers), batch) or batch, rate)
    )


def test_the_references_schedule():
    rates = [Recipe().learning_rate(step=0, epoch=epoch, progress=0) for epoch in (0, 50, 51, 60, 61, 79)]
    assert rates == pytest.approx([1e-3, 1e-3, 1e-4, 1e-4, 1e-6, 1e-6])
    assert [step for step in range(25) if Recipe(save_every=3).orthogonalizes(step=step, epoch=60)] == [0, 10, 20]
    assert not Recipe().orthogonalizes(step=0, epoch=61)


@pytest.mark.parametrize("channels", [1, 3])
def test_orthogonalization_sets_every_singular_value_to_one(channels):
    network = small_network(channels=channels, width=64)
    svd_orthogonalization(network)
    assert (singular_values(network) - 1).abs().max() < 1e-4
    assert all(parameter.is_contiguous() for parameter in network.parameters())


@pytest.mark.parametrize(("milestone", "orthogonal"), [((50, 60), True), ((0, 3), True), ((0, 2), False)])
def test_orthogonalization_stops_after_the_second_milestone(recipe, tmp_path, milestone, orthogonal):
    train(replace(recipe, milestone=milestone, orthog_every=1, lr=0.1), tmp_path, device="cpu")
    assert ((singular_values(load_network(tmp_path / "net.pth")) - 1).abs().max() < 1e-4) == orthogonal


def test_the_references_recipe_learns_and_writes_its_files(recipe, tmp_path):
    train(replace(recipe, steps=240, epochs=6), tmp_path)
    assert scores(tmp_path)[-1] > max(scores(tmp_path)[0], 20.2) + 2
    names = {path.name.split(".tfevents")[0] for path in tmp_path.iterdir()}
    assert names == {
        "net.pth",
        "ckpt.pth",
        "best.pth",
        "ckpt_e1.pth",
        "ckpt_e6.pth",
        "log.txt",
        "config.json",
        "events.out",
    }
    assert json.loads((tmp_path / "config.json").read_text())["lr"] == 1e-3
    assert load(tmp_path / "best.pth")["training"]["score"] == pytest.approx(max(scores(tmp_path)), abs=1e-3)
    events = next(tmp_path.glob("events*")).read_bytes()
    assert all(tag in events for tag in (b"loss", b"PSNR_on_validation_data", b"Learning_rate", b"0_denoised"))


@pytest.mark.parametrize(
    "changes",
    [
        {"milestone": (1, 2), "orthog_every": 2},
        {"optimizer": "muon", "noise": "mixed", "schedule": "linear", "patch_size": 20, "bfloat16": True},
        {"noise": "practical"},
    ],
)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_resuming_gives_the_unbroken_runs_weights(recipe, tmp_path, monkeypatch, changes, number):
    recipe = replace(recipe, **changes)
    train(recipe, tmp_path / "whole", device="cpu")
    before_each_step(monkeypatch, lambda step, batch: signal.raise_signal(number) if step == 4 else None)
    with pytest.raises(Interrupted):
        train(recipe, tmp_path / "parts", device="cpu")
    assert load(tmp_path / "parts/ckpt.pth")["training"]["step"] == 5
    resume(tmp_path / "parts", device="cpu")
    whole, parts = (load(tmp_path / name / "net.pth")["state_dict"] for name in ("whole", "parts"))
    torch.testing.assert_close(parts, whole, atol=0, rtol=0)


def test_resuming_keeps_the_runs_settings_unless_a_flag_changes_them(recipe, tmp_path, capsys):
    train(replace(recipe, steps=None, epochs=1, batch_size=100), tmp_path)
    steps = load(tmp_path / "ckpt.pth")["training"]["step"]
    assert main(["train", "--log-dir", str(tmp_path)]) == 1
    assert "--resume_training" in capsys.readouterr().err
    assert main(["train", "--log_dir", str(tmp_path), "--r", "--e", "2"]) == 0
    training = load(tmp_path / "ckpt.pth")["training"]
    assert (training["step"], training["recipe"]["batch_size"]) == (2 * steps, 100)
    assert main(["train", "--log_dir", str(tmp_path), "--r", "--preset", "real"]) == 1


def test_a_format_1_run_resumes_on_its_format_1_database(tmp_path):
    shutil.copytree(ROOT / "tests/data/format1", tmp_path, dirs_exist_ok=True)
    assert resume(tmp_path, steps=6, data_dir=str(tmp_path)).step == 6


@pytest.mark.parametrize("changes", [{}, {"no_orthog": True, "save_every": 1000}])
def test_a_non_finite_loss_never_reaches_a_checkpoint(recipe, tmp_path, monkeypatch, changes):
    before_each_step(monkeypatch, lambda step, batch: batch._replace(noisy=batch.noisy / 0) if step == 4 else None)
    with pytest.raises(InputError, match="not finite"):
        train(replace(recipe, checkpoint_seconds=0, **changes), tmp_path)
    assert load(tmp_path / "ckpt.pth")["training"]["step"] == 4
    assert all(
        tensor.isfinite().all() for path in tmp_path.glob("*.pth") for tensor in load(path)["state_dict"].values()
    )


def test_too_little_data_is_an_error_with_the_counts(recipe, tmp_path):
    with pytest.raises(InputError, match="holds 279 patches, fewer than one batch of 1000"):
        train(replace(recipe, batch_size=1000), tmp_path)
    with pytest.raises(InputError, match=r"0 of the 12 images .* crop of 200"):
        train(replace(recipe, patch_size=200), tmp_path)
    assert not list(tmp_path.iterdir())


def test_minutes_bring_the_schedule_to_its_end(recipe, tmp_path):
    state = train(replace(recipe, minutes=0.005, steps=10**9), tmp_path)
    assert state.seconds >= 0.3
    assert "epoch 4/4" in (tmp_path / "log.txt").read_text()


def test_fine_tuning_on_pairs_starts_from_the_checkpoint_and_learns_their_noise(image_folders, tmp_path):
    stripes = np.resize([50.0, -50.0], 96)[:, None]
    for folder in image_folders:
        for path in folder.iterdir():
            write_image(
                tmp_path / folder.name / path.name,
                cast(read_image(path) + stripes[: read_image(path).shape[1]], np.uint8),
            )
    prepare_data(
        *image_folders, 16, 8, noisy_path=tmp_path / "train", val_noisy_path=tmp_path / "val", output_dir=tmp_path
    )
    start = save_network(small_network("unet", 3), tmp_path / "start.pth")
    words = ["--data_dir", str(tmp_path), "--log_dir", str(tmp_path / "run"), "--steps", "60", "--lr", "3e-3"]
    assert main(["train", "--init_from", str(start), *words]) == 0
    assert scores(tmp_path / "run")[-1] > scores(tmp_path / "run")[0] + 3
    assert load_network(tmp_path / "run/net.pth").config == load_network(start).config


def test_kill_9_loses_only_the_time_since_the_last_save(databases, tmp_path):
    words = ["--gray", "--batch_size", "2", "--data_dir", databases, "--log_dir", tmp_path, "--checkpoint_seconds", "0"]
    with subprocess.Popen([sys.executable, ROOT / "train.py", *words]) as process:
        while process.poll() is None and not (tmp_path / "net.pth").exists():
            time.sleep(0.05)
        process.kill()
    step = load(tmp_path / "ckpt.pth")["training"]["step"]
    assert resume(tmp_path, steps=step + 1, epochs=1).step == step + 1


def test_two_gloo_processes_share_a_run(databases, tmp_path):
    start = save_network(small_network(batch_norm=False), tmp_path / "start.pth")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = ["--master-addr=127.0.0.1", f"--master-port={probe.getsockname()[1]}"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *address]
    words = ["--init_from", start, "--data_dir", databases, "--log_dir", tmp_path, "--device", "cpu", "--lr", "3e-3"]
    subprocess.run([*torchrun, ROOT / "train.py", *words, "--steps", "40", "--epochs", "2"], check=True, timeout=300)
    training = load(tmp_path / "net.pth")["training"]
    assert (training["step"], training["hardware"][:3]) == (40, "2 x")
    first, last = scores(tmp_path)
    assert last > first


def test_mixed_noise_has_the_level_it_states_and_every_kind_of_patch():
    clean = torch.rand(600, 3, 12, 12) * 0.2 + 0.4
    batch = mixed_noise(clean, (0, 30), torch.Generator().manual_seed(0))
    flat, on_grid = batch.gaussian == 0, ((batch.noisy * 255).round() - batch.noisy * 255).abs().amax((1, 2, 3)) < 1e-3
    usable = ~flat & (batch.sigma.amin((1, 2, 3)) > 5 / 255)
    assert ((batch.noisy - batch.clean) / batch.sigma)[usable].std() == pytest.approx(1, abs=0.01)
    assert on_grid.float().mean() == pytest.approx(0.35, abs=0.06)
    assert (batch.sigma.min(), batch.sigma.max() * 255) == pytest.approx((0, 30))
    assert all(0.02 < (batch.sigma.std(axis).flatten(1).amax(1) > 1e-6).float().mean() < 0.15 for axis in (1, (2, 3)))
    assert flat.float().mean() == pytest.approx(0.06, abs=0.03)
    assert (batch.noisy - batch.clean)[flat].std() < 0.6 * batch.sigma[flat].square().mean().sqrt()


@pytest.mark.parametrize("changes", [{"optimizer": "sgd"}, {"schedule": "cosine"}, {"noise": "pink"}])
def test_an_unknown_name_is_refused(changes):
    with pytest.raises(InputError, match="there is no"):
        Recipe(**changes)


def test_a_network_that_predicts_the_image_never_trains_in_bfloat16(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: True)
    cases = (("noise", False), ("noise", True), ("image", False))
    found = [
        uses_bfloat16(small_network(predicts=kind), Recipe(float32=plain), torch.device("cuda"))
        for kind, plain in cases
    ]
    assert found == [True, False, False]


def test_triton_needs_a_compiler(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: name)
    monkeypatch.setenv("CC", "no-such-compiler")
    assert not has_triton()


@pytest.mark.parametrize("family", ["fast", "profiled"])
def test_fine_tuning_on_dim_16_bit_pairs_helps_as_much_as_validation_says(gray_photo, tmp_path, family):
    clean = (gray_photo[:64, :64] * 2.0 + 100).astype(np.uint16)
    noisy = (clean + np.random.default_rng(0).normal(0, 30, clean.shape)).astype(np.uint16)
    write_image(tmp_path / "clean/a.png", clean), write_image(tmp_path / "noisy/a.png", noisy)
    folders = {"noisy_path": tmp_path / "noisy", "val_noisy_path": tmp_path / "noisy", "output_dir": tmp_path}
    prepare_data(tmp_path / "clean", tmp_path / "clean", 32, 8, gray_mode=True, **folders)
    torch.manual_seed(0)
    start = save_network(FAMILIES[family](1, **SMALL[family]), tmp_path / "start.pth")
    words = ["--data_dir", str(tmp_path), "--log_dir", str(tmp_path / "run"), "--steps", "200", "--lr", "8e-3"]
    assert main(["train", "--init_from", str(start), "--batch_size", "4", *words]) == 0
    result = ffdenoise.denoise(noisy, 30 if family == "fast" else None, model=tmp_path / "run/net.pth")
    assert psnr(result, clean, 65535) == pytest.approx(scores(tmp_path / "run")[-1], abs=0.1)
    assert psnr(result, clean) > psnr(noisy, clean) + 2


def test_batch_psnr_is_the_mean_over_images():
    errors = torch.tensor([0.1, 0.01]).view(2, 1, 1, 1).expand(2, 3, 4, 4)
    assert batch_psnr(errors, torch.zeros_like(errors), 1.0) == pytest.approx(30)
