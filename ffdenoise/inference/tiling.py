"""Cutting frames into tiles, and working through them on all cores."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise
from typing import TypeVar

import numpy as np

from ffdenoise.engines.backend import Backend, Signature, TileLimits

T = TypeVar("T")
U = TypeVar("U")
GRID = 32
"""Tiles start on multiples of this, so that finishing works on the same blocks however an image is cut."""
CALL_PIXELS = 2000
"""The fixed cost of a tile, as the number of pixels that take as long."""
SHARED_PIXELS = 200 * 200
"""A smaller image would be mostly halo if shared out, which wastes the cores that other images could use."""


@dataclass(frozen=True, eq=False)
class Tile:
    frames: np.ndarray
    rows: slice
    columns: slice

    def around(self, before: int, after: int, shape: tuple[int, ...]) -> "Tile":
        rows, columns = (
            slice(max(span.start - before, 0), min(span.stop + after, side))
            for span, side in zip((self.rows, self.columns), shape[1:3], strict=True)
        )
        return Tile(self.frames, rows, columns)

    def take(self, array: np.ndarray) -> np.ndarray:
        """NCHW, from (frames, H, W, C)."""
        return array[self._frames, self.rows, self.columns].transpose(0, 3, 1, 2)

    def put(self, array: np.ndarray, planes: np.ndarray, scale: int = 1) -> None:
        rows, columns = (slice(span.start * scale, span.stop * scale) for span in (self.rows, self.columns))
        array[self._frames, rows, columns] = planes.transpose(0, 2, 3, 1)

    def within(self, outer: "Tile", planes: np.ndarray, scale: float = 1) -> np.ndarray:
        """This tile's share of the `planes` of a larger one. Axes of length 1 broadcast, and stay."""
        rows, columns = (
            slice(round((span.start - around.start) * scale), math.ceil((span.stop - around.start) * scale))
            for span, around in ((self.rows, outer.rows), (self.columns, outer.columns))
        )
        return planes if planes.shape[2:] == (1, 1) else planes[:, :, rows, columns]

    @property
    def _frames(self) -> slice | np.ndarray:
        return slice(self.frames[0], self.frames[0] + 1) if len(self.frames) == 1 else self.frames


@lru_cache(maxsize=64)
def plan_tiles(
    height: int, width: int, signature: Signature, limits: TileLimits, workers: int
) -> tuple[list[slice], list[slice]]:
    """The rows and columns of the grid of tiles, each within `limits` with its halo, that `workers` finish soonest."""
    halo, multiple = signature.halo, math.lcm(signature.multiple, GRID)
    workers = workers if height * width > SHARED_PIXELS else 1
    least = 3 * halo + 2 * multiple
    pixels, widest = max(limits.pixels, least**2), max(limits.width, least)

    def counts(side: int) -> tuple[np.ndarray, np.ndarray]:
        """Each number of tiles that a side could be cut into, and the extent of the longest with its halo."""
        count = np.arange(1, side // max(halo, multiple) + 2)
        halos = np.minimum((count - 1) * (1 + signature.blends), 2)
        return count, np.ceil(side / count / multiple) * multiple + halo * halos

    (down, tall), (across, wide) = counts(height), counts(width)
    area = np.outer(tall, wide)
    rounds = np.ceil(np.outer(down, across) / workers)
    cost = np.where((area <= pixels) & (wide <= widest), rounds * (area + CALL_PIXELS), np.inf)
    rows, columns = (int(index) + 1 for index in np.unravel_index(cost.argmin(), cost.shape))

    def spans(side: int, count: int) -> list[slice]:
        edges = [-(-side // multiple) * number // count * multiple for number in range(count)]
        return [slice(start, min(stop, side)) for start, stop in pairwise([*edges, side]) if min(stop, side) > start]

    return spans(height, rows), spans(width, columns)


def tiles_for(backend: Backend, shape: tuple[int, ...], frames: np.ndarray) -> list[Tile]:
    """By frame, then row by row. Many frames keep the cores busy uncut, and small ones go to a GPU together."""
    (_, height, width, _), limits = shape, backend.tile_limits()
    workers = 1 if len(frames) >= backend.workers else backend.workers
    down, across = plan_tiles(height, width, backend.signature, limits, workers)
    together = 1
    if limits.batches and not backend.signature.pools:
        together = int(np.clip(limits.pixels // 4 // (height * width), 1, math.ceil(len(frames) / backend.workers)))
    batches = [frames[start : start + together] for start in range(0, len(frames), together)]
    return [Tile(batch, rows, columns) for batch in batches for rows in down for columns in across]


@cache
def _pool(workers: int, process: int) -> ThreadPoolExecutor:
    """Shared by all callers, so that several images still run one tile a core. Threads do not survive a fork."""
    return ThreadPoolExecutor(workers, thread_name_prefix="ffdenoise")


def in_order(work: Callable[[T], U], items: Iterable[T], workers: int) -> Iterator[U]:
    """As `map`, on the shared threads. Only a few results are made ahead, so that memory stays flat."""
    pool, waiting = _pool(workers, os.getpid()), deque[Future[U]]()
    for item in items:
        waiting.append(pool.submit(work, item))
        if len(waiting) > workers + 1:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


def padded_sides(planes: np.ndarray, multiple: int) -> tuple[int, ...]:
    return tuple(side + -side % multiple for side in planes.shape[2:])


def as_planes(planes: np.ndarray, sides: tuple[int, ...], *, mirrors: bool) -> np.ndarray:
    """NCHW, padded to these sides with its mirror image, or else its last row and column."""
    if planes.shape[2:] == sides:
        return planes
    padding = [(0, 0), (0, 0), *((0, side - present) for side, present in zip(sides, planes.shape[2:], strict=True))]
    return np.pad(planes, padding, mode="symmetric" if mirrors else "edge")


def interpolated(grid: np.ndarray, pixels: np.ndarray, side: int, *, axis: int) -> np.ndarray:
    """At these pixels along one axis, from NCHW values at the middles of blocks of this side."""
    position = ((pixels + 0.5) / side - 0.5).clip(0, grid.shape[axis] - 1)
    below = position.astype(int)
    result = np.diff(grid, axis=axis, append=grid.take([-1], axis)).take(below, axis)
    result *= (position - below).astype(grid.dtype).reshape(-1, *[1] * (3 - axis))
    return np.add(result, grid.take(below, axis), out=result)
