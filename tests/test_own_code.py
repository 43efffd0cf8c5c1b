"""A researcher's own torch module, and a family from another package."""

import re
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from support import ROOT, eager, small_network, with_noise
from torch import nn

import ffdenoise
from ffdenoise.checkpoints.store import load_network
from ffdenoise.cli import main
from ffdenoise.engines.export import export_onnx
from ffdenoise.engines.loading import load_backend, model_name
from ffdenoise.errors import InputError
from ffdenoise.networks import Denoiser, find_family


class Blend(nn.Module):
    """Like many in the wild, it takes one level an image and assumes the usual memory layout."""

    def __init__(self, channels=3):
        super().__init__()
        self.blur, self.dropout = nn.Conv2d(channels, channels, 3, padding=1, bias=False), nn.Dropout()
        self.blur.weight.data = torch.eye(channels)[..., None, None].repeat(1, 1, 3, 3) / 9

    def forward(self, x, sigma):
        return torch.lerp(x, self.dropout(self.blur(x)).view(-1).view_as(x), float(sigma))


@pytest.fixture
def image(photo):
    return with_noise(photo[:61, :75], 25).astype(np.float32) / 255


def run(image, model, sigma=0.1):
    return ffdenoise.denoise(image, sigma, model=model, data_range=1, device="cpu")


def test_any_module_denoises_and_is_left_as_it_is(image):
    module = Blend().double()
    np.testing.assert_allclose(run(image, module), eager(Blend().eval(), image, 0.1), atol=1e-5)
    assert (module.training, module.blur.weight.dtype) == (True, torch.float64)
    assert model_name(module, channels=3) == "Blend"


def test_a_gray_module_denoises_colour_channel_by_channel(image):
    np.testing.assert_allclose(run(image, Blend(1)), run(image, Blend(3)), atol=1e-5)


@pytest.mark.parametrize("wrap", [lambda module: module, nn.DataParallel])
def test_a_module_that_takes_only_an_image_is_blind(image, wrap):
    module = Blend().blur
    expected = module(torch.tensor(image).permute(2, 0, 1)).permute(1, 2, 0).detach()
    np.testing.assert_allclose(run(image, wrap(module), None), expected, atol=1e-5)


def test_a_module_that_gives_its_halo_is_tiled_exactly(image):
    module, large = Blend(1).eval(), np.tile(image[..., :1], (12, 10, 1))
    module.halo = 1
    np.testing.assert_allclose(run(large, module), eager(module, large, 0.1), atol=1e-5)


def test_our_own_modules_run_with_the_weights_that_they_have_now(image):
    network = small_network(channels=3)
    for model in (network, Denoiser(network)):
        network.layers[0].weight.data *= 0.5
        np.testing.assert_allclose(run(image, model), eager(Denoiser(network), image, 0.1), atol=1e-4)
    network.layers[0].weight.data[0] = torch.nan
    with pytest.raises(InputError, match="not finite"):
        run(image, network)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (nn.Conv2d(5, 5, 1), "Conv2d failed on an image"),
        (nn.AvgPool2d(2), "input's shape"),
        (nn.Threshold(2, torch.nan), "not finite"),
        (len, "a name, a path or a torch module"),
    ],
)
def test_what_is_no_denoiser_is_refused(model, cause):
    with pytest.raises(InputError, match=cause):
        load_backend(model, channels=3, device="cpu")


@pytest.fixture
def plug_in(tmp_path, monkeypatch):
    """The family that the docs give as their example, as an installed package."""
    site, docs = tmp_path / "site", (ROOT / "docs/models.md").read_text()
    (information := site / "my_package-1.dist-info").mkdir(parents=True)
    (information / "METADATA").write_text("Name: my_package\nVersion: 1\n")
    points = ["[ffdenoise.families]", "tiny = my_package:Tiny", "wrong = my_package:torch", "x-lost = my_package:Lost"]
    (information / "entry_points.txt").write_text("\n".join(points))
    (site / "my_package.py").write_text(re.search(r"## Adding a family.*?```python\n(.*?)```", docs, re.DOTALL)[1])
    monkeypatch.syspath_prepend(site)
    yield
    sys.modules.pop("my_package", None)


def test_another_packages_family_trains_evaluates_and_exports(plug_in, databases, image_folders, tmp_path, capsys):
    words = ["train", "--data_dir", str(databases), "--log_dir", str(tmp_path), "--patch_size", "16", "--steps", "4"]
    assert main([*words, "--family", "tiny", "--network", "width=5", "--epochs", "1"]) == 0
    assert main([*words, "--resume_training", "--steps", "6"]) == 0
    path = str(tmp_path / "net.pth")
    assert main([*words, "--init_from", path, "--log_dir", str(tmp_path / "tuned"), "--epochs", "1"]) == 0
    assert main(["evaluate", str(image_folders[1]), "--model", path, "--sigma", "25"]) == 0
    assert "PSNR" in capsys.readouterr().out
    for name in ("net.onnx", "net.safetensors"):
        assert main(["export", path, "-o", str(tmp_path / name)]) == 0
    assert load_network(tmp_path / "net.safetensors").config["width"] == 5
    inputs = {"image": torch.rand(1, 3, 9, 14), "sigma": torch.full((1, 1, 1, 1), 0.1)}
    session = onnxruntime.InferenceSession(tmp_path / "net.onnx")
    (output,) = session.run(["clean"], {name: tensor.numpy() for name, tensor in inputs.items()})
    np.testing.assert_allclose(output, ffdenoise.load_model(path)(*inputs.values()).detach(), atol=1e-4)


@pytest.mark.parametrize(
    ("family", "cause"),
    [("my_package:Tiny", "no installed package"), ("wrong", "must be a subclass"), ("x-lost", "cannot be imported")],
)
def test_a_checkpoint_can_name_only_an_installed_family(plug_in, family, cause, tmp_path):
    torch.save({"family": family, "config": {}, "state_dict": {}}, tmp_path / "net.pth")
    with pytest.raises(InputError, match=cause):
        ffdenoise.load_model(tmp_path / "net.pth")
    assert ("my_package" in sys.modules) == (family != "my_package:Tiny")


def test_a_family_that_branches_on_its_values_is_refused_as_onnx(plug_in, tmp_path, monkeypatch):
    family = find_family("tiny")
    monkeypatch.setattr(family, "core", lambda self, image, sigma: image * float(image.numpy(force=True).max()))
    ffdenoise.save_model(family(1), tmp_path / "net.pth")
    with pytest.raises(InputError, match="cannot be written as ONNX"):
        export_onnx(tmp_path / "net.pth", tmp_path / "net.onnx")
