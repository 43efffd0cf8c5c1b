"""JPEG. The pixels go through libjpeg-turbo; the metadata segments and whatever trails the image are copied."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import numpy as np

from ffdenoise.errors import InputError
from ffdenoise.images.exif import PREFIX, dpi_of, orientation_of, read_exif, with_moved_previews, without_provenance
from ffdenoise.images.lossy import fitted
from ffdenoise.images.picture import Color, Frame, Header, Metadata, Picture, require_length

BEST_QUALITY = 97
APP0, APP1, APP2, JUMBF, PHOTOSHOP, ADOBE, COMMENT, END = 0xE0, 0xE1, 0xE2, 0xEB, 0xED, 0xEE, 0xFE, 0xD9
FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
HUFFMAN_FRAME_MARKERS = {0xC0, 0xC1, 0xC2}
# Adobe's segment is left out: it states the colour transform, which is the encoder's to choose.
METADATA_MARKERS = {COMMENT, *range(APP0, APP0 + 16)} - {ADOBE}
# Inside a scan, 0xFF is followed by zero, a restart marker or padding.
MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
JFIF, XMP, ICC, MULTI_PICTURE = b"JFIF\0", b"http://ns.adobe.com/xap/1.0/\0", b"ICC_PROFILE\0", b"MPF\0"
NAMES = {COMMENT: "comment", PHOTOSHOP: "IPTC and Photoshop resources", APP1: "extended XMP"}
MAX_SEGMENT, PICTURE_INDEX = 65533, 0xB002
COLORS: dict[int, Color] = {1: "gray", 3: "rgb", 4: "cmyk"}
SPACES = {"gray": "GRAYSCALE", "rgb": "RGB", "cmyk": "CMYK"}

Segment = tuple[int, bytes]


@dataclass(frozen=True)
class Native:
    segments: list[Segment]
    trailer: bytes = b""  # previews, gain and depth maps, the video of a motion photo
    to_end: dict[bytes, int] = field(default_factory=dict)  # by a segment's first bytes, its distance to the trailer
    subsampling: str = "444"


def peek(data: bytes) -> Header:
    for marker, start, _ in _walk(data):
        if marker in FRAME_MARKERS:
            bits, height, width, channels = struct.unpack_from(">BHHB", data, start)
            return Header.of((width, height), channels, bits)
    raise InputError("the JPEG holds no picture")


def read(data: bytes, path: Path) -> Picture:
    header, places = peek(data), list(_walk(data))
    if header.channels not in COLORS:
        raise InputError(f"a JPEG of {header.channels} channels has no defined colours")
    end = places[-1][2]
    # Huffman coding spends at least a bit on each 8x8 block.
    if any(marker in HUFFMAN_FRAME_MARKERS for marker, _, _ in places):
        require_length(data, header.pixels // 512)
    color = COLORS[header.channels]
    pixels = _decode(data, color)
    # Where a scan stops early, libjpeg paints the rest mid-gray. Only such a scan is changed by extra bytes.
    if (pixels[-1, -1] == 1 << (header.bits - 1)).all():
        padded = data[: end - 2] + bytes(range(1, 255)) + data[end - 2 : end]
        if not np.array_equal(pixels, _decode(padded, color)):
            raise InputError("the file is truncated: its data ends before the picture does")
    if color == "cmyk":
        np.subtract((1 << header.bits) - 1, pixels, out=pixels)  # Adobe stores the inks inverted, and all follow.
    segments = [(marker, data[start:stop]) for marker, start, stop in places if marker in METADATA_MARKERS]
    rate = (end - sum(len(body) + 4 for _, body in segments)) / header.pixels
    # A manifest's segments share the number of its first.
    signed = {body[:4] for marker, body in segments if marker == JUMBF and b"c2pa" in body[:40]}
    segments = [(marker, body) for marker, body in segments if marker != JUMBF or body[:4] not in signed]
    metadata, white = _metadata(segments), None if header.bits in (8, 16) else (1 << header.bits) - 1
    turn = orientation_of(*read_exif(metadata.exif))
    frame = Frame(pixels=pixels, color=color, orientation=turn, white=white, rate=rate)
    factors = next(data[start + 7] for marker, start, _ in places if marker in FRAME_MARKERS)
    subsampling = {0x22: "420", 0x21: "422", 0x12: "440"}.get(factors, "444") if color == "rgb" else "444"
    to_end = {data[start : start + 4]: end - start for _, start, _ in reversed(places)}
    native = Native(segments, data[end:], to_end, subsampling)
    shared = (JFIF, PREFIX, XMP, ICC, MULTI_PICTURE)
    extras = [NAMES.get(kind, f"APP{kind - APP0} segment") for kind, body in segments if not body.startswith(shared)]
    extras += ["further pictures, gain map or video"] * bool(native.trailer.strip(b"\0\xff"))
    return Picture(path=path, format="JPEG", frames=[frame], metadata=metadata, native=native, extras=extras)


def write(picture: Picture, file: BinaryIO, name: str) -> None:
    (frame,) = picture.frames
    native: Native = picture.native or Native(_segments(picture.metadata, frame.color))

    def encode(arrays: list[np.ndarray], level: int) -> bytes:
        return encoded(255 - arrays[0] if frame.color == "cmyk" else arrays[0], level, native.subsampling)

    coded = fitted(encode, picture, BEST_QUALITY)
    marker, _, stop = next(_walk(coded))
    body = memoryview(coded)[stop if marker == APP0 else 2 :]  # The file's own JFIF segment replaces the encoder's.
    end = 2 + sum(len(payload) + 4 for _, payload in native.segments) + len(body)
    previews = {0, *(found.start() for found in islice(re.finditer(rb"\xff\xd8\xff", native.trailer), 8))}
    file.write(b"\xff\xd8")
    for marker, payload in native.segments:
        old, new = native.to_end.get(payload[:4], 0), end - (file.tell() + 4)
        if payload.startswith(MULTI_PICTURE):
            payload = _moved_index(payload, size=end, shift=new - old)
        elif payload.startswith(XMP):
            payload = without_provenance(payload)
        elif payload.startswith(PREFIX) and len(payload) == len(PREFIX + picture.metadata.exif):
            moves = {old + place - len(PREFIX): new + place - len(PREFIX) for place in previews if native.trailer}
            payload = PREFIX + with_moved_previews(picture.metadata.exif, moves)
        elif payload.startswith(JFIF) and picture.edited and picture.metadata.dpi and len(payload) >= 12:
            payload = _jfif(picture.metadata)[:12] + payload[12:]
        file.write(struct.pack(">BBH", 0xFF, marker, len(payload) + 2) + payload)
    file.writelines([body, native.trailer])


def encoded(samples: np.ndarray, level: int, subsampling: str = "444") -> bytes:
    space, samples = SPACES[COLORS[samples.shape[2]]], samples.ravel().reshape(samples.shape)
    coding: dict[str, Any] = {"colorspace": space, "outcolorspace": "YCBCR" if space == "RGB" else space}
    return bytes(imagecodecs.jpeg8_encode(samples, level, subsampling=subsampling, optimize=True, **coding))


def obstacle(picture: Picture, name: str) -> str | None:
    sizes = {"EXIF": len(PREFIX + picture.metadata.exif), "XMP": len(XMP + picture.metadata.xmp)}
    return next((f"{size} bytes of {block}" for block, size in sizes.items() if size > MAX_SEGMENT), None)


def _walk(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield each marker with the start and end of its payload, up to the one that ends the image."""
    position = 2
    while found := MARKER.search(data, position):
        marker, position = found[0][1], found.end()
        if marker == END:
            yield marker, position, position
            return
        start, position = position + 2, position + int.from_bytes(data[position : position + 2])
        require_length(data, position)
        yield marker, start, position
    raise InputError("the file is truncated")


