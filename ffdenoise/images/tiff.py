"""TIFF. tifffile decodes the pixels; each page's tags are carried over as they are."""

import logging
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import COMPRESSION
from tifffile import PHOTOMETRIC as SPACE

from ffdenoise.errors import InputError
from ffdenoise.images import directories, exif, tiff_tags
from ffdenoise.images import tiff_writer as writer
from ffdenoise.images.directories import RATIONAL, SHORT, STRIPS, SUB_IMAGES, TILES, Directory, Entry, Layout
from ffdenoise.images.picture import COLOR_CHANNELS, Bytes, Color, Frame, Header, Metadata, Picture, require_length
from ffdenoise.images.tiff_tags import C2PA, COLOR_MAP, DESCRIPTION, OF_THE_TYPE, XMP
from ffdenoise.images.tiff_writer import BITS, HEIGHT, PHOTOMETRIC, SAMPLE_FORMAT, SAMPLES, WIDTH, Page

# tifffile remarks on odd tags, and Python prints what no handler takes. Real damage raises.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

SUBFILE_TYPE, EXTRA_SAMPLES, DEPTH, ICC, PHOTOSHOP, NO_DATA, DNG_VERSION = 254, 338, 32997, 34675, 34377, 42113, 50706
# What another format takes over, or has no need of.
SHARED = {*range(254, 267), SAMPLES, writer.PLANAR, 297, EXTRA_SAMPLES, SAMPLE_FORMAT, XMP, ICC}
SHARED |= writer.STORAGE | exif.DESCRIPTIVE | OF_THE_TYPE | tiff_tags.STALE.keys()
REDUCED, MASK = 1, 4
PREMULTIPLIED, STRAIGHT = 1, 2
SPACES: dict[Color, int] = {"gray": SPACE.MINISBLACK, "rgb": SPACE.RGB, "cmyk": SPACE.SEPARATED}
COLORS: dict[int, Color] = {SPACE.MINISWHITE: "gray", SPACE.PALETTE: "gray"}
COLORS |= {space: color for color, space in SPACES.items()}
MAX_ROW_PAGE_BANDS = 32


@dataclass(frozen=True)
class Native:
    layout: Layout
    pages: list[Page]
    dtypes: set[np.dtype]  # of the frames as they were read
    page_per_row: bool = False

    def enlarged(self, picture: Picture, metadata: Metadata, scale: int) -> "Native":
        """Previews and pyramid levels are left out, since they stand for the old size."""
        if any(_is_mask(page, self.layout) for page in self.pages):
            raise InputError("it has a mask on a page of its own, which cannot be enlarged: save the mask as alpha")
        shape = picture.frames[0].pixels.shape
        kept = [tiff_tags.enlarged_page(page, self.layout, scale, shape=shape) for page in self.pages if page.order]
        return replace(self, pages=kept + kept[-1:] * (len(kept) * (scale - 1) * self.page_per_row))


def peek(data: Bytes) -> Header:
    layout, chain = _directories(data)
    pixels = sum(_area(tags, layout) * layout.number(tags, DEPTH, 1) for tags in chain)
    main = max(chain, key=lambda tags: _area(tags, layout))
    bits = 8 if COLOR_MAP in main else max(layout.number(main, BITS), 8)
    channels, floating = layout.number(main, SAMPLES, 1), layout.number(main, SAMPLE_FORMAT) == 3
    size = sum(_bytes(tags, layout) for tags in chain)
    return Header(pixels=pixels, channels=channels, bits=bits, floating=floating, total_bytes=size)


