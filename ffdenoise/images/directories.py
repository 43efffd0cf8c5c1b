"""Image file directories: the tag tables of TIFF, which EXIF and multi-picture JPEG use too.

Values stay as the bytes that the file holds, so that tags which nobody here understands survive a rewrite.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import BinaryIO, Literal

from ffdenoise.errors import InputError
from ffdenoise.images.picture import Bytes, require_length

BYTE, SHORT, LONG, RATIONAL, UNDEFINED, LONG8 = 1, 3, 4, 5, 7, 16
# The struct codes of one value, by field type.
FIELDS = {1: "B", 2: "B", 3: "H", 4: "I", 5: "II", 6: "b", 7: "B", 8: "h", 9: "i", 10: "ii", 11: "f", 12: "d"}
FIELDS |= {13: "I", 16: "Q", 17: "q", 18: "Q"}
SUB_IMAGES, EXIF, GPS, INTEROPERABILITY = 330, 34665, 34853, 40965
POINTER_TAGS = {SUB_IMAGES, 400, EXIF, GPS, INTEROPERABILITY}
POINTER_FIELDS = {13, 18}
STRIPS, TILES = (273, 279), (324, 325)  # the tags of the offsets and of the sizes


@dataclass(frozen=True, kw_only=True)
class Entry:
    kind: int
    value: bytes
    position: int = 0  # of the value, in the file that it was read from
    children: "list[Directory]" = field(default_factory=list)  # the directories that it points to
    repeats: "list[Entry]" = field(default_factory=list)  # later entries with the same tag

    def edited(self, edit: Callable[[bytes], bytes]) -> "Entry":
        return replace(self, value=edit(self.value), repeats=[entry.edited(edit) for entry in self.repeats])


Directory = dict[int, Entry]


@dataclass(frozen=True, kw_only=True)
class Layout:
    """A file's byte order, and whether it is BigTIFF."""

    order: Literal["<", ">"] = "<"
    big: bool = False

    @classmethod
    def of(cls, data: Bytes) -> "Layout":
        if data[:2] not in (b"II", b"MM"):
            raise InputError("the tag table has no TIFF header")
        return cls(order="<" if data[:2] == b"II" else ">", big=b"+" in data[2:4])

    @property
    def offset(self) -> struct.Struct:
        return struct.Struct(self.order + ("Q" if self.big else "I"))

    @property
    def count(self) -> struct.Struct:
        return struct.Struct(self.order + ("Q" if self.big else "H"))

    @property
    def row(self) -> struct.Struct:
        return struct.Struct(self.order + ("HHQ8s" if self.big else "HHI4s"))

    def entry(self, kind: int, *numbers: int) -> Entry:
        return Entry(kind=kind, value=struct.pack(f"{self.order}{len(numbers)}{FIELDS[kind][0]}", *numbers))

    def number(self, directory: Directory, tag: int, default: int = 0) -> int:
        return next(iter(self.numbers(directory.get(tag))), default)

    def offsets(self, numbers: Sequence[int]) -> Entry:
        return self.entry(LONG8 if self.big else LONG, *numbers)

    def numbers(self, entry: Entry | None) -> list[int]:
        return [one for (one,) in struct.iter_unpack(self.order + FIELDS[entry.kind][0], entry.value)] if entry else []


def read_directories(data: Bytes, *, strict: bool = True) -> Iterator[Directory]:
    """Yield a file's chain of directories. Unless `strict`, entries that point outside the file are left out."""
    layout = Layout.of(data)
    row, offset = layout.row, layout.offset
    allowance = 64 * len(data)  # Pages may share a value, but a small file must not ask for all memory that way.

    def take(start: int, size: int) -> bytes:
        nonlocal allowance
        require_length(data, start + size)
        if (allowance := allowance - size) < 0:
            raise ValueError("its tags exceed the limit of 64 times the file's size")
        return data[start : start + size]

    def read(start: int, seen: set[int], *, strict: bool) -> tuple[Directory, int]:
        if start in seen:
            raise InputError("its tag tables point at each other in a circle")
        seen.add(start)
        first, directory = start + layout.count.size, Directory()
        table = take(first, layout.count.unpack(take(start, layout.count.size))[0] * row.size)
        for number, (tag, kind, count, inline) in enumerate(row.iter_unpack(table), 1):
            size = count * struct.calcsize("<" + FIELDS.get(kind, ""))
            where = first + number * row.size - offset.size if size <= offset.size else offset.unpack(inline)[0]
            if kind not in FIELDS or (not strict and where + size > len(data)):
                continue
            entry = Entry(kind=kind, value=take(where, size), position=where)
            if tag in POINTER_TAGS or kind in POINTER_FIELDS:
                try:
                    for child in filter(None, layout.numbers(entry)):
                        entry.children.append(read(child, {*seen}, strict=False)[0])
                except InputError:
                    continue  # Editors often copy such a pointer without what it points to.
            if directory.setdefault(tag, entry) is not entry:
                directory[tag].repeats.append(entry)
        return directory, first + len(table)

    seen, position = set[int](), offset.size
    while start := offset.unpack(take(position, offset.size))[0]:
        directory, position = read(start, seen, strict=strict)
        yield directory


def write_directories(file: BinaryIO, directories: Sequence[Directory], layout: Layout) -> None:
    """Append a chain of directories to a file, and write the header over its first bytes (16 for BigTIFF, else 8)."""
    end = file.tell()
    version = struct.pack(layout.order + "HHH", 43, 8, 0) if layout.big else struct.pack(layout.order + "H", 42)
    file.seek(0)
    file.write((b"II" if layout.order == "<" else b"MM") + version)
    link = layout.offset.size
    for directory in directories:
        file.seek(end)
        start = _write_directory(file, directory, layout)
        end = file.tell()
        file.seek(link)
        file.write(layout.offset.pack(start))
        link = end - layout.offset.size


def _write_directory(file: BinaryIO, directory: Directory, layout: Layout) -> int:
    rows = []
    for tag, entry in ((tag, one) for tag, first in sorted(directory.items()) for one in (first, *first.repeats)):
        if entry.children:
            entry = layout.offsets([_write_directory(file, child, layout) for child in entry.children])
        elif entry.kind == LONG8 and tag in STRIPS + TILES:  # They have 64 bits until the file's size is known.
            entry = layout.offsets(layout.numbers(entry))
        value = entry.value
        count = len(value) // struct.calcsize("<" + FIELDS[entry.kind])
        if len(value) > layout.offset.size:
            value = layout.offset.pack(_append(file, value))
        rows.append(layout.row.pack(tag, entry.kind, count, value))
    return _append(file, layout.count.pack(len(rows)) + b"".join(rows) + layout.offset.pack(0))


def _append(file: BinaryIO, value: bytes) -> int:
    file.write(bytes(file.tell() % 2))  # TIFF aligns values on words.
    start = file.tell()
    file.write(value)
    return start
