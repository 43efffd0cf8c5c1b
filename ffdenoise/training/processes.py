"""One process, or several started by torchrun."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import torch
from torch import distributed

from ffdenoise.errors import InputError


@dataclass(frozen=True)
class Processes:
    device: torch.device
    rank: int = 0
    count: int = 1

    def largest(self, *values: float) -> list[float]:
        """Each value's maximum over the processes. It goes through the host, so a GPU never waits for it."""
        if self.count == 1:
            return list(values)
        shared = torch.tensor(values, dtype=torch.float64)
        distributed.all_reduce(shared, distributed.ReduceOp.MAX)
        return shared.tolist()


@contextmanager
def join_processes(device: torch.device) -> Iterator[Processes]:
    with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            yield Processes(device)
            return
        if device.type == "mps":
            raise InputError("several processes cannot share the device mps: train without torchrun")
        # torch for Windows has no NCCL.
        nccl = device.type == "cuda" and distributed.is_nccl_available()
        distributed.init_process_group("cpu:gloo,cuda:nccl" if nccl else "gloo")
        try:
            yield Processes(device, distributed.get_rank(), distributed.get_world_size())
        finally:
            distributed.destroy_process_group()


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM in a list, so that the loop can finish its step and save."""
    received: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, lambda number, _: received.append(number)) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
