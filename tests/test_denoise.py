"""`ffdenoise.denoise` on arrays, with the shipped weights."""

import subprocess
import sys

import numpy as np
import pytest
from support import ROOT, eager, psnr, with_noise

import ffdenoise
from examples import deblur
from ffdenoise import InputError, denoise
from ffdenoise.checkpoints.catalog import SHIPPED
from ffdenoise.noise.gaussian import add_gaussian_noise, peaks_map


@pytest.fixture(params=["gray_photo", "photo"])
def clean(request):
    return request.getfixturevalue(request.param)


def test_the_fast_path_equals_eager_torch_and_removes_noise(clean):
    noisy = add_gaussian_noise(np.atleast_3d(clean)[:151, :133], 25)
    expected = eager(ffdenoise.load_model("ffdnet-color" if clean.ndim == 3 else "ffdnet-gray"), noisy, 25 / 255)
    np.testing.assert_allclose(denoise(noisy, 25 / 255, data_range=1, device="cpu"), expected, atol=1e-4)
    assert psnr(255 * expected, np.atleast_3d(clean)[:151, :133]) > 28.5


@pytest.mark.parametrize("model", ["ffdnet", "fast", "real", "scunet"])
def test_the_last_row_and_column_of_an_odd_size_are_as_clean_as_the_first(model):
    noisy = add_gaussian_noise(np.full((129, 129, 3), 128, np.uint8), 25)
    sigma = 25 / 255 if model in ("ffdnet", "fast") else None
    result = denoise(noisy, sigma, model=model, data_range=1, device="cpu")
    first, last = (np.concatenate([result[edge], result[:, edge]]).std() for edge in (0, -1))
    assert last < 2 * first


@pytest.mark.parametrize("size", [(1, 1), (2, 3), (3, 9), (17, 66)])
@pytest.mark.parametrize("model", ["fast-color", "scunet"])
def test_the_pipeline_and_the_module_mirror_alike_even_where_the_padding_is_longer_than_the_image(model, size):
    noisy = np.random.default_rng(0).random((*size, 3), np.float32)
    sigma = 0.1 if model == "fast-color" else None
    result, network = denoise(noisy, sigma, model=model, data_range=1, device="cpu"), ffdenoise.load_model(model)
    np.testing.assert_allclose(result.clip(0, 1), eager(network, noisy, sigma).clip(0, 1), atol=1e-4)


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.parametrize(
    ("dtype", "gain", "offset"),
    [
        ("u2", 257, 0),
        ("u2", 200 / 255, 0),
        (">u2", 16, 500),
        ("i2", 100, -12000),
        ("i4", 1e5, 0),
        ("f4", 1 / 255, 0),
        ("f2", 1 / 255, 0),
        ("f4", 0.01, 300),
        ("f8", 1e-12, 1e-6),
    ],
)
def test_any_type_and_range_gains_as_much_as_8_bits(gray_photo, dtype, gain, offset, given):
    noisy = with_noise(gray_photo, 15)
    values = noisy * float(gain) + offset
    stored = (values if "f" in dtype else np.rint(values)).astype(dtype)
    result = denoise(stored, 15 * gain if given else None)
    assert result.dtype == stored.dtype
    assert psnr((result.astype(float) - offset) / gain, gray_photo) > psnr(denoise(noisy, 15), gray_photo) - 0.15


def test_a_hot_pixel_upsets_neither_the_scaling_nor_its_neighbours(gray_photo):
    dark = with_noise(gray_photo * 0.7, 10).astype(np.uint16)
    hot = dark.copy()
    hot[80, 90] = 65535
    change = np.abs(denoise(hot, 10).astype(int) - denoise(dark, 10))
    change[80, 90] = 0
    assert change.max() < 25
    assert change.mean() < 0.1


def test_noise_beyond_the_trained_range_is_rescaled_into_it(gray_photo):
    noisy = add_gaussian_noise(gray_photo, 200)
    assert psnr(255 * denoise(noisy, 200 / 255, data_range=1), gray_photo) > 19


