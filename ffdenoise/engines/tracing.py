"""Deriving a program from a torch module, so that no network is written twice.

Tracing is strict: a layer, an option or an argument that is not named here is refused, and the network runs on torch.
"""

import operator
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import fx, nn
from torch.nn import functional

from ffdenoise.engines.program import read_program
from ffdenoise.engines.torch_backend import signature_of
from ffdenoise.errors import InputError
from ffdenoise.networks import FAMILIES, Network
from ffdenoise.networks.layers import (
    ChannelMean,
    ChannelPool,
    GlobalMean,
    LocalMean,
    PreciseConv2d,
    concatenate_input_noise_map,
)

_OWN_LAYERS = (PreciseConv2d, ChannelPool, ChannelMean, LocalMean, GlobalMean)
_UNARY: dict[Any, str] = {
    torch.abs: "abs",
    torch.log: "log",
    torch.tanh: "tanh",
    nn.Sigmoid: "sigmoid",
    ChannelMean: "channel_mean",
    GlobalMean: "global_mean",
}
_BINARY: dict[Any, str] = {
    operator.add: "add",
    operator.sub: "subtract",
    operator.mul: "multiply",
    operator.truediv: "divide",
}
_SHUFFLES: dict[Any, str] = {functional.pixel_shuffle: "shuffle", functional.pixel_unshuffle: "unshuffle"}
_NEAREST_DOUBLING = {"scale_factor": 2, "mode": "nearest"}


class UnsupportedError(InputError):
    """The CPU engine cannot run this network."""


class _Proxy(fx.Proxy):
    """torch's own would take `x += y` for `x = x + y`, and miss that other names for `x` change too."""

    def __iadd__(self, other: Any) -> Any:
        raise fx.proxy.TraceError("a tensor is changed in place")

    __isub__ = __imul__ = __itruediv__ = __iadd__


class _Tracer(fx.Tracer):
    def proxy(self, node: fx.Node) -> fx.Proxy:
        return _Proxy(node, self)

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return type(m) in _OWN_LAYERS or super().is_leaf_module(m, module_qualified_name)


