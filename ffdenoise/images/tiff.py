"""TIFF. tifffile decodes the pixels; each page's tags are carried over as they are."""

import logging
import math
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import COMPRESSION
from tifffile import PHOTOMETRIC as SPACE

from ffdenoise.errors import InputError
from ffdenoise.images.directories import (
    BYTE,
    RATIONAL,
    SHORT,
    SUB_IMAGES,
    UNDEFINED,
    Directory,
    Entry,
    Layout,
    read_directories,
)
from ffdenoise.images.exif import (
    RESOLUTION_UNIT,
    X_RESOLUTION,
    Y_RESOLUTION,
    descriptive,
    dpi_of,
    orientation_of,
    read_exif,
    write_exif,
)
from ffdenoise.images.picture import COLOR_CHANNELS, Bytes, Color, Frame, Header, Metadata, Picture, require_length
from ffdenoise.images.tiff_enlarging import DESCRIPTION, enlarged_page
from ffdenoise.images.tiff_writer import (
    BITS,
    HEIGHT,
    PHOTOMETRIC,
    SAMPLE_FORMAT,
    SAMPLES,
    STRIPS,
    TILES,
    WIDTH,
    Page,
    write_pages,
)

log = logging.getLogger(__name__)
# tifffile remarks on odd tags, and Python prints what no handler takes. Real damage raises.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

SUBFILE_TYPE, COLOR_MAP, EXTRA_SAMPLES, XMP, ICC = 254, 320, 338, 700, 34675
PHOTOSHOP, PHOTOSHOP_LAYERS, NO_DATA, DNG_VERSION = 34377, 37724, 42113, 50706
VALUE_RANGES = {280, 281, 340, 341}
VENDOR_OFFSETS = {33628, 33629, 33630, 33631, 34412}  # MetaMorph's and Zeiss's blocks point into the old file.
REDUCED, MASK = 1, 4
PREMULTIPLIED, STRAIGHT = 1, 2
COLORS: dict[int, Color] = {
    SPACE.MINISWHITE: "gray",
    SPACE.MINISBLACK: "gray",
    SPACE.PALETTE: "gray",
    SPACE.RGB: "rgb",
    SPACE.SEPARATED: "cmyk",
}
SPACES = {"gray": SPACE.MINISBLACK, "rgb": SPACE.RGB, "cmyk": SPACE.SEPARATED}
MAX_ROW_PAGE_BANDS = 32


@dataclass(frozen=True, kw_only=True)
class Native:
    layout: Layout
    pages: list[Page]
    # For each page, the places of the frame's channels and then of its alpha among the samples; None if it is copied.
    orders: list[list[int] | None]
    page_per_row: bool = False
    dtypes: frozenset[np.dtype] = frozenset()  # of the frames as they were read

    def enlarged(self, picture: Picture, metadata: Metadata, scale: int) -> "Native":
        """Previews and pyramid levels are left out, since they stand for the old size."""
        if any(_number(page.tags, self.layout, SUBFILE_TYPE, 0) & MASK for page in self.pages):
            raise InputError("it has a mask on a page of its own, which cannot be enlarged: save the mask as alpha")
        shape = picture.frames[0].pixels.shape
        kept = [
            (enlarged_page(page, self.layout, scale, shape=shape), order)
            for page, order in zip(self.pages, self.orders, strict=True)
            if order
        ]
        if self.page_per_row:
            kept += kept[-1:] * (len(kept) * (scale - 1))
        return replace(self, pages=[page for page, _ in kept], orders=[order for _, order in kept])


def peek(data: Bytes) -> Header:
    layout, directories = Layout.of(data), list(read_directories(data))
    if not directories:
        raise InputError("the TIFF has no pages")
    sizes = [_area(tags, layout) * _number(tags, layout, 32997, 1) for tags in directories]
    main = directories[sizes.index(max(sizes))]
    bits = 8 if COLOR_MAP in main else max(_number(main, layout, BITS, 1), 8)
    floating = _number(main, layout, SAMPLE_FORMAT, 1) == 3
    return Header(pixels=sum(sizes), channels=_number(main, layout, SAMPLES, 1), bits=bits, floating=floating)


