"""BMP. Pillow neither reads nor writes a profile, nor alpha in the plain 32-bit form."""

import struct
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ffdenoise.images import pillow
from ffdenoise.images.picture import Picture

FILE_HEADER, BASIC_HEADER, V5_HEADER = 14, 40, 124
PLAIN, BIT_FIELDS, SRGB, EMBEDDED = 0, 3, b"BGRs", b"DEBM"
peek = pillow.peek


def read(data: bytes, path: Path) -> Picture:
    picture = pillow.read(data, path)
    (frame,), icc = picture.frames, b""
    if data[14] >= BASIC_HEADER and struct.unpack_from("<HI", data, 28) == (32, PLAIN):
        # The format calls the fourth byte unused, yet many programs keep alpha there. The others leave it zero.
        start, _, width, height = struct.unpack_from("<IIii", data, 10)
        fourth = np.frombuffer(data, np.uint8, width * abs(height) * 4, start)[3::4].reshape(-1, width, 1)
        frame = replace(frame, alpha=fourth[:: -np.sign(height)].copy() if fourth.any() else None)
    if data[14] == V5_HEADER and data[70:74] == EMBEDDED:
        start, size = struct.unpack_from("<II", data, 126)
        icc = data[FILE_HEADER + start : FILE_HEADER + start + size]
    return replace(picture, frames=[frame], metadata=replace(picture.metadata, icc=icc))


def write(picture: Picture, file: BinaryIO, name: str) -> None:
    alpha, icc = picture.frames[0].alpha is not None, picture.metadata.icc
    plain = memoryview(pillow.encode(picture, [picture.frames[0].samples(rgb=alpha)]))
    header, more = bytearray(plain[: FILE_HEADER + BASIC_HEADER]), V5_HEADER - BASIC_HEADER
    if alpha or icc:
        end, start = len(plain) + more, int.from_bytes(header[10:14], "little") + more
        struct.pack_into("<I4xII", header, 2, end + len(icc), start, V5_HEADER)
        header[30] = BIT_FIELDS if alpha else PLAIN
        profile = (EMBEDDED, 4, end - FILE_HEADER, len(icc)) if icc else (SRGB, 4, 0, 0)
        header += struct.pack("<4I4s48x3I4x", 0xFF0000, 0xFF00, 0xFF, 0xFF000000 * alpha, *profile)
    file.writelines([header, plain[FILE_HEADER + BASIC_HEADER :], icc])
