"""The TIFF tags that new pixels would make false: those that depend on their values, type, size or file name."""

import html
import json
import re
from dataclasses import replace

import numpy as np

from ffdenoise.errors import InputError
from ffdenoise.images.directories import SHORT, Directory, Layout
from ffdenoise.images.exif import enlarged_tags, without_provenance
from ffdenoise.images.tiff_writer import PHOTOMETRIC, Page

DESCRIPTION, PIXEL_SCALE, TIE_POINTS, TRANSFORMATION, GEO_KEYS, CAMERA_MODEL = 270, 33550, 33922, 34264, 34735, 50844
XMP, GDAL, C2PA, COLOR_MAP, PALETTE, GRAY = 700, 42112, 52545, 320, 3, 1
OF_THE_TYPE = {COLOR_MAP, 280, 281, 340, 341}  # and the ranges of the values
# MetaMorph's and Zeiss's blocks point into the old file, and Photoshop would show the old layers.
STALE = {C2PA: "C2PA manifest", 37724: "Photoshop layers", 34412: "Zeiss block"}
STALE |= dict.fromkeys(range(33628, 33632), "MetaMorph blocks")
STATISTIC = re.compile(rb"(?s)\s*<Item name=.STATISTICS_(?!VALID_PERCENT).*?</Item>")
PIXEL_IS_POINT = [1025, 0, 1, 2]


def stale_names(tags: Directory) -> list[str]:
    statistics = GDAL in tags and STATISTIC.search(tags[GDAL].value)
    return [STALE[tag] for tag in tags if tag in STALE] + ["GDAL statistics"] * bool(statistics)


def refreshed(tags: Directory, old_name: str, name: str) -> Directory:
    """The tags for other values in a file of another name."""

    def renamed(text: bytes) -> bytes:
        # OME knows its own file by the name or by the UUID. Other files of a set keep their names.
        own = re.findall(rb"<(?:\w+:)?OME\b[^>]*\sUUID=.([^\"']+)", text)

        def rename(link: re.Match[bytes]) -> bytes:
            is_own = link[4].strip(b"> \n") in own or html.unescape(link[3].decode(errors="replace")) == old_name
            return b'%b"%b"%b' % (link[1], html.escape(name).encode(errors="replace"), link[4]) if is_own else link[0]

        return re.sub(rb"(<(?:\w+:)?UUID\s+FileName=)([\"'])(.*?)\2(\s*/?>[^<]*)", rename, text)

    edits = {DESCRIPTION: renamed, XMP: without_provenance, GDAL: lambda text: STATISTIC.sub(b"", text)}
    return {tag: entry.edited(edits[tag]) if tag in edits else entry for tag, entry in tags.items() if tag not in STALE}


def float_page(page: Page, layout: Layout) -> Page:
    """Without what holds only for the old type of sample: ranges, a display table, a lossy codec, pyramid levels."""

    def retyped(text: bytes) -> bytes:
        text = re.sub(rb"(<(?:\w+:)?Pixels\b[^>]*?\s(?:Pixel)?Type=.)\w+", rb"\1float", text)
        return re.sub(rb"\sSignificantBits=.\d+.", b"", text)

    tags = {tag: entry for tag, entry in page.tags.items() if tag not in OF_THE_TYPE}
    if layout.number(tags, PHOTOMETRIC) == PALETTE:
        tags[PHOTOMETRIC] = layout.entry(SHORT, GRAY)
    if DESCRIPTION in tags:
        tags[DESCRIPTION] = tags[DESCRIPTION].edited(retyped)
    return replace(page, tags=tags, bits=None, rate=0, sub_pages=[])


def enlarged_page(page: Page, layout: Layout, scale: int, *, shape: tuple[int, ...]) -> Page:
    """`shape` is the HxWxC of the file's first picture, before it was enlarged."""
    if CAMERA_MODEL in page.tags:
        raise InputError("its RPC camera model would not fit the enlarged picture: orthorectify it first")
    tags = enlarged_tags(page.tags, layout, scale) | _enlarged_map(page.tags, layout, scale)
    if DESCRIPTION in tags:
        tags[DESCRIPTION] = tags[DESCRIPTION].edited(lambda text: _enlarged_text(text, scale, shape, page.planar))
    return replace(page, tags=tags, sub_pages=[])


def _enlarged_map(tags: Directory, layout: Layout, scale: int) -> Directory:
    keys = layout.numbers(tags.get(GEO_KEYS))
    # Where a coordinate names a pixel's centre and not its corner, the old centre lies this far into the new pixels.
    shift = (scale - 1) / 2 * any(keys[start : start + 4] == PIXEL_IS_POINT for start in range(4, len(keys), 4))
    changed = {}
    for tag in {PIXEL_SCALE, TIE_POINTS, TRANSFORMATION} & tags.keys():
        values = np.array(layout.numbers(tags[tag]), float)
        if tag == PIXEL_SCALE:
            values[:2] /= scale
        elif tag == TIE_POINTS:
            points = values.reshape(-1, 6)
            points[:, :2] = points[:, :2] * scale + shift
        else:
            matrix = values.reshape(4, 4)
            matrix[:, :2] /= scale
            matrix[:, 3] -= shift * matrix[:, :2].sum(axis=1)
        changed[tag] = layout.entry(tags[tag].kind, *values)
    return changed


def _enlarged_text(text: bytes, scale: int, shape: tuple[int, ...], planar: bool) -> bytes:
    if b"<OME" in text:
        text = re.sub(rb"(\sSize[XY]=[\"'])(\d+)", lambda size: size[1] + b"%d" % (int(size[2]) * scale), text)
        pattern = rb"(\sPhysicalSize[XY]=[\"'])([^\"']+)"
        return re.sub(pattern, lambda size: size[1] + b"%r" % (float(size[2]) / scale), text)
    if found := re.match(rb'\{.*?"shape": (\[[\d, ]*\])', text):
        sides = json.loads(found[1])
        places = [axis for axis in range(len(sides) - 1) if tuple(sides[axis : axis + 2]) == shape[:2]]
        # Interleaved channels are the last axis, even if there are as many of them as columns.
        for axis in [axis for axis in places if planar or shape[2] == 1 or axis + 2 < len(sides)][-1:]:
            sides[axis : axis + 2] = shape[0] * scale, shape[1] * scale
        return text[: found.start(1)] + json.dumps(sides).encode() + text[found.end(1) :]
    return text
