"""A convolution made ready to run: its kernel chosen, and its weights in the order in which that reads them."""

from dataclasses import dataclass

import numpy as np

from ffdenoise.engines.cpu import winograd
from ffdenoise.engines.cpu.compiler import address_of
from ffdenoise.engines.cpu.convolution import Layer, direct
from ffdenoise.engines.cpu.forms import LINE, Form
from ffdenoise.engines.cpu.product import LEAST_NORM, MOST_INTEGER_INPUTS, NORM, multiply, register_block, spare_words
from ffdenoise.engines.program import Node

DIRECT_BLOCKS = 4
THIN = 4
"""With no more inputs than this, Winograd's transforms cost more than they save."""
LEAST_FOR_INTEGERS = 32
"""With fewer inputs or outputs, rounding to integers costs more than it saves."""
_FILTER = np.kron(winograd.FILTER, winograd.FILTER).astype(np.float32)


@dataclass(frozen=True, kw_only=True, eq=False)
class Prepared:
    kernel: int
    layer: Layer
    rows: int
    """Its bands must start on multiples of this."""
    scratch: int
    arrays: tuple[np.ndarray, ...]
    """What `layer` points into."""


def aligned(words: int) -> np.ndarray:
    """Zeros that start on a cache line."""
    room = np.zeros(words + LINE, np.float32)
    return room[-room.ctypes.data // 4 % LINE :][:words]


def _padded(array: np.ndarray, length: int) -> np.ndarray:
    result = aligned(length * array[0].size).reshape(length, *array.shape[1:])
    result[: len(array)] = array
    return result


def _in_panels(weight: np.ndarray, panel: int, together: int) -> np.ndarray:
    """(matrices, panels, words, panel, together), from (outputs, inputs, matrices). So many inputs share a word."""
    outputs, inputs = weight.shape[:2]
    return weight.reshape(outputs // panel, panel, together, inputs // together, -1).transpose(4, 0, 3, 1, 2)


def _transformed(panels: np.ndarray) -> np.ndarray:
    result = aligned(panels[0].size * winograd.POSITIONS).reshape(winograd.POSITIONS, -1)
    np.matmul(_FILTER, panels.reshape(_FILTER.shape[1], -1), out=result)
    return result.reshape(-1, *panels.shape[1:])


def _as_integers(panels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights, and what each output's sums must be multiplied by, beside their inputs' norm."""
    pairs = panels.reshape(*panels.shape[:3], -1)
    squares, largest = np.einsum("abcd,abcd->abd", pairs, pairs), np.abs(pairs).max(2)
    bounds = np.sqrt(squares[..., ::2] + squares[..., 1::2]) / 2, largest[..., ::2], largest[..., 1::2]
    units = np.maximum.reduce(bounds).clip(LEAST_NORM) / NORM
    pairs *= (1 / units).repeat(2, 2)[:, :, None]
    weights = aligned(pairs.size // 2).view(np.int16).reshape(pairs.shape)
    np.rint(pairs, out=weights, casting="unsafe")
    return weights, _padded(units / NORM, len(units))


def is_tiled(convolution: Node) -> bool:
    """Whether Winograd's kernel runs it."""
    return convolution.size == 3 and convolution.stride == 1 and convolution.inputs[0].channels > THIN


def prepare(form: Form, node: Node, weight: np.ndarray, bias: np.ndarray | None, *, coarse: bool) -> Prepared:
    """`coarse` allows integers."""
    bias = np.zeros(len(weight), np.float32) if bias is None else bias
    if node.by_corner:
        weight, bias = (np.concatenate([array[corner::4] for corner in range(4)]) for array in (weight, bias))
    inputs, outputs = weight.shape[1], form.padded(len(weight))
    rows, vectors = register_block(form, outputs)
    tiled = is_tiled(node)
    matrices = weight.reshape(-1, inputs, 9) if tiled else weight.transpose(0, 2, 3, 1).reshape(len(weight), -1, 1)
    depth = matrices.shape[1]
    fits = min(depth, node.channels) >= LEAST_FOR_INTEGERS and depth <= MOST_INTEGER_INPUTS and depth % form.lanes == 0
    integers = bool(coarse and form.pairs and fits)
    panels = _in_panels(_padded(matrices, outputs), vectors * form.lanes, 1 + integers)
    if tiled:
        widest = max(form.padded(inputs), outputs)
        plane = max(form.plane, rows * widest)
        block = plane // widest // rows * rows
        # With one line more, the planes do not all compete for the same sets of the cache.
        kernel, scratch = address_of(form, winograd.winograd, plane + LINE), winograd.scratch_words(plane + LINE)
        weights = _transformed(panels)
    else:
        kernel, block = address_of(form, direct), DIRECT_BLOCKS * rows
        weights, scratch = _padded(panels, 1), block * (outputs + depth)
    weights, scales = _as_integers(weights) if integers else (weights, aligned(1))
    bias = _padded(bias, outputs)
    layer = Layer(
        multiply=address_of(form, multiply, rows, vectors, integers),
        weights=weights.ctypes.data,
        scales=scales.ctypes.data,
        bias=bias.ctypes.data,
        slope=node.value,
        inputs=inputs,
        outputs=outputs,
        block=block,
        size=node.size,
        stride=node.stride,
        padding=node.padding,
        dilation=node.dilation,
        depth=depth,
        words=weights[0].nbytes // 4,
    )
    unit, scratch = winograd.TILE * node.dilation if tiled else 1, scratch + spare_words(block)
    return Prepared(kernel=kernel, layer=layer, rows=unit, scratch=scratch, arrays=(weights, scales, bias))