def read(data: Bytes, path: Path) -> Picture:
    layout, chain = _directories(data)
    largest = max(_area(tags, layout) for tags in chain)
    frames: list[Frame] = []
    pages: list[Page] = []
    with tifffile.TiffFile(path, _multifile=False, is_lsm=False, is_ndpi=False, is_scanimage=False) as file:
        stacks = file.series if file.is_imagej or file.is_ome or file.is_shaped or file.is_stk else []
        stack = stacks[0] if stacks else None
        channels = {index: channel for series in stacks for index, channel in _channels_of_pages(series)}
        for index, tags in enumerate(chain):
            kind, segments = layout.number(tags, SUBFILE_TYPE), _places(data, tags, layout)
            if C2PA in tags and WIDTH not in tags:
                continue
            if kind & MASK or (kind & REDUCED and _area(tags, layout) < largest):
                pages.append(_copied(data, tags, layout))
                continue
            source = file.pages.get(index).aspage()
            if len(segments) < math.prod(source.chunked) and not (segments and source.is_contiguous):
                raise InputError(f"the file is damaged: page {index + 1} lacks some of its pixels")
            for number, samples in enumerate(_decode(source, stack if len(chain) == 1 else None)):
                frame, page = _read_page(source, samples, tags, layout)
                if number:
                    page.tags.pop(DESCRIPTION, None)
                if codec := _lossy_codec(source, frame, data):
                    rate = sum(source.databytecounts) / _area(tags, layout)
                    frame, page = replace(frame, rate=rate), replace(page, rate=rate, codec=codec)
                frames.append(replace(frame, first_channel=channels.get(index + number, 0) * frame.pixels.shape[2]))
                pages.append(replace(page, sub_pages=[_copied(data, child, layout) for child in _children(tags)]))
        height = stack.shape[-3] if stack is not None and _has_page_per_row(stack, frames) else 0
    if not frames:
        raise InputError("the TIFF holds only masks and previews")
    if height:
        rows = [frame.pixels[..., 0] for frame in frames]
        frames = [replace(frames[0], pixels=np.stack(rows[top : top + height])) for top in range(0, len(rows), height)]
    tags = next(page.tags for page in pages if page.order)
    icc, xmp = (tags[tag].value if tag in tags else b"" for tag in (ICC, XMP))
    metadata = Metadata(exif=exif.write_exif(tags, layout), icc=icc, xmp=xmp, dpi=exif.dpi_of(tags, layout))
    extras = [f"{tifffile.TIFF.TAGS.get(tag, str(tag))} tag" for tag in tags if tag not in SHARED]
    extras += ["previews and masks"] * (not all(page.order for page in pages))
    native = Native(layout, pages, {frame.pixels.dtype for frame in frames}, page_per_row=height > 0)
    picture = Picture(path=path, format="TIFF", frames=frames, metadata=metadata, native=native, extras=extras)
    return replace(picture, dropped=[name for tags in chain for name in tiff_tags.stale_names(tags)])


def write(picture: Picture, file: BinaryIO, name: str) -> None:
    native: Native = picture.native or _native_for(picture)
    arrays = (frame.samples() for frame in picture.frames)
    if native.page_per_row:
        arrays = (row[..., None] for frame in picture.frames for row in frame.pixels)
    layout, retyped = native.layout, native.dtypes != {frame.pixels.dtype for frame in picture.frames}

    def filled(page: Page) -> Page:
        page = replace(page, tags=tiff_tags.refreshed(page.tags, picture.path.name, name), quality=picture.quality)
        if not page.order:
            return page
        samples = next(arrays) if page.order == sorted(page.order) else next(arrays)[..., np.argsort(page.order)]
        return replace(tiff_tags.float_page(page, layout) if retyped else page, samples=samples)

    # Previews of the old type cannot stand for float pages.
    kept = (page for page in native.pages if page.order or not retyped or _is_mask(page, layout))
    writer.write_pages(file, map(filled, kept), layout)


def _directories(data: Bytes) -> tuple[Layout, list[Directory]]:
    if not (chain := list(directories.read_directories(data))):
        raise InputError("the TIFF has no pages")
    layout = Layout.of(data)
    behind_preview = any(_area(child, layout) > _area(tags, layout) for tags in chain for child in _children(tags))
    if DNG_VERSION in chain[0] or behind_preview:
        raise InputError("it is a camera's raw file: develop it first")
    return layout, chain


def _is_mask(page: Page, layout: Layout) -> bool:
    return layout.number(page.tags, SUBFILE_TYPE) & (MASK | REDUCED) == MASK


