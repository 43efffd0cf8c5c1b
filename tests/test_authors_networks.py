"""SCUNet and RIDNet against their authors' definitions."""

import runpy

import numpy as np
import pytest
import torch
from support import eager, save_network, small_network

import ffdenoise
from ffdenoise.checkpoints.store import load_network
from ffdenoise.networks import RIDNet, SCUNet
from ffdenoise.networks.ridnet import RELEASE


@pytest.mark.parametrize(("name", "white"), [("scunet_color", 1), ("ridnet", 255)])
def test_a_file_in_the_authors_layout_gives_the_authors_output(shared, tmp_path, name, white):
    weights = runpy.run_path(shared / "oracles/seeded_weights.py")["seeded_weights"](name)
    torch.save({key: torch.from_numpy(value) for key, value in weights.items()}, path := tmp_path / "net.pth")
    noisy, expected = (
        np.load(shared / f"oracles/{name}.npz")[key][0].transpose(1, 2, 0) for key in ("input", "output")
    )
    in_torch = eager(ffdenoise.load_model(path), noisy / white) * white
    for output in (in_torch, ffdenoise.denoise(noisy, model=path, data_range=white, device="cpu")):
        assert np.linalg.norm(output - expected) < 1e-5 * np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("family", "channels", "options", "count"),
    [(SCUNet, 3, {}, 17_946_072), (SCUNet, 1, {}, 17_943_768), (RIDNet, 3, RELEASE, 1_499_371)],
)
def test_the_released_networks_have_the_published_size(family, channels, options, count):
    with torch.device("meta"):
        assert sum(parameter.numel() for parameter in family(channels, **options).parameters()) == count


@pytest.mark.parametrize("channels", [1, 3])
def test_a_bare_scunet_is_recognised_with_its_sizes(tmp_path, channels):
    network = small_network("scunet", channels, depths=[1, 2, 1, 3, 1, 1, 2], predicts="image")
    torch.save({f"module.{name}": tensor for name, tensor in network.state_dict().items()}, tmp_path / "net.pth")
    assert load_network(tmp_path / "net.pth").config == network.config


@pytest.mark.parametrize(
    "change", [{"shrinkage": None}, {"long_skip": False}, {"short_skip": False}, {"local_skip": False}]
)
def test_ridnets_forms_share_their_shapes_so_a_checkpoint_says_which_it_is(tmp_path, change):
    paper, image = small_network("ridnet", 3, shrinkage=0.5), torch.rand(1, 3, 12, 12)
    other = small_network("ridnet", 3, **{"shrinkage": 0.5, **change})
    other.load_state_dict(paper.state_dict())
    assert not torch.allclose(other(image), paper(image), atol=1e-5)
    assert torch.equal(load_network(save_network(other, tmp_path / "net.pth"))(image), other(image))
