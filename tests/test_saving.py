"""Saving a model, loading plain tensors, and refusing checkpoints that are damaged."""

import pytest
import safetensors.torch
import torch
from support import save_network, small_network

import ffdenoise
from ffdenoise.checkpoints.catalog import SHIPPED, shipped_description, shipped_tensors
from ffdenoise.checkpoints.store import describe, load_network
from ffdenoise.errors import InputError
from ffdenoise.networks import FAMILIES, Denoiser
from ffdenoise.training.presets import PRESETS
from models import FFDNet


def assert_same(loaded, network):
    assert (type(loaded), loaded.config) == (type(network), network.config)
    torch.testing.assert_close(dict(loaded.state_dict()), dict(network.state_dict()), atol=0, rtol=0)


@pytest.mark.parametrize("suffix", ["pth", "safetensors"])
@pytest.mark.parametrize("family", FAMILIES)
def test_save_model_is_the_inverse_of_loading(family, suffix, tmp_path):
    network = small_network(family, 3).to(memory_format=torch.channels_last)
    ffdenoise.save_model(torch.nn.DataParallel(Denoiser(network)), path := tmp_path / f"new/net.{suffix}")
    assert_same(load_network(path), network)


def test_a_module_of_no_family_is_not_saved(tmp_path):
    with pytest.raises(InputError, match="Conv2d cannot be saved"):
        ffdenoise.save_model(torch.nn.Conv2d(1, 1, 1), tmp_path / "net.pth")


@pytest.mark.parametrize(
    ("family", "options"),
    [*((family, {}) for family in FAMILIES), ("ridnet", {"long_skip": False}), ("ffdnet", {"predicts": "image"})],
)
def test_a_plain_state_dict_keeps_even_what_shapes_do_not_show(family, options, tmp_path):
    network = small_network(family, **options)
    for module in (network, Denoiser(network)):
        torch.save(module.state_dict(), tmp_path / "net.pth")
        assert_same(load_network(tmp_path / "net.pth"), network)


@pytest.mark.parametrize("name", SHIPPED)
def test_the_bare_tensors_of_a_shipped_model_are_recognised(name, tmp_path):
    network = load_network(name)
    safetensors.torch.save_file(Denoiser(network).state_dict(), tmp_path / "net.safetensors")
    assert_same(load_network(tmp_path / "net.safetensors"), network)


@pytest.mark.parametrize(
    ("family", "options"),
    [("ffdnet", {}), ("bffdnet", {}), ("ridnet", {"attention": False}), ("lfdsr", {"denoiser": False, "depth": 2})],
)
def test_bare_tensors_show_which_layers_there_are(family, options, tmp_path):
    network = small_network(family, **options)
    torch.save(dict(network.state_dict()), tmp_path / "net.pth")
    assert_same(load_network(tmp_path / "net.pth"), network)


@pytest.mark.parametrize(("prefix", "parallel"), [("", False), ("module.", False), ("module.", True)])
def test_ffdnet_takes_ipols_names(prefix, parallel):
    source, network = small_network(), FFDNet(1, width=16, depth=4)
    tensors = {
        name.replace("layers.", f"{prefix}intermediate_dncnn.itermediate_dncnn."): tensor
        for name, tensor in source.state_dict().items()
        if "num_batches" not in name
    }
    names = list(tensors)
    (torch.nn.DataParallel(network) if parallel else network).load_state_dict(tensors)
    assert_same(network.cpu(), source)
    assert list(tensors) == names


def test_ffdnet_takes_ipols_own_file(shared):
    network, path = FFDNet(1), shared / "weights/ipol_net_gray.pth"
    network.load_state_dict(torch.load(path, map_location="cpu"))
    assert_same(network, load_network(path))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"depth": 10**7}, "far more weights"),
        ({"depth": 10**7, "width": 1}, "far more weights"),
        ({"width": 2500}, "far more weights"),
        ({"width": 17}, "size mismatch"),
        ({"width": "wide"}, "does not fit"),
        ({"depths": [1]}, "depths"),
    ],
)
def test_a_configuration_must_fit_its_tensors(change, cause, tmp_path):
    network = small_network()
    content = describe(network, {}) | {"config": network.config | change, "state_dict": network.state_dict()}
    torch.save(content, tmp_path / "net.pth")
    with pytest.raises(InputError, match=f"net.pth.*{cause}") as caught:
        ffdenoise.load_model(tmp_path / "net.pth")
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "value"),
    [("0.weight", torch.nan), ("0.weight", torch.inf), ("0.weight", 1e30), ("3.running_var", -1)],
)
def test_weights_that_can_give_no_image_are_refused(name, value, tmp_path):
    network = small_network()
    network.state_dict()[f"layers.{name}"].view(-1)[0] = value
    with pytest.raises(InputError, match="weights are damaged"):
        ffdenoise.load_model(save_network(network, tmp_path / "net.pth"))


def test_a_changed_byte_is_found(tmp_path):
    network = small_network()
    content = bytearray(save_network(network, path := tmp_path / "net.pth").read_bytes())
    content[content.index(network.layers[0].weight.detach().numpy().tobytes())] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        ffdenoise.load_model(path)


@pytest.mark.parametrize("name", ["real", "ridnet", "scunet"])
def test_blind_models_ignore_a_sigma_and_take_gray(name):
    model, gray = ffdenoise.load_model(name), torch.rand(2, 1, 9, 11, requires_grad=True)
    output = model(gray, sigma=0.1)
    assert torch.equal(output, model(gray))
    torch.testing.assert_close(output, model(gray.repeat(1, 3, 1, 1)).mean(1, keepdim=True))
    assert torch.autograd.grad(output.sum(), gray)[0].abs().sum() > 0


def test_the_enlarging_model_takes_gray():
    assert ffdenoise.load_model("lfdsr")(torch.rand(1, 1, 5, 6), 4).shape == (1, 1, 20, 24)


@pytest.mark.parametrize(("name", "channels", "patch"), [("ffdnet-paper-gray", 1, 70), ("ffdnet-paper-color", 3, 50)])
def test_the_ffdnet_papers_recipe(name, channels, patch):
    recipe = PRESETS[name]
    assert (recipe.patch_size, recipe.batch_size, recipe.steps / recipe.epochs) == (patch, 128, 8000)
    network = FFDNet(channels, **recipe.network)
    assert (network.predicts, network.config["batch_norm"]) == ("image", True)
    assert not recipe.orthogonalizes(step=0, epoch=0)
    values = torch.linalg.svdvals(network.layers[2].weight.detach().flatten(1))
    torch.testing.assert_close(values, torch.ones_like(values))


def test_a_damaged_shipped_file_is_refused_without_torch(tmp_path):
    safetensors.torch.save_file({"weight": torch.tensor([torch.nan])}, path := tmp_path / "net.safetensors")
    with pytest.raises(InputError, match="not finite"):
        shipped_tensors(path)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(InputError, match="damaged"):
        shipped_description(path)
