"""The reduction that super-resolution is trained and scored on: MATLAB's antialiased bicubic `imresize`."""

from functools import lru_cache

import numpy as np

from ffdenoise.errors import InputError
from ffdenoise.images.pixels import from_unit, to_unit


@lru_cache(maxsize=16)
def bicubic_matrix(side: int, new_side: int) -> np.ndarray:
    """The float32 (new_side, side) matrix that resizes one axis: Keys' kernel with a = -0.5, on mirrored borders."""
    step = side / new_side
    stretch = max(step, 1)
    centres = (np.arange(new_side)[:, None] + 0.5) * step - 0.5
    sources = np.floor(centres - 2 * stretch).astype(int) + np.arange(int(4 * stretch) + 2)
    x = np.abs(sources - centres) / stretch
    weights = np.where(x <= 1, (1.5 * x - 2.5) * x**2 + 1, (((-0.5 * x + 2.5) * x - 4) * x + 2) * (x < 2))
    mirrored = np.minimum(sources % (2 * side), (-1 - sources) % (2 * side))
    matrix = np.zeros((new_side, side), np.float32)
    np.add.at(matrix, (np.arange(new_side)[:, None], mirrored), weights / weights.sum(axis=1, keepdims=True))
    return matrix


def resize_bicubic(image: np.ndarray, factor: float) -> np.ndarray:
    """An HxWxC float image, with each side times `factor`."""
    down, across = (bicubic_matrix(side, round(side * factor)) for side in image.shape[:2])
    return (down @ np.ascontiguousarray(image.transpose(2, 0, 1)) @ across.T).transpose(1, 2, 0)


def reduce_image(image: np.ndarray, scale: int) -> tuple[np.ndarray, np.ndarray]:
    """The HxWxC image cropped to a multiple of `scale`, and its reduction in the same type."""
    height, width = (side // scale * scale for side in image.shape[:2])
    if not height * width:
        raise InputError(f"an image of {image.shape[1]}x{image.shape[0]} is too small to reduce by {scale}")
    cropped = image[:height, :width]
    return cropped, from_unit(resize_bicubic(to_unit(cropped), 1 / scale), image.dtype)
