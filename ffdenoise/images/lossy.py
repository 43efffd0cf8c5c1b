"""Choosing a lossy encoder's quality, so that a file keeps about its size."""

from bisect import bisect
from collections.abc import Callable
from functools import cache

import numpy as np

from ffdenoise.images.picture import Picture

AIM, LIMIT = 1.2, 1.25  # times the bytes that the input spent
MIN_BYTES, LOWEST = 1024, 5
BLOCK, BLOCKS = 64, 12  # The sample's squares lie on every codec's grid.

Encoder = Callable[[list[np.ndarray], int], list[bytes]]  # from arrays and a quality to the parts of a file


def fitted(encode: Callable[..., bytes], picture: Picture, best: int, *, lossless: bool = False) -> bytes:
    """`fit` for all of a picture's frames. With `lossless`, quality 100 stands."""
    arrays = [frame.samples() for frame in picture.frames]
    quality = 100 if lossless else picture.quality
    return fit(lambda *given: [encode(*given)], arrays, picture.frames[0].rate, quality, best)[0]


def fit(encode: Encoder, arrays: list[np.ndarray], rate: float, quality: int | None, best: int) -> list[bytes]:
    """Encode at `quality`, or else at the highest up to `best` that fits `rate`, the input's bytes a pixel, if any."""
    if quality or not rate:
        return encode(arrays, quality or best)
    samples = [array[np.ix_(*map(_sampled, array.shape[:2]))] for array in arrays]
    pixels, sampled = (sum(array.shape[0] * array.shape[1] for array in group) for group in (arrays, samples))
    trial = cache(lambda level: encode(samples, level))
    trial_size = cache(lambda level: sum(map(len, trial(level))))
    # Headers and metadata do not grow with the picture.
    fixed = 0 if sampled == pixels else sum(map(len, encode([array[:16, :16] for array in arrays], LOWEST)))
    spent, growth = max(rate * pixels, MIN_BYTES), pixels / sampled
    while True:
        allowed = fixed + (AIM * spent - fixed) / growth
        level = LOWEST + bisect(range(LOWEST + 1, best + 1), allowed, key=trial_size)
        encoded = trial(level) if sampled == pixels else encode(arrays, level)
        if (size := sum(map(len, encoded))) <= LIMIT * spent or level == LOWEST:
            return encoded
        best, growth = level - 1, (size - fixed) / max(1, trial_size(level) - fixed)


def _sampled(side: int) -> np.ndarray:
    if side <= BLOCK * BLOCKS:
        return np.arange(side)
    return (((np.arange(BLOCKS)[:, None] + 0.5) * (side // BLOCK) // BLOCKS).astype(int) * BLOCK + range(BLOCK)).ravel()
