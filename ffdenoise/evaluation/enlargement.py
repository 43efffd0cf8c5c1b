"""The usual protocol of super-resolution: an antialiased bicubic reduction, scored on luma without the border."""

import numpy as np

from ffdenoise.engines.loading import load_backend
from ffdenoise.errors import InputError
from ffdenoise.evaluation.protocol import denoise_unit
from ffdenoise.inference.upscaling import enlarge
from ffdenoise.noise.bicubic import resize_bicubic

LUMA, LUMA_OFFSET = np.array([[65.481], [128.553], [24.966]]) / 255, 16 / 255
"""ITU-R BT.601 on 16..235, as MATLAB's `rgb2ycbcr` has it."""


def enlarge_unit(noisy: np.ndarray, sigma: float | None, scale: int, *, model: str, device: str | None) -> np.ndarray:
    """Enlarge HxWxC pixels on 0..1. A model that only denoises is followed by bicubic interpolation."""
    if model == "auto" or load_backend(model, channels=noisy.shape[2], device=device).signature.predicts == "enlarged":
        return enlarge(noisy, scale, model=model, data_range=1, device=device).image
    return resize_bicubic(denoise_unit(noisy, sigma, model=model, device=device).image, scale)


def scored_part(image: np.ndarray, scale: int) -> np.ndarray:
    """Of an image on 0..1: its luma, or itself if it is gray, less a border of `scale` pixels."""
    if min(image.shape[:2]) <= 2 * scale:
        raise InputError(f"an image of {image.shape[1]}x{image.shape[0]} has nothing within its border of {scale}")
    inner = image[scale:-scale, scale:-scale]
    return inner @ LUMA + LUMA_OFFSET if inner.shape[2] == 3 else inner
