"""What the two convolution kernels share, and the direct one, which serves every shape that Winograd's does not.

A map is channels-last, with its channels padded to whole vectors; what the padding holds is never used. Rows -1 and
`height`, and columns -1 and `width`, are zeros, and stand for everything outside. What is written to row `height + 1`
or column `width + 1` is never read.
"""

from typing import NamedTuple

from ffdenoise.engines.cpu.ir import Code, Value
from ffdenoise.engines.cpu.records import Address, Float, Integer, View, begin


class Layer(NamedTuple):
    """The part of a convolution's record that no image changes."""

    multiply: Address
    weights: Address
    scales: Address
    bias: Address
    slope: Float
    """Of the rectifier, below zero: from 0 for a ReLU to 1 for none."""
    inputs: Integer
    outputs: Integer
    """Padded."""
    block: Integer
    """How many tiles or pixels are multiplied together."""
    size: Integer
    stride: Integer
    padding: Integer
    dilation: Integer
    depth: Integer
    """The inputs of one matrix product."""
    words: Integer
    """The size of its weights."""

    def call_multiply(
        self, number: Value, source: Value, target: Value, spare: Value, count: Value, stride: Value
    ) -> None:
        """With this `number` of its matrices."""
        weights, scales = self.weights + number * self.words, self.scales + number * self.outputs
        source.code.call(self.multiply, source, weights, scales, target, spare, count, self.depth, stride, self.outputs)


class Convolution(NamedTuple):
    layer: Layer
    source: View
    addend: View
    """Added before the rectifier: a skip connection, or one vector for all pixels."""
    target: View
    height: Integer
    """Of the source."""
    width: Integer


def clamped(position: Value, side: Value) -> Value:
    return position.at_least(-1).at_most(side)


def rectified(value: Value, slope: Value) -> Value:
    return value.at_least(value * slope)


def direct(code: Code) -> None:
    """Copies the inputs of each pixel of a block into one row of a matrix, and multiplies that by the weights."""
    step, table, scratch, start, stop = begin(code, Convolution)
    layer, width, slope = step.layer, step.width // step.layer.stride, step.layer.slope.splat()
    products, gathered = scratch, scratch + layer.block * layer.outputs
    with code.loop(start, stop) as y, code.loop(0, width, layer.block) as left:
        count = (width - left).at_most(layer.block)
        with code.loop(0, count) as pixel, code.loop(0, layer.size) as down:
            row = step.source.row_at(
                table, clamped(y * layer.stride + down * layer.dilation - layer.padding, step.height)
            )
            with code.loop(0, layer.size) as across:
                x = clamped((left + pixel) * layer.stride + across * layer.dilation - layer.padding, step.width)
                source = row + x * step.source.pixel
                # The padding of one copy is overwritten by the next.
                target = gathered + pixel * layer.depth + (down * layer.size + across) * layer.inputs
                with code.loop(0, layer.inputs, code.lanes) as channel:
                    (target + channel).store((source + channel).load())
        layer.call_multiply(
            code.constant(0), gathered, products, gathered + layer.block * layer.depth, count, layer.depth
        )
        with code.loop(0, count) as pixel:
            addend, target = (view.at(table, y, left + pixel) for view in (step.addend, step.target))
            product = products + pixel * layer.outputs
            with code.loop(0, layer.outputs, code.lanes) as channel:
                value = (product + channel).load() + (layer.bias + channel).load() + (addend + channel).load()
                (target + channel).store(rectified(value, slope))
