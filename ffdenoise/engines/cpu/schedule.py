"""All the calls that take an image of one size through a network, laid out so that one native call makes them."""

import ctypes
import threading
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ffdenoise.engines.cpu.bands import place_rows, progress
from ffdenoise.engines.cpu.compiler import address_of
from ffdenoise.engines.cpu.forms import LINE, Form
from ffdenoise.engines.cpu.records import View, pack, run_calls
from ffdenoise.engines.cpu.steps import DOUBLING, Step, convolving, moving, steps_for
from ffdenoise.engines.cpu.weights import Prepared, aligned
from ffdenoise.engines.program import Node

_RUN = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
BORDERS = 3
"""The columns beside a map's own, and the rows: zeros before, zeros after, and one to write the overhang to."""


class Port(NamedTuple):
    """A node whose values come from, or go to, a CxHxW array with these strides in bytes."""

    node: Node
    strides: tuple[int, ...]


class _Memory(threading.local):
    """Each thread keeps its own, since fresh pages cost more than clearing used ones."""

    def __init__(self) -> None:
        self._words = aligned(0)

    def zeros(self, count: int) -> np.ndarray:
        if len(self._words) < count:
            self._words = aligned(count)
        else:
            self._words[:count] = 0
        return self._words


_memory = _Memory()


class Schedule:
    """Computes the `wanted` nodes from the `known` ones. `nodes` are all that this takes, in order."""

    def __init__(
        self,
        form: Form,
        nodes: Sequence[Node],
        convolutions: Mapping[Node, Prepared],
        known: Sequence[Port],
        wanted: Sequence[Port],
        image: tuple[int, int],
    ) -> None:
        self._form, self._image, self._convolutions = form, image, convolutions
        stores = [Node(operation="store", inputs=(port.node,), zoom=port.node.zoom) for port in wanted]
        sources = {node: node.inputs for node in [*nodes, *stores]} | {port.node: () for port in known}
        units = {node: 1 + (node.operation in DOUBLING) for node in sources}
        units |= {node: prepared.rows for node, prepared in convolutions.items()}
        done = progress(sources, units, image)

        self._words = max((prepared.scratch for prepared in convolutions.values()), default=0)
        views = self._lay_out_maps(nodes, sources, done)
        self._ports: list[slice] = []
        steps = {}
        for port in known:
            steps[port.node] = [self._moving(port.node, self._open(port), views[port.node])]
        for port, store in zip(wanted, stores, strict=True):
            steps[store] = [self._moving(port.node, views[port.node], self._open(port))]
        for node in nodes:
            if node not in steps:
                steps[node] = self._steps(node, [views[source] for source in node.inputs], views[node])
        for node in sources:
            if node.operation in DOUBLING and sources[node]:
                done[node] //= 2
        self._list_calls([(step, done[node]) for node in sources for step in steps[node]])
        self._run = _RUN(address_of(form, run_calls))

    def _take(self, words: int) -> int:
        """The offset of so many more words of a run's memory."""
        start = self._words + -self._words % LINE
        self._words = start + words
        return start

    def _kind(self, node: Node) -> tuple[int, int]:
        return node.sides(*self._image)[1], self._form.padded(node.channels)

    def _new_row(self, node: Node) -> int:
        width, pixel = self._kind(node)
        return self._take((width + BORDERS) * pixel)

    def _lay_out_maps(
        self, nodes: Sequence[Node], sources: Mapping[Node, tuple[Node, ...]], done: Mapping[Node, np.ndarray]
    ) -> dict[Node, View]:
        kinds = {node: self._kind(node) for node in nodes}
        longest = max((width + BORDERS) * pixel for width, pixel in kinds.values())
        zeros, overhang = self._take(longest), self._take(longest)
        table, views = list[int](), {}
        for node, rows in place_rows(sources, done, kinds, self._new_row).items():
            pixel, spatial = kinds[node][1], int(bool(node.zoom))
            views[node] = View(len(table) + 1, spatial, spatial * pixel, offset=pixel)
            table += [zeros, *rows, zeros, overhang]
        self._table = 4 * np.array(table, np.int64)
        return views

    def _open(self, port: Port) -> View:
        """Its rows follow the maps' in the table."""
        first = self._ports[-1].stop if self._ports else len(self._table)
        self._ports.append(slice(first, first + port.node.sides(*self._image)[0]))
        return View(first, 1, port.strides[2] // 4, port.strides[0] // 4)

    def _moving(self, node: Node, source: View, target: View) -> Step:
        return moving(self._form, source, target, node.sides(*self._image)[1], node.channels)

    def _steps(self, node: Node, sources: list[View], target: View) -> list[Step]:
        if node not in self._convolutions:
            return steps_for(self._form, node, sources, target, self._image)
        addend = sources[1] if len(sources) > 1 else View(first=0, row=0, pixel=0)
        return [convolving(self._convolutions[node], sources[0], addend, target, node.inputs[0].sides(*self._image))]

    def _list_calls(self, steps: list[tuple[Step, np.ndarray]]) -> None:
        """Band by band, each step that has rows to do."""
        records = [pack(step.record) for step, _ in steps]
        self._records = np.frombuffer(b"".join(records), np.int64).copy()
        addresses = np.array(list(accumulate(map(len, records), initial=self._records.ctypes.data)))
        kernels, edges = np.array([step.kernel for step, _ in steps]), np.array([rows for _, rows in steps]).T
        band, number = np.nonzero(np.diff(edges, axis=0))
        self._calls = np.stack([kernels[number], addresses[number], edges[band, number], edges[band + 1, number]], 1)

    def run(self, arrays: Sequence[np.ndarray]) -> None:
        """On the arrays of the known ports and then of the wanted ones. It does not hold the GIL."""
        memory = _memory.zeros(self._words).ctypes.data
        outside = [array.ctypes.data + array.strides[1] * np.arange(array.shape[1]) for array in arrays]
        table = np.concatenate([self._table + memory, *outside])
        self._run(self._calls.ctypes.data, len(self._calls), table.ctypes.data, memory)
