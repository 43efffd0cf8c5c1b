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
from ffdenoise.inference.backend import Signature, TileLimits

BAND_VALUES = 410_000
"""The size of a band's largest feature map."""
BAND_ROWS = 16
"""With fewer, copying the carried rows costs more than the cache saves."""
STRIP_WIDTHS, STRIP_PIXELS = (528, 1056), 1056 * 1400
PIXELS_IN_FLIGHT = 540_000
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
        self._net, self._bands, self._mean_count = ncnn.Net(), program["bands"], program["means"]
        self._means: dict[str, np.ndarray] = {}
        options = self._net.opt
        options.num_threads, options.use_vulkan_compute = threads, False
        options.use_fp16_packed = options.use_fp16_storage = options.use_fp16_arithmetic = False
        options.use_bf16_storage, options.use_packing_layout = False, program["packed"]
        # Through a file, because ncnn keeps pointers into memory that it is handed.
        with tempfile.TemporaryDirectory() as folder:
            graph, weights = Path(folder, "graph"), Path(folder, "weights")
            graph.write_text(program["graph"])
            weights.write_bytes(b"".join(_FORMS[form](tensors[name]) for name, form in program["tensors"]))
            if self._net.load_param(str(graph)) or self._net.load_model(str(weights)):
                raise RuntimeError("ncnn could not load the network")

    def tile_limits(self) -> TileLimits:
        if self._bands:
            width = int(np.clip(BAND_VALUES / self._bands["values_per_pixel"] / BAND_ROWS, *STRIP_WIDTHS))
            return TileLimits(pixels=STRIP_PIXELS // self.signature.scale**2, width=width)
        return TileLimits(pixels=int(np.clip(PIXELS_IN_FLIGHT // self.workers, 400**2, 520**2)))

    def with_means_of(self, sample: np.ndarray, weight: np.ndarray) -> Self:
        fixed = copy.copy(self)
        with self._extractor(
            {"image": sample, **{f"weight{number}": weight for number in range(self._mean_count)}}
        ) as extractor:
            self._feed_carries(extractor, [], last=True)
            fixed._means = {
                f"mean{number}": np.array(_extract(extractor, f"found{number}", PLAIN))
                for number in range(self._mean_count)
            }
        return fixed

    def predict(self, image: np.ndarray, sigma: np.ndarray | None, *, coarse: bool = False) -> np.ndarray:
        inputs = {"image": image} if sigma is None else {"image": image, "sigma": np.broadcast_to(sigma, image.shape)}
        _, height, width = image.shape
        edges = [0, height]
        if self.signature.pools and not self._means:
            inputs |= {f"weight{number}": np.ones_like(image[:1]) for number in range(self._mean_count)}
        elif self._bands:
            unit = self._bands["unit"]
            step = unit * max(1, int(max(BAND_VALUES / self._bands["values_per_pixel"] / width, BAND_ROWS) / unit))
            edges[1:1] = range(step + self._bands["lead"], height, step)
        bands = []
        above: list[Any] = []
        for top, bottom in pairwise(edges):
            with self._extractor({name: array[:, top:bottom] for name, array in inputs.items()}) as extractor:
                above = self._feed_carries(extractor, above, last=bottom == height)
                bands.append(np.array(_extract(extractor, "output", PLAIN)))
        return np.concatenate(bands, axis=1)

    @contextmanager
    def _extractor(self, inputs: dict[str, np.ndarray]) -> Iterator[Any]:
        with self._net.create_extractor() as extractor:
            extractor.set_blob_allocator(_memory.blobs)
            extractor.set_workspace_allocator(_memory.workspace)
            for name, array in (inputs | self._means).items():
                # A Mat of an array owns nothing, and a layer that works in place would crash on it.
                contiguous = np.ascontiguousarray(array)
                extractor.input(name, ncnn.Mat(contiguous).clone(_memory.blobs))
            yield extractor

    def _feed_carries(self, extractor: Any, above: list[Any], *, last: bool) -> list[Any]:
        """Take a band through the carries that `streaming` describes, and return the rows that they keep."""
        kept = []
        for number, padding in enumerate(self._bands["paddings"] if self._bands else []):
            if above:
                extractor.input(f"above{number}", above[number])
            if last or not above:
                rows = _extract(extractor, f"joined{number}" if above else f"rows{number}", PACKED)
                border = 0 if above else padding, padding * last, 0, 0, ncnn.BorderType.BORDER_CONSTANT, 0
                rows = ncnn.copy_make_border(rows, *border, self._net.opt)
                extractor.input(f"delayed{number}" if last and not padding else f"joined{number}", rows)
            if not last:
                kept.append(_extract(extractor, f"kept{number}", PACKED))
        return kept


def _extract(extractor: Any, name: str, layout: int) -> Any:
    failure, blob = extractor.extract(name, layout)
    if failure:
        raise MemoryError(f"ncnn could not run the network (code {failure})")
    return blob
