"""Where a part's values lie, found without a network."""

from dataclasses import dataclass

import numpy as np

from ffdenoise.inference.gaps import fill_gaps, find_masks
from ffdenoise.inference.layout import Part
from ffdenoise.inference.sampling import Sample
from ffdenoise.noise.profile import halved

SAMPLE_PIXELS = 320**2
FARTHEST = 1e6
"""In working units. Beyond this, float32 holds nothing of the noise."""
PILE = 1e-3
"""The share of values at a limit from which it counts as a wall."""


@dataclass(frozen=True, kw_only=True)
class Extent:
    """All work is done on (value - origin) / unit in float32. The unit is about the step between neighbours."""

    origin: float = 0
    unit: float = 1
    limits: tuple[float, float]
    """The lowest and the highest value, in the image's units like the next two."""
    bulk: tuple[float, float, float]
    """The 10th, 50th and 90th percentile of brightness, outside masks."""
    step: float
    """From the lowest value to the next."""
    piles: tuple[bool, bool]
    """Whether many values outside masks lie at each limit."""
    sparse: bool
    """Whether lone values stand on the lowest one, as photons do on zero."""

    def working(self, values: np.ndarray, gaps: np.ndarray | None = None) -> np.ndarray:
        """With any gaps filled."""
        planes = values.astype(np.result_type(values.dtype, np.float32), order="C")
        if gaps is not None:
            planes[gaps] = self.origin
        planes -= self.origin
        with np.errstate(over="ignore"):
            planes /= self.unit
        if max(self.limits[1] - self.origin, self.origin - self.limits[0]) > FARTHEST * self.unit:
            planes.clip(-FARTHEST, FARTHEST, out=planes)
        planes = planes.astype(np.float32, copy=False)
        return planes if gaps is None else fill_gaps(planes, gaps)

    def working_limits(self, dtype: np.dtype) -> tuple[float, float]:
        low, high = self.working(np.array(self.limits, np.result_type(dtype, np.float32))).tolist()
        return low, high


def given_extent(part: Part, white: float) -> Extent:
    """For a network's own result, where the working units are the network's."""
    sample = part.values[
        :: 1 + len(part.values) // 8, :: 1 + part.values.shape[1] // 64, :: 1 + part.values.shape[2] // 64
    ]
    sample = np.sort(sample[np.isfinite(sample)]) if part.gaps is None or not part.gaps.all() else np.zeros(0)
    low, dim, middle, bright, high = (
        float(sample[int(share * (len(sample) - 1))]) if len(sample) else 0 for share in (0, 0.1, 0.5, 0.9, 1)
    )
    return Extent(
        unit=white, limits=(low, high), bulk=(dim, middle, bright), step=0, piles=(False, False), sparse=False
    )


def find_extent(part: Part) -> Extent | None:
    """None if the part has fewer than two different values."""
    known = part.values if part.gaps is None else part.values[~part.gaps]
    if not known.size or (low := float(known.min())) == (high := float(known.max())):
        return None
    sample = Sample.of(part.values.shape, np.arange(len(part.values)), SAMPLE_PIXELS).in_whole(4)
    planes = sample.take(part.values).astype(float)
    absent = np.zeros(planes.shape, bool) if part.gaps is None else sample.take(part.gaps)
    planes[absent] = low

    dark = (planes == low).all(axis=1)
    lone = ~dark[:, 1:-1, 1:-1] & dark[:, :-2, 1:-1] & dark[:, 2:, 1:-1] & dark[:, 1:-1, :-2] & dark[:, 1:-1, 2:]
    sparse = bool(lone.sum() >= max(3, 2e-4 * dark.sum()))
    masks = find_masks((planes > low) * 1.0 + (planes == high), (0, 2), sparse=sparse)
    if masks is not None:
        absent = absent | (masks & ((planes == low) | (planes == high)))
    whole = halved(halved(absent * 1.0)) == 0
    brightness = halved(halved(planes))[whole] if whole.any() else np.array([low, high])
    dim, middle, bright = np.quantile(brightness, [0.1, 0.5, 0.9]).tolist()

    steps = np.abs(np.diff(planes, axis=-1))[~(absent[..., 1:] | absent[..., :-1])]
    steps = steps[steps > 0][::7]
    rest = planes[~absent]
    piles = [bool((rest == limit).sum() > max(3, PILE * rest.size)) for limit in (low, high)]
    return Extent(
        origin=float(np.result_type(part.values.dtype, np.float32).type(dim)),
        unit=float(np.median(steps)) if steps.size else high / 2 - low / 2,
        limits=(low, high),
        bulk=(dim, middle, bright),
        step=float(rest.min(initial=high, where=rest > low)) - low,
        piles=(piles[0], piles[1]),
        sparse=sparse,
    )
