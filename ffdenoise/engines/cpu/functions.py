"""The functions of single values, on vectors. LLVM's own would call the C library for one lane at a time."""

import math
import operator
from collections.abc import Callable, Sequence

from ffdenoise.engines.cpu.ir import Value

ROUNDER = 1.5 * 2**23
"""Adding it rounds a float to a whole number, and leaves that number in the low bits."""
MANTISSA_BITS = 23
ONE_BITS, ROOT_HALF_BITS = 0x3F800000, 0x3F3504F3
TANH_LIMIT = 10
"""From here on, tanh rounds to 1."""


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.code.constant(coefficients[-1], x.type)
    for coefficient in coefficients[-2::-1]:
        total = total.times_plus(x, coefficient)
    return total


def _tanh(x: Value) -> Value:
    """From exp(2x) - 1, where exp(2x) is a power of two times Taylor's series of what remains."""
    code, doubled = x.code, x.at_least(-TANH_LIMIT).at_most(TANH_LIMIT) * 2
    rounded = doubled.times_plus(1 / math.log(2), ROUNDER)
    rest = (rounded - ROUNDER).times_plus(-math.log(2), doubled)
    power = ((rounded.cast("bitcast", code.words) << MANTISSA_BITS) + ONE_BITS).cast("bitcast", code.floats)
    series = rest * _polynomial(rest, [1 / math.factorial(n) for n in range(1, 8)])
    grown = series.times_plus(power, power - 1)
    return grown / (grown + 2)


def _log(x: Value) -> Value:
    """x is a power of two times m near 1, and log m is 2 artanh((m - 1) / (m + 1)). NaN unless x is positive."""
    code, bits = x.code, x.cast("bitcast", x.code.words)
    exponent = (bits - ROOT_HALF_BITS) >> MANTISSA_BITS
    mantissa = (bits - (exponent << MANTISSA_BITS)).cast("bitcast", code.floats)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = ratio * _polynomial(ratio * ratio, [2 / n for n in range(1, 10, 2)])
    result = exponent.cast("sitofp", code.floats).times_plus(math.log(2), series)
    return (code.constant(0, x.type) < x).choose(result, math.nan)


FUNCTIONS: dict[str, Callable[[Value, Value], Value]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "rectify": lambda x, slope: (x < 0).choose(x * slope, x),
    "shrink": lambda x, threshold: x - x.at_least(threshold * -1).at_most(threshold),
    "copy": lambda x, _: x,
    "abs": lambda x, _: x.at_least(x * -1),
    "log": lambda x, _: _log(x),
    "tanh": lambda x, _: _tanh(x),
    "sigmoid": lambda x, _: _tanh(x * 0.5).times_plus(0.5, 0.5),
}
