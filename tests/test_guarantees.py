"""What follows from working in units of the noise, on seeded scenes of many kinds and with no options."""

import numpy as np
import pytest
import skimage.data
from scipy import ndimage

import ffdenoise
from ffdenoise import denoise
from ffdenoise.inference.finishing import DEVIATIONS
from ffdenoise.inference.pipeline import restore
from ffdenoise.inference.rounding import block_sums, rounded

SIDE = 128
told_or_not = pytest.mark.parametrize("told", [False, True])
seeds = pytest.mark.parametrize("seed", range(4))


def spots(rng, count, width, side=SIDE):
    """Gaussian spots of height 1."""
    points = np.zeros((side, side))
    points[tuple(rng.integers(8, side - 8, (2, count)))] = 2 * np.pi * width**2
    return ndimage.gaussian_filter(points, width)


def scene(seed, side=SIDE):
    """A clean and a noisy picture whose noise has a deviation of 1: a photo, cells, stars or colours."""
    rng = np.random.default_rng(seed)
    top, left = 60 + rng.integers(30), 150 + rng.integers(30)
    clean = [
        skimage.data.camera()[top : top + side, left : left + side] / 12,
        8 * spots(rng, 8, 5, side),
        300 * spots(rng, 6, 1.4, side),
        skimage.data.astronaut()[top : top + side, left : left + side] / 12,
    ][seed % 4]
    return clean, clean + rng.standard_normal(clean.shape)


def error(image, clean):
    return np.sqrt(np.mean(np.square(image - clean)))


@told_or_not
@seeds
def test_an_offset_and_a_factor_do_the_same_to_the_result(seed, told):
    clean, noisy = scene(seed)
    rng = np.random.default_rng(seed)
    factor, offset = 10 ** rng.uniform(-12, 12), rng.choice([-1, 1]) * 10 ** rng.uniform(0, 7)
    plain = denoise(noisy, 1 if told else None)
    moved = denoise((noisy + offset) * factor, factor if told else None) / factor - offset
    assert np.abs(moved - plain).max() < 0.01
    assert error(plain, clean) < 0.65


@told_or_not
@seeds
def test_a_bright_object_changes_nothing_far_from_it(seed, told, request):
    if (seed, told) == (2, False):
        reason = "the object is the best evidence of the noise at the stars' brightness, so it changes their level"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    clean, noisy = scene(seed, 256)
    y, x = np.mgrid[:256, :256]
    glare = 10 ** (2 + seed) * np.exp(-((y - 230) ** 2 + (x - 230) ** 2) / 50)
    plain, lit = (denoise((noisy.T + extra).T, 1 if told else None)[:128, :128] for extra in (0, glare))
    assert error(lit, plain) < 0.03
    assert error(lit, clean[:128, :128]) < 1.02 * error(plain, clean[:128, :128])


@told_or_not
@seeds
def test_local_means_are_kept_and_no_pixel_moves_far(seed, told):
    _, noisy = scene(seed)
    noisy[40, 50] += 500
    change = denoise(noisy, 1 if told else None) - noisy
    assert np.abs(change).max() <= DEVIATIONS * (1.0001 if told else 1.3)
    assert abs(change.mean()) < 0.005
    assert np.abs(change.reshape(2, 64, 2, 64, -1).mean(axis=(1, 3))).max() < 0.03


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize("photons", [0.02, 0.1, 0.7])
def test_photon_counts_keep_their_light(photons, dtype):
    rng = np.random.default_rng(0)
    clean = photons * (1 + 15 * spots(rng, 5, 6))
    counts = rng.poisson(clean).astype(dtype)
    result = restore(counts)
    assert result.image.mean() == pytest.approx(counts.mean(), rel=0.02)
    assert error(result.image, clean) < (0.3 if dtype == "f4" else 1) * error(counts, clean)
    assert ("--dtype float32" in result.summary) == (dtype != "f4")
    assert error(denoise(counts, dtype="float32"), clean) < 0.3 * error(counts, clean)


@told_or_not
@pytest.mark.parametrize(("blur", "gain"), [(1.5, 4), (4, 3), (4, 12), (8, 40)])
def test_faint_noise_on_a_steep_scene_is_never_made_worse(blur, gain, told):
    clean = gain * ndimage.gaussian_filter(skimage.data.camera()[60:316:2, 100:356:2].astype(float), blur)
    result = restore(clean + np.random.default_rng(0).standard_normal(clean.shape), 1 if told else None)
    assert error(result.image, clean) < 1.02
    assert ";" not in result.summary


def test_faint_spots_keep_their_flux():
    points = np.zeros((SIDE, SIDE))
    points[16::24, 16::24] = 2 * np.pi * 1.4**2
    clean, apertures = 3 * ndimage.gaussian_filter(points, 1.4), ndimage.maximum_filter(points, 7) > 0
    result = denoise(clean + np.random.default_rng(0).standard_normal(clean.shape))
    assert result[apertures].sum() == pytest.approx(clean[apertures].sum(), rel=0.2)


