import numpy as np
import pytest
import skimage.data
import torch
from ffdenoise.engines.lowering import lower, tensors_of
from ffdenoise.engines.ncnn_backend import NcnnBackend
from support import eager, psnr, small_network, with_noise

import ffdenoise
from ffdenoise.engines import ncnn_backend
from ffdenoise.engines.backend import Signature, TileLimits
from ffdenoise.engines.loading import load_backend
from ffdenoise.engines.torch_backend import TorchBackend
from ffdenoise.inference.tiling import plan_tiles, run_network
from ffdenoise.networks import LFDSR, Denoiser


@pytest.mark.parametrize("seed", range(30))
def test_tiles_cover_the_image_once_on_the_grid_and_within_limits(seed):
    rng = np.random.default_rng(seed)
    height, width = (int(side) for side in np.exp(rng.uniform(0, 8, 2)))
    multiple = int(rng.choice([2, 8]))
    signature = Signature(channels=1, conditioned=True, predicts="noise", multiple=multiple, halo=24)
    limits = TileLimits(pixels=int(rng.integers(200, 700)) ** 2, width=int(rng.integers(200, 900)))
    count = np.zeros((height, width), np.uint8)
    for window in plan_tiles(height, width, signature, limits, int(rng.integers(1, 17))):
        count[window] += 1
        tall, wide = (
            min(s.stop + 24, side) - max(s.start - 24, 0) for s, side in zip(window, count.shape, strict=True)
        )
        assert window[0].start % multiple == window[1].start % multiple == 0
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


def backend_of(network, *, torch_backend=False):
    folded = network.folded()
    return (
        TorchBackend(network, torch.device("cpu")) if torch_backend else NcnnBackend(lower(folded), tensors_of(folded))
    )


@pytest.mark.parametrize("seed", range(4 * len(EXACT)))
def test_tiles_and_bands_equal_one_whole_pass(seed, monkeypatch):
    rng, (family, options, view) = np.random.default_rng(seed), EXACT[seed % len(EXACT)]
    network = small_network(family, 3, **options)
    network = network.view(view) if view else network
    backend, side = backend_of(network, torch_backend=seed < len(EXACT)), 3 * network.halo + 2 * network.multiple
    monkeypatch.setattr(ncnn_backend, "BAND_VALUES", 1)
    monkeypatch.setattr(ncnn_backend, "BAND_ROWS", seed % 3 * 8)
    monkeypatch.setattr(backend, "tile_limits", lambda: TileLimits(pixels=2 * side**2, width=side))
    image = rng.random((rng.integers(1, 3 * side), rng.integers(side, 2 * side), 3), np.float32)
    sigma = rng.random(image.shape, np.float32) / 4 if network.conditioned else None
    np.testing.assert_allclose(run_network(backend, image, sigma), eager(Denoiser(network), image, sigma), atol=1e-4)


@pytest.mark.parametrize("torch_backend", [False, True])
def test_a_piece_with_the_whole_images_means_equals_that_part_of_the_whole(torch_backend, monkeypatch):
    monkeypatch.setattr(ncnn_backend, "BAND_VALUES", 1)
    backend = backend_of(small_network("ridnet", 3, width=32, depth=1, shrinkage=0.0), torch_backend=torch_backend)
    image = np.random.default_rng(0).random((3, 80, 20), np.float32) * np.linspace(0, 4, 80, dtype=np.float32)[:, None]
    whole = backend.predict(image, None)[:, :30]
    # What has no weight, and lies beyond the halo of what has, must not count.
    weight = np.zeros((1, 80, 40), np.float32)
    weight[..., :4] = 10
    pieces = [backend.with_means_of(np.dstack([image, gain * image]), weight).predict(image, None) for gain in (0, 9)]
    np.testing.assert_allclose(*pieces, atol=1e-4)
    np.testing.assert_allclose(
        backend.with_means_of(image, np.ones_like(image[:1])).predict(image[:, :50], None)[:, :30], whole, atol=1e-4
    )
    assert np.abs(backend.predict(image[:, :50], None)[:, :30] - whole).max() > 1e-3


def test_tiled_ridnet_scores_as_the_whole_image_does():
    clean = skimage.data.astronaut()[:400, 60:460]
    noisy = np.hstack([with_noise(clean[:, :200], 4), with_noise(clean[:, 200:], 9)]).astype(np.float32)
    tiled, whole = (
        ffdenoise.denoise(noisy, model="ridnet", data_range=255),
        eager(ffdenoise.load_model("ridnet"), noisy / 255),
    )
    assert psnr(tiled, clean) == pytest.approx(psnr(255 * whole, clean), abs=0.02)


@pytest.mark.parametrize("seed", range(20))
def test_the_weights_of_blended_tiles_sum_to_one(seed):
    class Ones:
        signature = Signature(channels=1, conditioned=False, predicts="noise", multiple=64, halo=32, blends=True)
        workers = 1 + seed % 4

        def tile_limits(self):
            return TileLimits(pixels=256**2)

        def predict(self, image, sigma, coarse):
            return np.ones_like(image)

    image = np.zeros((*np.random.default_rng(seed).integers(1, 900, 2), 1), np.float32)
    np.testing.assert_allclose(run_network(Ones(), image, None), -1, atol=1e-6)


def test_scunets_seams_are_within_hundredths_of_a_decibel_of_one_whole_pass(monkeypatch):
    clean = skimage.data.astronaut()[:192, :448] / np.float32(255)
    noisy = with_noise(255 * clean, 25) / np.float32(255)
    backend = load_backend("scunet", channels=3, device="cpu")
    monkeypatch.setattr(backend, "tile_limits", lambda: TileLimits(pixels=224 * 256, width=256))
    seams = [
        columns.start for _, columns in plan_tiles(192, 448, backend.signature, backend.tile_limits(), backend.workers)
    ]
    near = np.any([np.abs(np.arange(448) - seam - 32) < 32 for seam in seams if seam], axis=0)
    tiled, whole = run_network(backend, noisy, None), eager(ffdenoise.load_model("scunet"), noisy)
    assert near.any()
    assert psnr(tiled[:, near], clean[:, near], 1) > psnr(whole[:, near], clean[:, near], 1) - 0.02


@pytest.mark.parametrize("cores", [1, 2, 7, 64])
def test_scunets_tiles_in_flight_do_not_grow_with_the_cores(cores, monkeypatch):
    monkeypatch.setattr(ncnn_backend, "usable_cores", lambda: cores)
    backend = backend_of(small_network("scunet", width=64, depths=[0] * 7))
    assert backend.workers * backend.tile_limits().pixels < 210_000
