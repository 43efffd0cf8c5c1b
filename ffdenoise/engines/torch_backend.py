"""Running a network in torch: folded and channels-last, on any device."""

import copy
import os
import threading
from dataclasses import fields

import numpy as np
import torch

from ffdenoise.engines.backend import Signature, TileLimits
from ffdenoise.errors import InputError
from ffdenoise.networks import Network
from ffdenoise.networks.layers import GlobalMean

BYTES_PER_PIXEL = {"ridnet": 4096, "scunet": 6144, "lfdsr": 1536}
"""Generous bounds, for each output pixel. The half-size families need under 1024, cuDNN's workspace included."""


def torch_device(name: str | torch.device | None) -> torch.device:
    """The named device; without a name, CUDA where there is one. Under torchrun, `cuda` is this rank's GPU."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        if device.type == "cuda" and device.index is None:
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"the device {name} is not available: {str(error).splitlines()[0]}") from error
    return device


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
    stream: torch.cuda.Stream | None = None

    def own(self, device: torch.device) -> torch.cuda.Stream | None:
        if device.type == "cuda" and self.stream is None:
            self.stream = torch.cuda.Stream(device)
            # The weights were copied on the default stream.
            self.stream.wait_stream(torch.cuda.default_stream(device))
        return self.stream


class TorchBackend:
    def __init__(self, network: Network, device: torch.device) -> None:
        self.signature, self._device = signature_of(network), device
        self._network = copy.deepcopy(network).folded().eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        cuda = device.type == "cuda"
        self.workers, self._turn, self._streams = 2 if cuda else 1, threading.Lock(), _Streams()
        # In half precision only a predicted noise is small enough to keep its error far below one level. The released
        # RIDNet's features, on 0..255, could overflow it.
        half = cuda and network.predicts == "noise" and not network.config.get("mean_shift")
        self._half = copy.deepcopy(self._network).half() if half else None

    def tile_limits(self) -> TileLimits:
        if self._device.type != "cuda":
            return TileLimits(pixels=(640 // self.signature.scale) ** 2)
        cached = torch.cuda.memory_reserved(self._device) - torch.cuda.memory_allocated(self._device)
        free = torch.cuda.mem_get_info(self._device)[0] + cached
        needed = self.workers * BYTES_PER_PIXEL.get(self._network.family, 1024)
        return TileLimits(pixels=min(free // needed, 4096 * 2048) // self.signature.scale**2)

    def with_means_of(self, sample: np.ndarray, weight: np.ndarray) -> "TorchBackend":
        network, weights = copy.deepcopy(self._network), torch.tensor(weight, device=self._device)
        for name, layer in list(network.named_modules()):
            if isinstance(layer, GlobalMean):
                network.set_submodule(name, _FirstMean(weights))
        with torch.no_grad():
            network(torch.tensor(sample, device=self._device)[None])
        return TorchBackend(network, self._device)

    def predict(self, image: np.ndarray, sigma: np.ndarray | None, *, coarse: bool = False) -> np.ndarray:
        network, dtype = (self._half, torch.float16) if coarse and self._half else (self._network, torch.float32)
        # On a stream of its own, this tile's copies overlap with the other thread's work.
        with torch.inference_mode(), torch.cuda.stream(self._streams.own(self._device)):
            arrays = [array for array in (image, sigma) if array is not None]
            inputs = [torch.tensor(array, device=self._device)[None].to(dtype) for array in arrays]
            # The flags are global, so threads take turns to queue their kernels. TF32 is no finer than half precision.
            with self._turn, torch.backends.cudnn.flags(enabled=True, allow_tf32=coarse):
                output = network(*inputs)[0]
            return output.float().cpu().numpy()
