"""Running a lowered network on the CPU with ncnn's float32 Winograd kernels. It needs no torch."""

import copy
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import ncnn
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ffdenoise.cores import usable_cores
from ffdenoise.engines.backend import Signature, TileLimits

BAND_VALUES = 410_000
"""The size of a band's largest feature map."""
BAND_ROWS = 16
"""With fewer, copying the carried rows costs more than the cache saves."""
STRIP_WIDTHS, STRIP_PIXELS = (528, 1056), 1056 * 1400
BLENDED_VALUES = 13_200_000
"""The first feature map of all SCUNet's tiles in flight. Its other maps take twenty times that: 1.1 GB."""
BLENDED_TILE_PIXELS = 320**2, 520**2
PLAIN, PACKED = 0, 1
# Four zero bytes before a kernel say that it is float32.
_FORMS: dict[str, Callable[[np.ndarray], bytes]] = {
    "plain": lambda tensor: tensor.tobytes(),
    "kernel": lambda tensor: bytes(4) + tensor.tobytes(),
    "transposed": lambda tensor: bytes(4) + np.moveaxis(tensor, 0, -1).tobytes(),
    # A table by offset, (heads, 15, 15), as a bias by query and key, (heads, 8, 8, 8, 8).
    "positions": lambda tensor: sliding_window_view(tensor, (8, 8), (1, 2))[..., ::-1, ::-1].tobytes(),
}


class _Memory(threading.local):
    """Each thread reuses its own buffers. From a shared pool it would get ones that lie in another core's cache."""

    def __init__(self) -> None:
        self.blobs, self.workspace = ncnn.PoolAllocator(), ncnn.PoolAllocator()


_memory = _Memory()


