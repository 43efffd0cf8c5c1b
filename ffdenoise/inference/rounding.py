"""Rounding that keeps the mean. Plain rounding would turn a twentieth of a photon a pixel into no light at all."""

import numpy as np

from ffdenoise.images.pixels import cast
from ffdenoise.inference.tiling import GRID, padded_sides

CHANCE = 25
"""How far plain rounding moves the sum of a block by chance alone, in all but one of a hundred."""
_TIES = (np.arange(GRID**2, dtype=np.float32) * 389 % GRID**2).reshape(GRID, GRID) * 1e-6
"""Breaks ties, evenly over a block."""


def block_sums(planes: np.ndarray) -> np.ndarray:
    """Of NCHW planes. The last block each way may be short."""
    *others, height, width = planes.shape
    whole = height // GRID * GRID
    rows = [planes[:, :, :whole].reshape(*others, -1, GRID, width).sum(axis=3)] if whole else []
    rows += [planes[:, :, whole:].sum(axis=2, keepdims=True)] if whole < height else []
    return np.add.reduceat(np.concatenate(rows, axis=2), np.arange(0, width, GRID), axis=3)


def rounded(clean: np.ndarray, dtype: np.dtype, *, level: float, noise: np.ndarray | None = None) -> np.ndarray:
    """To the nearest value, except in blocks whose sum that would move.

    There, as many values go up as the sum needs: those nearest to doing so, and those that the `noise` had raised. So
    photons that remain are ones that were counted. The `noise` is in units of its own typical step.
    """
    if dtype.kind == "f":
        return cast(clean, dtype)
    result = np.rint(clean)
    height, width = clean.shape[2:]
    shares = np.outer(*(np.minimum(side - np.arange(0, side, GRID), GRID) / GRID for side in (height, width)))
    with np.errstate(invalid="ignore"):
        biased = np.abs(block_sums(clean - result)) > 0.5 + min(CHANCE, 5 * level * level) * shares
    if not biased.any():
        return cast(result, dtype)
    result = _padded(result)
    values = _blocks(_padded(clean))[biased]
    floors = np.floor(values)
    keys = np.subtract(values, floors, out=values)
    counts, whole = np.rint(keys.sum(axis=(1, 2))).astype(int), keys == 0
    keys += _TIES if noise is None else np.float32(0.3 / (1 + level)) * _blocks(_padded(noise))[biased] + _TIES
    keys[whole] = -np.inf
    ranked = np.sort(keys.reshape(len(keys), -1), axis=1)
    bars = np.where(counts > 0, ranked[np.arange(len(keys)), -counts], np.inf)
    _blocks(result)[biased] = floors + (keys >= bars[:, None, None])
    return cast(result[:, :, :height, :width], dtype)


def _padded(planes: np.ndarray) -> np.ndarray:
    sides = padded_sides(planes, GRID)
    if sides == planes.shape[2:]:
        return np.ascontiguousarray(planes)
    padded = np.zeros((*planes.shape[:2], *sides), planes.dtype)
    padded[:, :, : planes.shape[2], : planes.shape[3]] = planes
    return padded


def _blocks(planes: np.ndarray) -> np.ndarray:
    """A view, (N, C, rows, columns, GRID, GRID)."""
    return planes.reshape(*planes.shape[:2], planes.shape[2] // GRID, GRID, -1, GRID).swapaxes(3, 4)
