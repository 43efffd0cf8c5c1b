"""Running a program on the CPU."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from ffdenoise.cores import usable_cores
from ffdenoise.engines import locks
from ffdenoise.engines.backend import TileLimits
from ffdenoise.engines.cpu.forms import Form, host_forms, runs_here
from ffdenoise.engines.cpu.fusion import fuse
from ffdenoise.engines.cpu.schedule import Port, Schedule
from ffdenoise.engines.cpu.weights import Prepared, prepare
from ffdenoise.engines.program import Node, needed_for, read_program
from ffdenoise.errors import InputError

STRIP_WIDTH, STRIP_PIXELS = 1056, 1056 * 1400
"""The width bounds the rows that are alive at once, and the area the arrays around the engine."""
SCHEDULES = 32
Values = dict[Node, np.ndarray]


class _Network:
    """What is made once for a program and its tensors. It is made on first use, and shared by all threads."""

    def __init__(self, nodes: list[Node], tensors: Mapping[str, np.ndarray], form: Form) -> None:
        self.nodes, self._tensors, self._form = nodes, tensors, form
        # A first layer sees the image itself, in which a star can lie beside faint noise.
        self._deep: set[Node] = set()
        for node in nodes:
            if node.operation == "convolution" or self._deep.intersection(node.inputs):
                self._deep.add(node)
        self._prepared: dict[tuple[Any, ...], Prepared] = {}
        self._schedules: dict[tuple[Any, ...], Schedule] = {}

    def _convolution(self, node: Node, coarse: bool) -> Prepared:
        coarse = coarse and node.inputs[0] in self._deep and node.zoom > 0
        if (key := (node, coarse)) not in self._prepared:
            weight, bias = self._tensors[f"{node.name}.weight"], self._tensors.get(f"{node.name}.bias")
            self._prepared[key] = prepare(self._form, node, weight, bias, coarse=coarse)
        return self._prepared[key]

    def _schedule(
        self, nodes: list[Node], known: tuple[Port, ...], wanted: tuple[Port, ...], image: tuple[int, int], coarse: bool
    ) -> Schedule:
        with locks.preparing:
            schedule = self._schedules.pop(key := (known, wanted, image, coarse), None)
            if schedule is None:
                computed = set(nodes) - {port.node for port in known}
                convolutions = {
                    node: self._convolution(node, coarse) for node in computed if node.operation == "convolution"
                }
                schedule = Schedule(self._form, nodes, convolutions, known, wanted, image)
            self._schedules[key] = schedule
            if len(self._schedules) > SCHEDULES:
                del self._schedules[next(iter(self._schedules))]
            return schedule

    def compute(self, known: Values, wanted: Values, image: tuple[int, int], *, coarse: bool) -> None:
        """Fill the `wanted` arrays."""
        nodes = needed_for(wanted, self.nodes, known)
        given = {node: _checked(known[node], node, image) for node in nodes if node in known}
        inputs, outputs = (tuple(Port(node, array.strides) for node, array in side.items()) for side in (given, wanted))
        self._schedule(nodes, inputs, outputs, image, coarse).run([*given.values(), *wanted.values()])

    def through_means(
        self, known: Values, weight: np.ndarray | None, image: tuple[int, int], *, coarse: bool
    ) -> Values:
        """A global mean needs a whole map, so streaming stops at each, and keeps the maps that later nodes read."""
        for mean in self.nodes:
            if mean.operation != "global_mean" or mean in known:
                continue
            source = mean.inputs[0]
            before = set(needed_for([source], self.nodes, known))
            read = {part for node in self.nodes if node not in before for part in node.inputs}
            shapes = {node: (*node.sides(*image), node.channels) for node in self.nodes if node in before & read}
            kept = {node: np.empty(shapes[node], np.float32).transpose(2, 0, 1) for node in shapes if node not in known}
            if kept:
                self.compute(known, kept, image, coarse=coarse)
            known = known | kept
            values = known[source] if weight is None else known[source] * weight
            known[mean] = values.mean(1, keepdims=True).mean(2, np.float64, keepdims=True)
            alive = set(needed_for(self.nodes[-1:], self.nodes, known))
            known = {node: array for node, array in known.items() if node in alive or not node.zoom}
        return known


def _checked(array: np.ndarray, node: Node, image: tuple[int, int]) -> np.ndarray:
    """Kernels trust the shape and the type, and follow any strides."""
    shape = (node.channels, *node.sides(*image))
    try:
        return np.broadcast_to(np.require(array, np.float32, "A"), shape)
    except ValueError:
        raise InputError(f"the network's {node.name} must have the shape {shape}, not {array.shape}") from None


class CpuBackend:
    """One thread a tile, since whole tiles share out among cores better than the layers of one tile do."""

    def __init__(self, program: Mapping[str, Any], tensors: Mapping[str, np.ndarray], form: Form | None = None) -> None:
        self.signature, nodes = read_program(program, tensors)
        self.tensors, self.workers, self.form = tensors, usable_cores(), form or host_forms()[0]
        if not runs_here(self.form):
            raise InputError(f"this processor cannot run the {self.form.name} kernels")
        nodes = fuse(nodes)
        self._network = _Network(nodes, tensors, self.form)
        self._inputs, self._output = [node for node in nodes if node.operation == "input"], nodes[-1]
        self._fixed = {
            node: np.full((1, 1, 1), node.value, np.float32) for node in nodes if node.operation == "constant"
        }

    def tile_limits(self) -> TileLimits:
        return TileLimits(pixels=STRIP_PIXELS // self.signature.scale**2, width=STRIP_WIDTH // self.signature.scale)

    def with_means_of(self, sample: np.ndarray, weight: np.ndarray) -> Self:
        known = self._fixed | {self._inputs[0]: sample}
        found = self._network.through_means(known, weight, (sample.shape[1], sample.shape[2]), coarse=False)
        fixed = copy.copy(self)
        fixed._fixed = self._fixed | {node: mean for node, mean in found.items() if node.operation == "global_mean"}
        return fixed

    def predict(self, image: np.ndarray, *told: np.ndarray, coarse: bool = False) -> np.ndarray:
        # What an estimator gives is never rounded to 8 bits, and its features have no range.
        coarse, sides = coarse and self.signature.predicts != "level", (image.shape[2], image.shape[3])
        results = np.empty((len(image), self._output.channels, *self._output.sides(*sides)), np.float32)
        for number, result in enumerate(results):
            arrays = [_of_frame(array, number) for array in (image, *told)]
            known = self._fixed | dict(zip(self._inputs, arrays, strict=True))
            known = self._network.through_means(known, None, sides, coarse=coarse)
            self._network.compute(known, {self._output: result}, sides, coarse=coarse)
        return results


def _of_frame(array: np.ndarray, number: int) -> np.ndarray:
    return array if array.ndim < 4 else array[number if len(array) > 1 else 0]