def test_offsets_between_rows_are_removed():
    clean, noisy = scene(1)
    rows = np.random.default_rng(0).standard_normal((SIDE, 1))
    result = restore(noisy + rows)
    assert (result.image - clean).mean(axis=1).std() < 0.5 * rows.std()
    assert "between rows" in result.summary


@told_or_not
@pytest.mark.parametrize(("dtype", "fill"), [("u1", 0), ("u2", 65535), ("i2", -9999), ("f4", -3e38), ("f8", 100)])
def test_borders_and_masks_are_left_alone(dtype, fill, told):
    clean, noisy = (60 + 6 * image for image in scene(0))
    filled = np.zeros(clean.shape, bool)
    filled[:3], filled[:, -1], filled[50:75, 30:70] = True, True, True
    image = np.where(filled, fill, np.rint(noisy)).astype(dtype)
    result = denoise(image, 6 if told else None)
    assert (result[filled] == image[filled]).all()
    assert error(result[~filled], clean[~filled]) < 0.65 * 6


def test_unrelated_channels_do_not_leak_and_an_empty_one_stays_empty():
    first, second = scene(0)[1], scene(1)[1]
    for third in (scene(5)[1], np.zeros_like(first)):
        result = denoise(np.dstack([first, second, third]))
        assert np.array_equal(result, np.dstack([denoise(channel) for channel in (first, second, third)]))
    assert not result[..., 2].any()


def test_a_bayer_mosaic_is_denoised_colour_by_colour():
    clean, noisy = scene(0)
    pattern = np.tile([[0.5, 1], [1, 0.7]], (SIDE // 2, SIDE // 2))
    assert error(denoise(noisy + clean * (pattern - 1)), clean * pattern) < 0.8


@pytest.mark.parametrize("kind", ["text", "labels", "dithered", "bits", "constant"])
def test_data_without_noise_comes_back_as_it_is(kind):
    from PIL import Image, ImageDraw

    rng, page = np.random.default_rng(0), Image.new("L", (200, SIDE), 255)
    ImageDraw.Draw(page).multiline_text((3, 3), "Pack my box with five dozen jugs\n" * 7, fill=0, font_size=12)
    image = {
        "text": np.asarray(page),
        "labels": ndimage.label(ndimage.gaussian_filter(rng.standard_normal((SIDE, SIDE)), 3) > 0.02)[0],
        "dithered": np.uint8(rng.random((SIDE, SIDE)) > 0.7) * 255,
        "bits": rng.random((SIDE, SIDE)) > 0.5,
        "constant": np.full((9, 70, 3), 7.5),
    }[kind]
    result = restore(image)
    assert np.array_equal(result.image, image)
    assert "no noise" in result.summary


def test_a_stack_has_one_profile_and_a_dark_page_fails_nothing():
    rng, clean = np.random.default_rng(0), 300 + 40 * scene(1)[0]
    stack = np.rint(clean + 40 * rng.standard_normal((6, SIDE, SIDE))).astype(np.uint16)
    stack[2] = 0
    for sigma in (None, 40):
        result = restore(stack, sigma, axes="TYX")
        assert ";" not in result.summary
        assert not result.image[2].any()
        assert max(error(frame, clean) for frame in np.delete(result.image, 2, 0)) < 12


def test_frames_with_plainly_other_noise_get_their_own_profile():
    clean = scene(0)[0]
    levels = np.array([0.3, 0.3, 2, 2, 0.3])[:, None, None]
    stack = clean + levels * np.random.default_rng(0).standard_normal((5, SIDE, SIDE))
    found = ffdenoise.estimate_noise_map(stack, axes="NYX").mean(axis=(1, 2))
    assert found == pytest.approx(levels.ravel(), rel=0.15)


@seeds
def test_rounding_keeps_the_sum_of_a_flat_block_and_moves_no_value_past_its_neighbours(seed):
    rng = np.random.default_rng(seed)
    clean = (rng.integers(9) + rng.uniform(0.1, 0.4) + 0.02 * rng.random((2, 2, *rng.integers(33, 90, 2)))).astype("f4")
    result = rounded(clean, np.dtype("u1"), level=0.3, noise=rng.standard_normal(clean.shape))
    assert np.abs(block_sums(result - clean)).max() <= 1
    assert np.abs(result - clean).max() < 1


@pytest.mark.parametrize("scale", [2, 4])
def test_stars_are_enlarged_as_stars(scale):
    def sky(zoom):
        y, x = (np.mgrid[: 64 * zoom, : 64 * zoom] + 0.5) / zoom
        return 0.002 + 0.5 * np.exp(-((y - 30.3) ** 2 + (x - 21.7) ** 2) / (2 * 1.5**2))

    large = ffdenoise.upscale(sky(1) + np.random.default_rng(0).normal(0, 1e-4, (64, 64)), scale)
    assert np.abs(large - sky(scale)).max() < 0.02
    assert large.min() > 0.002 - 5e-4
    assert large.sum() == pytest.approx(sky(scale).sum(), rel=0.02)