def read(data: Bytes, path: Path) -> Picture:
    layout, directories = Layout.of(data), list(read_directories(data))
    if DNG_VERSION in directories[0]:
        raise InputError("it is a camera's raw file: develop it first")
    largest = max(_area(tags, layout) for tags in directories)
    frames: list[Frame] = []
    pages: list[Page] = []
    orders: list[list[int] | None] = []
    with tifffile.TiffFile(path, _multifile=False, is_lsm=False, is_ndpi=False, is_scanimage=False) as file:
        stacks = file.series if file.is_imagej or file.is_ome or file.is_shaped or file.is_stk else []
        stack = stacks[0] if stacks else None
        channels = {index: channel for series in stacks for index, channel in _channels_of_pages(series)}
        for index, tags in enumerate(directories):
            kind, segments = _number(tags, layout, SUBFILE_TYPE, 0), _places(data, tags, layout)
            if kind & MASK or (kind & REDUCED and _area(tags, layout) < largest):
                pages.append(_copied(data, tags, layout))
                orders.append(None)
                continue
            source = file.pages.get(index).aspage()
            if len(segments) < math.prod(source.chunked) and not (segments and source.is_contiguous):
                raise InputError(f"the file is damaged: page {index + 1} lacks some of its pixels")
            for number, samples in enumerate(_decode(source, stack if len(directories) == 1 else None)):
                frame, page, order = _read_page(source, samples, tags, layout, scientific=file.is_imagej or file.is_ome)
                if number:
                    page = replace(page, tags={tag: entry for tag, entry in page.tags.items() if tag != DESCRIPTION})
                frames.append(replace(frame, first_channel=channels.get(index + number, 0) * frame.pixels.shape[2]))
                pages.append(replace(page, sub_pages=_sub_pages(data, tags, layout)))
                orders.append(order)
        height = stack.shape[-3] if stack is not None and _has_page_per_row(stack, frames) else 0
    if not frames:
        raise InputError("the TIFF holds only masks and previews")
    if height:
        frames = [
            replace(frames[top], pixels=np.stack([frame.pixels[..., 0] for frame in frames[top : top + height]]))
            for top in range(0, len(frames), height)
        ]
    tags = next(page.tags for page, order in zip(pages, orders, strict=True) if order)
    icc, xmp = (tags[tag].value if tag in tags else b"" for tag in (ICC, XMP))
    exif = write_exif(tags, layout) if descriptive(tags) else b""
    metadata = Metadata(exif=exif, icc=icc, xmp=xmp, dpi=dpi_of(tags, layout))
    dtypes = frozenset(frame.pixels.dtype for frame in frames)
    native = Native(layout=layout, pages=pages, orders=orders, page_per_row=bool(height), dtypes=dtypes)
    return Picture(path=path, format="TIFF", frames=frames, metadata=metadata, native=native)


def write(picture: Picture, file: BinaryIO, suffix: str) -> None:
    native: Native = picture.native or _native_for(picture)
    if any(PHOTOSHOP_LAYERS in page.tags for page in native.pages):
        log.warning("%s: the result is flat; Photoshop would show the old layers in its place", picture.path)
    arrays = (frame.samples() for frame in picture.frames)
    if native.page_per_row:
        arrays = (row[..., None] for frame in picture.frames for row in frame.pixels)
    retyped = native.dtypes != {frame.pixels.dtype for frame in picture.frames}

    def filled(page: Page, order: list[int]) -> Page:
        samples, page = next(arrays), _as_float(page, native.layout) if retyped else page
        tags = {tag: entry for tag, entry in page.tags.items() if tag not in {PHOTOSHOP_LAYERS, *VENDOR_OFFSETS}}
        return replace(page, tags=tags, samples=samples if order == sorted(order) else samples[..., np.argsort(order)])

    pages = [
        (page, order)
        for page, order in zip(native.pages, native.orders, strict=True)
        if order or not retyped or _number(page.tags, native.layout, SUBFILE_TYPE, 0) == MASK
    ]
    write_pages(file, (filled(page, order) if order else page for page, order in pages), native.layout)


def _as_float(page: Page, layout: Layout) -> Page:
    """The page without what holds only for its old type of sample: ranges, a display table, pyramid levels."""
    tags = {tag: entry for tag, entry in page.tags.items() if tag not in {COLOR_MAP, *VALUE_RANGES}}
    if _number(tags, layout, PHOTOMETRIC, 0) == SPACE.PALETTE:
        tags[PHOTOMETRIC] = layout.entry(SHORT, SPACE.MINISBLACK)
    if DESCRIPTION in tags:
        text = re.sub(rb"(<(?:\w+:)?Pixels\b[^>]*?\s(?:Pixel)?Type=.)\w+", rb"\1float", tags[DESCRIPTION].value)
        tags[DESCRIPTION] = replace(tags[DESCRIPTION], value=re.sub(rb"\sSignificantBits=.\d+.", b"", text))
    return replace(page, tags=tags, bits=None, sub_pages=[])