@pytest.mark.parametrize("sigma", [15, None])
def test_nans_stay_and_do_not_spread(clean, sigma):
    noisy = with_noise(clean, 15).astype(np.float32)
    holed = noisy.copy()
    holed[40:75, 50:90], holed[3, 3], holed[100, 100] = np.nan, np.nan, np.inf
    result, finite = denoise(holed, sigma), np.isfinite(holed)
    assert np.array_equal(result[~finite], holed[~finite], equal_nan=True)
    assert psnr(result[finite], clean[finite]) > psnr(denoise(noisy, sigma)[finite], clean[finite]) - 0.15
    assert np.isnan(denoise(np.full((4, 5), np.nan), sigma)).all()


def test_channels_mean_gray_rgb_rgba_or_bands(photo, gray_photo):
    noisy, colour = with_noise(gray_photo[:60, :60], 20), with_noise(photo[:60, :60], 20)
    single = denoise(noisy, 20)
    assert np.array_equal(denoise(np.dstack([noisy] * 3), 20), np.dstack([single] * 3))
    assert np.array_equal(denoise(np.dstack([colour, noisy]), 20), np.dstack([denoise(colour, 20), noisy]))
    for count in (2, 5):
        bands = np.dstack([colour, colour])[..., :count]
        assert np.array_equal(denoise(bands, 20), np.dstack([denoise(band, 20) for band in bands.transpose(2, 0, 1)]))
    assert np.array_equal(denoise(np.asfortranarray(colour)[::-1], 20), denoise(colour[::-1].copy(), 20))


@pytest.mark.parametrize("options", [{"sigma": 25}, {}, {"model": "real"}])
@pytest.mark.parametrize("size", [(1, 1), (2, 3), (1, 40), (37, 51)])
def test_small_images_keep_their_shape_constants_and_means(size, options):
    for colour in (0, 255, (33, 25, 23)):
        constant = np.full((*size, 3), colour, np.uint8)
        assert np.array_equal(denoise(constant, **options), constant)
    for seed, shape in enumerate([size, (*size, 3)] * 3):
        noisy = with_noise(np.full(shape, 70 + 20 * seed), 20, seed)
        result = denoise(noisy, **options)
        assert result.shape == shape
        assert abs(result.mean() - noisy.mean()) < 1


@pytest.mark.parametrize("options", [{"sigma": 25}, {"model": "real"}])
def test_strength_runs_from_the_input_to_the_full_result(photo, options):
    noisy = with_noise(photo[:64, :64], 25).astype(np.float32)
    none, half, full = (denoise(noisy, strength=value, data_range=255, **options) for value in (0, 0.5, 1))
    assert np.array_equal(none, noisy)
    np.testing.assert_allclose(half, (noisy + full) / 2, atol=1e-3)


@pytest.mark.parametrize("sigma", [None, 8])
def test_a_strength_above_one_always_removes_more(clean, sigma):
    noisy = with_noise(clean, 8).astype(np.float32)
    removed = [(denoise(noisy, sigma, strength=value) - noisy).std() for value in (1, 1.3, 2, 3, 5, 10)]
    assert (np.diff(removed) > 0).all()


