"""NumPy's `.npy`: HxW, HxWxC, CxHxW, or a batch of either of the last two."""

import io
import math
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy_format

from ffdenoise.errors import InputError
from ffdenoise.images.picture import Bytes, Header, Picture, bare_frame, require_length


@dataclass(frozen=True, kw_only=True)
class Layout:
    shape: tuple[int, ...]
    dtype: np.dtype
    fortran: bool
    start: int

    @property
    def channels_first(self) -> bool:
        """The channels are the axis of at most four; else the one beside two equal sides; else the shorter end."""
        if len(self.shape) == 2:
            return False
        first, middle, last = self.shape[-3:]
        if min(first, last) <= 4:
            return last > 4
        return middle == last if middle in (first, last) else first < last


def peek(data: Bytes) -> Header:
    layout = _layout(data)
    channels = 1 if len(layout.shape) == 2 else max(1, layout.shape[-3 if layout.channels_first else -1])
    pixels = math.prod(layout.shape) // channels
    return Header(pixels=pixels, channels=channels, bits=8 * layout.dtype.itemsize, floating=layout.dtype.kind == "f")


def read(data: Bytes, path: Path) -> Picture:
    layout = _layout(data)
    require_length(data, layout.start + math.prod(layout.shape) * layout.dtype.itemsize)
    array = np.load(path, allow_pickle=False).astype(layout.dtype.newbyteorder("="), copy=False)
    return Picture(path=path, format="NumPy", frames=list(map(bare_frame, as_frames(array, layout))), native=layout)


def as_frames(array: np.ndarray, layout: Layout) -> np.ndarray:
    array = np.moveaxis(array, -3, -1) if layout.channels_first else array
    return array if array.ndim == 4 else array[None]


def as_array(picture: Picture) -> np.ndarray:
    """With the axes that the file has. Denoising takes that, and reads them as it does any array's."""
    layout: Layout | None = picture.native
    arrays = [frame.pixels for frame in picture.frames]
    array = np.stack(arrays) if layout and len(layout.shape) == 4 else arrays[0]
    if len(layout.shape) == 2 if layout else array.shape[2] == 1:
        array = array[..., 0]
    return np.moveaxis(array, -1, -3) if layout and layout.channels_first else array


def write(picture: Picture, file: BinaryIO, suffix: str) -> None:
    array, layout = as_array(picture), picture.native
    dtype = array.dtype.newbyteorder(layout.dtype.byteorder) if layout else None
    stored = np.asarray(array, dtype, order="F" if layout and layout.fortran else "C")
    np.save(file, stored, allow_pickle=False)


def _layout(data: Bytes) -> Layout:
    file = io.BytesIO(data[:65536])
    first_version = npy_format.read_magic(file) == (1, 0)
    shape, fortran, dtype = (npy_format.read_array_header_1_0 if first_version else npy_format.read_array_header_2_0)(
        file
    )
    if dtype.kind not in "uif":
        raise InputError(f"an array of {dtype} is not an image: it must hold integers or floats")
    if not 2 <= len(shape) <= 4:
        raise InputError(f"an array of shape {shape} is not an image: it must have 2 to 4 axes")
    return Layout(shape=shape, dtype=dtype, fortran=fortran, start=file.tell())