def _decode(data: bytes, color: Color) -> np.ndarray:
    return np.atleast_3d(imagecodecs.jpeg8_decode(data, outcolorspace=SPACES[color]))


def _moved_index(payload: bytes, *, size: int, shift: int) -> bytes:
    """The multi-picture index (CIPA DC-007) once the first image has `size` bytes and the others moved by `shift`."""
    directory, layout = read_exif(payload[4:])
    patched = bytearray(payload)
    if entry := directory.get(PICTURE_INDEX):
        place = struct.Struct(layout.order + "II")
        for row in range(len(entry.value) // 16):
            position = 4 + entry.position + 16 * row + 4
            length, offset = place.unpack_from(patched, position)
            if offset or row == 0:
                place.pack_into(patched, position, *((length, (offset + shift) % 2**32) if row else (size, 0)))
    return bytes(patched)


def _metadata(segments: list[Segment]) -> Metadata:
    def payloads(prefix: bytes) -> list[bytes]:
        return [body[len(prefix) :] for _, body in segments if body.startswith(prefix)] or [b""]

    exif, jfif, xmp = (payloads(prefix)[0] for prefix in (PREFIX, JFIF, XMP))
    unit, across, down = struct.unpack_from(">BHH", jfif, 2) if len(jfif) >= 7 else (0, 0, 0)
    per_inch = 2.54 if unit == 2 else 1.0
    dpi = (across * per_inch, down * per_inch) if unit and across and down else dpi_of(*read_exif(exif))
    return Metadata(exif=exif, icc=b"".join(part[2:] for part in sorted(payloads(ICC))), xmp=xmp, dpi=dpi)


def _jfif(metadata: Metadata) -> bytes:
    density = (min(max(round(value), 1), 65535) for value in metadata.dpi or (1, 1))
    return JFIF + struct.pack(">BBBHHxx", 1, 1, bool(metadata.dpi), *density)


def _segments(metadata: Metadata, color: Color) -> list[Segment]:
    segments = [] if color == "cmyk" else [(APP0, _jfif(metadata))]
    segments += [(APP1, prefix + body) for prefix, body in ((PREFIX, metadata.exif), (XMP, metadata.xmp)) if body]
    room = MAX_SEGMENT - len(ICC) - 2
    parts = [metadata.icc[start : start + room] for start in range(0, len(metadata.icc), room)]
    return segments + [(APP2, ICC + bytes([number, len(parts)]) + part) for number, part in enumerate(parts, 1)]