class NcnnBackend:
    """One thread a tile, since whole tiles share out among cores better than the layers of one tile do."""

    def __init__(self, program: Mapping[str, Any], tensors: Mapping[str, np.ndarray], *, threads: int = 1) -> None:
        self.signature, self.workers = Signature(**program["signature"]), max(1, usable_cores() // threads)
        if self.signature.blends:
            # Where memory allows fewer tiles than there are cores, each tile gets several.
            self.workers = int(np.clip(BLENDED_VALUES / program["width"] / BLENDED_TILE_PIXELS[0], 1, self.workers))
            threads = usable_cores() // self.workers
        self._program, self.tensors, self._threads = program, tensors, threads
        self._bands, self._nets, self._loading = program.get("bands"), dict[str, Any](), threading.Lock()
        self._means: dict[str, np.ndarray] = {}

    def _net(self, form: str) -> Any:
        """Loaded on first use, since transforming the kernels takes longer than a thumbnail does."""
        with self._loading:
            if form not in self._nets:
                self._nets[form] = _load(self._program[form], self.tensors, self._threads, self._program["packed"])
            return self._nets[form]

    def tile_limits(self) -> TileLimits:
        if self._bands:
            width = int(np.clip(BAND_VALUES / self._bands["values_per_pixel"] / BAND_ROWS, *STRIP_WIDTHS))
            return TileLimits(pixels=STRIP_PIXELS // self.signature.scale**2, width=width)
        return TileLimits(
            pixels=int(np.clip(BLENDED_VALUES / self._program["width"] / self.workers, *BLENDED_TILE_PIXELS))
        )

    def with_means_of(self, sample: np.ndarray, weight: np.ndarray) -> Self:
        fixed, numbers = copy.copy(self), range(self._program["means"])
        with self._extractor("whole", {"image": sample, **{f"weight{n}": weight for n in numbers}}) as extractor:
            fixed._means = {f"mean{n}": np.array(_extract(extractor, f"found{n}", PLAIN)) for n in numbers}
        return fixed

    def predict(self, image: np.ndarray, *told: np.ndarray, coarse: bool = False) -> np.ndarray:
        names = ("maps", "spectrum") if self.signature.profiled else ("sigma",)
        told = tuple(np.broadcast_to(part, image.shape) if names == ("sigma",) else part for part in told)
        each = [dict(zip(("image", *names), parts, strict=False)) for parts in zip(image, *told, strict=True)]
        return np.stack([self._predict_one(inputs) for inputs in each])

    def _predict_one(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        image = inputs["image"]
        _, height, width = image.shape
        if self.signature.pools and not self._means:
            inputs |= {f"weight{number}": np.ones_like(image[:1]) for number in range(self._program["means"])}
        elif self._bands:
            unit = self._bands["unit"]
            step = unit * max(1, int(max(BAND_VALUES / self._bands["values_per_pixel"] / width, BAND_ROWS) / unit))
            if height > 2 * step + self._bands["lead"]:
                return self._stream(inputs, [0, *range(step + self._bands["lead"], height, step), height])
        with self._extractor("whole", inputs) as extractor:
            return np.array(_extract(extractor, "output", PLAIN))

    def _stream(self, inputs: dict[str, np.ndarray], edges: list[int]) -> np.ndarray:
        bands = []
        above: list[Any] = []
        for top, bottom in pairwise(edges):
            rows = {"maps": slice(top // 2, bottom // 2), "spectrum": slice(None)}
            band = {name: array[:, rows.get(name, slice(top, bottom))] for name, array in inputs.items()}
            with self._extractor("streamed", band) as extractor:
                above = self._feed_carries(extractor, above, last=bottom == edges[-1])
                bands.append(np.array(_extract(extractor, "output", PLAIN)))
        return np.concatenate(bands, axis=1)

    @contextmanager
    def _extractor(self, form: str, inputs: dict[str, np.ndarray]) -> Iterator[Any]:
        with self._net(form).create_extractor() as extractor:
            extractor.set_blob_allocator(_memory.blobs)
            extractor.set_workspace_allocator(_memory.workspace)
            for name, array in (inputs | self._means).items():
                # A Mat of an array owns nothing, and a layer that works in place would crash on it.
                contiguous = np.ascontiguousarray(array)
                extractor.input(name, ncnn.Mat(contiguous).clone(_memory.blobs))
            yield extractor

    def _feed_carries(self, extractor: Any, above: list[Any], *, last: bool) -> list[Any]:
        """Take a band through the carries that `streaming` describes, and return the rows that they keep."""
        kept, options = [], self._net("streamed").opt

        def padded(name: str, top: int, bottom: int) -> Any:
            rows = _extract(extractor, name, PACKED)
            return ncnn.copy_make_border(rows, top, bottom, 0, 0, ncnn.BorderType.BORDER_CONSTANT, 0, options)

        for n, padding in enumerate(self._program["bands"]["paddings"]):
            if above:
                extractor.input(f"above{n}", above[n])
            else:
                extractor.input(f"joined{n}", padded(f"rows{n}", padding, 0))
            if last:
                extractor.input(f"joined{n}" if padding else f"delayed{n}", padded(f"joined{n}", 0, padding))
            else:
                kept.append(_extract(extractor, f"kept{n}", PACKED))
        return kept


def _load(written: Mapping[str, Any], tensors: Mapping[str, np.ndarray], threads: int, packed: bool) -> Any:
    net = ncnn.Net()
    options = net.opt
    options.num_threads, options.use_vulkan_compute, options.use_packing_layout = threads, False, packed
    options.use_fp16_packed = options.use_fp16_storage = options.use_fp16_arithmetic = options.use_bf16_storage = False
    # Through a file, because ncnn keeps pointers into memory that it is handed.
    with tempfile.TemporaryDirectory() as folder:
        graph, weights = Path(folder, "graph"), Path(folder, "weights")
        graph.write_text(written["graph"])
        weights.write_bytes(b"".join(_FORMS[form](tensors[name]) for name, form in written["tensors"]))
        if net.load_param(str(graph)) or net.load_model(str(weights)):
            raise RuntimeError("ncnn could not load the network")
    return net


def _extract(extractor: Any, name: str, layout: int) -> Any:
    failure, blob = extractor.extract(name, layout)
    if failure:
        raise MemoryError(f"ncnn could not run the network (code {failure})")
    return blob