def _area(tags: Directory, layout: Layout) -> int:
    return layout.number(tags, WIDTH) * layout.number(tags, HEIGHT)


def _bytes(tags: Directory, layout: Layout) -> int:
    """What a page takes once it is decoded. A tile may be larger than its page, and strips may share their bytes."""
    tile = layout.number(tags, writer.TILE_WIDTH) * layout.number(tags, writer.TILE_HEIGHT)
    channels = layout.number(tags, SAMPLES, 1) + 2 * (COLOR_MAP in tags)
    size = max(_area(tags, layout), tile) * channels * 2 ** ((layout.number(tags, BITS, 1) - 1) // 8).bit_length()
    stored = sum(layout.numbers(tags.get(STRIPS[1])) + layout.numbers(tags.get(TILES[1])))
    return max(size * layout.number(tags, DEPTH, 1), stored) + sum(_bytes(child, layout) for child in _children(tags))


def _lossy_codec(source: Any, frame: Frame, data: Bytes) -> int | None:
    """The codec that keeps a lossy page's size, unless the page has alpha or no-data, which must stay exact."""
    if source.samplesperpixel != COLOR_CHANNELS[frame.color] or source.bitspersample != 8 or frame.no_data is not None:
        return None
    if data[source.dataoffsets[0] + 8 : source.dataoffsets[0] + 16] == b"WEBPVP8 ":
        return COMPRESSION.WEBP
    return COMPRESSION.JPEG if source.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG) else None


def _places(data: Bytes, tags: Directory, layout: Layout) -> list[slice]:
    """Where a page's strips or tiles lie."""
    starts, sizes = (layout.numbers(tags.get(tag)) for tag in (TILES if TILES[0] in tags else STRIPS))
    places = [slice(start, start + size) for start, size in zip(starts, sizes or [0] * len(starts), strict=True)]
    require_length(data, max((place.stop for place in places), default=0))
    return places


def _copied(data: Bytes, tags: Directory, layout: Layout) -> Page:
    segments = [data[place] for place in _places(data, tags, layout)]
    return Page(tags=tags, segments=segments, sub_pages=[_copied(data, child, layout) for child in _children(tags)])


def _children(tags: Directory) -> list[Directory]:
    return tags[SUB_IMAGES].children if SUB_IMAGES in tags else []


