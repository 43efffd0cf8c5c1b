"""Telling what channels are: a photo's colours or unrelated measurements; one image or a sensor's mosaic."""

import itertools

import numpy as np

from ffdenoise.inference.sampling import Sample, blocks
from ffdenoise.noise.profile import haar, halved

SAMPLE_PIXELS = 384**2
RELATED = 0.4
"""The correlation of colours' detail is above this in 99 of 100 photos, and that of stains is mostly under 0.3."""
SHARED = 0.12
"""A colour camera's channels share their finest detail, be it noise or not."""
NOISE_RATIO = 6
MOSAIC = 9
"""The median square of a t statistic, which is under 2 without a mosaic."""


def _sample(values: np.ndarray, gaps: np.ndarray | None, side: int) -> np.ndarray:
    sample = Sample.of(values.shape, np.arange(len(values)), SAMPLE_PIXELS).in_whole(side)
    planes = sample.take(values).astype(float)
    return planes if gaps is None else np.where(sample.take(gaps), 0, planes)


def _limited(details: list[np.ndarray]) -> np.ndarray:
    """(3, values). Limiting the largest keeps one bright object, seen in all channels, from deciding."""
    values = np.concatenate([part.reshape(3, -1) for part in details], axis=1)
    return values.clip(*np.quantile(values, [0.01, 0.99], axis=1, keepdims=True))


def _floor(detail: np.ndarray) -> np.ndarray:
    """Each channel's noise: the size of its detail in the smoother blocks that are not flat."""
    sizes = np.sqrt(np.square(blocks(detail, 8)).mean(axis=-1)).reshape(3, -1)
    return np.array([np.quantile(size[size > 0], 0.25) if size.any() else 0 for size in sizes])


def are_colours(values: np.ndarray, gaps: np.ndarray | None) -> bool:
    """Yes, unless a channel is empty, their noise differs as no camera's does, or they show different things."""
    planes = _sample(values, gaps, 32).swapaxes(0, 1)
    spans = np.ptp(planes.reshape(3, -1), axis=1)
    if not spans.all():
        return False
    planes /= spans.max()
    finest = haar(planes)[3]
    noise, fine = _floor(finest), np.cov(_limited([finest]))
    pairs, sizes = ([0, 0, 1], [1, 2, 2]), np.sqrt(fine.diagonal()) + 1e-30
    # A saturated colour pins a channel to an end of the range, where it shows little of its noise.
    pinned = ((planes == planes.min()) | (planes == planes.max())).reshape(3, -1).mean(axis=1).max() > 0.05
    if noise.max() > NOISE_RATIO * noise.min() and not pinned:
        return False
    shared = np.abs(fine / np.outer(sizes, sizes))[pairs].mean()
    if shared > SHARED or min(values.shape[1:3]) < 64:
        return True
    white = (_floor(haar(2 * halved(planes))[3]) < 1.3 * noise).all()
    # A channel shows something where its detail is well above what its noise could give at that scale.
    for scale in (4, 8) if white else (4,):
        smaller = halved(halved(planes)) if scale == 4 else halved(halved(halved(planes)))
        coarse = np.cov(_limited(haar(scale * smaller)[1:3]))
        signal = coarse.diagonal() - fine.diagonal()
        shown = np.flatnonzero(signal > (2 if white else 150) * fine.diagonal())
        related = [abs(coarse[a, b]) / np.sqrt(signal[a] * signal[b]) for a, b in itertools.combinations(shown, 2)]
        if related and np.mean(related) < RELATED:
            return False
        if len(shown) == 3:
            break
    return True


def is_mosaic(values: np.ndarray, gaps: np.ndarray | None) -> bool:
    """Whether the four pixels of a 2x2 block differ in the same way all over, as under a colour filter array."""
    if min(values.shape[1:3]) < 32:
        return False
    planes = _sample(values, gaps, 16)
    signs = np.resize([1, -1], 16)
    down, across = np.diff(planes, 2, axis=-2)[..., :-14, :], np.diff(planes, 2, axis=-1)[..., :-14]
    both = np.diff(np.diff(planes, axis=-1), axis=-2)[..., :-15, :-15]
    down, across, both = (blocks(part, 16) for part in (down, across, both))
    # An offset of a whole row or column is one observation, however long the line is.
    lines = [part.reshape(*part.shape[:-1], 16, 16).mean(axis=axis) for part, axis in ((down, -1), (across, -2))]
    # A smooth scene makes neighbouring differences alike, and a mosaic makes them alternate.
    for detail in (lines[0] * signs, lines[1] * signs, both * np.outer(signs, signs).ravel()):
        power = np.square(detail).mean(axis=-1)
        statistic = detail.shape[-1] * detail.mean(axis=-1)[power > 0] ** 2 / power[power > 0]
        if statistic.size and np.median(statistic) > MOSAIC:
            return True
    return False
