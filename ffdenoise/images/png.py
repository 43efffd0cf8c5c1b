"""PNG, still or animated. Libraries code the pixels; the other chunks are copied."""

import itertools
import logging
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np

from ffdenoise.errors import InputError
from ffdenoise.images.exif import PREFIX, orientation_of, read_exif, without_provenance
from ffdenoise.images.picture import Header, Metadata, Picture, require_length, split_alpha

# libpng remarks on sound files, every interlaced one among them, and Python prints what no handler takes.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())

SIGNATURE = b"\x89PNG\r\n\x1a\n"
CHANNELS = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}
# A chunk whose last letter is a capital may depend on the pixels, and is copied only if it is known not to.
INDEPENDENT = {b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"cICP", b"mDCV", b"cLLI", b"tIME", b"sCAL", b"pCAL", b"sTER"}
PER_CHANNEL = {b"bKGD", b"sBIT"}  # These hold only while the depth and the colour type do.
SHARED = {b"iCCP", b"cICP", b"eXIf", b"pHYs"}
XMP_KEYWORD = b"XML:com.adobe.xmp\0"
INCHES_PER_METRE = 1 / 0.0254
MAX_METADATA_BYTES = 1 << 26
# On photographs, run-length deflate after Paeth is about as small as zlib's default, and several times faster.
STRATEGY, FILTER = imagecodecs.PNG.STRATEGY.RLE, imagecodecs.PNG.FILTER.PAETH


@dataclass(frozen=True, kw_only=True)
class Native:
    chunks: list[tuple[bytes, bytes]]
    storage: bytes  # depth and colour type
    loops: bytes
    delays: list[bytes]  # An empty one marks a still, or the picture that only viewers without animation show.

    def enlarged(self, picture: Picture, metadata: Metadata, scale: int) -> "Native":
        new = {name: body for name, body in _chunks(metadata) if name in (b"pHYs", b"eXIf")}
        if len(sizes := dict(self.chunks).get(b"sCAL", b"")) > 1:
            new[b"sCAL"] = sizes[:1] + b"\0".join(b"%r" % (float(size) / scale) for size in sizes[1:].split(b"\0"))
        return replace(self, chunks=[(name, new.get(name, body)) for name, body in self.chunks])


def peek(data: bytes) -> Header:
    if data[12:16] != b"IHDR":
        raise InputError("the PNG does not start with its header")
    width, height, bits, color = struct.unpack_from(">IIBB", data, 16)
    # Anything larger is refused on its size, whatever follows.
    names = [name for name, _ in _walk(data)] if width * height < 1 << 30 else []
    return Header.of((width, height), CHANNELS[color] + (b"tRNS" in names), bits, max(1, names.count(b"fcTL")))


def read(data: bytes, path: Path) -> Picture:
    chunks = [(name, bytes(body)) for name, body in _walk(data) if name not in (b"IDAT", b"fdAT")]
    control = dict(chunks).get(b"acTL", b"")
    delays = [body[20:24] for name, body in chunks if name == b"fcTL" and control]
    # Palettes become RGB, a transparent colour becomes alpha, and low depths are scaled.
    arrays = [np.atleast_3d(imagecodecs.png_decode(data))]
    if len(delays) != int.from_bytes(control[:4]):
        raise InputError(f"the animation has {len(delays)} of its {int.from_bytes(control[:4])} frames")
    if next(name for name, _ in _walk(data) if name in (b"IDAT", b"fcTL")) == b"IDAT" or not control:
        delays.insert(0, b"")
    if len(delays) > 1:
        arrays += _composed(data, int.from_bytes(control[:4]), arrays[0].shape[2])[bool(delays[0]) :]
    copied = INDEPENDENT | PER_CHANNEL
    kept = [(name, body) for name, body in chunks if name in copied or (name[:1].islower() and name[3:].islower())]
    metadata, native = _metadata(kept), Native(chunks=kept, storage=data[24:26], loops=control[4:], delays=delays)
    frames = [split_alpha(samples, orientation=orientation_of(*read_exif(metadata.exif))) for samples in arrays]
    others = [name for name, body in kept if name not in SHARED and not body.startswith(XMP_KEYWORD)]
    extras = ["text" if name[2:] == b"Xt" else f"{name.decode('latin-1')} chunk" for name in others]
    return Picture(path=path, format="PNG", frames=frames, metadata=metadata, native=native, extras=extras)


