"""A network as plain data, and the checks that make such data safe to run. Nothing here needs torch.

A *program* is `{"signature": {...}, "nodes": [...]}`. Each node has an `operation`, the numbers of the earlier nodes
that are its `inputs`, and options. The last is the output. It holds no shapes: they are derived here, from the tensors.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from ffdenoise.engines.backend import Signature
from ffdenoise.errors import InputError

UNARY = ("abs", "log", "tanh", "sigmoid")
BINARY = ("add", "subtract", "multiply", "divide", "rectify", "shrink")
RESAMPLING = {"shuffle": (0.25, 2.0), "unshuffle": (4, 0.5), "repeat": (1, 2.0)}
"""The factors by which each changes the channels and the sides."""
ZOOMS = {"image": 1.0, "sigma": 1.0, "maps": 0.5, "spectrum": 0.0}
"""The inputs that a network may have."""
MOST_CHANNELS = MOST_NODES = LARGEST_HALO = 4096
LONGEST_REACH = 64
LEAST_ZOOM, LARGEST_ZOOM = 1 / 256, 8


@dataclass(frozen=True, kw_only=True, eq=False)
class Node:
    operation: str
    inputs: tuple["Node", ...] = ()
    name: str = ""
    """Of an input, or of a convolution's module."""
    value: float = 1
    """Of a constant; or the slope of a rectifier that was merged into a convolution."""
    size: int = 1
    stride: int = 1
    padding: int = 0
    dilation: int = 1
    start: int = 0
    """The first channel that `narrow` keeps."""
    by_corner: bool = False
    """Whether a convolution's outputs are sorted by the corner that a shuffle takes them to."""
    channels: int = 1
    zoom: float = 0
    """Its sides over the image's; 0 for a *vector*, which is the same at every pixel."""

    def sides(self, height: int, width: int) -> tuple[int, int]:
        """For an image of this size."""
        if (height * self.zoom) % 1 or (width * self.zoom) % 1 or min(height, width) < 1:
            raise InputError(f"this network cannot take an image of {width}x{height}")
        return max(int(height * self.zoom), 1), max(int(width * self.zoom), 1)


def _require(condition: object, what: str) -> None:
    if not condition:
        raise InputError(f"the program is not valid: {what}")


def _check_window(node: Node) -> None:
    """Every output pixel must stand for exactly `stride` input pixels each way."""
    centred = node.stride == 1 and 2 * node.padding == node.dilation * (node.size - 1)
    abutting = node.stride == node.size and node.padding == 0 and node.dilation == 1 and node.size.bit_count() == 1
    _require(centred or abutting, "a window is neither centred nor one of abutting squares")
    _require(node.inputs[0].zoom or node.size == 1, "a window is laid over a vector")


def _shape(node: Node, tensors: Mapping[str, np.ndarray]) -> tuple[float, float]:
    """Its channels and its zoom."""
    operation, inputs = node.operation, node.inputs
    if operation in ("input", "constant"):
        _require(not inputs, f"{operation} has inputs")
        return (node.channels, ZOOMS[node.name]) if operation == "input" else (1, 0)
    first, zooms = inputs[0], {source.zoom for source in inputs}
    if operation == "concatenate":
        _require(len(zooms) == 1, "maps of different sizes are concatenated")
        return sum(source.channels for source in inputs), first.zoom
    _require(len(inputs) == 1 + (operation in BINARY), f"{operation} has {len(inputs)} inputs")
    if operation in UNARY + BINARY:
        channels = {source.channels for source in inputs}
        _require(len(zooms - {0}) <= 1 and len(channels - {1}) <= 1, f"the inputs of {operation} do not broadcast")
        return max(channels), max(zooms)
    if operation == "convolution":
        _check_window(node)
        weight, bias = tensors[f"{node.name}.weight"], tensors.get(f"{node.name}.bias")
        _require(weight.shape[1:] == (first.channels, node.size, node.size), f"{node.name} has other weights")
        _require(bias is None or bias.shape == weight.shape[:1], f"{node.name} has another bias")
        return len(weight), first.zoom / node.stride
    if operation == "average":
        _check_window(node)
        _require(first.zoom, "a vector is averaged")
        return first.channels, first.zoom / node.stride
    if operation == "narrow":
        _require(node.start + node.channels <= first.channels, "narrow takes channels that are not there")
        return node.channels, first.zoom
    if operation in ("channel_max", "channel_mean"):
        return 1, first.zoom
    _require(first.zoom, f"{operation} is applied to a vector")
    if operation == "global_mean":
        return first.channels, 0
    return first.channels * RESAMPLING[operation][0], first.zoom * RESAMPLING[operation][1]


