import numpy as np
import pytest

from ffdenoise.noise import camera
from ffdenoise.noise.calibration import FORWARD_MATRICES, TONE_INPUTS, TONE_OUTPUTS


def test_every_forward_matrix_takes_neutral_raw_to_the_white_of_d50():
    whites = np.array(list(FORWARD_MATRICES.values())).sum(axis=-1)
    assert whites.shape == (11, 2, 3)
    assert np.abs(whites - (0.9642, 1, 0.8251)).max() < 0.012


def test_white_balance_gains_and_exposure_stay_in_their_ranges():
    rng = np.random.default_rng(0)
    gains = np.array([1 / np.linalg.solve(camera.draw_camera(rng).matrix, np.ones(3)) for _ in range(300)])
    np.testing.assert_allclose([gains[:, 1].min(), gains[:, 1].max()], [2**-0.1, 2**0.1], atol=0.02)
    ratios = gains[:, ::2] / gains[:, 1:2]
    np.testing.assert_allclose([ratios.min(), ratios.max()], [1.2, 2.4], atol=0.08)


@pytest.mark.parametrize("curve", range(len(TONE_OUTPUTS)))
def test_tone_curves_rise_through_their_points(curve):
    np.testing.assert_allclose(camera.tone_curve(np.array([0, *TONE_INPUTS, 1]), curve), [0, *TONE_OUTPUTS[curve], 1])
    assert (np.diff(camera.tone_curve(np.linspace(0, 1, 2000), curve)) > 0).all()


@pytest.mark.parametrize("curve", [None, *range(len(TONE_OUTPUTS))])
def test_tone_tables_invert_each_other(curve):
    device, ramp = camera.Camera(np.eye(3), curve), np.linspace(0, 1, 1000, dtype=np.float32)
    assert np.abs(device.to_display(device.to_linear(ramp)) - ramp).max() < 0.1 / 255


def test_gamma_is_srgb():
    shown = camera.Camera(np.eye(3), None).to_display(np.float32([-1, 0.002, 0.2140, 2]))
    np.testing.assert_allclose(shown, [0, 0.02584, 0.5, 1], atol=2e-4)


def test_demosaic_keeps_the_samples_and_restores_a_plane():
    rows, columns = np.mgrid[:12, :13].astype(np.float32) / 40
    raw = np.dstack([0.1 + rows, 0.2 + columns, 0.9 - rows - columns])
    restored = camera.demosaic(camera.mosaic(raw))
    np.testing.assert_array_equal(camera.mosaic(restored), camera.mosaic(raw))
    np.testing.assert_allclose(restored[2:-2, 2:-2], raw[2:-2, 2:-2], atol=1e-6)


def test_demosaic_has_malvars_weights():
    samples = np.zeros((12, 12), np.float32)
    samples[6, 6] = 8  # a red site
    red, green, blue = camera.demosaic(samples).transpose(2, 0, 1)
    assert (red[6, 7], red[7, 6], red[7, 7]) == (4, 4, 2)
    assert (green[6, 6], green[6, 8], blue[6, 6], blue[8, 6]) == (4, -1, 6, -1.5)


def test_sensor_noise_has_shot_and_read_variance():
    samples = np.repeat(np.float32([[0], [0.5]]), 20_000, axis=1)
    noise = camera.sensor_noise(samples, np.random.default_rng(0), shot=0.01, read=1e-4)
    np.testing.assert_allclose(noise.var(axis=1), [1e-4, 51e-4], rtol=0.04)


def test_noise_levels_follow_the_published_line():
    rng = np.random.default_rng(0)
    shot, read = np.log([camera.draw_noise_levels(rng) for _ in range(2000)]).T
    np.testing.assert_allclose([shot.min(), shot.max()], np.log([1e-4, 0.012]), atol=0.02)
    residual = read - 2.18 * shot
    np.testing.assert_allclose([residual.mean(), residual.std()], [1.2, 0.26], atol=0.02)


@pytest.mark.parametrize("colour", [(0.5, 0.4, 0.3), (0.45,)])
def test_the_step_adds_correlated_noise_and_returns_the_target_unchanged(colour):
    rng, clean = np.random.default_rng(0), np.full((32, 32, len(colour)), colour, np.float32)
    noisy, target = np.array([camera.add_camera_noise(clean, clean, rng) for _ in range(40)]).swapaxes(0, 1)
    assert np.abs(target - clean).max() < 0.1 / 255
    noise = noisy - target
    assert np.abs(np.median(noise.mean(axis=(1, 2)), axis=0)).max() < 1.5 / 255
    noise -= noise.mean(axis=(1, 2), keepdims=True)
    assert (noise[:, 1:] * noise[:, :-1]).mean() / noise.var() > 0.15
