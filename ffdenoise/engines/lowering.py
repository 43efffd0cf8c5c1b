"""Deriving ncnn's text graph from a torch module, so that no network is written twice."""

import operator
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import fx, nn
from torch.nn import functional

from ffdenoise.engines.graph import Layer, as_text, crop, in_order
from ffdenoise.engines.streaming import stream
from ffdenoise.engines.torch_backend import signature_of
from ffdenoise.engines.windows import attend, from_tokens, to_tokens
from ffdenoise.networks import Network
from ffdenoise.networks.layers import ChannelMean, ChannelPool, GlobalMean, LocalMean, concatenate_input_noise_map
from ffdenoise.networks.scunet import WindowAttention, from_windows, to_windows

_UNARY: dict[Any, tuple[str, str, float]] = {
    functional.pixel_unshuffle: ("Reorg", "0=2", 0.5),
    functional.pixel_shuffle: ("PixelShuffle", "0=2", 2),
    torch.abs: ("UnaryOp", "0=0", 1),
    torch.log: ("UnaryOp", "0=8", 1),
    torch.tanh: ("TanH", "", 1),
    functional.interpolate: ("Interp", "0=1 1=2.0 2=2.0", 2),
    nn.GELU: ("GELU", "", 1),
    nn.Sigmoid: ("Sigmoid", "", 1),
}
_BINARY = {operator.add: 0, operator.sub: 1, operator.mul: 2, operator.truediv: 3}


class _Tracer(fx.Tracer):
    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        own = nn.Conv2d | ChannelPool | ChannelMean | LocalMean | GlobalMean | WindowAttention
        return isinstance(m, own) or super().is_leaf_module(m, module_qualified_name)


def lower(network: Network, *, streamed: bool = True) -> dict[str, Any]:
    """The plain-data program of a folded network: its signature, and its graph for whole tiles and for bands."""
    core = network.stage()
    names = {module: name for name, module in network.named_modules()}
    layers: dict[fx.Node, Any] = {}
    for node in _Tracer().trace(core).nodes:
        arguments: Any = fx.node.map_arg(node.args, layers.get)
        if node.op == "placeholder":
            layers[node] = Layer("Input", [], name=node.name, zoom={"maps": 0.5, "spectrum": 0}.get(node.name, 1))
        elif node.op == "output":
            output = Layer("Split", [arguments[0]], name="output")
        else:
            target = core.get_submodule(node.target) if node.op == "call_module" else node.target
            layers[node] = _lower_call(node, target, names.get(target, ""), arguments)
    # A global mean can be fed as `mean{n}`; or it is taken under `weight{n}`, and can be read as `found{n}`.
    found = []
    for number, layer in enumerate(layer for layer in in_order([output]) if layer.name == "mean"):
        layer.name, layer.inputs[0].inputs[1].name = f"mean{number}", f"weight{number}"
        found.append(Layer("Split", [layer], name=f"found{number}"))
    whole = in_order([*found, output])
    program = {
        "signature": asdict(signature_of(network)),
        "whole": _written(whole),
        "means": len(found),
        "width": next(layer.channels for layer in whole if layer.channels),
        # Packing and unpacking at each change between maps and tokens would take most of the time.
        "packed": all(layer.kind != "SDPA" for layer in whole),
    }
    # An estimator sees only small samples.
    if streamed and not network.blends and network.predicts != "level":
        rewritten, bands = stream(output)
        program |= {"streamed": _written(rewritten), "bands": bands}
    return program


def _written(layers: list[Layer]) -> dict[str, Any]:
    return {"graph": as_text(layers), "tensors": [list(tensor) for layer in layers for tensor in layer.tensors]}


def lower_views(network: Network) -> dict[str, dict[str, Any]]:
    """A program for each of the network's views; its only one, under the empty name, if it has none."""
    return {name: lower(network.view(name)) for name in network.views} or {"": lower(network)}


def tensors_of(network: Network) -> dict[str, np.ndarray]:
    return {name: tensor.cpu().contiguous().numpy() for name, tensor in network.state_dict().items()}


def _average(source: Layer, size: int) -> Layer:
    return Layer("Pooling", [source], f"0=1 1={size} 2={size} 5=1", zoom=1 / size)


def _unary(target: Any, source: Layer) -> Layer:
    kind, options, zoom = _UNARY[target]
    return Layer(kind, [source], options, zoom=zoom)


