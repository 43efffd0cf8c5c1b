"""A small picture that stands for a large image or a stack: the crossings of evenly spread rows and columns."""

import math
from dataclasses import dataclass

import numpy as np

BAND = 64


def _spread(side: int, share: float, band: int) -> np.ndarray:
    count = max(round(side * share / band), 2)
    if (count + 1) * band >= side:
        return np.arange(side)
    # Starting on multiples of 16 keeps JPEG's blocks and a sensor's mosaic in step.
    starts = np.linspace(0, side - band, count).astype(int) // 16 * 16
    return (starts[:, None] + np.arange(band)).ravel()


@dataclass(frozen=True, eq=False)
class Sample:
    frames: np.ndarray
    rows: np.ndarray
    columns: np.ndarray

    @classmethod
    def of(cls, shape: tuple[int, ...], frames: np.ndarray, pixels: float, *, band: int = BAND) -> "Sample":
        """About so many pixels, from up to eight of these frames, or more if they are tiny."""
        height, width = shape[1:3]
        count = min(len(frames), max(8, int(pixels / (height * width))))
        chosen = frames[np.linspace(0, len(frames) - 1, count).round().astype(int)]
        share = pixels / (count * height * width)
        rows = _spread(height, math.sqrt(share), band)
        return cls(chosen, rows, _spread(width, share * height / len(rows), band))

    def in_whole(self, side: int) -> "Sample":
        """Cut to whole squares of this side. A side that is shorter than one is mirrored to fill it."""
        rows, columns = (
            line[: len(line) // side * side] if len(line) >= side else np.pad(line, (0, side - len(line)), "symmetric")
            for line in (self.rows, self.columns)
        )
        return Sample(self.frames, rows, columns)

    def take(self, array: np.ndarray) -> np.ndarray:
        """(frames, channels, rows, columns)."""
        return np.stack([array[frame][self.rows].take(self.columns, 1).transpose(2, 0, 1) for frame in self.frames])


def blocks(planes: np.ndarray, side: int) -> np.ndarray:
    """(..., rows, columns, side squared), from sides that are multiples."""
    *others, height, width = planes.shape
    grid = planes.reshape(*others, height // side, side, width // side, side).swapaxes(-3, -2)
    return grid.reshape(*grid.shape[:-2], -1)
