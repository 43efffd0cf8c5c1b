"""The kernels of everything but convolutions. They take little of the time, so they are plain loops."""

from typing import NamedTuple

from ffdenoise.engines.cpu.functions import FUNCTIONS
from ffdenoise.engines.cpu.ir import FLOAT, Code
from ffdenoise.engines.cpu.records import Integer, View, begin


class Pointwise(NamedTuple):
    source: View
    other: View
    """The second operand, where there is one."""
    target: View
    width: Integer
    channels: Integer


class Average(NamedTuple):
    source: View
    target: View
    height: Integer
    """Of the source."""
    width: Integer
    size: Integer
    stride: Integer
    padding: Integer


def apply(code: Code, function: str) -> None:
    """A vector at a time. An operand whose step between channels is 0 has one value for all of them."""
    step, table, _, start, stop = begin(code, Pointwise)
    views = step.source, step.other, step.target
    with code.loop(start, stop) as y:
        rows = [view.row_at(table, y) for view in views]
        with code.loop(0, step.width) as x:
            *sources, target = (row + x * view.pixel for row, view in zip(rows, views, strict=True))
            singles = [source.load(FLOAT).splat() for source in sources]
            with code.loop(0, step.channels, code.lanes) as channel:
                first, second = (
                    (view.channel < 1).choose(single, (source + channel * view.channel).load())
                    for view, source, single in zip(views, sources, singles, strict=False)
                )
                (target + channel).store(FUNCTIONS[function](first, second))


def move(code: Code) -> None:
    """A value at a time, so it can go between any two layouts, and never touches a neighbour."""
    step, table, _, start, stop = begin(code, Pointwise)
    with code.loop(start, stop) as y:
        sources, targets = step.source.row_at(table, y), step.target.row_at(table, y)
        with code.loop(0, step.channels) as channel:
            source, target = sources + channel * step.source.channel, targets + channel * step.target.channel
            with code.loop(0, step.width) as x:
                (target + x * step.target.pixel).store((source + x * step.source.pixel).load(FLOAT))


def reduce_channels(code: Code, mean: bool) -> None:
    """The mean, or else the largest."""
    step, table, _, start, stop = begin(code, Pointwise)
    with code.loop(start, stop) as y, code.loop(0, step.width) as x:
        source, result = step.source.at(table, y, x), [code.constant(0 if mean else -float("inf"), FLOAT)]
        with code.loop(0, step.channels, carried=result) as channel:
            value = (source + channel).load(FLOAT)
            result[0] = result[0] + value if mean else result[0].at_least(value)
        step.target.at(table, y, x).store(result[0] / step.channels.cast("sitofp", FLOAT) if mean else result[0])


def average(code: Code) -> None:
    """The mean over the part of each square that lies inside the map."""
    step, table, _, start, stop = begin(code, Average)
    with code.loop(start, stop) as y, code.loop(0, step.width // step.stride) as x:
        corner = y * step.stride - step.padding, x * step.stride - step.padding
        top, left = (edge.at_least(0) for edge in corner)
        bottom, right = (corner[0] + step.size).at_most(step.height), (corner[1] + step.size).at_most(step.width)
        count, target = ((bottom - top) * (right - left)).cast("sitofp", FLOAT).splat(), step.target.at(table, y, x)
        with code.loop(0, step.source.pixel, code.lanes) as channel:
            total = [code.constant(0, code.floats)]
            with code.loop(top, bottom, carried=total) as row:
                source = step.source.row_at(table, row) + channel
                with code.loop(left, right, carried=total) as column:
                    total[0] = total[0] + (source + column * step.source.pixel).load()
            (target + channel).store(total[0] / count)
