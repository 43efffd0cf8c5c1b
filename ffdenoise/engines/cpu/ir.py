"""Writing LLVM's IR with Python's operators. Nothing here knows of images.

Running a kernel's Python function writes its code: `a + b` appends an addition, a Python loop is unrolled, and
`Code.loop` is a loop at run time. The text is written directly, which is faster than building it with `llvmlite.ir`.
"""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ffdenoise.engines.cpu.forms import Form

INTEGER, POINTER, FLOAT = "i64", "ptr", "float"


@dataclass(frozen=True, eq=False)
class Value:
    """A number, a vector, or a pointer that counts in 4-byte words."""

    code: "Code"
    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def _binary(self, for_integers: str, for_floats: str, other: Any) -> "Value":
        operation = for_floats if FLOAT in self.type else for_integers
        return self.code.emit(self.type, f"{operation} {self}, {self.code.constant(other, self.type).name}")

    def __add__(self, other: Any) -> "Value":
        if self.type == POINTER:
            return self.code.emit(POINTER, f"getelementptr float, {self}, {self.code.constant(other)}")
        return self._binary("add", "fadd", other)

    def __sub__(self, other: Any) -> "Value":
        return self._binary("sub", "fsub", other)

    def __mul__(self, other: Any) -> "Value":
        return self._binary("mul", "fmul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self._binary("", "fdiv", other)

    def __floordiv__(self, other: Any) -> "Value":
        return self._binary("udiv", "", other)

    def __lshift__(self, other: Any) -> "Value":
        return self._binary("shl", "", other)

    def __rshift__(self, other: Any) -> "Value":
        return self._binary("ashr", "", other)

    def __and__(self, other: Any) -> "Value":
        return self._binary("and", "", other)

    def __or__(self, other: Any) -> "Value":
        return self._binary("or", "", other)

    def __lt__(self, other: Any) -> "Value":
        truth = self.type.replace(FLOAT, "i1") if FLOAT in self.type else "i1"
        return Value(self.code, truth, self._binary("icmp slt", "fcmp olt", other).name)

    def choose(self, yes: "Value", no: Any) -> "Value":
        return self.code.emit(yes.type, f"select {self}, {yes}, {self.code.constant(no, yes.type)}")

    def at_least(self, other: Any) -> "Value":
        """Like `at_most`, it keeps this value if either is NaN."""
        return (self < other).choose(self.code.constant(other, self.type), self)

    def at_most(self, other: Any) -> "Value":
        other = self.code.constant(other, self.type)
        return (other < self).choose(other, self)

    def times_plus(self, factor: Any, addend: Any) -> "Value":
        """One instruction, where the processor has it."""
        operands = (self.code.constant(operand, self.type) for operand in (factor, addend))
        return self.code.intrinsic("fmuladd", self.type, self, *operands)

    def cast(self, how: str, type: str) -> "Value":
        return self.code.emit(type, f"{how} {self} to {type}")

    def splat(self) -> "Value":
        """This float in every lane."""
        code = self.code
        first = code.emit(code.floats, f"insertelement {code.floats} poison, {self}, i32 0")
        return code.emit(code.floats, f"shufflevector {first}, {code.floats} poison, {code.words} zeroinitializer")

    def total(self) -> "Value":
        """The sum of this vector's lanes."""
        return self.code.intrinsic("vector.reduce.fadd", FLOAT, self.code.constant(-0.0, FLOAT), self, flags="reassoc")

    def load(self, type: str = "") -> "Value":
        """By default, a vector of floats."""
        type = type or self.code.floats
        return self.code.emit(type, f"load {type}, {self}, align 4")

    def store(self, value: "Value") -> None:
        self.code.lines.append(f"store {value}, {self}, align 4")

    def prefetch(self) -> None:
        """Any address will do: a prefetch never faults."""
        self.code.intrinsic("prefetch", "void", self, *(self.code.constant(flag, "i32") for flag in (0, 3, 1)))


class Code:
    """One function that returns nothing."""

    def __init__(self, form: Form) -> None:
        self.form, self.lanes = form, form.lanes
        self.floats, self.words = f"<{form.lanes} x float>", f"<{form.lanes} x i32>"
        self.lines = ["entry:"]
        self._block, self._parameters, self._declared = "entry", list[Value](), dict[str, None]()

    def parameters(self, *types: str) -> list[Value]:
        self._parameters = [Value(self, type, f"%p{number}") for number, type in enumerate(types)]
        return self._parameters

    def emit(self, type: str, instruction: str) -> Value:
        value = Value(self, type, f"%v{len(self.lines)}")
        self.lines.append(instruction if type == "void" else f"{value.name} = {instruction}")
        return value

    def constant(self, number: Any, type: str = INTEGER) -> Value:
        """A `Value` stays as it is."""
        if isinstance(number, Value):
            return number
        text = str(number)
        if FLOAT in type:
            # LLVM wants the bits of a double that a float can hold exactly.
            text = "0x" + struct.pack(">d", *struct.unpack("f", struct.pack("f", number))).hex()
        return Value(self, type, f"splat ({type[:-1].split()[-1]} {text})" if type[0] == "<" else text)

    def intrinsic(self, name: str, result: str, *arguments: Value, flags: str = "") -> Value:
        self._declared[f"declare {result} @llvm.{name}({', '.join(value.type for value in arguments)})"] = None
        return self.emit(result, f"call {flags} {result} @llvm.{name}({', '.join(map(str, arguments))})")

    def call(self, function: Value, *arguments: Any) -> None:
        self.emit("void", f"call void {function.name}({', '.join(str(self.constant(value)) for value in arguments)})")

    def _start_block(self, name: str) -> None:
        self.lines.append(f"{name}:")
        self._block = name

    @contextmanager
    def loop(self, start: Any, stop: Any, step: Any = 1, *, carried: list[Value] | None = None) -> Iterator[Value]:
        """As `range`, but the body runs at least once. It may replace the items of `carried` for the next turn."""
        carried = [] if carried is None else carried
        initial, before, body = [self.constant(start), *carried], self._block, f"loop{len(self.lines)}"
        self.lines.append(f"br label %{body}")
        self._start_block(body)
        first_line = len(self.lines)
        index, *carried[:] = (self.emit(value.type, f"phi {value.type} [{value.name}, %{before}]") for value in initial)
        yield index
        following = index + step
        for line, value in enumerate([following, *carried], first_line):
            self.lines[line] += f", [{value.name}, %{self._block}]"
        self.lines.append(f"br {following < stop}, label %{body}, label %after_{body}")
        self._start_block(f"after_{body}")

    def module(self, name: str, attributes: Sequence[str]) -> str:
        head = f"define void @{name}({', '.join(map(str, self._parameters))}) nounwind {' '.join(attributes)} {{"
        return "\n".join([head, *self.lines, "ret void", "}", *self._declared])
