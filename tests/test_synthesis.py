"""The noise profile, and the mix that the real models train on."""

import numpy as np
import pytest
import torch
from support import small_network

from ffdenoise.networks import Denoiser
from ffdenoise.noise import profile
from ffdenoise.noise.pixels import compress
from ffdenoise.noise.synthesis import mix
from ffdenoise.noise.synthesis.draws import Draws, zoomed
from ffdenoise.noise.synthesis.processing import jpeg
from ffdenoise.noise.synthesis.truth import with_profile


def batch_of(image, count=1):
    return torch.tensor(np.atleast_3d(image) / 255, dtype=torch.float32).permute(2, 0, 1).repeat(count, 1, 1, 1)


def draws_for(images):
    return Draws(images, torch.Generator().manual_seed(0))


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("kind", mix.SHARES)
def test_every_kind_has_the_level_that_it_states(photo, kind, channels):
    crops = batch_of(photo[:64, :64, :channels], 24)
    batch = kind(crops, draws_for(crops), 3)
    assert all(part.isfinite().all() for part in batch)
    level = torch.nn.functional.interpolate(batch.maps[:, :1], scale_factor=2) / batch.weight.view(-1, 1, 1, 1)
    deviation = ((batch.noisy - batch.clean) / level).square().mean((1, 2, 3)).sqrt().median()
    assert deviation == pytest.approx(0 if kind is mix.graphic else 1, abs=0.25)


@pytest.mark.parametrize("quality", [45, 90])
def test_jpeg_on_the_device_is_libjpegs(photo, quality):
    image = photo[:64, :64]
    ours = jpeg(batch_of(image), torch.tensor(float(quality)), torch.tensor(True))[0].permute(1, 2, 0).numpy()
    theirs = compress(np.float32(image / 255), quality=quality)
    assert np.abs(ours - theirs).mean() < 0.4 * np.abs(image / 255 - theirs).mean()


def test_a_zoom_of_one_changes_nothing(photo):
    images = batch_of(photo[:32, :32])
    torch.testing.assert_close(zoomed(images, torch.ones(1, 1, 1, 1)), images)


def test_the_true_profile_of_photon_noise_follows_the_root_of_the_brightness():
    clean = torch.logspace(1, 4, 192).expand(1, 1, 192, 192)
    batch = with_profile(torch.poisson(clean, torch.Generator().manual_seed(0)), clean, draws_for(clean))
    assert (batch.cells - profile.cell_means(clean).log() / 2).abs().mean() < 0.05
    assert batch.traits[0, : profile.BANDS].abs().max() < 0.15


def test_the_spectrum_tells_rows_and_shared_noise():
    noise = np.random.default_rng(0).standard_normal((1, 1, 128, 128))
    rows = profile.measure_spectrum(noise + noise[..., :1])[0]
    assert rows[-2] > rows[-1] + 0.8
    shared = profile.measure_spectrum(noise.repeat(3, 1))[0]
    assert shared[[0, profile.BANDS]] == pytest.approx(np.log([3, profile.SPECTRUM_FLOOR]) / 2, abs=0.02)


@pytest.mark.parametrize("channels", [1, 3])
def test_any_weights_follow_an_offset_and_a_factor(channels):
    network = Denoiser(small_network("profiled", channels)).double()
    image = torch.rand(2, channels, 37, 51, dtype=torch.float64)
    torch.testing.assert_close((network(image * 300 - 70) + 70) / 300, network(image), atol=1e-4, rtol=1e-4)
