"""However an image is cut into tiles, the result is the same."""

from itertools import product

import numpy as np
import pytest
import skimage.data
from support import eager, psnr, small_network, with_noise

import ffdenoise
from ffdenoise.engines.backend import Signature, TileLimits
from ffdenoise.engines.loading import load_backend
from ffdenoise.inference import tiling
from ffdenoise.inference.tiling import GRID, plan_tiles
from ffdenoise.networks import LFDSR, Denoiser


def cut_into(monkeypatch, side):
    """Tiles of this side, whatever the engine would like."""

    def spans(length):
        return [slice(start, min(start + side, length)) for start in range(0, length, side)]

    monkeypatch.setattr(tiling, "plan_tiles", lambda height, width, *_: (spans(height), spans(width)))


@pytest.mark.parametrize("seed", range(30))
def test_tiles_cover_the_image_once_on_the_grid_and_within_limits(seed):
    rng = np.random.default_rng(seed)
    height, width = (int(side) for side in np.exp(rng.uniform(0, 8, 2)))
    multiple = int(rng.choice([2, 8]))
    signature = Signature(channels=1, conditioned=True, predicts="noise", multiple=multiple, halo=24)
    limits = TileLimits(pixels=int(rng.integers(200, 700)) ** 2, width=int(rng.integers(200, 900)))
    count = np.zeros((height, width), np.uint8)
    for window in product(*plan_tiles(height, width, signature, limits, int(rng.integers(1, 17)))):
        count[window] += 1
        tall, wide = (
            min(s.stop + 24, side) - max(s.start - 24, 0) for s, side in zip(window, count.shape, strict=True)
        )
        assert window[0].start % GRID == window[1].start % GRID == 0
        assert (tall - multiple) * (wide - multiple) <= limits.pixels
        assert wide <= limits.width + multiple
    assert (count == 1).all()


EXACT = [
    ("ffdnet", {}, ""),
    ("ffdnet", {"predicts": "image"}, ""),
    ("unet", {}, ""),
    ("fast", {}, ""),
    ("ridnet", {"attention": False, "mean_shift": True}, ""),
    *(("lfdsr", {}, view) for view in LFDSR.views),
]


@pytest.mark.parametrize("seed", range(2 * len(EXACT)))
def test_tiles_equal_one_whole_pass(seed, monkeypatch):
    rng, (family, options, view) = np.random.default_rng(seed), EXACT[seed % len(EXACT)]
    network = small_network(family, 3, **options)
    cut_into(monkeypatch, 64)
    image = rng.random((rng.integers(1, 200), rng.integers(65, 200), 3), np.float32)
    sigma = rng.random(image.shape, np.float32) / 4 if network.conditioned else None
    if view:
        scale = int(view[1])
        level = scale // 2 if view.endswith("denoised") else None
        result = ffdenoise.upscale(image, scale, model=network, intermediate=level, data_range=1, device="cpu")
    else:
        result = ffdenoise.denoise(image, sigma, model=network, data_range=1, device="cpu")
    np.testing.assert_allclose(
        result, eager(Denoiser(network.view(view) if view else network), image, sigma), atol=1e-4
    )


@pytest.mark.parametrize("sigma", [None, 12])
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_finishing_does_not_depend_on_the_tiles(sigma, dtype, monkeypatch):
    noisy = with_noise(skimage.data.camera()[:330, 100:401], 12).astype(dtype)
    noisy[100:140, 110:170] = 0
    results = []
    for side in (512, 160):
        cut_into(monkeypatch, side)
        results.append(ffdenoise.denoise(noisy, sigma, device="cpu").astype(float))
    change = np.abs(results[0] - results[1])
    assert change.max() < 1e-3 if dtype == "f4" else change.max() <= 1 and change.mean() < 1e-3


def test_tiled_ridnet_scores_as_the_whole_image_does():
    clean = skimage.data.astronaut()[:400, 60:460]
    noisy = np.hstack([with_noise(clean[:, :200], 4), with_noise(clean[:, 200:], 9)]).astype(np.float32)
    tiled, whole = (
        ffdenoise.denoise(noisy, model="ridnet", data_range=255),
        eager(ffdenoise.load_model("ridnet"), noisy / 255),
    )
    assert psnr(tiled, clean) == pytest.approx(psnr(255 * whole, clean), abs=0.02)


@pytest.mark.parametrize("seed", range(20))
def test_the_weights_of_blended_tiles_sum_to_one(seed, monkeypatch):
    class Ones:
        signature = Signature(channels=1, conditioned=False, predicts="noise", multiple=64, halo=32, blends=True)
        workers = 1 + seed % 4

        def tile_limits(self):
            return TileLimits(pixels=256**2)

        def predict(self, image, coarse):
            return np.ones_like(image)

    monkeypatch.setattr("ffdenoise.inference.plan.load_backend", lambda *_, **__: Ones())
    image = np.zeros(np.random.default_rng(seed).integers(1, 900, 2), np.float32)
    np.testing.assert_allclose(ffdenoise.denoise(image, model="scunet", data_range=1), -1, atol=1e-6)


def test_scunets_seams_are_within_hundredths_of_a_decibel_of_one_whole_pass(monkeypatch):
    clean = skimage.data.astronaut()[:192, :448] / np.float32(255)
    noisy = with_noise(255 * clean, 25) / np.float32(255)
    backend = load_backend("scunet", channels=3, device="cpu")
    monkeypatch.setattr(backend, "tile_limits", lambda: TileLimits(pixels=224 * 256, width=256))
    _, across = plan_tiles(192, 448, backend.signature, backend.tile_limits(), backend.workers)
    near = np.any([np.abs(np.arange(448) - columns.start - 32) < 32 for columns in across[1:]], axis=0)
    tiled = ffdenoise.denoise(noisy, model="scunet", data_range=1, device="cpu")
    whole = eager(ffdenoise.load_model("scunet"), noisy)
    assert near.any()
    assert psnr(tiled[:, near], clean[:, near], 1) > psnr(whole[:, near], clean[:, near], 1) - 0.02
