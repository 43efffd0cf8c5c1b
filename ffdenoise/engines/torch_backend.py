"""Running a network in torch: folded and channels-last, on any device."""

import copy
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from operator import attrgetter

import numpy as np
import torch

from ffdenoise.engines.backend import Signature, TileLimits
from ffdenoise.engines.devices import free_bytes, memory_format
from ffdenoise.networks import Network
from ffdenoise.networks.layers import GlobalMean

BYTES_PER_PIXEL = {"ridnet": 4096, "scunet": 6144, "lfdsr": 1536}
"""Generous bounds, for each output pixel. The half-size families need under 1024, cuDNN's workspace included."""
TILE_PIXELS = {"scunet": 2048 * 1024}
"""CUDA's attention takes at most 65,535 windows of 8x8. This is half of that, since tiles are padded."""

_flags_lock = threading.Lock()


def signature_of(network: Network) -> Signature:
    return Signature(**{field.name: getattr(network, field.name) for field in fields(Signature)})


class _FirstMean(GlobalMean):
    """Gives, ever after, the weighted mean of the first features that it sees."""

    mean: torch.Tensor | None

    def __init__(self, weight: torch.Tensor) -> None:
        super().__init__()
        self._weight = weight
        self.register_buffer("mean", None)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        if self.mean is None:
            self.mean = super().forward(features * self._weight)
        return self.mean


class _Streams(threading.local):
    """One for each thread and GPU, shared by all back ends, since torch caches memory by stream."""

    def __init__(self) -> None:
        self._streams: dict[torch.device, torch.cuda.Stream] = {}

    def own(self, device: torch.device) -> torch.cuda.Stream:
        if device not in self._streams:
            self._streams[device] = torch.cuda.Stream(device)
        return self._streams[device]


_streams = _Streams()


@contextmanager
def _kernel_flags(*, coarse: bool) -> Iterator[None]:
    """Forbid TF32 unless the result is `coarse`, and time no kernels for a shape that may never come again.

    The flags belong to the process, so all back ends take turns. `cudnn.flags` raises once `fp32_precision` is set.
    """
    cudnn = torch.backends.cudnn
    with _flags_lock, ExitStack() as restore:
        restore.callback(setattr, cudnn, "benchmark", cudnn.benchmark)
        cudnn.benchmark = False
        # A setting shows its parent's until it is set itself. Parents go first, so that what inherited still does.
        settings = attrgetter("cudnn", "cudnn.conv", "cuda.matmul")(torch.backends)
        for setting in () if coarse else settings:
            if (previous := setting.fp32_precision) != "ieee":
                inherited = setting is cudnn and previous == torch.backends.fp32_precision  # type: ignore[attr-defined]
                restore.callback(setattr, setting, "fp32_precision", "none" if inherited else previous)
                setting.fp32_precision = "ieee"
        yield


@contextmanager
def _running_on(device: torch.device) -> Iterator[None]:
    with torch.no_grad(), ExitStack() as stack:
        if device.type == "cuda":
            # A new thread is on GPU 0 until it is told otherwise.
            stack.enter_context(torch.cuda.device(device))
            # On a stream of its own, this tile's copies overlap with the other thread's work.
            stack.enter_context(torch.cuda.stream(_streams.own(device)))
        try:
            yield
        except torch.OutOfMemoryError as error:
            raise MemoryError(f"the device {device} ran out of memory: free it, or use --device cpu") from error


class TorchBackend:
    def __init__(self, network: Network, device: torch.device) -> None:
        self.signature, self._device = signature_of(network), device
        self._network = copy.deepcopy(network).folded().eval().to(device, memory_format=memory_format(device))  # type: ignore[call-overload]
        cuda = device.type == "cuda"
        self.workers = 2 if cuda else 1
        # In half precision only a predicted noise is small enough to keep its error far below one level. The released
        # RIDNet's features, on 0..255, could overflow it, and a profiled network's input has no range at all.
        half = cuda and network.predicts == "noise" and not (network.config.get("mean_shift") or network.profiled)
        self.tensors = {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
        self._half = copy.deepcopy(self._network).half() if half else None
        if cuda:
            # Other streams will read the weights.
            torch.cuda.current_stream(device).synchronize()

    def tile_limits(self) -> TileLimits:
        pixels, family = 640**2, self._network.family
        if self._device.type in ("cuda", "mps"):
            needed = self.workers * BYTES_PER_PIXEL.get(family, 1024)
            pixels = min(free_bytes(self._device) // needed, TILE_PIXELS.get(family, 4096 * 2048))
        return TileLimits(pixels=pixels // self.signature.scale**2, batches=self._device.type != "cpu")

    def with_means_of(self, sample: np.ndarray, weight: np.ndarray) -> "TorchBackend":
        with _running_on(self._device):
            network, weights = copy.deepcopy(self._network), torch.tensor(weight, device=self._device)
            for name, layer in list(network.named_modules()):
                if isinstance(layer, GlobalMean):
                    network.set_submodule(name, _FirstMean(weights))
            with _kernel_flags(coarse=False):
                network(torch.tensor(sample, device=self._device)[None])
            return TorchBackend(network, self._device)

    def predict(self, image: np.ndarray, *told: np.ndarray, coarse: bool = False) -> np.ndarray:
        network, dtype = (self._half, torch.float16) if coarse and self._half else (self._network, torch.float32)
        with _running_on(self._device), torch.inference_mode():
            inputs = [torch.tensor(array, device=self._device).to(dtype) for array in (image, *told)]
            with _kernel_flags(coarse=coarse):
                output = network.stage()(*inputs)
            return output.float().cpu().numpy()