def write(picture: Picture, file: BinaryIO, name: str) -> None:
    def put(kind: bytes, body: bytes | memoryview) -> None:
        file.writelines([struct.pack(">I4s", len(body), kind), body, _checksum(kind, body)])

    native = picture.native or Native(chunks=_chunks(picture.metadata), storage=b"", loops=b"", delays=[b""])
    sequence = (number.to_bytes(4) for number in itertools.count())
    file.write(SIGNATURE)
    for index, (frame, delay) in enumerate(zip(picture.frames, native.delays, strict=True)):
        (_, header), *rest = _walk(bytes(imagecodecs.png_encode(frame.samples(), 1, strategy=STRATEGY, filter=FILTER)))
        if index == 0:
            put(b"IHDR", header)
            for kind, body in native.chunks:
                if kind not in PER_CHANNEL or header[8:10] == native.storage:
                    put(kind, without_provenance(body))
            if any(native.delays):
                put(b"acTL", sum(map(bool, native.delays)).to_bytes(4) + native.loops)
        if delay:  # Each frame is whole, and replaces the last.
            put(b"fcTL", next(sequence) + header[:8] + bytes(8) + delay + bytes(2))
        for pixels in (part for kind, part in rest if kind == b"IDAT"):
            put(*(b"fdAT", next(sequence) + pixels) if index else (b"IDAT", pixels))
    put(b"IEND", b"")


def _walk(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Yield the name and body of each chunk before IEND."""
    position = len(SIGNATURE)
    while (name := data[position + 4 : position + 8]) != b"IEND":
        start, position = position + 8, position + int.from_bytes(data[position : position + 4]) + 12
        require_length(data, position)
        body = memoryview(data)[start : position - 4]
        if name == b"fdAT" and _checksum(name, body) != data[position - 4 : position]:
            raise InputError("a frame of the animation is damaged")  # The decoder checks the other chunks.
        yield name, body


def _checksum(name: bytes, body: bytes | memoryview) -> bytes:
    return zlib.crc32(body, zlib.crc32(name)).to_bytes(4)


def _composed(data: bytes, count: int, channels: int) -> list[np.ndarray]:
    """Whole frames, so that a partial update leaves no seam. Pillow and imagecodecs blend partial alpha wrongly."""
    import cv2

    if len(frames := cv2.imdecodeanimation(np.frombuffer(data, np.uint8))[1].frames) != count:
        raise InputError("a frame of the animation is damaged")
    return [np.atleast_3d(frame)[..., [[0], [0, 3], [2, 1, 0], [2, 1, 0, 3]][channels - 1]] for frame in frames]


def _metadata(chunks: list[tuple[bytes, bytes]]) -> Metadata:
    named = dict(chunks)
    xmp = b""
    for name, body in chunks:
        if name == b"iTXt" and body.startswith(XMP_KEYWORD):
            text = body[len(XMP_KEYWORD) + 2 :].split(b"\0", 2)[-1]
            xmp = _inflate(text) if body.startswith(XMP_KEYWORD + b"\1") else text
    density = named.get(b"pHYs", b"")
    across, down, in_metres = struct.unpack(">IIB", density) if len(density) == 9 else (0, 0, 0)
    dpi = (across / INCHES_PER_METRE, down / INCHES_PER_METRE) if in_metres and across and down else None
    exif, icc = named.get(b"eXIf", b"").removeprefix(PREFIX), _inflate(named.get(b"iCCP", b"").partition(b"\0")[2][1:])
    cicp = (body[0], body[1]) if len(body := named.get(b"cICP", b"")) == 4 else None
    return Metadata(exif=exif, icc=icc, xmp=xmp, dpi=dpi, cicp=cicp)


def _inflate(packed: bytes) -> bytes:
    """Damaged metadata gives nothing: viewers show such a file, and its chunks are copied as they are."""
    try:
        return zlib.decompressobj().decompress(packed, MAX_METADATA_BYTES)
    except zlib.error:
        return b""


def _chunks(metadata: Metadata) -> list[tuple[bytes, bytes]]:
    density = [min(round(value * INCHES_PER_METRE), 2**31 - 1) for value in metadata.dpi or ()]
    bodies = {
        b"cICP": metadata.cicp and bytes([*metadata.cicp, 0, 1]),
        b"iCCP": metadata.icc and b"ICC profile\0\0" + zlib.compress(metadata.icc),
        b"pHYs": struct.pack(">IIB", *density, 1) if density else None,
        b"eXIf": metadata.exif,
        b"iTXt": metadata.xmp and XMP_KEYWORD + bytes(4) + metadata.xmp,
    }
    return [(name, body) for name, body in bodies.items() if body]
