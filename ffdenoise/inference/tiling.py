"""Running a network over an image of any size in tiles: exactly by their halo, or else faded into each other."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from itertools import pairwise, product
from typing import TypeVar

import numpy as np

from ffdenoise.engines.backend import Backend, Signature, TileLimits
from ffdenoise.images.pixels import bands, repeated
from ffdenoise.inference.scaling import Scaling

T = TypeVar("T")
Window = tuple[slice, slice]
Sigma = float | np.ndarray | Callable[[Window], np.ndarray]
"""A level that broadcasts against the HxWxC image, or a function that gives it for a window, so as not to store it."""
CALL_PIXELS = 2000
"""The fixed cost of a tile, as the number of pixels that take as long."""
SHARED_PIXELS = 200 * 200
"""A smaller image would be mostly halo if shared out, which wastes the cores that other images could use."""
SQUARE, SQUARE_MARGIN = 48, 8


@lru_cache(maxsize=64)
def plan_tiles(height: int, width: int, signature: Signature, limits: TileLimits, workers: int) -> list[Window]:
    """The grid of tiles, each within `limits` with its halo, that `workers` would finish soonest."""
    halo, multiple = signature.halo, signature.multiple
    workers = workers if height * width > SHARED_PIXELS else 1
    least = 3 * halo + 2 * multiple
    pixels, widest = max(limits.pixels, least**2), max(limits.width, least)

    def counts(side: int) -> tuple[np.ndarray, np.ndarray]:
        """Each number of tiles that a side could be cut into, and the extent of the longest with its halo."""
        count = np.arange(1, side // max(halo, multiple) + 2)
        return count, np.ceil(side / count / multiple) * multiple + halo * np.minimum(
            (count - 1) * (1 + signature.blends), 2
        )

    (down, tall), (across, wide) = counts(height), counts(width)
    area = np.outer(tall, wide)
    rounds = np.ceil(np.outer(down, across) / workers)
    cost = np.where((area <= pixels) & (wide <= widest), rounds * (area + CALL_PIXELS), np.inf)
    rows, columns = (int(index) + 1 for index in np.unravel_index(cost.argmin(), cost.shape))

    def spans(side: int, count: int) -> list[slice]:
        edges = [side * number // count // multiple * multiple for number in range(count)]
        return [slice(start, stop) for start, stop in pairwise([*edges, side]) if stop > start]

    return list(product(spans(height, rows), spans(width, columns)))


@cache
def _pool(workers: int, process: int) -> ThreadPoolExecutor:
    """Shared by all callers, so that several images still run one tile a core. Threads do not survive a fork."""
    return ThreadPoolExecutor(workers, thread_name_prefix="ffdenoise")


def run_each(backend: Backend, work: Callable[[Window], T], windows: list[Window]) -> list[T]:
    return list(_pool(backend.workers, os.getpid()).map(work, windows))


def as_planes(values: np.ndarray, multiple: int, mirrors: bool = False) -> np.ndarray:
    """HxWxC to CxHxW float32, padded up to a multiple with its mirror image, or else its last row and column."""
    planes = values.astype(np.float32, copy=False).transpose(2, 0, 1)
    padding = [(0, 0), *((0, -side % multiple) for side in values.shape[:2])]
    if not any(after for _, after in padding):
        return planes
    return np.pad(planes, padding, mode="symmetric" if mirrors else "edge")


def _with_common_means(backend: Backend, image: np.ndarray, scaling: Scaling) -> Backend:
    """Tiles that each pooled their own features would differ in tone. All take the means of one mosaic of squares.

    The margins of the squares do not count, since the false edges there would bias the means.
    """

    def sample(side: int) -> tuple[np.ndarray, np.ndarray]:
        count = int(np.clip(round(side / 160), 5, 12))
        if count * SQUARE >= side:
            return np.arange(side), np.ones(side)
        starts = ((np.arange(count) + 0.5) * side / count - SQUARE / 2).astype(int)
        inside = np.pad(np.ones(SQUARE - 2 * SQUARE_MARGIN), SQUARE_MARGIN)
        return (starts[:, None] + np.arange(SQUARE)).ravel(), np.tile(inside, count)

    (rows, down), (columns, across) = map(sample, image.shape[:2])
    mosaic = as_planes(scaling.to_network(image.take(rows, 0).take(columns, 1)), 1)
    return backend.with_means_of(mosaic, np.outer(down / down.mean(), across / across.mean()).astype(np.float32)[None])


def _as_levels(sigma: Sigma, window: Window, scaling: Scaling, signature: Signature) -> np.ndarray:
    level = np.asarray(sigma(window) if callable(sigma) else sigma)
    if level.ndim < 3:
        return (level.reshape(-1, 1, 1) / scaling.scale).astype(np.float32)
    return as_planes(
        (level if callable(sigma) else level[window]) / scaling.scale, signature.multiple, signature.mirrors
    )


def _times(window: Window, scale: int) -> Window:
    rows, columns = (slice(span.start * scale, span.stop * scale) for span in window)
    return rows, columns


def _fade(span: slice, side: int, overlap: int) -> np.ndarray:
    """A tile's weight along one axis. It is 0 near a cut edge, and the weights of two neighbours sum to 1."""
    position = np.arange(span.start, min(span.stop + overlap, side), dtype=np.float32) + 0.5
    rise, fall = (np.clip(2 * (position - edge) / overlap - 0.5, 0, 1) for edge in (span.start, span.stop))
    return (rise if span.start else 1) - fall


