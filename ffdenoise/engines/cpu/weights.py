"""A convolution made ready to run: its kernel chosen, and its weights in the order in which that reads them."""

from dataclasses import dataclass

import numpy as np

from ffdenoise.engines.cpu import winograd
from ffdenoise.engines.cpu.compiler import address_of
from ffdenoise.engines.cpu.convolution import Layer, direct
from ffdenoise.engines.cpu.forms import LINE, Form
from ffdenoise.engines.cpu.product import multiply, register_block
from ffdenoise.engines.program import Node

PLANE = 2304
"""The words that a block of tiles has at each position. All positions together fit a level 2 cache of 512 KB."""
DIRECT_BLOCKS = 4
THIN = 4
"""With no more inputs than this, Winograd's transforms cost more than they save."""
LEAST_FOR_INTEGERS = 32
"""With fewer inputs or outputs, rounding to integers costs more than it saves."""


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
    """(taps, panels, inputs / together, panel, together), from torch's (outputs, inputs, rows, columns)."""
    outputs, inputs = weight.shape[:2]
    return weight.reshape(outputs // panel, panel, inputs // together, together, -1).transpose(4, 0, 2, 1, 3)


def _transformed(panels: np.ndarray) -> np.ndarray:
    result = aligned(panels[0].size * winograd.POSITIONS).reshape(winograd.POSITIONS, -1)
    np.matmul(np.kron(winograd.FILTER, winograd.FILTER).astype(np.float32), panels.reshape(9, -1), out=result)
    return result.reshape(-1, *panels.shape[1:])


def _as_integers(panels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights, and what each position's and output's sums must be multiplied by, beside the inputs' norm."""
    squares = np.einsum("abcde,abcde->abde", panels, panels)
    norms = np.sqrt(squares[..., :1] + squares[..., 1:]).clip(winograd.LEAST_NORM)
    panels *= (winograd.NORM / norms)[:, :, None].repeat(2, 4)
    weights = aligned(panels.size // 2).view(np.int16).reshape(panels.shape)
    np.rint(panels, out=weights, casting="unsafe")
    return weights, _padded(norms / winograd.NORM**2, len(norms))


def prepare(form: Form, node: Node, weight: np.ndarray, bias: np.ndarray | None, *, coarse: bool) -> Prepared:
    """`coarse` allows integers."""
    inputs, outputs = weight.shape[1], form.padded(len(weight))
    rows, vectors = register_block(form, outputs)
    tiled = node.size == 3 and node.stride == 1 and inputs > THIN
    wide = min(inputs, len(weight)) >= LEAST_FOR_INTEGERS and inputs % form.lanes == 0
    integers = bool(coarse and tiled and wide and form.pairs)
    panels = _in_panels(_padded(weight, outputs), vectors * form.lanes, 1 + integers)
    scales = bias = aligned(outputs) if bias is None else _padded(bias, outputs)
    if tiled:
        widest = max(form.padded(inputs), outputs)
        plane = max(PLANE, rows * widest)
        block = plane // widest // rows * rows
        # With one line more, the planes do not all compete for the same sets of the cache.
        kernel = address_of(form, winograd.winograd, plane + LINE, integers)
        weights, scratch = _transformed(panels), winograd.scratch_words(plane + LINE, block)
        if integers:
            weights, scales = _as_integers(weights)
    else:
        kernel, block = address_of(form, direct), DIRECT_BLOCKS * rows
        weights, scratch = _padded(panels.swapaxes(0, 1), panels.shape[1]), block * (outputs + weight[0].size) + LINE
    arrays = weights, scales, bias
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
    )
    unit = winograd.TILE * node.dilation if tiled else 1
    return Prepared(kernel=kernel, layer=layer, rows=unit, scratch=scratch, arrays=arrays)