def _number(tags: Directory, layout: Layout, tag: int, default: int) -> int:
    return layout.numbers(tags[tag])[0] if tag in tags and tags[tag].value else default


def _area(tags: Directory, layout: Layout) -> int:
    return _number(tags, layout, WIDTH, 0) * _number(tags, layout, HEIGHT, 0)


def _places(data: Bytes, tags: Directory, layout: Layout) -> list[slice]:
    """Where a page's strips or tiles lie."""
    starts, sizes = (
        layout.numbers(tags[tag]) if tag in tags else [] for tag in (TILES if TILES[0] in tags else STRIPS)
    )
    places = [slice(start, start + size) for start, size in zip(starts, sizes or [0] * len(starts), strict=True)]
    require_length(data, max((place.stop for place in places), default=0))
    return places


def _copied(data: Bytes, tags: Directory, layout: Layout) -> Page:
    segments = [data[place] for place in _places(data, tags, layout)]
    return Page(tags=tags, segments=segments, sub_pages=_sub_pages(data, tags, layout))


def _sub_pages(data: Bytes, tags: Directory, layout: Layout) -> list[Page]:
    children = tags[SUB_IMAGES].children if SUB_IMAGES in tags else []
    if any(_area(child, layout) > _area(tags, layout) for child in children):
        raise InputError("its picture lies behind a preview, as in a camera's raw file: develop it first")
    return [_copied(data, child, layout) for child in children]


def _decode(source: Any, stack: Any) -> np.ndarray:
    """The NxHxWxS samples of a page. N exceeds 1 where one directory stands for a stack, as in ImageJ beyond 4 GB."""
    if source.dtype is None or source.dtype.kind not in "buif":
        raise InputError(f"samples of type {source.dtype or 'unknown'} are not pixel values")
    if source.imagedepth > 1:
        raise InputError("volumetric tiles are not supported: save the slices as pages")
    separate, _, height, width, together = source.shaped
    claimed = 1 if stack is None else (source.parent.imagej_metadata or {}).get("images", stack.size // source.size)
    stored = (source.parent.filehandle.size - source.dataoffsets[0]) // source.nbytes if source.is_contiguous else 1
    # A lone slice may carry the description of the stack that it was cut from, but then no more pixels follow it.
    if 1 < stored < claimed:
        raise InputError(f"the file is truncated: it has {stored} of its {claimed} slices")
    whole = min(stored, claimed) > 1 and stack.dataoffset is not None
    array = (stack if whole else source).asarray(maxworkers=1)
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    return np.moveaxis(array.reshape(-1, separate, height, width, together), 1, -1).reshape(
        -1, height, width, separate * together
    )


def _read_page(
    source: Any, samples: np.ndarray, tags: Directory, layout: Layout, *, scientific: bool
) -> tuple[Frame, Page, list[int]]:
    space, bits, tags = source.photometric, source.bitspersample, dict(tags)
    if space == SPACE.YCBCR and source.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG):
        space = SPACE.RGB  # The decoder has converted it.
    if space not in COLORS or samples.shape[2] < COLOR_CHANNELS[COLORS[space]]:
        raise InputError(f"the colour space {getattr(space, 'name', space)} is not supported: convert it to RGB")
    indexed = space == SPACE.PALETTE and not (scientific and _is_ramp(source.colormap))
    shallow = isinstance(bits, int) and bits < 8
    if indexed or shallow:
        colors = _look_up(samples[..., 0], source.colormap) if indexed else np.zeros((*samples.shape[:2], 0), np.uint8)
        levels = samples[..., int(indexed) :].astype(np.uint32) * 255 // ((1 << bits) - 1)
        samples, space = np.dstack([colors, levels.astype(np.uint8)]), SPACE.RGB if indexed else space
        stale = {COLOR_MAP, *VALUE_RANGES, *([DESCRIPTION] if indexed and source.is_shaped else [])}
        tags = {tag: entry for tag, entry in tags.items() if tag not in stale}
    packed = not (indexed or shallow) and isinstance(bits, int) and samples.dtype.kind == "u" and bits % 8 != 0
    tags[PHOTOMETRIC] = layout.entry(SHORT, space)
    color, count = COLORS[space], samples.shape[2]
    base, extras = COLOR_CHANNELS[color], list(source.extrasamples)
    if color == "rgb" and count == 4 and not extras:
        extras = [STRAIGHT]
    # Photoshop's extra channels are selections, which it does not mark as alpha.
    held = [
        band for band, kind in enumerate(extras, count - len(extras)) if band >= base and (kind or PHOTOSHOP in tags)
    ]
    filtered = [band for band in range(count) if band not in held]
    if filtered + held != list(range(count)):
        samples = samples[..., filtered + held]
    frame = Frame(
        pixels=samples[..., : len(filtered)],
        color=color,
        alpha=samples[..., len(filtered) :] if held else None,
        orientation=orientation_of(tags, layout),
        white=(1 << bits) - 1 if packed else None,
        inverted=space == SPACE.MINISWHITE,
        premultiplied=extras[:1] == [PREMULTIPLIED],
        no_data=float(tags[NO_DATA].value.strip(b"\0 ").replace(b",", b".")) if NO_DATA in tags else None,
    )
    page = Page(
        tags=tags,
        bits=bits if packed else None,
        codec=source.compression,
        planar=source.planarconfig == 2,
        tile=(source.tilelength, source.tilewidth) if source.is_tiled else None,
    )
    return frame, page, filtered + held


