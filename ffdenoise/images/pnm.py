"""PBM, PGM and PPM. Values stay in the file's own units, 0 to its maxval, which image libraries rescale or drop."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ffdenoise.errors import InputError
from ffdenoise.images.picture import Header, Picture, require_length, split_alpha
from ffdenoise.images.pixels import bands

NUMBER, COMMENT = rb"(?:\s|#[^\r\n]*+)++(\d{1,12}+)", re.compile(rb"#[^\r\n]*")
START = re.compile(rb"\s*P[1-6]")
HEADER = re.compile(rb"\s*P(?:([14])|([2356]))%b%b(?(2)%b)(?:#[^\r\n]*+)?\s" % (NUMBER, NUMBER, NUMBER))


def peek(data: bytes) -> Header:
    _, shapes, whites, _, _ = zip(*_pictures(data), strict=True)
    pixels = sum(height * width for height, width, _ in shapes)
    return Header(pixels=pixels, channels=shapes[0][2], bits=whites[0].bit_length())


def read(data: bytes, path: Path) -> Picture:
    frames, native = [], []
    for kind, (height, width, channels), white, header, end in _pictures(data):
        require_length(data, end)
        raster, bilevel, dtype = memoryview(data)[header.end() : end], kind in (1, 4), "u1" if white < 256 else "u2"
        if kind == 4:
            values = np.unpackbits(np.frombuffer(raster, np.uint8).reshape(height, -1), axis=1, count=width)
        elif kind == 1:
            values = np.frombuffer(b"".join(COMMENT.sub(b"", raster).split()), np.uint8) - ord("0")
        elif kind < 4:
            values = np.fromstring(COMMENT.sub(b"", raster).strip().decode("ascii"), np.int64, sep=" ")
        else:
            values = np.frombuffer(raster, ">" + dtype)
        if values.size != (count := height * width * channels):
            raise InputError(f"the file is truncated or damaged: it has {values.size} values for {count} samples")
        if values.min() < 0 or values.max() > (1 if bilevel else white):
            raise InputError("it has values beyond the maximum that its header states")
        pixels = ((1 - values) * 255 if bilevel else values).astype(dtype).reshape(height, width, channels)
        frames.append(split_alpha(pixels, white=None if white in (255, 65535) else white))
        native.append((bilevel, COMMENT.findall(header[0])))
    return Picture(path=path, format="PNM", frames=frames, native=native, extras=["comments"] * bool(native[0][1]))


def obstacle(picture: Picture, name: str) -> str | None:
    suffix = Path(name).suffix.lower()
    if suffix == ".pgm" and name != picture.path.name and picture.frames[0].color != "gray":
        return "colour in a .pgm"
    return "shades of gray in a .pbm" if suffix == ".pbm" != picture.path.suffix.lower() else None


def write(picture: Picture, file: BinaryIO, name: str) -> None:
    suffix = Path(name).suffix.lower()
    for frame, (bilevel, comments) in zip(picture.frames, picture.native or [(False, [])], strict=True):
        samples = frame.samples(rgb=suffix == ".ppm" != picture.path.suffix.lower())
        (height, width, channels), bilevel = samples.shape, bilevel and suffix not in (".pgm", ".ppm")
        lines = [b"P4" if bilevel else b"P5" if channels == 1 else b"P6", *comments, b"%d %d\n" % (width, height)]
        file.write(b"\n".join(lines) + (b"" if bilevel else b"%d\n" % (frame.white or np.iinfo(samples.dtype).max)))
        for part in (samples[rows] for rows in bands(samples)):
            file.write((np.packbits(part < 128, axis=1) if bilevel else part.astype(f">u{part.itemsize}")).tobytes())


def _pictures(data: bytes) -> Iterator[tuple[int, tuple[int, int, int], int, re.Match[bytes], int]]:
    """The kind, shape, maxval, header and end of each picture: a binary file may hold several."""
    end = 0
    while end < len(data) and START.match(data, end):
        if not (header := HEADER.match(data, end)) or not 0 < (white := int(header[5] or 255)) < 65536:
            raise InputError("the PNM header is truncated or damaged")
        kind, width, height = int(header[1] or header[2]), int(header[3]), int(header[4])
        channels = 3 if kind in (3, 6) else 1
        row_bytes = -(-width // 8) if kind == 4 else width * channels * (1 if white < 256 else 2)
        end = header.end() + height * row_bytes if kind > 3 else len(data)
        yield kind, (height, width, channels), white, header, end
