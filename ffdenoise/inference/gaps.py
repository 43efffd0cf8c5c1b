"""Pixels that hold no measurement: no-data, constant borders, masks and burnt-out areas. They are left alone."""

import numpy as np

SHORTEST_BORDER = 16
AT_LIMIT, ELSEWHERE, AMONG_PHOTONS = 5, 17, 32
"""The side of the smallest constant square that is a mask: at the lowest or highest value; at another, where it must
be larger than JPEG's blocks; and at the lowest where that is a count of zero, which a small square has by chance."""


def inside_borders(values: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns of (frames, H, W, C) that remain without those at the edges that are constant."""
    spans = [slice(0, values.shape[1]), slice(0, values.shape[2])]
    for axis in (0, 1, 0):
        lines = np.moveaxis(values[:, spans[0], spans[1]], axis + 1, 0)
        if lines.size and lines.shape[2] >= SHORTEST_BORDER:
            first = _constant_lines(lines)
            last = _constant_lines(lines[first:][::-1]) if first < len(lines) else 0
            spans[axis] = slice(spans[axis].start + first, spans[axis].stop - last)
    return spans[0], spans[1]


def _constant_lines(lines: np.ndarray) -> int:
    return next((number for number, line in enumerate(lines) if (line != lines[0, :, :1]).any()), len(lines))


def _swept(flags: np.ndarray, side: int, combine: np.ufunc) -> np.ndarray:
    """Each square of this side combined into its top left corner, by doubling."""
    done = 1
    while done < side:
        step = min(done, side - done)
        flags = combine(flags[:, :-step], flags[:, step:])
        flags, done = combine(flags[:, :, :-step], flags[:, :, step:]), done + step
    return flags


def grown(flags: np.ndarray, before: int, after: int) -> np.ndarray:
    """(N, H, W) flags, padded by so much on each side and each made a square of side `after` + 1."""
    return _swept(np.pad(flags, ((0, 0), (before, before), (before, before))), after + 1, np.logical_or)


def find_masks(planes: np.ndarray, limits: tuple[float, float], *, sparse: bool) -> np.ndarray | None:
    """(N, 1, H, W): the pixels of NCHW planes that lie in constant squares. None if there are none."""
    corner = planes[..., :-1, :-1]
    flat = (corner == planes[..., 1:, 1:]).all(axis=1)
    if not _swept(flat[:, ::2, ::2], 2, np.logical_and).any():
        return None
    flat &= ((corner == planes[..., 1:, :-1]) & (corner == planes[..., :-1, 1:])).all(axis=1)
    low, high = ((corner == np.float32(limit)).all(axis=1) for limit in limits)
    masks = None
    for side, where in (
        (AT_LIMIT, high if sparse else high | low),
        (ELSEWHERE, ~low),
        (AMONG_PHOTONS, low & sparse),
    ):
        if (seeds := _swept(flat & where, side - 1, np.logical_and)).any():
            found = grown(seeds, side - 1, side - 1)[:, None]
            masks = found if masks is None else masks | found
    return masks


def fill_gaps(planes: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Of (..., H, W): a gap takes the mean of the smallest block around it, of side 2, 4, 8..., with a value."""
    filled = np.where(gaps, 0, planes)
    height, width = planes.shape[-2:]
    if height == width == 1 or not gaps.any():
        return filled
    padding = [(0, 0)] * (planes.ndim - 2) + [(0, height % 2), (0, width % 2)]
    sums, counts = (
        sum(np.pad(values, padding)[..., row::2, column::2].astype(dtype) for row in (0, 1) for column in (0, 1))
        for values, dtype in ((filled, np.result_type(planes.dtype, np.float32)), (~gaps, np.dtype(np.uint8)))
    )
    coarse = fill_gaps(sums / np.maximum(counts, 1), np.equal(counts, 0))
    np.copyto(filled, coarse.repeat(2, -2).repeat(2, -1)[..., :height, :width], where=gaps, casting="unsafe")
    return filled
