"""Recording a training step as a CUDA graph. Python takes longer to launch its small kernels than a GPU to run them."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

WARM_UP = 3
"""Plain steps before recording, in which kernels are compiled and chosen and the optimisers make their state."""


class Replay:
    """Calls `update` on batches, which are named tuples of tensors. Each shape of batch gets its own graph."""

    def __init__(self, update: Callable[[Any], None], device: torch.device) -> None:
        self._update, self._stream = update, torch.cuda.Stream(device)
        self._seen: Counter[object] = Counter()
        self._inputs: dict[object, tuple[Tensor, ...]] = {}
        self._graphs: dict[object, torch.cuda.CUDAGraph] = {}

    def __call__(self, batch: tuple[Tensor, ...]) -> None:
        shapes = tuple(part.shape for part in batch)
        if shapes not in self._inputs:
            self._inputs[shapes] = type(batch)(*map(torch.empty_like, batch))
        inputs = self._inputs[shapes]
        for kept, part in zip(inputs, batch, strict=True):
            kept.copy_(part)
        self._seen[shapes] += 1
        if self._seen[shapes] <= WARM_UP:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._update(inputs)
            torch.cuda.current_stream().wait_stream(self._stream)
            return
        if shapes not in self._graphs:
            self._graphs[shapes] = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graphs[shapes], stream=self._stream, capture_error_mode="thread_local"):
                self._update(inputs)
        self._graphs[shapes].replay()
