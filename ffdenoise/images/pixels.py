"""Rounding, units and channels of pixel arrays."""

import numpy as np
from numpy.typing import DTypeLike

from ffdenoise.errors import InputError

GRAY_WEIGHTS = (9798, 19235, 3735)  # OpenCV's: 0.299, 0.587 and 0.114 in 15-bit fixed point
BAND_VALUES = 1 << 20


def bands(image: np.ndarray) -> list[slice]:
    """Cut the rows into runs of about a million values, so that temporaries stay small whatever the image's size."""
    rows = max(1, BAND_VALUES * len(image) // max(1, image.size))
    return [slice(top, top + rows) for top in range(0, len(image), rows)]


def repeated(image: np.ndarray, scale: int) -> np.ndarray:
    """Each pixel as a square of this side."""
    return image if scale == 1 else image.repeat(scale, axis=1).repeat(scale, axis=0)


def to_unit(array: np.ndarray) -> np.ndarray:
    """Return float32 values: integers divided by their type's maximum, floats as they are."""
    if array.dtype.kind in "ui":
        return np.divide(array, np.iinfo(array.dtype).max, dtype=np.float32)
    return array.astype(np.float32, copy=False)


def from_unit(array: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Undo `to_unit`: scale, round and clip."""
    dtype = np.dtype(dtype)
    return cast(array * float(np.iinfo(dtype.name).max) if dtype.kind in "ui" else array, dtype)


def cast(values: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Convert floats in the type's own units to `dtype`; for an integer type, round and clip them."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return values >= 0.5
    if dtype.kind == "f":
        return values.astype(dtype, copy=False)
    limits = np.iinfo(dtype.name)
    rounded = np.rint(values, dtype=np.result_type(values.dtype, dtype, np.float32))
    # The maximum of a 64-bit integer is no float64, and the nearest one overflows.
    top = limits.max if dtype.itemsize < 8 else np.nextafter(float(limits.max), 0)
    return np.clip(rounded, limits.min, top, out=rounded).astype(dtype)


def to_gray(image: np.ndarray) -> np.ndarray:
    """HxWx1 luma of an HxWx1 or HxWx3 image, in its own type. For integers it equals OpenCV's."""
    if _gray_or_rgb(image) == 1:
        return image
    if image.dtype.kind == "u" and image.dtype.itemsize <= 2:
        weighted = sum(image[..., band] * np.uint32(weight) for band, weight in enumerate(GRAY_WEIGHTS))
        return np.right_shift(weighted + (1 << 14), 15).astype(image.dtype)[..., None]
    return cast(image @ np.array([[0.299], [0.587], [0.114]]), image.dtype)


def to_rgb(image: np.ndarray) -> np.ndarray:
    """HxWx3 from HxWx1 or HxWx3."""
    return image if _gray_or_rgb(image) == 3 else np.repeat(image, 3, axis=2)


def is_gray(image: np.ndarray) -> bool:
    """Whether an HxWxC image has one channel, or three equal ones."""
    if image.shape[2] != 3:
        return image.shape[2] == 1
    floats = image.dtype.kind == "f"
    return all(
        np.array_equal(image[rows, :, 0], image[rows, :, band], equal_nan=floats)
        for rows in [slice(None, None, 64), *bands(image)]
        for band in (1, 2)
    )


def _gray_or_rgb(image: np.ndarray) -> int:
    if image.shape[2] not in (1, 3):
        raise InputError(f"an image of {image.shape[2]} bands is neither gray nor RGB")
    return int(image.shape[2])
