"""WebP. Pillow tells neither whether a file is lossy, nor that it has passed over a damaged frame."""

import re
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np

from ffdenoise.errors import InputError
from ffdenoise.images import pillow
from ffdenoise.images.lossy import fitted
from ffdenoise.images.picture import Header, Picture, require_length
from ffdenoise.images.pixels import is_gray

BEST_QUALITY = 97
LOSSLESS = {"lossless": True, "exact": True, "quality": 25, "method": 1, "kmax": 1}


def peek(data: bytes) -> Header:
    require_length(data, 8 + int.from_bytes(data[4:8], "little"))
    return pillow.peek(data)


def read(data: bytes, path: Path) -> Picture:
    position, count, lossy = 12, 0, bool(re.search(rb"(?s)VP8 .{7}\x9d\x01\x2a", data))
    while position < 8 + int.from_bytes(data[4:8], "little"):
        count += data[position : position + 4] == b"ANMF"
        position += 8 + (int.from_bytes(data[position + 4 : position + 8], "little") + 1) // 2 * 2
    # Pillow decodes even a still as an animation, in four times the memory.
    picture = pillow.read(data, path, lossy=lossy, still=None if count else imagecodecs.webp_decode(data))
    if count > len(picture.frames):
        raise InputError(f"the animation is damaged: only {len(picture.frames)} of its {count} frames can be read")
    return picture


def write(picture: Picture, file: BinaryIO, name: str) -> None:
    def encode(arrays: list[np.ndarray], level: int) -> bytes:
        return pillow.encode(picture, arrays, **LOSSLESS if lossless else {"quality": level, "method": 3, "kmax": 0})

    lossy, gray = picture.frames[0].rate, all(is_gray(frame.pixels) for frame in picture.frames)
    # The lossy decoder tints gray by a level.
    lossless = bool(not lossy and picture.native) if picture.quality else not lossy or gray
    file.write(fitted(encode, picture, BEST_QUALITY, lossless=lossless))