def run_network(
    backend: Backend,
    image: np.ndarray,
    sigma: Sigma | None,
    *,
    scaling: Scaling | None = None,
    strength: float = 1,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Denoise, and perhaps enlarge, an HxWxC image. `scaling` takes its values and `sigma` to 0..1, if they are not.

    Only a tile at a time is held in floating point, so memory is the input, the output and a constant. A network
    that `blends` needs the whole image's noise in float32 too.
    """
    signature, scaling, (height, width, channels) = backend.signature, scaling or Scaling(), image.shape
    scale, halo = signature.scale, signature.halo
    result = np.empty((height * scale, width * scale, channels), image.dtype) if out is None else out
    windows = plan_tiles(height, width, signature, backend.tile_limits(), backend.workers)
    if signature.pools and height * width > SHARED_PIXELS:
        backend = _with_common_means(backend, image, scaling)

    def find_noise(window: Window, before: int, after: int) -> tuple[np.ndarray, Window]:
        """What to subtract in the window with these margins, and where that is."""
        rows, columns = (
            slice(max(span.start - before, 0), min(span.stop + after, side))
            for span, side in zip(window, (height, width), strict=True)
        )
        noisy = scaling.to_network(image[rows, columns])
        level = None
        if signature.conditioned and sigma is not None:
            level = _as_levels(sigma, (rows, columns), scaling, signature)
        planes = as_planes(noisy, signature.multiple, signature.mirrors)
        output = backend.predict(planes, level, coarse=image.dtype == np.uint8)
        output = output.transpose(1, 2, 0)[: scale * noisy.shape[0], : scale * noisy.shape[1]]
        return output if signature.predicts == "noise" else repeated(noisy, scale) - output, (rows, columns)

    def run_tile(window: Window) -> None:
        noise, outer = find_noise(window, halo, halo)
        rows, columns = (
            slice(span.start - around.start, span.stop - around.start)
            for span, around in zip(window, outer, strict=True)
        )
        inner = noise[_times((rows, columns), scale)]
        result[_times(window, scale)] = scaling.subtract(repeated(image[window], scale), inner, strength)

    def fade_tile(window: Window) -> tuple[np.ndarray, Window]:
        noise, outer = find_noise(window, 0, 2 * halo)
        down, across = (_fade(span, side, 2 * halo) for span, side in zip(window, (height, width), strict=True))
        return noise * np.outer(down, across)[..., None], outer

    if not signature.blends or len(windows) == 1:
        run_each(backend, run_tile, windows)
        return result
    blended = np.zeros(image.shape, np.float32)
    for noise, outer in _pool(backend.workers, os.getpid()).map(fade_tile, windows):
        blended[outer] += noise
    for rows in bands(image):
        result[rows] = scaling.subtract(image[rows], blended[rows], strength)
    return result