@pytest.mark.parametrize("sigma", [None, 8])
def test_colour_strength_acts_on_chroma(photo, sigma):
    noisy = with_noise(photo // 2 + 64, 8).astype(np.float32)
    none, usual, more = (denoise(noisy, sigma, color_strength=value) - noisy for value in (0, 1, 3))
    assert np.ptp(none, axis=2).mean() < 0.05
    assert more.std(axis=2).mean() > 1.01 * usual.std(axis=2).mean()
    assert more.mean(axis=2).std() == pytest.approx(usual.mean(axis=2).std(), rel=0.1)


@pytest.mark.parametrize("model", ["ffdnet", "fast"])
@pytest.mark.parametrize("shape", [(96, 96), (96, 96, 3)])
@pytest.mark.parametrize("true", [5, 25])
def test_an_overstated_sigma_still_denoises(model, shape, true):
    noisy = np.random.default_rng(0).normal(110, true, shape)
    for told in (true, 1.5 * true, 3 * true, 75):
        assert denoise(noisy, told, model=model, data_range=255).std(axis=(0, 1)).max() < true / 5


def test_the_real_module_measures_its_own_noise_as_the_pipeline_does(clean):
    noisy = add_gaussian_noise(np.atleast_3d(clean), 15)
    module = eager(ffdenoise.load_model("real" if clean.ndim == 3 else "real-gray"), noisy)
    assert psnr(module, denoise(noisy, model="real"), peak=1) > 55


def test_one_changed_pixel_in_a_flat_colour_moves_no_other():
    for colour in ((255, 0, 0), (0, 0, 255), (20, 200, 90)):
        image = np.full((64, 64, 3), colour, np.uint8)
        image[30, 31] = (128, 90, 7)
        assert np.sort(np.abs(denoise(image).astype(int) - image).max(axis=2), axis=None)[-2] <= 1


def test_a_gray_model_takes_colour_channel_by_channel(photo):
    noisy = with_noise(photo, 25)
    assert psnr(denoise(noisy, 25, model="ffdnet-gray"), photo) > psnr(noisy, photo) + 6


def test_true_maps_beat_one_level(photo):
    for sigma in (np.array([5.0, 20, 45]), peaks_map(*photo.shape[:2])):
        noisy = with_noise(photo, sigma)
        best = max(psnr(denoise(noisy, level), photo) for level in (20, 25, 30, 35))
        assert psnr(denoise(noisy, sigma), photo) > best + 0.4


def test_sigma_0_returns_the_input(clean):
    assert psnr(denoise(clean.astype(np.float32), 0, data_range=255), clean) > 50


@pytest.mark.parametrize(
    ("scale", "dtype", "options", "cause"),
    [
        (1 / 255, "f4", {"sigma": 25}, "cannot be meant.*0.098"),
        (257, "u2", {"sigma": 25}, r"cannot be meant.*noise near \d{4}"),
        (1, "u1", {"sigma": 25 / 255}, "cannot be meant"),
        (1, "u1", {"sigma": -1}, "not negative"),
        (1, "u1", {"sigma": np.nan}, "finite"),
        (1, "u1", {"sigma": "high"}, "must be a number"),
        (1, "u1", {"sigma": [1, 2, 3]}, "3 channels, but the image has 1"),
        (1, "u1", {"sigma": np.ones((5, 7))}, "7x5, but the image is 192x160"),
        (1, "u1", {"strength": 11}, "strength"),
        (1, "u1", {"data_range": 1}, "values reach 255"),
        (1, "u1", {"model": "nothing"}, "neither a checkpoint"),
        (1, "u1", {"model": "ridnet", "sigma": 5}, "takes no sigma"),
        (1, "u1", {"model": "ridnet", "strength": 2}, "cannot be above 1"),
        (1, "u1", {"dtype": "int8"}, "float32"),
        (1, "u1", {"model": "ffdnet-color"}, "for colour"),
        (1, "u1", {"model": "bffdnet"}, "estimates noise"),
        (1, "u1", {"device": "abacus"}, "not available"),
        (1, "c8", {}, "integers or floats"),
    ],
)
def test_what_cannot_be_meant_is_an_error(gray_photo, scale, dtype, options, cause):
    with pytest.raises(InputError, match=cause):
        denoise((with_noise(gray_photo, 25) * float(scale)).astype(dtype), **options)


def test_shipped_models_run_without_torch():
    script = """
import sys, numpy, ffdenoise
from ffdenoise.cli import COMMANDS, main
ffdenoise.denoise(numpy.random.rand(40, 40, 3), device="cpu")
for name in COMMANDS:
    try:
        main([name, "--help"])
    except SystemExit as stop:
        assert stop.code == 0
assert main(["models", "-v"]) == 0 and "torch" not in sys.modules
"""
    output = subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True, capture_output=True, text=True).stdout
    assert all(name in output for name in SHIPPED)


def test_the_deblurring_example_restores_the_photo():
    before, after = deblur.main()
    assert after > before + 6
