"""Blind estimation and denoising, with the shipped weights."""

import cv2
import numpy as np
import pytest
import skimage.data
from support import psnr, with_noise

from ffdenoise import denoise, estimate_noise, estimate_noise_map
from ffdenoise.cli import main
from ffdenoise.evaluation.paper_estimate import paper_estimate
from ffdenoise.images import write_image
from ffdenoise.inference.pipeline import restore
from ffdenoise.noise.gaussian import add_gaussian_noise


@pytest.fixture(params=["gray_photo", "photo"])
def clean(request):
    return request.getfixturevalue(request.param)


def ramp(image):
    return np.broadcast_to(np.linspace(5, 50, image.shape[1]).reshape(-1, *[1] * (image.ndim - 2)), image.shape)


@pytest.mark.parametrize("sigma", [8, 25, 50])
def test_the_level_is_found_through_clipping_and_blind_is_as_good_as_told(clean, sigma):
    noisy = with_noise(clean, sigma)
    assert estimate_noise(noisy) == pytest.approx(sigma, rel=0.06, abs=0.8)
    result = restore(noisy)
    assert "white noise" in result.summary
    assert "model ffdnet-" in result.summary
    assert psnr(result.image, clean) > psnr(denoise(noisy, sigma), clean) - 0.1


def test_the_papers_corrector_raises_a_deviation_that_reads_low(clean):
    deviation, corrected = paper_estimate(add_gaussian_noise(np.atleast_3d(clean), 40))
    assert deviation < 40 / 255
    assert corrected == pytest.approx(40 / 255, rel=0.06)


def test_a_large_image_is_sampled_and_a_flat_border_is_ignored(gray_photo):
    noisy = np.pad(with_noise(np.tile(gray_photo, (5, 5)), 20), 150)
    assert estimate_noise(noisy) == pytest.approx(20, abs=1)
    assert estimate_noise(np.zeros((30, 30), np.uint8)) == 0


def test_a_rising_level_is_mapped(clean):
    noisy = with_noise(clean, ramp(clean))
    assert np.abs(estimate_noise_map(noisy) - ramp(clean)).mean() < 3
    assert psnr(denoise(noisy), clean) > psnr(denoise(noisy, ramp(clean)), clean) - 0.3


def test_photon_noise_does_better_than_any_one_level(gray_photo):
    noisy = np.random.default_rng(0).poisson(gray_photo / 255 * 30) * 255 / 30
    assert psnr(denoise(noisy), gray_photo) > max(psnr(denoise(noisy, level), gray_photo) for level in (25, 30, 35, 40))


def test_each_colour_gets_its_own_level(photo):
    levels = estimate_noise_map(with_noise(photo, np.array([10, 20, 30]))).mean((0, 1))
    assert levels == pytest.approx([10, 20, 30], rel=0.15)


@pytest.mark.parametrize("blur", [0, 0.9])
def test_noise_shared_by_colours_or_neighbours_is_found_and_removed(photo, blur):
    noise = np.random.default_rng(0).standard_normal(photo.shape)
    noise = cv2.GaussianBlur(noise, (0, 0), blur) if blur else noise[..., :1]
    noisy = np.rint(photo + 15 * noise / noise.std()).clip(0, 255).astype(np.uint8)
    result = restore(noisy)
    assert ("grain" if blur else "alike in all colours") in result.summary
    assert psnr(result.image, photo) > psnr(noisy, photo) + 3
    assert estimate_noise(noisy) == pytest.approx(15, rel=0.2)


@pytest.mark.parametrize(
    "tint",
    [[0.9], pytest.param([0.9, 0.75, 0.5], marks=pytest.mark.xfail(reason="a quarter of it is taken for grain"))],
)
def test_a_fine_texture_that_fills_the_picture_keeps_its_contrast(tint):
    fine = cv2.resize(skimage.data.gravel(), (170, 170), interpolation=cv2.INTER_AREA)
    gravel = (fine[..., None] * tint).astype(np.uint8)
    assert denoise(gravel).std(axis=(0, 1)) == pytest.approx(gravel.std(axis=(0, 1)), rel=0.05)


def test_a_clean_photo_is_left_nearly_alone(clean):
    assert psnr(denoise(clean), clean) > 39


def test_the_command_prints_the_level_and_writes_a_map_that_denoise_takes(gray_photo, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    name, noisy = "$^^照片$.png", with_noise(gray_photo, ramp(gray_photo))
    write_image(name, noisy)
    assert main(["estimate", name, "--map", "map.npy", "--picture", "map.png"]) == 0
    assert f"{name}: white noise, varying with" in capsys.readouterr().out
    assert np.array_equal(np.load("map.npy"), estimate_noise_map(noisy))
    assert cv2.imread("map.png").shape[0] > 160
    assert main(["denoise", name, "--noise-map", "map.npy"]) == 0
    assert main(["estimate", name, "--picture", name, "--overwrite"]) == 1
    capsys.readouterr()
    assert main(["estimate", "missing.png", name]) == 1
    out, err = capsys.readouterr()
    assert ("missing.png" in err, name in out) == (True, True)
