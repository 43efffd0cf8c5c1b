"""Orientation and resolution in EXIF, and EXIF's tags inside a TIFF page."""

import io
import itertools
import re
from collections.abc import Iterable
from dataclasses import replace

from ffdenoise.images import directories
from ffdenoise.images.directories import EXIF, GPS, LONG, RATIONAL, SHORT, Directory, Entry, Layout
from ffdenoise.images.picture import TURNS, Metadata

PREFIX = b"Exif\0\0"
ORIENTATION, X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT, MAKER_NOTE = 274, 282, 283, 296, 37500
# The tags of the first directory that describe the picture, and not how it is stored.
DESCRIPTIVE = {269, 270, 271, 272, ORIENTATION, 305, 306, 315, 316, 33432, 18246, 18249, *range(40091, 40096)}
DESCRIPTIVE |= {X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT, EXIF, GPS}
# Counts of pixels: the sides, in TIFF's and EXIF's tags, and the resolution in print and on the sensor.
PIXEL_COUNTS = {256, 257, 0xA002, 0xA003, X_RESOLUTION, Y_RESOLUTION, 0xA20E, 0xA20F}


def read_exif(exif: bytes) -> tuple[Directory, Layout]:
    """The first directory. Damaged EXIF is common and viewers ignore it, so it gives an empty one."""
    try:
        return next(directories.read_directories(exif, strict=False), {}), Layout.of(exif)
    except (ValueError, RecursionError):
        return {}, Layout()


def descriptive(directory: Directory) -> Directory:
    return {tag: entry for tag, entry in directory.items() if tag in DESCRIPTIVE}


def write_exif(directory: Directory, layout: Layout) -> bytes:
    """The EXIF block that holds a TIFF page's descriptive tags."""
    file = io.BytesIO()
    file.write(bytes(8))
    directories.write_directories(file, [descriptive(directory)], Layout(order=layout.order))
    return file.getvalue() if descriptive(directory) else b""


def orientation_of(directory: Directory, layout: Layout) -> int:
    return turn if (turn := layout.number(directory, ORIENTATION)) in TURNS else 1


def dpi_of(directory: Directory, layout: Layout) -> tuple[float, float] | None:
    across, down, unit = (layout.numbers(directory.get(tag)) for tag in (X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT))
    if len(across + down) != 4 or min(across + down) <= 0 or unit == [1]:
        return None
    per_inch = 2.54 if unit == [3] else 1
    return across[0] / across[1] * per_inch, down[0] / down[1] * per_inch


def turned_upright(metadata: Metadata, orientation: int) -> Metadata:
    """The metadata for pixels that were stored in `orientation` and are upright now."""
    metadata = replace(metadata, xmp=re.sub(rb"(tiff:Orientation(?:=[\"']|>))\d", rb"\g<1>1", metadata.xmp))
    directory, layout = read_exif(metadata.exif)
    values = {ORIENTATION: layout.entry(directory[ORIENTATION].kind, 1).value} if orientation > 1 else {}
    transposed = TURNS[orientation][0]
    if transposed and dpi_of(directory, layout):
        values |= {X_RESOLUTION: directory[Y_RESOLUTION].value, Y_RESOLUTION: directory[X_RESOLUTION].value}
    exif = _patched(metadata.exif, (replace(directory[tag], value=value) for tag, value in values.items()))
    return replace(metadata, exif=exif, dpi=metadata.dpi[::-1] if transposed and metadata.dpi else metadata.dpi)


def without_provenance(xmp: bytes) -> bytes:
    """Blank XMP's link to a C2PA manifest, which new pixels would fail."""
    link = rb"dcterms:provenance=(\"[^\"]*\"|'[^']*')|<dcterms:provenance>[^<]*</dcterms:provenance>"
    return re.sub(link, lambda found: b" " * len(found[0]), xmp)


def with_moved_previews(exif: bytes, moves: dict[int, int]) -> bytes:
    """Maker notes point behind the picture, each in a layout of its own, so their offsets are found by value."""
    directory, layout = read_exif(exif)
    notes = [child[MAKER_NOTE] for entry in directory.values() for child in entry.children if MAKER_NOTE in child]
    patches = []
    # An offset counts from the TIFF header, from the note, or from the file's start 12 bytes before that header.
    for note, (old, new) in itertools.product(notes, moves.items()):
        for base in {0, note.position, -12}:
            if min(old, new) > base and note.value.count(value := layout.entry(LONG, old - base).value) == 1:
                patches.append(replace(layout.entry(LONG, new - base), position=note.position + note.value.find(value)))
    return _patched(exif, patches)


def enlarged_tags(directory: Directory, layout: Layout, scale: int) -> Directory:
    """The directory with its counts of pixels multiplied, each in its own type and so in its own space."""
    changed = {}
    for tag, entry in directory.items():
        if tag == EXIF:
            changed[tag] = replace(entry, children=[enlarged_tags(child, layout, scale) for child in entry.children])
        elif tag in PIXEL_COUNTS and entry.kind in (SHORT, LONG, RATIONAL) and entry.value:
            count, *rest = layout.numbers(entry)
            if count * scale < (2**16 if entry.kind == SHORT else 2**32):
                count *= scale
            elif entry.kind == RATIONAL:
                rest[0] = max(1, round(rest[0] / scale))
            changed[tag] = replace(entry, value=layout.entry(entry.kind, count, *rest).value)
    return directory | changed


def enlarged_exif(exif: bytes, scale: int) -> bytes:
    first = enlarged_tags(*read_exif(exif), scale)
    tables = [first, *(child for entry in first.values() for child in entry.children)]
    return _patched(exif, (table[tag] for table in tables for tag in PIXEL_COUNTS & table.keys()))


def _patched(exif: bytes, entries: Iterable[Entry]) -> bytes:
    """Values are replaced where they lie, because maker notes hold offsets of their own."""
    patched = bytearray(exif)
    for entry in entries:
        patched[entry.position : entry.position + len(entry.value)] = entry.value
    return bytes(patched)