def _look_up(indices: np.ndarray, color_map: np.ndarray) -> np.ndarray:
    # The entries should have 16 bits, but old writers store 8.
    return (color_map >> 8 if color_map.max() > 255 else color_map).T.astype(np.uint8)[indices.astype(np.uint16)]


def _is_ramp(color_map: np.ndarray) -> bool:
    """Microscopy software stores intensities under a smooth display table, which is no palette."""
    return color_map.shape[1] >= 256 and bool(np.abs(np.diff(color_map.astype(int))).max() <= color_map.max() / 8)


def _channels_of_pages(stack: Any) -> list[tuple[int, int]]:
    """The index and the channel of each page of a hyperstack."""
    axis, count = stack.axes.find("C"), stack.size // stack.keyframe.size
    if axis < 0 or not (run := math.prod(stack.shape[axis + 1 :]) // stack.keyframe.size):
        return []
    # OME may list its pages in any order, and some of them in other files.
    indices = [getattr(page, "index", None) for page in stack] if len(stack) == count else range(count)
    return [(index, place // run % stack.shape[axis]) for place, index in enumerate(indices) if index is not None]


def _has_page_per_row(stack: Any, frames: list[Frame]) -> bool:
    """Given an HxWxC array and no further word, tifffile and scikit-image store H pages of WxC pixels."""
    if stack.ndim < 3 or not 1 < len(frames) == math.prod(stack.shape[:-2]):
        return False
    height, width, bands = stack.shape[-3:]
    likely = stack.axes == "QYX" and bands <= MAX_ROW_PAGE_BANDS and 2 * bands < min(height, width)
    return frames[0].pixels.shape == (width, bands, 1) and (likely or stack.axes.endswith(("YXC", "YXS")))


def _native_for(picture: Picture) -> Native:
    """The page for a picture that comes from another format."""
    (frame,), metadata = picture.frames, picture.metadata
    exif, layout = read_exif(metadata.exif)
    tags = descriptive(exif) | {PHOTOMETRIC: layout.entry(SHORT, SPACES[frame.color])}
    extras = [0] * (frame.pixels.shape[2] - COLOR_CHANNELS[frame.color]) + [STRAIGHT] * (frame.alpha is not None)
    if extras:
        tags[EXTRA_SAMPLES] = layout.entry(SHORT, *extras)
    blocks = ((ICC, UNDEFINED, metadata.icc), (XMP, BYTE, metadata.xmp))
    tags |= {tag: Entry(kind=kind, value=value) for tag, kind, value in blocks if value}
    if metadata.dpi:
        for tag, value in zip((X_RESOLUTION, Y_RESOLUTION), metadata.dpi, strict=True):
            tags[tag] = layout.entry(RATIONAL, min(round(value * 100), 2**32 - 1), 100)
        tags[RESOLUTION_UNIT] = layout.entry(SHORT, 2)
    order = list(range(COLOR_CHANNELS[frame.color] + len(extras)))
    return Native(layout=layout, pages=[Page(tags=tags)], orders=[order], dtypes=frozenset([frame.pixels.dtype]))