def _convolution(module: nn.Conv2d, name: str, source: Layer) -> Layer:
    size, dilation, stride, padding = (
        int(pair[0]) for pair in (module.kernel_size, module.dilation, module.stride, module.padding)
    )
    tensors = [(f"{name}.weight", "kernel")] + [(f"{name}.bias", "plain")] * (module.bias is not None)
    values = (module.out_channels, size, dilation, stride, padding, len(tensors) - 1, module.weight.numel())
    options = " ".join(f"{key}={value}" for key, value in enumerate(values))
    return Layer(
        "Convolution", [source], options, tensors=tensors, padding=padding, zoom=1 / stride, channels=values[0]
    )


def _rectifier(node: fx.Node, source: Layer, slope: float) -> Layer:
    if source.kind != "Convolution" or len(node.all_input_nodes[0].users) > 1:
        return Layer("ReLU", [source], f"0={slope:e}")
    source.options += f" 9=2 -23310=1,{slope:e}" if slope else " 9=1"
    return source


def _lower_call(node: fx.Node, target: Any, name: str, arguments: tuple[Any, ...]) -> Layer:
    source = arguments[0]
    if isinstance(target, nn.Conv2d):
        return _convolution(target, name, source)
    if isinstance(target, nn.ConvTranspose2d):
        # With a stride as long as the kernel, it is a 1x1 convolution and a pixel shuffle.
        options = f"0={4 * target.out_channels} 1=1 6={target.weight.numel()}"
        spread = Layer("Convolution", [source], options, tensors=[(f"{name}.weight", "transposed")])
        return _unary(functional.pixel_shuffle, spread)
    if isinstance(target, nn.Linear):
        options = f"3=1 5=1 6=1 8={target.out_features} 9={target.in_features} 10=4"
        return Layer("Gemm", [source], options, tensors=[(f"{name}.weight", "kernel"), (f"{name}.bias", "kernel")])
    if isinstance(target, nn.LayerNorm):
        tensors = [(f"{name}.weight", "plain"), (f"{name}.bias", "plain")]
        return Layer("LayerNorm", [source], f"0={target.normalized_shape[0]} 1={target.eps:e}", tensors=tensors)
    if isinstance(target, WindowAttention):
        return attend(target, name, *arguments)
    if target is to_windows:
        return to_tokens(*arguments)
    if target is from_windows:
        return from_tokens(*arguments)
    if target is torch.narrow:
        return crop(source, arguments[1] - 1, arguments[2], arguments[2] + arguments[3])
    if isinstance(target, nn.ReLU | nn.LeakyReLU) or target is torch.relu:
        return _rectifier(node, source, getattr(target, "negative_slope", 0))
    if isinstance(target, nn.Identity) or target == "float":
        return source
    if isinstance(target, nn.Softshrink):
        return Layer("Shrink", [source], f"0={target.lambd:e} 1={target.lambd:e}")
    if isinstance(target, GlobalMean):
        weighted = Layer("BinaryOp", [source, Layer("Input", [])], "0=2", zoom=0)
        return Layer("Reshape", [Layer("Pooling", [weighted], "0=1 4=1", name="mean")], "0=1 1=1 2=-1")
    if isinstance(target, LocalMean):
        ones = Layer("BinaryOp", [Layer("BinaryOp", [source], "0=2 1=1 2=0.0")], "0=0 1=1 2=1.0")
        options = f"0=1 1={target.side} 2=1 3={target.side // 2} 14={target.side // 2} 5=1 6=1"
        sums = [Layer("Pooling", [values], options, padding=target.side // 2) for values in (source, ones)]
        return Layer("BinaryOp", sums, "0=3")
    if isinstance(target, ChannelMean):
        return Layer("Reduction", [source], "0=3 1=0 -23303=1,0 4=1 5=1")
    if isinstance(target, ChannelPool):
        return Layer("Concat", [Layer("Reduction", [source], f"0={kind} 1=0 -23303=1,0 4=1 5=1") for kind in (4, 3)])
    if (kind := type(target) if isinstance(target, nn.Module) else target) in _UNARY:
        return _unary(kind, source)
    if target is concatenate_input_noise_map:
        return Layer("Concat", [_average(arguments[1], 2), _unary(functional.pixel_unshuffle, source)])
    if target is functional.avg_pool2d:
        return _average(*arguments)
    if target is torch.cat:
        return Layer("Concat", list(source))
    if target in _BINARY:
        if isinstance(arguments[1], Layer):
            return Layer("BinaryOp", list(arguments), f"0={_BINARY[target]}")
        return Layer("BinaryOp", [source], f"0={_BINARY[target]} 1=1 2={arguments[1]:.8e}")
    raise NotImplementedError(f"no ncnn layer for {target}")
