"""PNG."""

import struct
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from ffdenoise.errors import InputError
from ffdenoise.images.apng import Animation, animation_chunks, read_animation
from ffdenoise.images.exif import PREFIX, orientation_of, read_exif
from ffdenoise.images.picture import Bytes, Header, Metadata, Picture, split_alpha
from ffdenoise.images.png_chunks import decode, encode, read_chunks, write_chunks

CHANNELS = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}
# A chunk whose last letter is a capital may depend on the pixels, and is copied only if it is known not to.
INDEPENDENT = {b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"cICP", b"mDCV", b"cLLI", b"tIME", b"sCAL", b"pCAL", b"sTER"}
PER_CHANNEL = {b"bKGD", b"sBIT"}  # These hold only while the depth and the colour type do.
XMP_KEYWORD = b"XML:com.adobe.xmp\0"
INCHES_PER_METRE = 1 / 0.0254
MAX_METADATA_BYTES = 1 << 26


@dataclass(frozen=True, kw_only=True)
class Native:
    chunks: list[tuple[bytes, bytes]]
    storage: bytes  # depth and colour type
    animation: Animation | None

    def enlarged(self, picture: Picture, metadata: Metadata, scale: int) -> "Native":
        new = {name: body for name, body in _chunks(metadata) if name in (b"pHYs", b"eXIf")}
        if len(sizes := dict(self.chunks).get(b"sCAL", b"")) > 1:
            new[b"sCAL"] = sizes[:1] + b"\0".join(b"%r" % (float(size) / scale) for size in sizes[1:].split(b"\0"))
        return replace(self, chunks=[(name, new.get(name, body)) for name, body in self.chunks])


def peek(data: Bytes) -> Header:
    if data[12:16] != b"IHDR":
        raise InputError("the PNG does not start with its header")
    width, height, bits, color = struct.unpack_from(">IIBB", data, 16)
    frames = 1
    if width * height < 1 << 30:  # Anything larger is refused on its size, whatever follows.
        for name, body in read_chunks(data):
            if name == b"acTL":
                frames = struct.unpack_from(">I", body)[0]
            if name == b"IDAT":
                break
    return Header(pixels=width * height * frames, channels=CHANNELS[color], bits=max(bits, 8))


def read(data: Bytes, path: Path) -> Picture:
    chunks = list(read_chunks(data))
    names = [name for name, _ in chunks]
    animated = b"acTL" in names[: names.index(b"IDAT")]
    arrays, animation = read_animation(chunks) if animated else ([decode(data)], None)
    kept = [
        (name, bytes(body))
        for name, body in chunks
        if name in INDEPENDENT | PER_CHANNEL or (name[:1].islower() and name[3:].islower())
    ]
    metadata = _metadata(kept)
    orientation = orientation_of(*read_exif(metadata.exif))
    frames = [split_alpha(samples, orientation=orientation) for samples in arrays]
    native = Native(chunks=kept, storage=data[24:26], animation=animation)
    return Picture(path=path, format="PNG", frames=frames, metadata=metadata, native=native)


def write(picture: Picture, file: BinaryIO, suffix: str) -> None:
    native: Native | None = picture.native
    arrays = [frame.samples() for frame in picture.frames]
    animation = native and native.animation
    header, *pixels = animation_chunks(arrays, animation) if animation else read_chunks(encode(arrays[0]))
    if native:
        same_storage = header[1][8:10] == native.storage
        others = [(name, body) for name, body in native.chunks if same_storage or name not in PER_CHANNEL]
    else:
        others = _chunks(picture.metadata)
    write_chunks(file, [header, *others, *pixels])


def _metadata(chunks: list[tuple[bytes, bytes]]) -> Metadata:
    named = dict(chunks)
    xmp = b""
    for name, body in chunks:
        if name == b"iTXt" and body.startswith(XMP_KEYWORD):
            text = body[len(XMP_KEYWORD) + 2 :].split(b"\0", 2)[-1]
            xmp = _inflate(text) if body.startswith(XMP_KEYWORD + b"\1") else text
    density = named.get(b"pHYs", b"")
    across, down, in_metres = struct.unpack(">IIB", density) if len(density) == 9 else (0, 0, 0)
    return Metadata(
        exif=named.get(b"eXIf", b"").removeprefix(PREFIX),
        icc=_inflate(named.get(b"iCCP", b"").partition(b"\0")[2][1:]),
        xmp=xmp,
        dpi=(across / INCHES_PER_METRE, down / INCHES_PER_METRE) if in_metres and across and down else None,
    )


def _inflate(packed: bytes) -> bytes:
    """Damaged metadata gives nothing: viewers show such a file, and its chunks are copied as they are."""
    try:
        return zlib.decompressobj().decompress(packed, MAX_METADATA_BYTES)
    except zlib.error:
        return b""


def _chunks(metadata: Metadata) -> list[tuple[bytes, bytes]]:
    chunks = []
    if metadata.icc:
        chunks.append((b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata.icc)))
    if metadata.dpi:
        density = (min(round(value * INCHES_PER_METRE), 2**31 - 1) for value in metadata.dpi)
        chunks.append((b"pHYs", struct.pack(">IIB", *density, 1)))
    if metadata.exif:
        chunks.append((b"eXIf", metadata.exif))
    if metadata.xmp:
        chunks.append((b"iTXt", XMP_KEYWORD + bytes(4) + metadata.xmp))
    return chunks
