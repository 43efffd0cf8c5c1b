"""Winograd's F(4x4, 3x3) convolution (Lavin, Gray, Fast Algorithms for Convolutional Neural Networks, 2016).

A polynomial is known from its values at enough points, and there a product of polynomials is a product of numbers.
So a 4x4 *tile* of outputs is A'[(G g G') * (B' d B)]A, for 6x6 inputs d and a 3x3 filter g: 36 multiplications in
place of 144. Summed over the input channels, each of the 36 *positions* is a matrix product of its own.

The kernel takes a block of tiles through all three stages while it is in the cache: the input transform, the 36
products, and the output transform with the bias, a skip connection and the rectifier.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ffdenoise.engines.cpu.convolution import Convolution, clamped, rectified
from ffdenoise.engines.cpu.ir import Code, Value
from ffdenoise.engines.cpu.records import begin

TILE, SIDE, POSITIONS = 4, 6, 36
POINTS = (0, 0.625, -0.625, 1.5, -1.5)
"""The sixth is infinity. These lose several times less precision than the usual 0, 1, -1, 2, -2."""


def _powers(count: int) -> np.ndarray:
    """Evaluates a polynomial of so many coefficients at each point."""
    return np.vstack([np.vander(POINTS, count, increasing=True), np.eye(count)[-1]])


def _others(point: float | None) -> list[float]:
    return [other for other in POINTS if other != point]


# Lagrange's interpolation: its numerators transform the inputs, and its denominators go with the filter.
INPUT = np.array([np.pad(np.poly(_others(p))[::-1], (0, p is not None)) for p in (*POINTS, None)], float)
FILTER = _powers(3) / np.array([*(np.prod(np.subtract(p, _others(p))) for p in POINTS), 1])[:, None]
OUTPUT = _powers(TILE).T


def _weighted(factors: Iterable[float], values: Iterable[Value]) -> Value:
    """A factor of 0 costs nothing, and one of 1 no multiplication."""
    terms = [(float(factor), value) for factor, value in zip(factors, values, strict=True) if factor]
    (factor, total), *rest = sorted(terms, key=lambda term: term[0] != 1)
    total = total if factor == 1 else total * factor
    for factor, value in rest:
        total = total + value if factor == 1 else value.times_plus(factor, total)
    return total


def _transform_inputs(line: Sequence[Value]) -> list[Value]:
    """Opposite points share their even and their odd terms."""
    results = [_weighted(INPUT[0], line)]
    for row in INPUT[1], INPUT[3]:
        even, odd = _weighted(row[::2], line[::2]), _weighted(row[1::2], line[1::2])
        results += [even + odd, even - odd]
    return [*results, _weighted(INPUT[5], line)]


def _transform_products(line: Sequence[Value]) -> list[Value]:
    """Even powers see the sum of opposite points, and odd powers their difference."""
    pairs = (line[1] + line[2], line[3] + line[4]), (line[1] - line[2], line[3] - line[4])
    return [_weighted(row[[0, 1, 3, 5]], [line[0], *pairs[n % 2], line[5]]) for n, row in enumerate(OUTPUT)]


def _both_ways(
    transform: Callable[[Sequence[Value]], list[Value]],
    read: Callable[[int, int], Value],
    write: Callable[[int, int, Value], None],
) -> None:
    """Down each column, then along each row. Values are read late and written early, to spare registers."""
    columns = [transform([read(y, x) for y in range(SIDE)]) for x in range(SIDE)]
    for y, row in enumerate(zip(*columns, strict=True)):
        for x, value in enumerate(transform(row)):
            write(y, x, value)


def scratch_words(plane: int) -> int:
    return (POSITIONS + 1) * plane


class _Block:
    """The stages of one block. Scratch memory has a plane for each position: a row of channels for each tile."""

    def __init__(self, code: Code, plane: int) -> None:
        self.code, self.plane = code, plane
        self.step, self.table, self.products, self.start, self.stop = begin(code, Convolution)
        self.layer = self.step.layer
        # Each product overwrites the inputs of the one before, which halves the cache that a block needs.
        self.transformed = self.products + plane
        self.across = self.tiles_along(self.step.width)

    def tiles_along(self, length: Value) -> Value:
        """A dilated convolution is a plain one on each of its interleaved sub-images."""
        span = self.layer.dilation * TILE
        return (length + span - 1) // span * self.layer.dilation

    def _coordinates(self, tile: Value, steps: range) -> tuple[list[Value], list[Value]]:
        """The rows and the columns that lie so many steps from a tile's first output."""
        dilation, down = self.layer.dilation, tile // self.across
        top, left = (n + n // dilation * dilation * (TILE - 1) for n in (down, tile - down * self.across))
        return [self.start + top + dilation * n for n in steps], [left + dilation * n for n in steps]

    def transform_inputs(self, tile: Value, slot: Value) -> None:
        code, step = self.code, self.step
        ys, xs = self._coordinates(tile, range(-1, SIDE - 1))
        rows = [step.source.row_at(self.table, clamped(y, step.height)) for y in ys]
        columns = [clamped(x, step.width) * step.source.pixel for x in xs]
        first = self.transformed + slot * step.source.pixel
        with code.loop(0, self.layer.inputs, code.lanes) as channel:
            sources, target = [row + channel for row in rows], first + channel
            _both_ways(
                _transform_inputs,
                lambda y, x: (sources[y] + columns[x]).load(),
                lambda y, x, value: (target + (y * SIDE + x) * self.plane).store(value),
            )

    def multiply(self, count: Value) -> None:
        spare, stride = self.products + scratch_words(self.plane), self.step.source.pixel
        with self.code.loop(0, POSITIONS) as position:
            source, target = self.transformed + position * self.plane, self.products + position * self.plane
            self.layer.call_multiply(position, source, target, spare, count, stride)

    def transform_products(self, tile: Value, slot: Value) -> None:
        code, step, slope = self.code, self.step, self.layer.slope.splat()
        ys, xs = self._coordinates(tile, range(TILE))
        rows = [step.target.row_at(self.table, (y < step.height).choose(y, step.height + 1)) for y in ys]
        columns = [(x < step.width).choose(x, step.width + 1) * step.target.pixel for x in xs]
        addend_rows = [step.addend.row_at(self.table, y.at_most(step.height - 1)) for y in ys]
        addend_columns = [x.at_most(step.width - 1) * step.addend.pixel for x in xs]
        first = self.products + slot * self.layer.outputs
        with code.loop(0, self.layer.outputs, code.lanes) as channel:
            source, bias = first + channel, (self.layer.bias + channel).load()
            addends, targets = ([row + channel for row in group] for group in (addend_rows, rows))

            def write(y: int, x: int, value: Value) -> None:
                value = value + bias + (addends[y] + addend_columns[x]).load()
                (targets[y] + columns[x]).store(rectified(value, slope))

            _both_ways(_transform_products, lambda y, x: (source + (y * SIDE + x) * self.plane).load(), write)


def winograd(code: Code, plane: int) -> None:
    """The first row is a multiple of `TILE` times the dilation."""
    block = _Block(code, plane)
    tiles = block.tiles_along(block.stop - block.start) * block.across
    with code.loop(0, tiles, block.layer.block) as first:
        count = (tiles - first).at_most(block.layer.block)
        with code.loop(0, count) as slot:
            block.transform_inputs(first + slot, slot)
        block.multiply(count)
        with code.loop(0, count) as slot:
            block.transform_products(first + slot, slot)
