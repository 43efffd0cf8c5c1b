"""Each shipped network on one core of the CPU engine, beside the most multiply-adds that the core can do."""

import argparse
import ctypes
import timeit
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.timing import print_table
from ffdenoise.checkpoints.store import load_network
from ffdenoise.engines.cpu.backend import CpuBackend
from ffdenoise.engines.cpu.compiler import address_of
from ffdenoise.engines.cpu.forms import Form, host_forms
from ffdenoise.engines.cpu.ir import POINTER, Code
from ffdenoise.engines.cpu.product import add_product
from ffdenoise.engines.cpu.weights import aligned, is_tiled
from ffdenoise.engines.cpu.winograd import POSITIONS, TILE
from ffdenoise.engines.program import Node, read_program
from ffdenoise.engines.tracing import tensors_of, trace

MODELS = ("ffdnet-gray", "ffdnet-color", "fast-gray", "fast-color", "real", "ridnet", "lfdsr")
SIDE = 512
SUMS, TURNS = 12, 1_000_000


def _spin(code: Code, integers: bool) -> None:
    (memory,) = code.parameters(POINTER)
    kind, factor = code.words if integers else code.floats, memory.load()
    sums = [(memory + n * code.lanes).load(kind) for n in range(SUMS)]
    with code.loop(0, TURNS, carried=sums):
        # A neighbouring sum is the other factor, so that no product can be lifted out of the loop.
        others = [total.cast("bitcast", code.floats) for total in sums[1:] + sums[:1]]
        sums[:] = [add_product(other, factor, total) for other, total in zip(others, sums, strict=True)]
    for n, total in enumerate(sums):
        (memory + n * code.lanes).store(total)


def peak_rate(form: Form, *, integers: bool) -> float:
    """Multiply-adds a second, in a loop of nothing else, on registers."""
    spin, memory = (
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address_of(form, _spin, integers)),
        aligned(SUMS * form.lanes),
    )
    seconds = min(timeit.repeat(partial(spin, memory.ctypes.data), number=1, repeat=20))
    return SUMS * TURNS * form.lanes * (1 + integers) / seconds


def multiply_adds(nodes: list[Node]) -> float:
    """Those that are left after Winograd's saving. His transforms do not count."""
    layers = [node for node in nodes if node.operation == "convolution"]
    taps = [POSITIONS / TILE**2 if is_tiled(node) else node.size**2 for node in layers]
    return sum(
        count * node.channels * node.inputs[0].channels * (SIDE * node.zoom) ** 2
        for count, node in zip(taps, layers, strict=True)
    )


def rows(form: Form) -> Iterator[list[str]]:
    peaks = {coarse: peak_rate(form, integers=coarse) for coarse in (False, True)[: 1 + bool(form.pairs)]}
    yield ["Peak, a second", "", *(cell for peak in peaks.values() for cell in (f"{peak / 1e9:.0f} G", ""))]
    for name in MODELS:
        network = load_network(name).folded()
        program, tensors = trace(network), tensors_of(network)
        backend, nodes = CpuBackend(program, tensors, form), read_program(program, tensors)[1]
        shapes = [(1, node.channels, *node.sides(SIDE, SIDE)) for node in nodes if node.operation == "input"]
        arrays = [np.random.default_rng(0).random(shape, np.float32) + 0.1 for shape in shapes]
        if network.pools:
            backend = backend.with_means_of(arrays[0][0, :, :64, :64], np.ones((1, 64, 64), np.float32))
        work, cells = multiply_adds(nodes), []
        for coarse, peak in peaks.items():
            seconds = min(timeit.repeat(partial(backend.predict, *arrays, coarse=coarse), number=1, repeat=4))
            cells += [f"{1000 * seconds:.0f}", f"{work / seconds / peak:.0%}"]
        yield [f"`{name}`", f"{work / 1e9:.1f}", *cells]


def main() -> None:
    forms = {form.name: form for form in host_forms()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--forms", nargs="+", choices=forms, default=list(forms)[:1])
    for form in map(forms.__getitem__, parser.parse_args().forms):
        header = [f"{form.name}, {SIDE}x{SIDE}", "G multiply-adds", "Float32, ms", "Of the peak"]
        print_table(header + ["Integers, ms", "Of the peak"] * bool(form.pairs), rows(form))


if __name__ == "__main__":
    main()
