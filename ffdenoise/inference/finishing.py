"""Step 5: the change is bounded by the noise, local means are kept, and the result is rounded without bias."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ffdenoise.images.pixels import cast
from ffdenoise.inference.layout import Part
from ffdenoise.inference.plan import Plan
from ffdenoise.inference.rounding import block_sums, rounded
from ffdenoise.inference.running import Removal
from ffdenoise.inference.tiling import GRID, Tile, in_order, interpolated

DEVIATIONS = 6
"""The most that a pixel moves."""


@dataclass(frozen=True, eq=False)
class _Change:
    tile: Tile
    noise: np.ndarray
    bound: np.ndarray | None
    """Like `weight`, it broadcasts to `noise`."""
    weight: np.ndarray
    """Each pixel's share in putting a mean right. It goes by the variance, so bright pixels answer for their own."""
    kept: np.ndarray | None
    sums: np.ndarray
    """Over blocks: what was removed, and the weight."""


def _bounded(plan: Plan, part: Part, removal: Removal) -> _Change:
    noise, planes, level = removal.noise, removal.planes, removal.level
    height, width = noise.shape[2:]
    bound, weight = None, np.ones((1, 1, 1, 1), np.float32)
    if level is not None:
        # A colour network removes noise that has spread from one channel to the others.
        level = np.maximum(level, level.mean(axis=1, keepdims=True)) if plan.noise.sigma is None else level
        level = level if level.shape[2:] == (1, 1) else level.repeat(2, 3).repeat(2, 2)[:, :, :height, :width]
        bound, weight = DEVIATIONS * level, np.square(level)
        noise = noise.clip(-bound, bound)
    low, high = plan.noise.extent.working_limits(part.values.dtype)
    noise = noise.clip(planes - high, planes - low)
    if removal.kept is not None:
        noise, weight = noise * ~removal.kept, weight * ~removal.kept
    sums = np.stack([block_sums(noise), block_sums(np.broadcast_to(weight, noise.shape))])
    for limit, clipped in zip((low, high), plan.noise.clipped, strict=True):
        if clipped:
            # Undoing the clipping is meant to move the mean.
            sums[0] *= block_sums((planes == limit).astype(np.float32)) == 0
    return _Change(removal.tile, noise, bound, weight, removal.kept, sums)


def _with_corrections(changes: Iterable[_Change], shape: tuple[int, ...]) -> Iterator[tuple[_Change, np.ndarray]]:
    """Each change waits until the sums of the blocks around it are known, and then gets them with a margin of two."""
    waiting, (_, height, width, channels) = deque[_Change](), shape
    for change in changes:
        tile = change.tile
        if not (tile.rows.start or tile.columns.start):
            sums = np.zeros((2, len(tile.frames), channels, -(-height // GRID) + 4, -(-width // GRID) + 4), np.float32)
        top, left = tile.rows.start // GRID + 2, tile.columns.start // GRID + 2
        sums[..., top : top + change.sums.shape[3], left : left + change.sums.shape[4]] = change.sums
        waiting.append(change)
        while (
            tile.columns.stop == width
            and waiting
            and min(waiting[0].tile.rows.stop + 2 * GRID, height) <= tile.rows.stop
        ):
            ready = waiting.popleft()
            top, left = ready.tile.rows.start // GRID, ready.tile.columns.start // GRID
            yield ready, sums[..., top : top + ready.sums.shape[3] + 4, left : left + ready.sums.shape[4] + 4]


def _write(plan: Plan, part: Part, ready: tuple[_Change, np.ndarray]) -> None:
    change, sums = ready
    sums = sums[..., :-2, :] + 2 * sums[..., 1:-1, :] + sums[..., 2:, :]
    removed, weight = sums[..., :-2] + 2 * sums[..., 1:-1] + sums[..., 2:]
    rows, columns = (GRID + np.arange(side) for side in change.noise.shape[2:])
    noise = interpolated(-removed / np.maximum(weight, 1e-30), rows, columns, GRID)
    noise *= change.weight
    noise += change.noise
    if change.bound is not None:
        noise.clip(-change.bound, change.bound, out=noise)
    extent, values = plan.noise.extent, change.tile.take(part.values)
    noise *= np.float32(extent.unit) if values.dtype.itemsize < 8 else 1
    clean = _less(values, noise if values.dtype.itemsize < 8 else noise.astype(float) * extent.unit)
    clean.clip(*extent.limits, out=clean)
    result = rounded(clean, part.out.dtype, level=plan.noise.typical or np.inf, noise=noise)
    if change.kept is not None:
        np.copyto(result, values, where=change.kept, casting="unsafe")
    change.tile.put(part.out, result)


def _less(values: np.ndarray, noise: np.ndarray) -> np.ndarray:
    return np.subtract(values, noise, dtype=np.result_type(values.dtype, np.float32), order="C")


def _write_bare(plan: Plan, part: Part, removal: Removal) -> None:
    values = removal.tile.take(part.values)
    result = cast(_less(values, removal.noise * np.float32(plan.noise.extent.unit)), part.out.dtype)
    if removal.kept is not None:
        np.copyto(result, values, where=removal.kept, casting="unsafe")
    removal.tile.put(part.out, result)


def finish(plan: Plan, part: Part, removals: Iterable[Removal]) -> None:
    """Fill in the part's `out`. Only about two rows of tiles are held at a time."""
    workers = plan.backend.workers
    if plan.bare:
        deque(in_order(partial(_write_bare, plan, part), removals, workers), 0)
        return
    changes = in_order(partial(_bounded, plan, part), removals, workers)
    deque(in_order(partial(_write, plan, part), _with_corrections(changes, part.values.shape), workers), 0)