class _Writer:
    """Nodes are known by their numbers."""

    def __init__(self, network: Network) -> None:
        self.nodes: list[dict[str, Any]] = []
        self.numbers: dict[fx.Node, int] = {}
        self._names = {module: name for name, module in network.named_modules()}

    def add(self, operation: str, *inputs: fx.Node | int, **options: Any) -> int:
        numbers = [self.numbers[source] if isinstance(source, fx.Node) else source for source in inputs]
        self.nodes.append({"operation": operation, "inputs": numbers, **options})
        return len(self.nodes) - 1

    def _operand(self, value: Any) -> int:
        return self.numbers[value] if isinstance(value, fx.Node) else self.add("constant", value=float(value))

    def _convolution(self, layer: nn.Conv2d, source: fx.Node) -> int | None:
        pairs = {
            "size": layer.kernel_size,
            "stride": layer.stride,
            "padding": layer.padding,
            "dilation": layer.dilation,
        }
        if layer.groups != 1 or layer.padding_mode != "zeros" or any(pair != pair[::-1] for pair in pairs.values()):
            return None
        return self.add("convolution", source, name=self._names[layer], **{key: pairs[key][0] for key in pairs})

    def layer(self, layer: Any, source: fx.Node) -> int | None:
        kind = type(layer)
        # The graph does not show that a layer changed a value which another one reads, or a view of it.
        if getattr(layer, "inplace", False) and (len(source.users) > 1 or not self._is_own(source)):
            return None
        if kind in (nn.Conv2d, PreciseConv2d):
            return self._convolution(layer, source)
        if kind in (nn.ReLU, nn.LeakyReLU):
            return self.add("rectify", source, self._operand(getattr(layer, "negative_slope", 0)))
        if kind is nn.Softshrink:
            return self.add("shrink", source, self._operand(layer.lambd))
        if kind is LocalMean:
            return self.add("average", source, size=layer.side, stride=1, padding=layer.side // 2)
        if kind is ChannelPool:
            return self.add("concatenate", self.add("channel_max", source), self.add("channel_mean", source))
        if kind is nn.Identity:
            return self.numbers[source]
        return self.add(_UNARY[kind], source) if kind in _UNARY else None

    def _is_own(self, source: fx.Node) -> bool:
        number = self.numbers[source]
        return self.nodes[number]["operation"] != "narrow" and list(self.numbers.values()).count(number) == 1

    def function(self, target: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> int | None:
        if target is functional.interpolate:
            given = {key: value for key, value in options.items() if value}
            return self.add("repeat", *arguments) if given == _NEAREST_DOUBLING and len(arguments) == 1 else None
        match () if options else arguments:
            case (fx.Node() | float() | int(), fx.Node() | float() | int()) if target in _BINARY:
                return self.add(_BINARY[target], *map(self._operand, arguments))
            case (fx.Node() as source,) if target in _UNARY:
                return self.add(_UNARY[target], source)
            case (fx.Node() as source,) if target is torch.relu:
                return self.add("rectify", source, self._operand(0))
            case (fx.Node() as source, fx.Node()) if target == "type_as":
                return self.numbers[source]
            case (fx.Node() as source, 2) if target in _SHUFFLES:
                return self.add(_SHUFFLES[target], source)
            case (fx.Node() as source, int(size)) if target is functional.avg_pool2d:
                return self.add("average", source, size=size, stride=size, padding=0)
            case (fx.Node() as source, 1, int(start), int(length)) if target is torch.narrow:
                return self.add("narrow", source, start=start, channels=length)
            case ([*parts], 1) if target is torch.cat:
                return self.add("concatenate", *parts)
            case (fx.Node() as image, fx.Node() as sigma) if target is concatenate_input_noise_map:
                levels = self.add("average", sigma, size=2, stride=2, padding=0)
                return self.add("concatenate", levels, self.add("unshuffle", image))
        return None


def _input_channels(network: Any, name: str) -> int:
    if name == "spectrum":
        return network.remover.code[0].in_channels
    # The first layer takes the image's sub-images, the level's change, and all the maps but the level.
    return network.remover.stems[0].in_channels - 4 * network.channels if name == "maps" else network.channels


def trace(network: Network) -> dict[str, Any]:
    """The program of a folded network. It depends on the network's structure, and not on the values of its weights."""
    stage, writer = network.stage(), _Writer(network)
    # Another package's code may do what no trace can see, such as keeping state between calls.
    if type(network) not in FAMILIES.values() or network.blends:
        raise UnsupportedError(f"the CPU engine does not run {network.family} networks")
    if any(module._forward_hooks or module._forward_pre_hooks for module in stage.modules()):
        raise UnsupportedError("the CPU engine does not run hooks")
    try:
        *body, output = _Tracer().trace(stage).nodes
    except (fx.proxy.TraceError, TypeError, RuntimeError) as error:
        raise UnsupportedError(f"the network cannot be traced: {error}") from error
    for node in body:
        number, target = None, stage.get_submodule(node.target) if node.op == "call_module" else node.target
        if node.op == "placeholder":
            number = writer.add("input", name=node.name, channels=_input_channels(network, node.name))
        elif node.op == "call_module" and len(node.args) == 1 and not node.kwargs:
            number = writer.layer(target, *node.args)
        elif node.op in ("call_function", "call_method"):
            number = writer.function(target, node.args, node.kwargs)
        if number is None:
            raise UnsupportedError(f"the CPU engine does not run {target}")
        writer.numbers[node] = number
    program = {"signature": asdict(signature_of(network)), "nodes": writer.nodes[: writer.numbers[output.args[0]] + 1]}
    try:
        read_program(program, tensors_of(network))
    except InputError as error:
        raise UnsupportedError(str(error)) from error
    return program


def trace_views(network: Network) -> dict[str, dict[str, Any]]:
    """A program for each view, or one under the empty name if it has none; nothing if it must run on torch."""
    try:
        return {name: trace(network.view(name)) for name in network.views} or {"": trace(network)}
    except UnsupportedError:
        return {}


def tensors_of(network: Network) -> dict[str, np.ndarray]:
    return {name: tensor.cpu().contiguous().numpy() for name, tensor in network.state_dict().items()}
