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
from ffdenoise.inference.running import Removal, run
from ffdenoise.inference.tiling import GRID, Tile, in_order, interpolated

DEVIATIONS = 6
"""The most that a pixel moves."""
STRIP_VALUES = 150_000
"""A tile is finished in strips of about this size, which stay in the cache."""


@dataclass(frozen=True, eq=False)
class _Change:
    """A removal within its bounds. Arrays are as in `Removal`."""

    tile: Tile
    noise: np.ndarray
    level: np.ndarray | None
    kept: np.ndarray | None
    sums: np.ndarray
    """Over blocks: what was removed, and the weight."""


def _strips(tile: Tile, channels: int) -> list[Tile]:
    row = len(tile.frames) * channels * (tile.columns.stop - tile.columns.start)
    step, stop = max(1, STRIP_VALUES // (GRID * row)) * GRID, tile.rows.stop
    tops = range(tile.rows.start, stop, step)
    return [Tile(tile.frames, slice(top, min(top + step, stop)), tile.columns) for top in tops]


def _bound_and_weight(source: Removal | _Change, strip: Tile) -> tuple[np.ndarray, np.ndarray]:
    """The weight is a pixel's share in putting a mean right. It is the variance, so bright pixels answer for theirs."""
    bound, weight = np.full((1, 1, 1, 1), np.inf, np.float32), np.ones((1, 1, 1, 1), np.float32)
    if source.level is not None:
        level = strip.within(source.tile, source.level, 0.5)
        if level.shape[2:] != (1, 1):
            height, width = (span.stop - span.start for span in (strip.rows, strip.columns))
            level = level.repeat(2, 3).repeat(2, 2)[:, :, :height, :width]
        bound, weight = DEVIATIONS * level, np.square(level)
    return bound, weight if source.kept is None else weight * ~strip.within(source.tile, source.kept)


def _clip(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    """In place. With arrays for limits, `np.clip` takes several times as long."""
    np.minimum(np.maximum(values, low, out=values), high, out=values)


def _bounded(plan: Plan, part: Part, removal: Removal) -> _Change:
    tile, level = removal.tile, removal.level
    low, high = plan.noise.extent.working_limits(part.values.dtype)
    bounded, sums = removal.noise.copy(), []
    for strip in _strips(tile, bounded.shape[1]):
        noise, planes = (strip.within(tile, array) for array in (bounded, removal.planes))
        bound, weight = _bound_and_weight(removal, strip)
        _clip(noise, -bound, bound)
        _clip(noise, planes - high, planes - low)
        if removal.kept is not None:
            noise *= ~strip.within(tile, removal.kept)
        sums.append(np.stack([block_sums(noise), block_sums(np.broadcast_to(weight, noise.shape))]))
        for limit, clipped in zip((low, high), plan.noise.clipped, strict=True):
            if clipped:
                # Undoing the clipping is meant to move the mean.
                sums[-1][0] *= block_sums((planes == limit).astype(np.float32)) == 0
    return _Change(tile, bounded, None if level is None else level.copy(), removal.kept, np.concatenate(sums, axis=3))


def _with_sums(changes: Iterable[_Change], shape: tuple[int, ...]) -> Iterator[tuple[_Change, np.ndarray]]:
    """Each change waits until the sums of the blocks around it are known, and then gets them with a margin of two."""
    waiting, (_, height, width, channels) = deque[_Change](), shape
    grid = -(-height // GRID) + 4, -(-width // GRID) + 4

    def around(change: _Change) -> tuple[slice, slice]:
        top, left = change.tile.rows.start // GRID, change.tile.columns.start // GRID
        return slice(top, top + change.sums.shape[3] + 4), slice(left, left + change.sums.shape[4] + 4)

    for change in changes:
        if not (change.tile.rows.start or change.tile.columns.start):
            sums = np.zeros((2, len(change.tile.frames), channels, *grid), np.float32)
            sums[..., 2:-2, 2:-2] = np.nan
        sums[..., *around(change)][..., 2:-2, 2:-2] = np.nan_to_num(change.sums)
        waiting.append(change)
        while waiting and not np.isnan(near := sums[..., *around(waiting[0])]).any():
            yield waiting.popleft(), near


def _less(values: np.ndarray, noise: np.ndarray, unit: float) -> np.ndarray:
    clean = values.astype(np.result_type(values.dtype, np.float32), order="C")
    return np.subtract(clean, noise * clean.dtype.type(unit), out=clean)


def _write(plan: Plan, part: Part, ready: tuple[_Change, np.ndarray]) -> None:
    (change, sums), extent = ready, plan.noise.extent
    sums = sums[..., :-2, :] + 2 * sums[..., 1:-1, :] + sums[..., 2:, :]
    removed, weights = sums[..., :-2] + 2 * sums[..., 1:-1] + sums[..., 2:]
    tile, (_, channels, _, width) = change.tile, change.noise.shape
    across = interpolated(-removed / np.maximum(weights, 1e-30), GRID + np.arange(width), GRID, axis=3)
    for strip in _strips(tile, channels):
        rows = GRID - tile.rows.start + np.arange(strip.rows.start, strip.rows.stop)
        bound, weight = _bound_and_weight(change, strip)
        noise, values = interpolated(across, rows, GRID, axis=2), strip.take(part.values)
        noise *= weight
        noise += strip.within(tile, change.noise)
        _clip(noise, -bound, bound)
        clean = _less(values, noise, extent.unit)
        clean.clip(*extent.limits, out=clean)
        result = rounded(clean, part.out.dtype, level=plan.noise.typical or np.inf, noise=noise)
        if change.kept is not None:
            np.copyto(result, values, where=strip.within(tile, change.kept), casting="unsafe")
        strip.put(part.out, result)


def _write_bare(plan: Plan, part: Part, removal: Removal) -> None:
    for strip in _strips(removal.tile, removal.noise.shape[1]):
        values = strip.take(part.values)
        result = cast(_less(values, strip.within(removal.tile, removal.noise), plan.noise.extent.unit), part.out.dtype)
        if removal.kept is not None:
            np.copyto(result, values, where=strip.within(removal.tile, removal.kept), casting="unsafe")
        strip.put(part.out, result)


def run_and_finish(plan: Plan, part: Part) -> None:
    """Fill in the part's `out`. Little more than one row of tiles is held at a time."""
    if plan.bare:
        deque(run(plan, part, partial(_write_bare, plan, part)), 0)
        return
    changes = _with_sums(run(plan, part, partial(_bounded, plan, part)), part.values.shape)
    deque(in_order(partial(_write, plan, part), changes, plan.backend.workers), 0)
