import argparse

import numpy as np
import onnxruntime
import pytest
import torch
from support import ROOT, eager, save_network, small_network

import ffdenoise
from ffdenoise.checkpoints.catalog import SHIPPED, shipped_description, shipped_path
from ffdenoise.cli import main
from ffdenoise.errors import InputError
from ffdenoise.networks import Denoiser
from ffdenoise.training.presets import PRESETS

AUTHORS = {
    "ipol_gray": "ipol_net_gray",
    "ipol_rgb": "ipol_net_rgb",
    "kair_gray": "kair_ffdnet_gray",
    "kair_rgb": "kair_ffdnet_color",
}


@pytest.mark.parametrize("key", AUTHORS)
def test_the_authors_checkpoints_give_the_authors_outputs(shared, key):
    oracle, path = np.load(shared / "oracles/ffdnet.npz"), shared / f"weights/{AUTHORS[key]}.pth"
    noisy, expected = (oracle[name][0].transpose(1, 2, 0) for name in (f"noisy_{key[5:]}", key))
    np.testing.assert_allclose(eager(ffdenoise.load_model(path), noisy, 25 / 255), expected, atol=2e-5, rtol=0)
    fast = ffdenoise.denoise(noisy, 25 / 255, model=path, data_range=1, device="cpu")
    np.testing.assert_allclose(fast, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("prefix", ["", "module."])
def test_ipol_layout_loads_bare_or_from_a_training_checkpoint(tmp_path, prefix):
    network, image = small_network(channels=3), torch.rand(1, 3, 9, 8)
    tensors = {
        name.replace("layers.", f"{prefix}intermediate_dncnn.itermediate_dncnn."): tensor
        for name, tensor in network.state_dict().items()
        if "num_batches" not in name
    }
    for content in (tensors, {"state_dict": tensors, "args": argparse.Namespace(lr=1e-3)}):
        torch.save(content, tmp_path / "net.pth")
        assert torch.equal(ffdenoise.load_model(tmp_path / "net.pth")(image, 0.1), image - network(image, 0.1))


@pytest.mark.parametrize("prefix", ["", "module."])
def test_kair_layout_has_one_map_last_and_predicts_the_image(tmp_path, prefix):
    layers = torch.nn.Sequential(
        torch.nn.Conv2d(13, 8, 3, padding=1), torch.nn.ReLU(), torch.nn.Conv2d(8, 12, 3, padding=1)
    )
    torch.save({f"{prefix}model.{name}": tensor for name, tensor in layers.state_dict().items()}, tmp_path / "k.pth")
    image = torch.rand(1, 3, 8, 8)
    expected = torch.pixel_shuffle(
        layers(torch.cat([torch.pixel_unshuffle(image, 2), torch.full((1, 1, 4, 4), 0.1)], 1)), 2
    )
    torch.testing.assert_close(ffdenoise.load_model(tmp_path / "k.pth")(image, 0.1), expected)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"weight": torch.zeros(3)}, "not a network"),
        ({"state_dict": 3}, "not a network"),
        ([1, 2], "no named tensors"),
        ({"object": argparse.ArgumentError(None, "")}, "plain tensors"),
        ({"format_version": 99}, "newer"),
        ({"model.0.weight": torch.zeros(8, 5, 3, 3), "model.2.weight": torch.zeros(4, 8, 3, 3)}, "does not fit"),
    ],
)
def test_other_files_are_refused_with_the_cause(tmp_path, content, cause):
    torch.save(content, tmp_path / "x.pth")
    with pytest.raises(InputError, match=f"x.pth.*{cause}"):
        ffdenoise.load_model(tmp_path / "x.pth")


def test_format_1_files_still_open():
    model = ffdenoise.load_model(ROOT / "tests/data/format1/ckpt.pth")
    image = torch.linspace(0, 1, 48).view(1, 1, 6, 8)
    np.testing.assert_allclose(model(image, 0.1).detach(), np.load(ROOT / "tests/data/format1/output.npy"), atol=1e-5)


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_file_holds_its_recipe(name):
    description = shipped_description(shipped_path(name))
    training, preset = description["training"], PRESETS[name]
    recipe = training["recipe"]
    assert recipe["preset"] == name
    # A file records its last stage. A later one starts from our own weights, with its own sizes and rate.
    assert recipe["init_from"] in (None, name)
    first = (
        []
        if recipe["init_from"]
        else ["lr", "batch_size", "patch_size", "network", *([] if recipe["minutes"] else ["steps"])]
    )
    for key in ("noise", "loss", "weight_decay", "family", *first):
        assert recipe[key] == getattr(preset, key)
    assert preset.network.items() <= description["config"].items()
    assert shipped_path(name).stat().st_size < 8e6
    assert training["data"]
    assert training["processor_seconds"] > 0


@pytest.mark.parametrize("family", ["ffdnet", "unet", "fast", "ridnet", "scunet", "lfdsr"])
def test_onnx_takes_any_size_and_sigma(tmp_path, family):
    network = small_network(family, 3)
    words, network = (["--scale", "4"], network.view("x4")) if network.views else ([], network)
    assert main(["export", str(save_network(network, tmp_path / "n.pth")), "-o", str(tmp_path / "n.onnx"), *words]) == 0
    session = onnxruntime.InferenceSession(tmp_path / "n.onnx")
    for shape, sigma_shape in [
        ((1, 3, 1, 1), (1, 1, 1, 1)),
        ((2, 3, 32, 145), (2, 1, 1, 1)),
        ((1, 3, 19, 8), (1, 3, 19, 8)),
        ((1, 3, 19, 8), (1, 1, 19, 8)),
    ]:
        inputs = {"image": torch.rand(shape)} | ({"sigma": torch.rand(sigma_shape) / 4} if network.conditioned else {})
        (output,) = session.run(["clean"], {name: tensor.numpy() for name, tensor in inputs.items()})
        np.testing.assert_allclose(output, Denoiser(network)(*inputs.values()).detach(), atol=1e-4)
    assert main(["export", str(tmp_path / "n.pth"), "-o", str(tmp_path / "n.onnx")]) == 1
