"""Step 1: from a user's array to parts of one form, (frames, height, width, channels), each with one kind of noise."""

import itertools
from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ffdenoise.errors import InputError
from ffdenoise.images.axes import checked_axes
from ffdenoise.images.pixels import is_gray
from ffdenoise.inference.channels import are_colours, is_mosaic
from ffdenoise.inference.gaps import inside_borders
from ffdenoise.noise.profile import CELL


@dataclass(frozen=True, kw_only=True)
class Layout:
    axes: str
    shape: tuple[int, ...]

    @classmethod
    def of(cls, image: np.ndarray, axes: str | None) -> "Layout":
        """Without `axes`, HxW or HxWxC, where three channels are RGB."""
        if image.dtype.kind not in "uifb":
            raise InputError(f"an image must hold integers or floats, not {image.dtype}")
        if image.size == 0 or (axes is None and image.ndim not in (2, 3)):
            raise InputError(f"an image must be HxW or HxWxC and not empty, but its shape is {image.shape}")
        axes = axes or ("YX" if image.ndim == 2 else "YXS" if image.shape[2] == 3 else "YXC")
        return cls(axes=checked_axes(axes, image.shape), shape=image.shape)

    def size(self, letter: str) -> int:
        return self.shape[self.axes.index(letter)] if letter in self.axes else 1

    @property
    def _order(self) -> list[int]:
        return sorted(range(len(self.axes)), key=lambda axis: "YXCS".find(self.axes[axis]))

    def to_frames(self, array: np.ndarray) -> np.ndarray:
        return array.transpose(self._order).reshape(-1, self.size("Y"), self.size("X"), self.size("C") * self.size("S"))

    def from_frames(self, frames: np.ndarray) -> np.ndarray:
        """The frames may have been enlarged."""
        sides = dict(zip("YX", frames.shape[1:3], strict=True))
        shape = [sides.get(self.axes[axis], self.shape[axis]) for axis in self._order]
        return frames.reshape(shape).transpose(np.argsort(self._order))

    @property
    def alpha(self) -> slice:
        """Among the channels of the frames: the last of four samples."""
        return slice(3, None, 4) if self.size("S") == 4 else slice(0)

    @property
    def runs(self) -> list[slice]:
        """The channels without alpha: samples in threes, and others one by one."""
        samples, count = self.size("S"), self.size("C") * self.size("S")
        step, length = (samples, 3) if samples in (3, 4) else (1, 1)
        return [slice(start, start + length) for start in range(0, count, step)]


@dataclass(frozen=True, kw_only=True, eq=False)
class Part:
    """A photo's three colours, or one channel, through all frames. Its arrays are views."""

    values: np.ndarray
    gaps: np.ndarray | None
    """Where values are masked or not finite."""
    sigma: np.ndarray | None
    """A given level, with four axes that broadcast to the values."""
    out: np.ndarray
    """Where the result goes. For gray that is stored as RGB, it has all three channels."""
    grid: tuple[range, range]
    """Which rows and columns of the whole array it holds."""

    def cut(self, rows: slice = slice(None), columns: slice = slice(None), channels: slice = slice(None)) -> "Part":
        index = slice(None), rows, columns, channels
        sigma = self.sigma
        if sigma is not None:
            sigma = sigma[
                tuple(part if size > 1 else slice(None) for part, size in zip(index, sigma.shape, strict=True))
            ]
        gaps = None if self.gaps is None else self.gaps[index]
        grid = self.grid[0][rows], self.grid[1][columns]
        return Part(values=self.values[index], gaps=gaps, sigma=sigma, out=self.out[index], grid=grid)

    def under(self, *spans: slice) -> "Part":
        """What it holds of these rows and columns of the whole array."""
        pairs = zip(self.grid, spans, strict=True)
        return self.cut(*(slice(bisect_left(own, span.start), bisect_left(own, span.stop)) for own, span in pairs))


def as_sigma(sigma: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A level for each channel, (C,), or a map, HxWxC, for images whose `shape` ends in height, width and channels."""
    height, width, channels = shape[-3:]
    try:
        level = np.asarray(sigma, np.float32 if np.ndim(sigma) > 1 else float)
    except (TypeError, ValueError) as error:
        raise InputError(f"sigma must be a number, one a channel, or a map, not {sigma!r}") from error
    if level.ndim > 1 and level.shape[:2] != (height, width):
        raise InputError(f"the noise map is {level.shape[1]}x{level.shape[0]}, but the image is {width}x{height}")
    level = level[..., None] if level.ndim in (0, 2) else level
    if level.ndim > 3 or level.shape[-1] not in (1, channels):
        raise InputError(f"sigma has {level.shape[-1]} channels, but the image has {channels}")
    if not 0 <= level.min() <= level.max() < np.inf:
        raise InputError("sigma must be finite and not negative")
    return np.broadcast_to(level, (*level.shape[:-1], channels))


def arrange(
    image: np.ndarray, layout: Layout, sigma: Any, *, dtype: Any = None, scale: int = 1, copied: bool = True
) -> Part:
    """The whole array as one part. If `copied`, its `out` starts as the input."""
    values = layout.to_frames(np.ma.getdata(image))
    gaps = layout.to_frames(np.ma.getmaskarray(image)) if np.ma.is_masked(image) else None
    if values.dtype.kind == "f" and not (np.isfinite(values.min()) and np.isfinite(values.max())):
        gaps = ~np.isfinite(values) if gaps is None else gaps | ~np.isfinite(values)
    count, height, width, channels = values.shape
    level = None
    if sigma is not None and np.ndim(sigma) > 2 and np.shape(sigma) == image.shape:
        level = layout.to_frames(np.asarray(sigma, np.float32))
        as_sigma([level.min(), level.max()], (1, 1, 2))
    elif sigma is not None:
        level = as_sigma(sigma, (height, width, 3 if layout.size("S") == channels == 4 else channels))
        level = level.reshape((1,) * (4 - level.ndim) + level.shape)
    dtype = np.dtype(dtype or values.dtype)
    out = values.astype(dtype) if copied else np.empty((count, height * scale, width * scale, channels), dtype)
    return Part(values=values, gaps=gaps, sigma=level, out=out, grid=(range(height), range(width)))


def split_channels(whole: Part, layout: Layout, *, colour: bool | None) -> list[Part]:
    """`colour` says whether three samples go together. By default they do if they are a photo's colours."""
    parts = []
    for part in (whole.cut(channels=run) for run in layout.runs):
        if part.values.shape[3] == 1:
            parts.append(part)
        elif all(map(is_gray, part.values)):
            sigma = None if part.sigma is None else part.sigma.mean(axis=3, keepdims=True)
            parts.append(replace(part.cut(channels=slice(1)), sigma=sigma, out=part.out))
        elif are_colours(part.values, part.gaps) if colour is None else colour:
            parts.append(part)
        else:
            parts += [part.cut(channels=slice(channel, channel + 1)) for channel in range(3)]
    return parts


def split_pixels(part: Part) -> list[Part]:
    """Without constant borders, which leaves nothing of a constant image; and a Bayer mosaic as its four sub-images."""
    sides, part = part.values.shape[1:3], part.cut(*inside_borders(part.values))
    # What remains of a flat colour around a dot or a line is too thin to hold noise.
    if any(left < min(side // 2, CELL) or not left for left, side in zip(part.values.shape[1:3], sides, strict=True)):
        return []
    if part.values.shape[3] == 1 and is_mosaic(part.values, part.gaps):
        return [part.cut(*phase) for phase in itertools.product([slice(0, None, 2), slice(1, None, 2)], repeat=2)]
    return [part]
