"""Rounding that keeps the mean. Plain rounding would turn a twentieth of a photon a pixel into no light at all."""

import numpy as np

from ffdenoise.images.pixels import cast
from ffdenoise.inference.tiling import GRID

CHANCE = 25
"""How far plain rounding moves the sum of a block by chance alone, in all but one of a hundred."""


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
    if biased.any():
        frame, channel, down, across = (index[:, None, None] for index in np.nonzero(biased))
        rows, columns = down * GRID + np.arange(GRID)[:, None], across * GRID + np.arange(GRID)
        inside = (rows < height) & (columns < width)
        index = frame, channel, np.minimum(rows, height - 1), np.minimum(columns, width - 1)
        floors = np.floor(values := clean[index])
        fractions = np.where(inside, values - floors, 0)
        keys = fractions if noise is None else fractions + 0.3 / (1 + level) * noise[index]
        keys = np.where(fractions > 0, keys, -np.inf).reshape(len(keys), -1)
        counts = np.rint(fractions.sum(axis=(1, 2)))[:, None]
        raised = np.empty(keys.shape, bool)
        np.put_along_axis(raised, np.argsort(-keys, axis=1), np.arange(GRID * GRID) < counts, axis=1)
        targets = tuple(np.broadcast_to(axis, inside.shape)[inside] for axis in index)
        result[targets] = (floors + raised.reshape(floors.shape))[inside]
    return cast(result, dtype)
