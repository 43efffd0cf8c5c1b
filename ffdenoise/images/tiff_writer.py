"""Writing TIFF pages under the tags that they came with.

tifffile's writer leaves out the EXIF and GPS directories, and gives every page of a contiguous stack the same tags.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import BinaryIO

import imagecodecs
import numpy as np
from tifffile import COMPRESSION, TIFF

from ffdenoise.images import jpeg
from ffdenoise.images.directories import LONG, SHORT, STRIPS, SUB_IMAGES, TILES, Directory, Layout, write_directories
from ffdenoise.images.lossy import fit

WIDTH, HEIGHT, BITS, CODEC, PHOTOMETRIC, SAMPLES, ROWS_PER_STRIP = 256, 257, 258, 259, 262, 277, 278
PLANAR, PREDICTOR, TILE_WIDTH, TILE_HEIGHT, SAMPLE_FORMAT, SUBSAMPLING, YCBCR = 284, 317, 322, 323, 339, 530, 6
# How the pixels are coded: fill order, free space, fax options, JPEG tables and YCbCr, besides the above.
STORAGE = {CODEC, ROWS_PER_STRIP, PREDICTOR, TILE_WIDTH, TILE_HEIGHT, *STRIPS, *TILES, 266, 288, 289, 292, 293, 347}
STORAGE |= {*range(512, 522), 529, 530, 531, 532, 50674}
# Codecs that are kept, with their options. Any other, unless it is coded anew with loss, gives way to deflate.
LOSSLESS: dict[int, dict[str, int]] = {COMPRESSION.NONE: {}, COMPRESSION.LZW: {}, COMPRESSION.ZSTD: {}}
LOSSLESS |= {COMPRESSION.ADOBE_DEFLATE: {"level": 3}, COMPRESSION.PACKBITS: {"axis": -1}}
STRIP_BYTES, MIN_LOSSY_TILE = 1 << 18, 128  # Each lossy tile has its own tables, which would outweigh a smaller one.
CLASSIC_LIMIT = 2**32 - 2**27  # 32-bit offsets, less room for the tags


@dataclass(frozen=True, kw_only=True, eq=False)
class Page:
    """A page to write: its `samples` (HxWxS), or else `segments` that are already coded as its tags say."""

    tags: Directory
    samples: np.ndarray | None = None
    segments: Sequence[bytes] = ()
    order: list[int] | None = None  # of a frame's channels and alpha among the samples; None if the page is copied
    rate: float = 0  # as in `Frame`
    quality: int | None = None
    bits: int | None = None  # where samples are packed into fewer bits than their type has
    codec: int = COMPRESSION.ADOBE_DEFLATE
    planar: bool = False
    tile: tuple[int, int] | None = None
    sub_pages: "list[Page]" = field(default_factory=list)


def write_pages(file: BinaryIO, pages: Iterable[Page], layout: Layout) -> None:
    """All pixels come before the tags, because ImageJ reads a stack as one block."""
    file.write(bytes(16))
    directories = [_write_pixels(file, page, layout) for page in pages]
    write_directories(file, directories, replace(layout, big=layout.big or file.tell() > CLASSIC_LIMIT))


def _write_pixels(file: BinaryIO, page: Page, layout: Layout) -> Directory:
    tags = {tag: entry for tag, entry in page.tags.items() if tag != SUB_IMAGES}
    segments: Iterable[bytes] = page.segments
    if page.samples is not None:
        coding, segments = _encode(page, page.samples, layout)
        tags = {tag: entry for tag, entry in tags.items() if tag not in STORAGE} | coding
    places = [(file.tell() if segment else 0, file.write(segment)) for segment in segments]
    for index, tag in enumerate(TILES if TILE_WIDTH in tags else STRIPS):
        tags[tag] = replace(layout, big=True).offsets([place[index] for place in places])
    if page.sub_pages:
        children = [_write_pixels(file, sub_page, layout) for sub_page in page.sub_pages]
        tags[SUB_IMAGES] = replace(page.tags[SUB_IMAGES], children=children)
    return tags


def _encode(page: Page, samples: np.ndarray, layout: Layout) -> tuple[Directory, Iterable[bytes]]:
    (height, width, count), dtype = samples.shape, samples.dtype
    codec = page.codec if page.rate or page.codec in LOSSLESS else COMPRESSION.ADOBE_DEFLATE
    differences = codec not in (COMPRESSION.NONE, COMPRESSION.PACKBITS) and not (page.bits or page.rate)
    differences = differences and dtype.kind != "f" and dtype.itemsize <= 4
    rows = height if codec == COMPRESSION.NONE else max(1, STRIP_BYTES // samples[0].nbytes // 16) * 16
    tile = page.tile and [max(side, MIN_LOSSY_TILE) if page.rate else side for side in page.tile]
    rows, columns = tile or (min(rows, height), width)
    sizes = {TILE_HEIGHT: rows, TILE_WIDTH: columns} if tile else {ROWS_PER_STRIP: rows}
    shorts = {BITS: [page.bits or 8 * dtype.itemsize] * count, SAMPLES: [count]}
    shorts |= {CODEC: [codec], PLANAR: [2 if page.planar else 1]}
    if differences:
        shorts[PREDICTOR] = [2]
    if dtype.kind != "u" or SAMPLE_FORMAT in page.tags:
        shorts[SAMPLE_FORMAT] = ["uif".index(dtype.kind) + 1] * count
    halved = count == 3 and not page.planar and layout.number(page.tags, SUBSAMPLING, 1) > 1
    if codec == COMPRESSION.JPEG and count == 3 and not page.planar:
        shorts |= {PHOTOMETRIC: [YCBCR], SUBSAMPLING: [1 + halved] * 2}
    tags = {tag: layout.entry(LONG, size) for tag, size in (sizes | {WIDTH: width, HEIGHT: height}).items()}
    tags |= {tag: layout.entry(SHORT, *numbers) for tag, numbers in shorts.items()}

    def code(block: np.ndarray, level: int) -> bytes:
        if tile:
            block = np.pad(block, ((0, rows - block.shape[0]), (0, columns - block.shape[1]), (0, 0)), "edge")
        if codec == COMPRESSION.JPEG:
            return jpeg.encoded(block, level, "420" if halved else "444")
        if codec == COMPRESSION.WEBP:
            return bytes(imagecodecs.webp_encode(np.ascontiguousarray(block), level, lossless=False))
        lines = (np.diff(block, axis=1, prepend=dtype.type(0)) if differences else block).reshape(len(block), -1)
        if page.bits:
            packed = imagecodecs.packints_encode(np.ascontiguousarray(lines), page.bits, runlen=lines.shape[1])
        else:
            packed = lines.astype(dtype.newbyteorder(layout.order), copy=False).tobytes()
        octets = np.frombuffer(packed, np.uint8).reshape(len(block), -1)
        return bytes(packed if codec == COMPRESSION.NONE else TIFF.COMPRESSORS[codec](octets, **LOSSLESS[codec]))

    def segments(array: np.ndarray, level: int = 0) -> Iterable[bytes]:
        for plane in np.dsplit(array, count) if page.planar else [array]:
            for top, left in product(range(0, array.shape[0], rows), range(0, array.shape[1], columns)):
                yield code(plane[top : top + rows, left : left + columns], level)

    def lossy(arrays: list[np.ndarray], level: int) -> list[bytes]:
        return list(segments(arrays[0], level))

    return tags, fit(lossy, [samples], page.rate, page.quality, jpeg.BEST_QUALITY) if page.rate else segments(samples)
