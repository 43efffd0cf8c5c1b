"""Which kernels compute each kind of node, and with what records."""

from collections.abc import Sequence
from itertools import accumulate, product
from typing import Any, NamedTuple

from ffdenoise.engines.cpu import layers
from ffdenoise.engines.cpu.compiler import address_of
from ffdenoise.engines.cpu.convolution import Convolution
from ffdenoise.engines.cpu.forms import Form
from ffdenoise.engines.cpu.records import View
from ffdenoise.engines.cpu.weights import Prepared
from ffdenoise.engines.program import Node

CORNERS = list(product(range(2), repeat=2))
DOUBLING = ("shuffle", "repeat")
"""The operations whose steps write two rows for each that they are asked for."""


class Step(NamedTuple):
    kernel: int
    record: Any


def moving(form: Form, source: View, target: View, width: int, channels: int) -> Step:
    """By whole vectors where that cannot touch a value beyond these channels."""
    whole = source.channel == target.channel == 1 and channels % form.lanes == 0
    kernel = address_of(form, layers.apply, "copy") if whole else address_of(form, layers.move)
    return Step(kernel, layers.Pointwise(source, source, target, width, channels))


def convolving(prepared: Prepared, source: View, addend: View, target: View, sides: tuple[int, int]) -> Step:
    return Step(prepared.kernel, Convolution(prepared.layer, source, addend, target, *sides))


def steps_for(form: Form, node: Node, sources: Sequence[View], target: View, image: tuple[int, int]) -> list[Step]:
    """For any node but a convolution, in an image of these sides."""
    source, first, width = sources[0], node.inputs[0], node.sides(*image)[1]
    match node.operation:
        case "average":
            window = layers.Average(source, target, *first.sides(*image), node.size, node.stride, node.padding)
            return [Step(address_of(form, layers.average), window)]
        case "channel_max" | "channel_mean":
            kernel = address_of(form, layers.reduce_channels, node.operation == "channel_mean")
            return [Step(kernel, layers.Pointwise(source, source, target, width, first.channels))]
        case "narrow":
            return [moving(form, source.channels_from(node.start), target, width, node.channels)]
        case "concatenate":
            counts = [part.channels for part in node.inputs]
            parts = zip(sources, accumulate(counts, initial=0), counts, strict=False)
            return [moving(form, part, target.channels_from(start), width, count) for part, start, count in parts]
        case "unshuffle":
            return [
                moving(form, source.sub_image(*corner), target.channels_from(n, 4), width, first.channels)
                for n, corner in enumerate(CORNERS)
            ]
        case "shuffle":
            apart, step = (node.channels, 1) if first.by_corner else (1, 4)
            return [
                moving(
                    form, source.channels_from(n * apart, step), target.sub_image(*corner), width // 2, node.channels
                )
                for n, corner in enumerate(CORNERS)
            ]
        case "repeat":
            channels = form.padded(node.channels)
            return [moving(form, source, target.sub_image(*corner), width // 2, channels) for corner in CORNERS]
    operands = [view._replace(channel=int(part.channels > 1)) for view, part in zip(sources, node.inputs, strict=True)]
    record = layers.Pointwise(operands[0], operands[-1], target, width, node.channels)
    return [Step(address_of(form, layers.apply, node.operation), record)]