def _decode(source: Any, stack: Any) -> np.ndarray:
    """The NxHxWxS samples of a page. N exceeds 1 where one directory stands for a stack, as in ImageJ beyond 4 GB."""
    if source.dtype is None or source.dtype.kind not in "buif":
        raise InputError(f"samples of type {source.dtype or 'unknown'} are not pixel values")
    if source.imagedepth > 1:
        raise InputError("volumetric tiles are not supported: save the slices as pages")
    (separate, _, height, width, together), count = source.shaped, source.samplesperpixel
    claimed = 1 if stack is None else (source.parent.imagej_metadata or {}).get("images", stack.size // source.size)
    stored = (source.parent.filehandle.size - source.dataoffsets[0]) // source.nbytes if source.is_contiguous else 1
    # A lone slice may carry the description of the stack that it was cut from, but then no more pixels follow it.
    if 1 < stored < claimed:
        raise InputError(f"the file is truncated: it has {stored} of its {claimed} slices")
    whole = min(stored, claimed) > 1 and stack.dataoffset is not None
    array = (stack if whole else source).asarray(maxworkers=1)
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    return np.moveaxis(array.reshape(-1, separate, height, width, together), 1, -1).reshape(-1, height, width, count)


def _read_page(source: Any, samples: np.ndarray, tags: Directory, layout: Layout) -> tuple[Frame, Page]:
    space, bits, tags = source.photometric, source.bitspersample, dict(tags)
    if space == SPACE.YCBCR and source.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG):
        space = SPACE.RGB  # The decoder has converted it.
    if space not in COLORS or samples.shape[2] < COLOR_CHANNELS[COLORS[space]]:
        raise InputError(f"the colour space {getattr(space, 'name', space)} is not supported: convert it to RGB")
    indexed = space == SPACE.PALETTE and not _is_display_table(source)
    shallow = isinstance(bits, int) and bits < 8
    if indexed or shallow:
        levels, values = np.arange(1 << bits) * 255 // ((1 << bits) - 1), samples.view(f"u{samples.itemsize}")
        samples = levels.astype(np.uint8)[values]
        if indexed:  # The entries should have 16 bits, but old writers store 8.
            colors = (source.colormap >> 8 * int(source.colormap.max() > 255)).T.astype(np.uint8)
            samples, space = np.dstack([colors[values[..., 0]], samples[..., 1:]]), SPACE.RGB
        tags = {tag: entry for tag, entry in tags.items() if tag not in OF_THE_TYPE}
        if indexed and source.is_shaped:
            tags[DESCRIPTION] = tags[DESCRIPTION].edited(lambda text: b"\0" if b'"shape":' in text else text)
    packed = not (indexed or shallow) and isinstance(bits, int) and samples.dtype.kind == "u" and bits % 8 != 0
    tags[PHOTOMETRIC] = layout.entry(SHORT, space)
    color, count = COLORS[space], samples.shape[2]
    base, extras = COLOR_CHANNELS[color], list(source.extrasamples)
    if color == "rgb" and count == 4 and not extras:
        extras = [STRAIGHT]
    # Photoshop's extra channels are selections, which it does not mark as alpha.
    held = [at for at, kind in enumerate(extras, count - len(extras)) if at >= base and (kind or PHOTOSHOP in tags)]
    filtered = [band for band in range(count) if band not in held]
    samples = samples if filtered + held == list(range(count)) else samples[..., filtered + held]
    frame = Frame(
        pixels=samples[..., : len(filtered)],
        color=color,
        alpha=samples[..., len(filtered) :] if held else None,
        orientation=exif.orientation_of(tags, layout),
        white=(1 << bits) - 1 if packed else None,
        inverted=space == SPACE.MINISWHITE,
        premultiplied=extras[:1] == [PREMULTIPLIED],
        no_data=float(tags[NO_DATA].value.strip(b"\0 ").replace(b",", b".")) if NO_DATA in tags else None,
    )
    page = Page(tags=tags, order=filtered + held, bits=bits if packed else None, codec=source.compression)
    tile = (source.tilelength, source.tilewidth) if source.is_tiled else None
    return frame, replace(page, planar=source.planarconfig == 2, tile=tile)


def _is_display_table(source: Any) -> bool:
    """Microscopy software stores intensities under a smooth display table, which is no palette."""
    table, scientific = source.colormap.astype(int), source.parent.is_imagej or source.parent.is_ome
    return bool(scientific and table.shape[1] >= 256 and np.abs(np.diff(table)).max() <= table.max() / 8)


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
    tags, layout = exif.read_exif(metadata.exif)
    tags = exif.descriptive(tags) | {PHOTOMETRIC: layout.entry(SHORT, SPACES[frame.color])}
    extras = [0] * (frame.pixels.shape[2] - COLOR_CHANNELS[frame.color]) + [STRAIGHT] * (frame.alpha is not None)
    if extras:
        tags[EXTRA_SAMPLES] = layout.entry(SHORT, *extras)
    blocks = ((ICC, directories.UNDEFINED, metadata.icc), (XMP, directories.BYTE, metadata.xmp))
    tags |= {tag: Entry(kind=kind, value=value) for tag, kind, value in blocks if value}
    if metadata.dpi:
        for tag, value in zip((exif.X_RESOLUTION, exif.Y_RESOLUTION), metadata.dpi, strict=True):
            tags[tag] = layout.entry(RATIONAL, min(round(value * 100), 2**32 - 1), 100)
        tags[exif.RESOLUTION_UNIT] = layout.entry(SHORT, 2)
    order = list(range(COLOR_CHANNELS[frame.color] + len(extras)))
    return Native(layout, [Page(tags=tags, order=order)], {frame.pixels.dtype})
