"""JPEG. The pixels go through libjpeg-turbo; the metadata segments and whatever trails the image are copied."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np

from ffdenoise.errors import InputError
from ffdenoise.images.exif import PREFIX, dpi_of, orientation_of, read_exif
from ffdenoise.images.picture import Bytes, Color, Frame, Header, Metadata, Picture, require_length

QUALITY = 97
APP0, APP1, APP2, ADOBE, COMMENT, END = 0xE0, 0xE1, 0xE2, 0xEE, 0xFE, 0xD9
FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
HUFFMAN_FRAME_MARKERS = {0xC0, 0xC1, 0xC2}
# Inside a scan, 0xFF is followed by zero, a restart marker or padding.
MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
JFIF, XMP, ICC, MULTI_PICTURE = b"JFIF\0", b"http://ns.adobe.com/xap/1.0/\0", b"ICC_PROFILE\0", b"MPF\0"
MAX_SEGMENT = 65533
PICTURE_INDEX = 0xB002
COLORS: dict[int, Color] = {1: "gray", 3: "rgb", 4: "cmyk"}
SPACES = {"gray": "GRAYSCALE", "rgb": "RGB", "cmyk": "CMYK"}

Segment = tuple[int, bytes]


@dataclass(frozen=True, kw_only=True)
class Native:
    segments: list[Segment]
    trailer: bytes = b""  # previews, gain and depth maps, the video of a motion photo
    index_to_end: int = 0  # the distance from the multi-picture index to the trailer

    def enlarged(self, picture: Picture, metadata: Metadata, scale: int) -> "Native":
        def enlarge(marker: int, body: bytes) -> Segment:
            if marker == APP1 and body == PREFIX + picture.metadata.exif:
                return marker, PREFIX + metadata.exif
            if marker == APP0 and body.startswith(JFIF) and len(body) >= 12 and body[7]:
                density = (min(value * scale, 65535) for value in struct.unpack_from(">HH", body, 8))
                return marker, body[:8] + struct.pack(">HH", *density) + body[12:]
            return marker, body

        return replace(self, segments=[enlarge(*segment) for segment in self.segments])


def peek(data: Bytes) -> Header:
    for marker, start, _ in _walk(data):
        if marker in FRAME_MARKERS:
            bits, height, width, channels = struct.unpack_from(">BHHB", data, start)
            return Header(pixels=width * height, channels=channels, bits=max(bits, 8))
    raise InputError("the JPEG holds no picture")


def read(data: Bytes, path: Path) -> Picture:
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
    segments = [(marker, data[start:stop]) for marker, start, stop in places if _is_metadata(marker)]
    index = next((start for marker, start, _ in places if _is_index(marker, data[start : start + 4])), end)
    metadata = _metadata(segments)
    frame = Frame(
        pixels=pixels,
        color=color,
        orientation=orientation_of(*read_exif(metadata.exif)),
        white=None if header.bits in (8, 16) else (1 << header.bits) - 1,
    )
    native = Native(segments=segments, trailer=data[end:], index_to_end=end - index)
    return Picture(path=path, format="JPEG", frames=[frame], metadata=metadata, native=native)


def write(picture: Picture, file: BinaryIO, suffix: str) -> None:
    (frame,) = picture.frames
    samples = 255 - frame.samples() if frame.color == "cmyk" else frame.samples()
    encoded = imagecodecs.jpeg8_encode(
        samples,
        level=QUALITY,
        colorspace=SPACES[frame.color],
        outcolorspace="YCBCR" if frame.color == "rgb" else SPACES[frame.color],
        subsampling="444",
    )
    marker, _, stop = next(_walk(bytes(encoded[:64])))
    body = memoryview(encoded)[stop if marker == APP0 else 2 :]  # The file's own JFIF segment replaces the encoder's.
    native: Native = picture.native or Native(segments=_segments(picture.metadata, frame.color))
    end = 2 + sum(len(payload) + 4 for _, payload in native.segments) + len(body)
    file.write(b"\xff\xd8")
    for marker, payload in native.segments:
        if _is_index(marker, payload):
            payload = _moved_index(payload, size=end, shift=end - (file.tell() + 4) - native.index_to_end)
        file.write(struct.pack(">BBH", 0xFF, marker, len(payload) + 2) + payload)
    file.writelines([body, native.trailer])


def metadata_obstacle(metadata: Metadata) -> str | None:
    for name, size in (("EXIF", len(PREFIX + metadata.exif)), ("XMP", len(XMP + metadata.xmp))):
        if size > MAX_SEGMENT:
            return f"{size} bytes of {name}"
    return None


def _walk(data: Bytes) -> Iterator[tuple[int, int, int]]:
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


def _decode(data: Bytes, color: Color) -> np.ndarray:
    return np.atleast_3d(imagecodecs.jpeg8_decode(data, outcolorspace=SPACES[color]))


def _is_metadata(marker: int) -> bool:
    """Adobe's segment is left out: it states the colour transform, which is the encoder's to choose."""
    return marker == COMMENT or (APP0 <= marker <= APP0 + 15 and marker != ADOBE)


def _is_index(marker: int, payload: bytes) -> bool:
    return marker == APP2 and payload.startswith(MULTI_PICTURE)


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
    def payloads(wanted: int, prefix: bytes) -> list[bytes]:
        found = [body[len(prefix) :] for marker, body in segments if marker == wanted and body.startswith(prefix)]
        return found or [b""]

    exif, jfif = payloads(APP1, PREFIX)[0], payloads(APP0, JFIF)[0]
    unit, across, down = struct.unpack_from(">BHH", jfif, 2) if len(jfif) >= 7 else (0, 0, 0)
    per_inch = 2.54 if unit == 2 else 1.0
    return Metadata(
        exif=exif,
        icc=b"".join(part[2:] for part in sorted(payloads(APP2, ICC))),
        xmp=payloads(APP1, XMP)[0],
        dpi=(across * per_inch, down * per_inch) if unit and across and down else dpi_of(*read_exif(exif)),
    )


def _segments(metadata: Metadata, color: Color) -> list[Segment]:
    segments = []
    if color != "cmyk":
        density = (min(max(round(value), 1), 65535) for value in metadata.dpi or (1, 1))
        segments.append((APP0, JFIF + struct.pack(">BBBHHxx", 1, 1, bool(metadata.dpi), *density)))
    segments += [(APP1, prefix + body) for prefix, body in ((PREFIX, metadata.exif), (XMP, metadata.xmp)) if body]
    room = MAX_SEGMENT - len(ICC) - 2
    parts = [metadata.icc[start : start + room] for start in range(0, len(metadata.icc), room)]
    return segments + [(APP2, ICC + bytes([number, len(parts)]) + part) for number, part in enumerate(parts, 1)]
