"""The TIFF tags that depend on the size: resolution, GeoTIFF's map, and the descriptions of tifffile and OME."""

import json
import re
from dataclasses import replace

import numpy as np

from ffdenoise.errors import InputError
from ffdenoise.images.directories import Directory, Layout
from ffdenoise.images.exif import enlarged_tags
from ffdenoise.images.tiff_writer import Page

DESCRIPTION, PIXEL_SCALE, TIE_POINTS, TRANSFORMATION, GEO_KEYS, CAMERA_MODEL = 270, 33550, 33922, 34264, 34735, 50844
PIXEL_IS_POINT = [1025, 0, 1, 2]


def enlarged_page(page: Page, layout: Layout, scale: int, *, shape: tuple[int, ...]) -> Page:
    """`shape` is the HxWxC of the file's first picture, before it was enlarged."""
    if CAMERA_MODEL in page.tags:
        raise InputError("its RPC camera model would not fit the enlarged picture: orthorectify it first")
    tags = enlarged_tags(page.tags, layout, scale) | _enlarged_map(page.tags, layout, scale)
    if DESCRIPTION in tags:
        text = _enlarged_description(tags[DESCRIPTION].value, scale, shape, planar=page.planar)
        tags[DESCRIPTION] = replace(tags[DESCRIPTION], value=text)
    return replace(page, tags=tags, sub_pages=[])


def _enlarged_map(tags: Directory, layout: Layout, scale: int) -> Directory:
    keys = layout.numbers(tags[GEO_KEYS]) if GEO_KEYS in tags else []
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


def _enlarged_description(text: bytes, scale: int, shape: tuple[int, ...], *, planar: bool) -> bytes:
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
