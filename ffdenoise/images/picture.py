"""What a file holds: frames of pixels, and the metadata that goes with them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ffdenoise.errors import InputError
from ffdenoise.files import FileBytes
from ffdenoise.images.pixels import bands, cast

Bytes = bytes | FileBytes
Color = Literal["gray", "rgb", "cmyk"]
COLOR_CHANNELS = {"gray": 1, "rgb": 3, "cmyk": 4}
# By EXIF orientation: whether the stored picture is transposed, then its step along rows and along columns.
TURNS = {turn: (turn > 4, *steps) for turn, steps in enumerate([(1, 1), (1, -1), (-1, -1), (-1, 1)] * 2, 1)}


@dataclass(frozen=True, kw_only=True)
class Header:
    """What is known of a file before it is decoded. `pixels` counts every page."""

    pixels: int
    channels: int
    bits: int
    floating: bool = False
    side: int = 0  # the longer one, where the decoder has a limit
    total_bytes: int = 0  # where pages differ, or are padded

    @classmethod
    def of(cls, size: tuple[int, int], channels: int, bits: int = 8, frames: int = 1) -> "Header":
        return cls(pixels=size[0] * size[1] * frames, channels=channels, bits=max(bits, 8), side=max(size))

    @property
    def depth(self) -> str:
        return "float" if self.floating else f"{self.bits}-bit"

    @property
    def decoded_bytes(self) -> int:
        return self.total_bytes or self.pixels * self.channels * -(-self.bits // 8)


@dataclass(frozen=True, kw_only=True)
class Metadata:
    """The metadata that several formats share. `exif` starts at its TIFF header; `dpi` is across, then down."""

    exif: bytes = b""
    icc: bytes = b""
    xmp: bytes = b""
    dpi: tuple[float, float] | None = None
    cicp: tuple[int, int] | None = None  # the primaries and the transfer function, as H.273 numbers them


@dataclass(frozen=True, kw_only=True, eq=False)
class Frame:
    """One page or frame, as it is stored."""

    pixels: np.ndarray  # HxWxC: the channels of `color`, then any further bands
    color: Color
    alpha: np.ndarray | None = None  # HxWxA, never filtered
    orientation: int = 1
    white: int | None = None  # the largest legal value, where that is not the type's own
    inverted: bool = False  # zero is white
    premultiplied: bool = False
    no_data: float | None = None  # the value that marks a missing pixel
    first_channel: int = 0  # where each channel of a stack has its own page
    rate: float = 0  # the bytes that a lossy file spent on each pixel

    @property
    def groups(self) -> list[slice]:
        """The runs of channels that are denoised together. A run of three is always RGB."""
        count = self.pixels.shape[2]
        if self.color == "rgb":
            return [slice(0, 3), *(slice(band, band + 1) for band in range(3, count))]
        return [slice(band, band + 1) for band in range(3)] if count == 3 else [slice(0, count)]

    @property
    def planes(self) -> list[np.ndarray]:
        pixels = self.pixels
        if self.no_data is not None:
            pixels = np.ma.masked_array(pixels, np.isnan(pixels) if np.isnan(self.no_data) else pixels == self.no_data)
        return [to_upright(pixels, self.orientation)[..., group] for group in self.groups]

    def with_planes(self, planes: Sequence[np.ndarray]) -> "Frame":
        """This frame with new pixels, held to the values that its file allows. Float planes keep its units."""
        values = [np.ma.getdata(plane) for plane in planes]
        pixels = to_stored(values[0] if len(values) == 1 else np.concatenate(values, axis=2), self.orientation)
        # Arithmetic on masked arrays widens integers, which is no wish for another type.
        old, dtype, white = self.pixels, (pixels if pixels.dtype.kind == "f" else self.pixels).dtype, self.white
        pixels = pixels.astype(dtype, copy=False)
        if dtype.kind != "f" and white is not None:
            pixels = np.minimum(pixels, white)
        if dtype.kind == "f" and old.dtype.kind == "u":
            white = white or np.iinfo(old.dtype).max
        if self.premultiplied and self.alpha is not None:
            pixels = np.minimum(pixels, np.maximum(self.alpha[..., :1], old), dtype=dtype)
        if self.no_data is not None:
            # A valid pixel must not turn into the marker, nor a marker into a value.
            kept = (old == self.no_data) | (pixels == self.no_data) | np.isnan(old)
            pixels = np.where(kept, old.astype(dtype), pixels)
        alpha = None if self.alpha is None else self.alpha.astype(dtype, copy=False)
        return replace(self, pixels=pixels, alpha=alpha, white=white)

    def as_displayed(self, *, full_range: bool) -> "Frame":
        """The same picture in the form that every format has: upright, zero for black, straight alpha.

        With `full_range`, white also becomes the largest value of the type.
        """
        pixels, dtype, white = self.pixels, self.pixels.dtype, self.white
        top = white or (1 if dtype.kind == "f" else np.iinfo(dtype).max)
        alpha = self.alpha
        if self.premultiplied and alpha is not None:
            pixels = np.empty_like(pixels)
            for rows in bands(pixels):
                cover = np.where(alpha[rows, :, :1] > 0, alpha[rows, :, :1] / top, 1)
                pixels[rows] = cast(self.pixels[rows] / cover, dtype)
        if self.inverted:
            pixels = ~pixels if dtype.kind == "i" else top - pixels
        if white is not None and full_range and dtype.kind != "f":
            gain, white = np.float32(np.iinfo(dtype).max / white), None
            pixels, alpha = cast(pixels * gain, dtype), None if alpha is None else cast(alpha * gain, dtype)
        alpha = None if alpha is None else to_upright(alpha, self.orientation)
        return Frame(pixels=to_upright(pixels, self.orientation), color=self.color, alpha=alpha, white=white)

    def at_most_12_bits(self, samples: np.ndarray) -> tuple[np.ndarray, int]:
        """Some of this frame's samples and their depth, for a video codec: 16 bits become 10."""
        bits = self.white.bit_length() if self.white else 8 * samples.itemsize
        return (samples >> 6, 10) if bits == 16 else (samples, bits)

    def samples(self, *, rgb: bool = False) -> np.ndarray:
        """Colour and alpha in one contiguous array, for an encoder. With `rgb`, gray is given three channels."""
        parts = [self.pixels] * (3 if rgb and self.color == "gray" else 1)
        if self.alpha is not None:
            parts.append(self.alpha)
        samples = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)
        # Encoders check the stride even of an axis of length 1, which `ascontiguousarray` leaves as it is.
        return samples.ravel().reshape(samples.shape)


