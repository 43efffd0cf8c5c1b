"""Telling what channels are: a photo's colours or unrelated measurements; one image or a sensor's mosaic."""

import itertools

import numpy as np

from ffdenoise.inference.sampling import Sample, blocks
from ffdenoise.noise.profile import halved

SAMPLE_PIXELS = 384**2
STRUCTURE = 4
"""Where coarse detail is this many times the finest, a channel shows something. Noise alone stays below it."""
RELATED = 0.5
"""The correlation of two colours' detail is above this in all but about one photo in a hundred."""
NOISE_RATIO = 6
MOSAIC = 3
"""The median square of a t statistic, which is 0.45 without a mosaic."""


def _sample(values: np.ndarray, gaps: np.ndarray | None, side: int) -> np.ndarray:
    sample = Sample.of(values.shape, np.arange(len(values)), SAMPLE_PIXELS).in_whole(side)
    planes = sample.take(values).astype(float)
    return planes if gaps is None else np.where(sample.take(gaps), 0, planes)


def _details(planes: np.ndarray) -> list[np.ndarray]:
    """Haar's: down, across and diagonal. White noise keeps its deviation."""
    a, b, c, d = (planes[..., row::2, column::2] / 2 for row in (0, 1) for column in (0, 1))
    return [a + b - c - d, a - b + c - d, a - b - c + d]


def are_colours(values: np.ndarray, gaps: np.ndarray | None) -> bool:
    """Yes, unless a channel is empty, their noise differs as no camera's does, or they show different things."""
    planes = _sample(values, gaps, 16).swapaxes(0, 1)
    noise = np.abs(_details(planes)[2]).reshape(3, -1)
    if (np.ptp(planes.reshape(3, -1), axis=1) == 0).any():
        return False
    noise = np.minimum(noise, np.quantile(noise, 0.99, axis=1, keepdims=True)).mean(axis=1) + 1e-300
    # A saturated colour pins a channel to an end of the range, where it shows little of its noise.
    pinned = ((planes == planes.min()) | (planes == planes.max())).reshape(3, -1).mean(axis=1).max() > 0.05
    if noise.max() > NOISE_RATIO * noise.min() and not pinned:
        return False
    coarse = np.concatenate([part.reshape(3, -1) for part in _details(4 * halved(halved(planes)))[:2]], axis=1)
    # Limiting the largest details keeps one bright object, seen in all channels, from deciding.
    coarse = coarse.clip(*np.quantile(coarse, [0.01, 0.99], axis=1, keepdims=True))
    shown = np.flatnonzero((coarse.std(axis=1) > STRUCTURE * noise) & (coarse.shape[1] >= 128))
    related = [abs(np.corrcoef(coarse[one], coarse[other])[0, 1]) for one, other in itertools.combinations(shown, 2)]
    return not related or bool(np.mean(related) > RELATED)


def is_mosaic(values: np.ndarray, gaps: np.ndarray | None) -> bool:
    """Whether the four pixels of a 2x2 block differ in the same way all over, as under a colour filter array."""
    if min(values.shape[1:3]) < 32:
        return False
    planes = _sample(values, gaps, 16)
    # A slope makes every step alike, and a mosaic makes them alternate. So steps on the other grid are subtracted.
    steps = [np.diff(planes, 2, axis=-2)[..., :-14:2, ::2], np.diff(planes, 2, axis=-1)[..., ::2, :-14:2]]
    for detail in (blocks(part, 8) for part in (*steps, _details(planes)[2])):
        power = np.square(detail).mean(axis=-1)
        if power.any() and np.median(64 * detail.mean(axis=-1)[power > 0] ** 2 / power[power > 0]) > MOSAIC:
            return True
    return False
