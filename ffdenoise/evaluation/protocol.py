"""Running a model and measuring its quality, as the papers do."""

from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from ffdenoise.cores import usable_cores
from ffdenoise.engines.loading import load_backend
from ffdenoise.images.pixels import from_unit, to_unit
from ffdenoise.inference.pipeline import Result, restore

if TYPE_CHECKING:
    from torch import Tensor

SSIM_WINDOW, SSIM_ROWS = 11, 80


def denoise_unit(noisy: np.ndarray, sigma: float | np.ndarray | None, *, model: str, device: str | None) -> Result:
    """Denoise HxWxC pixels on 0..1 in the papers' units: `sigma`, on 0..255, goes only to a model that takes one."""
    if model != "auto" and not load_backend(model, channels=noisy.shape[2], device=device).signature.conditioned:
        sigma = None
    result = restore(noisy * 255, sigma, model=model, data_range=255, device=device)
    return Result(result.image / 255, result.summary)


def quantized(estimate: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """An estimate on 0..1 as a file of type `dtype` would hold it: clipped, and rounded if that is integer."""
    return to_unit(from_unit(estimate.clip(0, 1), dtype))


def psnr(image: np.ndarray, clean: np.ndarray, *, data_range: float = 1) -> float:
    """In dB, from one mean squared error over all pixels and channels."""
    error = np.square(image - clean).mean(dtype=np.float64)
    return float(10 * np.log10(data_range**2 / error)) if error else float("inf")


def ssim(image: np.ndarray, clean: np.ndarray) -> float:
    """Wang et al.'s index of HxWxC images on 0..1, averaged over channels. NaN under 11 pixels, its window."""
    from skimage.metrics import structural_similarity

    if min(clean.shape[:2]) < SSIM_WINDOW:
        return float("nan")
    options = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    # The index is a mean over whole windows, so it can be taken in bands, which share the cores and stay in the cache.
    tops = range(0, len(clean) - SSIM_WINDOW + 1, SSIM_ROWS)
    spans = [slice(top, min(top + SSIM_ROWS + SSIM_WINDOW - 1, len(clean))) for top in tops]

    def of_band(rows: slice) -> float:
        return float(structural_similarity(image[rows], clean[rows], data_range=1, channel_axis=2, **options))

    with ThreadPoolExecutor(usable_cores()) as pool:
        values = list(pool.map(of_band, spans))
    return float(np.average(values, weights=[rows.stop - rows.start - SSIM_WINDOW + 1 for rows in spans]))


def batch_psnr(images: "Tensor", clean: "Tensor", data_range: float = 1) -> float:
    """The mean of the PSNR of each image in an NCHW batch."""
    pairs = zip(*(batch.detach().float().cpu().numpy() for batch in (images, clean)), strict=True)
    return float(np.mean([psnr(image, target, data_range=data_range) for image, target in pairs]))
