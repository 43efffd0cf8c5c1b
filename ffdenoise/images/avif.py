"""AVIF. Pillow has its metadata and timing, but only 8 bits: imagecodecs reads the rest, and OpenCV writes it."""

import re
import struct
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np

from ffdenoise.errors import InputError
from ffdenoise.images import pillow
from ffdenoise.images.heic import unkept
from ffdenoise.images.lossy import fitted
from ffdenoise.images.picture import Header, Picture

BEST_QUALITY, SPEED, MAX_PIXELS = 98, 8, 2**28
# The boxes with the size; the depth and the subsampling; the primaries, transfer and matrix. Pillow shows none of them.
SIZE, CODING, COLOR = map(re.compile, (rb"(?s)\x14ispe\0{4}(.{8})", rb"(?s)av1C\x81.(.)", rb"(?s)colrnclx(.{6})"))


def peek(data: bytes) -> Header:
    if any(width * height > MAX_PIXELS for width, height in (struct.unpack(">II", box) for box in SIZE.findall(data))):
        raise InputError(f"it is past the AVIF decoder's limit of {MAX_PIXELS:,} pixels")
    image, coding = pillow.opened(data), CODING.findall(data)[0][0]
    return Header.of(image.size, len(image.mode), 8 + 2 * (coding >> 5 & 3).bit_count(), image.n_frames)


def read(data: bytes, path: Path) -> Picture:
    image, bits = pillow.opened(data), peek(data).bits
    *cicp, matrix = struct.unpack(">3H", found[1]) if (found := COLOR.search(data)) else (2, 2, 2)
    native = {"subsampling": "4:2:0" if CODING.findall(data)[0][0] & 4 else "4:4:4"}
    if image.n_frames > 1:
        if bits > 8:
            raise InputError(f"an animated AVIF is supported at 8 bits, not at {bits}")
        native |= pillow.read(data, path).native
    pixels = imagecodecs.avif_decode(data).reshape(image.n_frames, image.height, image.width, -1)
    info = image.info | {"bit_depth": bits, "cicp": tuple(cicp)}
    # Only lossless files are coded as RGB, which is matrix 0.
    return pillow.picture_of(data, path, pixels, info, lossy=matrix != 0, native=native, dropped=unkept(data))


def write(picture: Picture, file: BinaryIO, name: str) -> None:
    first, metadata = picture.frames[0], picture.metadata

    def encode(arrays: list[np.ndarray], level: int) -> bytes:
        if len(arrays) > 1 or (arrays[0].itemsize == 1 and level < 100):
            gray = {"subsampling": "4:0:0"} if first.color == "gray" else {}
            return pillow.encode(picture, arrays, quality=level, speed=SPEED, advanced={"alpha:lossless": "1"}, **gray)
        import cv2

        samples, bits = first.at_most_12_bits(arrays[0])
        order = [[0], [0, 0, 0, 1], [2, 1, 0], [2, 1, 0, 3]][samples.shape[2] - 1]
        kinds = cv2.IMAGE_METADATA_EXIF, cv2.IMAGE_METADATA_ICCP, cv2.IMAGE_METADATA_XMP
        blocks = [np.frombuffer(block, np.uint8) for block in (metadata.exif, metadata.icc, metadata.xmp)]
        options = [cv2.IMWRITE_AVIF_DEPTH, bits, cv2.IMWRITE_AVIF_QUALITY, level, cv2.IMWRITE_AVIF_ALPHA_QUALITY, 100]
        return cv2.imencodeWithMetadata(".avif", samples[..., order], kinds, blocks, options)[1].tobytes()

    encoded = fitted(encode, picture, BEST_QUALITY, lossless=bool(picture.native) and not first.rate)
    # Neither encoder takes a colour space, and this box overrules what the bitstream says.
    cicp = struct.pack(">HH", *metadata.cicp or ((2, 2) if metadata.icc else (1, 13)))
    file.write(COLOR.sub(lambda box: b"colrnclx" + cicp + box[1][4:], encoded))