@dataclass(frozen=True, kw_only=True, eq=False)
class Picture:
    """A decoded file. `native` is whatever else its own format needs to write it back; other formats ignore it."""

    path: Path
    format: str
    frames: list[Frame]
    metadata: Metadata = Metadata()
    native: Any = None  # with a method `enlarged(picture, new_metadata, scale)` if it depends on the size
    edited: bool = False  # The frames are no longer those of the file at `path`.
    quality: int | None = None  # for a lossy encoder, in place of the one that keeps the file's size
    extras: list[str] = field(default_factory=list)  # the names of what only its own format keeps
    dropped: list[str] = field(default_factory=list)  # and of what no file with new pixels keeps

    @property
    def planes(self) -> list[np.ndarray]:
        """The upright HxWxC arrays to denoise, without alpha, and masked if it has no-data. Three channels are RGB."""
        return [plane for frame in self.frames for plane in frame.planes]

    @property
    def plane_channels(self) -> list[slice]:
        """For each plane, which of the picture's channels it holds."""
        runs = [(frame.first_channel, group) for frame in self.frames for group in frame.groups]
        return [slice(first + group.start, first + group.stop) for first, group in runs]

    def with_planes(self, planes: Sequence[np.ndarray]) -> "Picture":
        remaining = iter(planes)
        frames = [frame.with_planes([next(remaining) for _ in frame.groups]) for frame in self.frames]
        return replace(self, frames=frames)


def split_alpha(samples: np.ndarray, **fields: Any) -> Frame:
    """The frame of a gray, gray and alpha, RGB or RGBA array."""
    samples = np.atleast_3d(samples)
    color: Color = "gray" if samples.shape[2] < 3 else "rgb"
    count = COLOR_CHANNELS[color]
    alpha = samples[..., count:] if samples.shape[2] > count else None
    return Frame(pixels=samples[..., :count], color=color, alpha=alpha, **fields)


def bare_frame(array: np.ndarray) -> Frame:
    """The frame of an array that says nothing of its channels: three are RGB, any other number are bands."""
    array = np.atleast_3d(array)
    return Frame(pixels=array, color="rgb" if array.shape[2] == 3 else "gray")


def to_upright(array: np.ndarray, orientation: int) -> np.ndarray:
    transposed, down, across = TURNS[orientation]
    return (array.swapaxes(0, 1) if transposed else array)[::down, ::across]


def to_stored(array: np.ndarray, orientation: int) -> np.ndarray:
    transposed, down, across = TURNS[orientation]
    return array[::down, ::across].swapaxes(0, 1) if transposed else array[::down, ::across]


def require_length(data: Bytes, end: int) -> None:
    if end > len(data):
        raise InputError("the file is truncated")
