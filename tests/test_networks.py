import numpy as np
import pytest
import torch
from support import eager, save_network, small_network

import ffdenoise
from ffdenoise.checkpoints.store import load_network
from ffdenoise.networks import FAMILIES, Denoiser
from functions import Downsample, Upsample, concatenate_input_noise_map, upsamplefeatures
from models import FFDNet

every_family = pytest.mark.parametrize(("family", "channels"), [(name, count) for name in FAMILIES for count in (1, 3)])


def call(network, image):
    return network(image, 0.1 if network.conditioned else None)


@pytest.mark.parametrize(("channels", "depth", "width", "count"), [(1, 15, 64, 486_080), (3, 12, 96, 854_688)])
def test_ffdnet_has_the_published_shape(channels, depth, width, count):
    network = FFDNet(channels)
    widths = [layer.out_channels for layer in network.modules() if isinstance(layer, torch.nn.Conv2d)]
    assert widths == [width] * (depth - 1) + [4 * channels]
    assert sum(parameter.numel() for parameter in network.parameters()) == count


@pytest.mark.parametrize("function", [Downsample, Upsample])
def test_sampling_layers_have_right_gradients(function):
    values = torch.rand(2, 4, 2, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(function.apply, values)
    assert torch.autograd.gradgradcheck(function.apply, values)


def test_maps_come_first_then_sub_images_in_row_order():
    image = torch.arange(24.0).view(1, 3, 2, 4)
    packed = concatenate_input_noise_map(image, torch.tensor([0.5]))
    assert packed[0, :, 0, 0].tolist() == [0.5] * 3 + [0, 1, 4, 5, 8, 9, 12, 13, 16, 17, 20, 21]
    assert torch.equal(upsamplefeatures(packed[:, 3:]), image)


def test_every_form_of_sigma_means_the_same_as_its_full_map():
    network, image = small_network(channels=3), torch.rand(2, 3, 7, 9)
    by_image, by_channel, by_pixel = torch.rand(2), torch.rand(3), torch.rand(7, 9)
    forms = [
        (0.1, torch.tensor(0.1)),
        (by_image, by_image.view(2, 1, 1, 1)),
        (by_channel, by_channel.view(3, 1, 1)),
        (by_channel.expand(2, 3), by_channel.view(3, 1, 1)),
        (by_pixel, by_pixel),
        (by_pixel.expand(2, 7, 9), by_pixel),
        (by_pixel.expand(2, 1, 7, 9), by_pixel),
    ]
    for sigma, meaning in forms:
        torch.testing.assert_close(network(image, sigma), network(image, meaning.expand_as(image)))
    for wrong in (torch.rand(5), torch.rand(9, 7), torch.rand(1, 1, 1, 1, 1), None):
        with pytest.raises(ValueError, match="sigma"):
            network(image, wrong)


@every_family
def test_any_size_works(family, channels):
    network = small_network(family, channels)
    for size in [(1, 1), (2, 3), (37, 51)]:
        output = call(network, torch.rand(2, channels, *size))
        assert output.shape[2:] == tuple(-(-side * network.scale // network.stride) for side in size)
        assert output.isfinite().all()


@every_family
def test_saved_and_folded_forms_are_the_same_function(family, channels, tmp_path):
    network, image = small_network(family, channels), torch.rand(1, channels, 21, 30)
    assert torch.equal(call(load_network(save_network(network, tmp_path / "a.pth")), image), call(network, image))
    folded = load_network(save_network(network.folded(), tmp_path / "b.pth"))
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in folded.modules())
    torch.testing.assert_close(call(folded, image), call(network, image), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family", ["ffdnet", "unet", "fast", "ridnet", "lfdsr", "lfdsr x4"])
def test_nothing_beyond_the_halo_reaches_a_tile(family):
    family, _, view = family.partition(" ")
    network, start = small_network(family, **{"ridnet": {"attention": False}}.get(family, {})).double(), 96
    network = network.view(view) if view else network
    image = torch.rand(1, 1, 8, 2 * start + 8, dtype=torch.float64, requires_grad=True)
    call(network, image)[..., network.scale * start : network.scale * (start + 8)].square().sum().backward()
    reached = image.grad.abs().sum((0, 1, 2)).nonzero()
    assert start - network.halo <= reached.min() <= start - network.halo + network.multiple
    assert reached.max() < start + 8 + network.halo


def test_the_wrapper_owns_the_noise_or_image_convention():
    image = torch.rand(1, 1, 6, 6)
    noise, direct = (small_network(predicts=kind) for kind in ("noise", "image"))
    assert torch.equal(Denoiser(noise)(image, 0.1), image - noise(image, 0.1))
    assert torch.equal(Denoiser(direct)(image, 0.1), direct(image, 0.1))


def test_load_model_is_differentiable_and_leaves_global_state_alone():
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    model = ffdenoise.load_model("ffdnet-gray")
    assert torch.equal(state, torch.get_rng_state())
    assert (torch.is_grad_enabled(), torch.get_num_threads(), model.training) == (True, threads, False)
    image, sigma = torch.rand(1, 1, 9, 9, requires_grad=True), torch.tensor(0.1, requires_grad=True)
    model(image, sigma).square().sum().backward()
    assert image.grad.abs().sum() > 0
    assert sigma.grad != 0


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("fast", {"widths": [8] * 4, "blocks": [1] * 4}),
        ("ridnet", {"local_skip": False}),
        ("lfdsr", {"denoiser": False}),
    ],
)
def test_other_configurations_run_at_any_size_and_on_the_cpu_engine(family, options, tmp_path):
    network, image = small_network(family, 1, **options), np.random.default_rng(0).random((37, 51, 1), np.float32)
    run = ffdenoise.upscale if network.views else ffdenoise.denoise
    sigma = [0.1] * network.conditioned
    output = run(image, *sigma, model=save_network(network, tmp_path / "a.pth"), data_range=1, device="cpu")
    np.testing.assert_allclose(output, eager(Denoiser(network), image, *sigma), atol=1e-4)