_OPTIONS = {
    "input": {"name", "channels"},
    "constant": {"value"},
    "convolution": {"name", "size", "stride", "padding", "dilation"},
    "average": {"size", "stride", "padding"},
    "narrow": {"start", "channels"},
}
_RANGES = {
    **dict.fromkeys(("size", "stride", "dilation"), range(1, LONGEST_REACH + 1)),
    **{"padding": range(LONGEST_REACH + 1), "start": range(MOST_CHANNELS), "channels": range(1, MOST_CHANNELS + 1)},
}


def _read_node(entry: Mapping[str, Any], earlier: list[Node], tensors: Mapping[str, np.ndarray]) -> Node:
    options = dict(entry)
    operation, numbers = options.pop("operation"), options.pop("inputs")
    _require(set(options) == _OPTIONS.get(operation, set()), f"{operation} has the options {sorted(options)}")
    for key in options.keys() & _RANGES.keys():
        _require(type(options[key]) is int and options[key] in _RANGES[key], f"a {key} is {options[key]}")
    _require(all(number in range(len(earlier)) for number in numbers), "a node comes before its input")
    node = Node(operation=operation, inputs=tuple(earlier[number] for number in numbers), **options)
    _require(abs(node.value) <= float(np.finfo(np.float32).max), "a constant is not finite")
    channels, zoom = _shape(node, tensors)
    _require(channels in _RANGES["channels"], f"a map has {channels} channels")
    _require(not zoom or LEAST_ZOOM <= zoom <= LARGEST_ZOOM, f"a zoom is {zoom}")
    return replace(node, channels=int(channels), zoom=zoom)


def _read_signature(entry: Mapping[str, Any]) -> Signature:
    signature = Signature(**entry)
    for field in fields(Signature):
        _require(type(getattr(signature, field.name)) is field.type, f"its {field.name} has the wrong type")
    sizes = signature.channels, signature.multiple, signature.scale, signature.halo + 1
    _require(min(sizes) > 0 and max(sizes) <= LARGEST_HALO, "its signature is out of range")
    return signature


def read_program(program: Mapping[str, Any], tensors: Mapping[str, np.ndarray]) -> tuple[Signature, list[Node]]:
    """The nodes with their shapes, each after its inputs. Whatever passes here keeps within its memory."""
    nodes: list[Node] = []
    try:
        signature = _read_signature(program["signature"])
        _require(len(program["nodes"]) <= MOST_NODES, "it is too long")
        for entry in program["nodes"]:
            nodes.append(_read_node(entry, nodes, tensors))
        _require(nodes[-1].zoom, "its output is not a map")
    except InputError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"the program is not valid: {error!r}") from error
    names = [node.name for node in nodes if node.operation == "input"]
    told = (
        ["maps", "spectrum"]
        if signature.profiled and signature.predicts != "level"
        else ["sigma"] * signature.conditioned
    )
    _require(names == ["image", *told], f"its inputs are {names}")
    return signature, nodes


def needed_for(wanted: Iterable[Node], nodes: list[Node], known: Collection[Node] = ()) -> list[Node]:
    """Those of `nodes` that the `wanted` ones depend on, looking no further back than the `known` ones."""
    needed = set(wanted)
    for node in reversed(nodes):
        if node in needed and node not in known:
            needed.update(node.inputs)
    return [node for node in nodes if node in needed]
