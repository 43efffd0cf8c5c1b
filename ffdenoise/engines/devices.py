"""Choosing a torch device that works."""

import logging
import os
from functools import cache

import torch

from ffdenoise.errors import InputError, first_line

log = logging.getLogger(__name__)

LEAST_FREE_BYTES = 2**29
"""Enough for the largest shipped model and its smallest tiles."""


def free_bytes(device: torch.device) -> int:
    """What this process could still allocate on a GPU."""
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def memory_format(device: torch.device) -> torch.memory_format:
    """Channels-last is faster, but MPS supports it only in part."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def _try_convolution(device: torch.device) -> None:
    """Allocating proves little: it succeeds on a card for which torch or cuDNN has no kernels."""
    ones = torch.ones(1, 1, 3, 3, device=device)
    torch.nn.functional.conv2d(ones, ones).item()


def _named_device(name: str | torch.device) -> torch.device:
    try:
        device = torch.device(name)
        if device.type == "cuda" and device.index is None:
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        _try_convolution(device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"the device {name} is not available: {first_line(error)}") from error
    return device


@cache
def _default_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    try:
        device = _named_device("cuda")
        if (free := free_bytes(device)) < LEAST_FREE_BYTES:
            raise InputError(f"the device {device} is full, with {free // 2**20} MB free")
    except InputError as error:
        # A rank that went to the CPU alone would leave the others waiting for it.
        if int(os.environ.get("WORLD_SIZE", 1)) > 1:
            raise
        log.warning("using the CPU, because %s", error)
        return torch.device("cpu")
    return device


def torch_device(name: str | torch.device | None) -> torch.device:
    """The named device; without a name, CUDA if it works and has room. Under torchrun, `cuda` is this rank's GPU."""
    return _named_device(name) if name else _default_device()
