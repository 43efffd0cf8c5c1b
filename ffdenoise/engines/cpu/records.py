"""How Python tells a kernel what to do.

A *record* is a named tuple. Python fills it with numbers and packs it, and the kernel reads it back as the same tuple
of run-time values. A map's rows may lie anywhere, so kernels find them through the *table* of all rows' addresses.
"""

import struct
from itertools import count
from typing import Annotated, Any, NamedTuple, TypeVar

from ffdenoise.engines.cpu.forms import host_architecture
from ffdenoise.engines.cpu.ir import FLOAT, INTEGER, POINTER, Code, Value

Integer = Annotated[Any, INTEGER]
Address = Annotated[Any, POINTER]
Float = Annotated[Any, FLOAT]
Record = TypeVar("Record")
FIELD = 2
"""The words in a record's field, and in an entry of the table."""
FLUSH_DENORMALS = 0x8040
"""The bits of x86's control register that do so. Some processors take a hundred times as long over a denormal."""


class View(NamedTuple):
    """Value (y, x, c) is `offset + x * pixel + c * channel` words into the table's row `first + y * row`.

    Steps of 0 broadcast, and longer ones pick a sub-image or every fourth channel.
    """

    first: Integer
    row: Integer
    pixel: Integer
    channel: Integer = 1
    offset: Integer = 0

    def row_at(self, table: Value, y: Value) -> Value:
        return (table + (self.first + y * self.row) * FIELD).load(POINTER) + self.offset

    def at(self, table: Value, y: Value, x: Value) -> Value:
        return self.row_at(table, y) + x * self.pixel

    def sub_image(self, down: int, across: int) -> "View":
        """Every second pixel of every second row."""
        first, offset = self.first + down * self.row, self.offset + across * self.pixel
        return View(first, 2 * self.row, 2 * self.pixel, self.channel, offset)

    def channels_from(self, start: int, step: int = 1) -> "View":
        return self._replace(channel=step * self.channel, offset=self.offset + start * self.channel)


def pack(record: Any) -> bytes:
    return b"".join(
        pack(value) if isinstance(value, tuple) else struct.pack("f4x" if kind is Float else "q", value)
        for value, kind in zip(record, type(record).__annotations__.values(), strict=True)
    )


def begin(code: Code, kind: type[Record]) -> tuple[Record, Value, Value, Value, Value]:
    """What every step's kernel is given: its record, the table, scratch memory, and its first row and the end."""
    record, table, scratch, start, stop = code.parameters(POINTER, POINTER, POINTER, INTEGER, INTEGER)
    places = count(0, FIELD)

    def read(kind: Any) -> Any:
        if hasattr(kind, "_fields"):
            return kind(*map(read, kind.__annotations__.values()))
        return (record + next(places)).load(kind.__metadata__[0])

    return read(kind), table, scratch, start, stop


def run_calls(code: Code) -> None:
    """The one function that Python calls for a tile. Each of its calls is a kernel, a record and a range of rows."""
    calls, number, table, scratch = code.parameters(POINTER, INTEGER, POINTER, POINTER)
    if x86 := (code.form.architecture or host_architecture()) == "x86_64":
        usual, flushing = (code.emit(POINTER, "alloca i32") for _ in range(2))
        code.intrinsic("x86.sse.stmxcsr", "void", usual)
        flushing.store(usual.load("i32") | FLUSH_DENORMALS)
        code.intrinsic("x86.sse.ldmxcsr", "void", flushing)
    with code.loop(0, number) as index:
        types = (POINTER, POINTER, INTEGER, INTEGER)
        kernel, record, start, stop = ((calls + (index * 4 + n) * FIELD).load(type) for n, type in enumerate(types))
        code.call(kernel, record, table, scratch, start, stop)
    if x86:
        code.intrinsic("x86.sse.ldmxcsr", "void", usual)
