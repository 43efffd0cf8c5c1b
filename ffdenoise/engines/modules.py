"""The back end for a torch module: our CPU engine where it can be traced, and torch for the rest."""

import copy
from contextlib import suppress

from torch import nn

from ffdenoise.checkpoints.building import check_finite
from ffdenoise.checkpoints.store import network_inside
from ffdenoise.engines.backend import Backend
from ffdenoise.engines.devices import torch_device
from ffdenoise.engines.torch_backend import TorchBackend
from ffdenoise.engines.tracing import UnsupportedError, tensors_of, trace
from ffdenoise.errors import InputError
from ffdenoise.networks import Network
from ffdenoise.networks.adapter import adapt


def network_backend(network: Network, *, device: str | None, view: str) -> Backend:
    network, place = network.folded(), torch_device(device)
    network = network.view(view) if view else network
    if place.type == "cpu":
        from ffdenoise.engines.cpu.backend import CpuBackend

        with suppress(UnsupportedError):
            return CpuBackend(trace(network), tensors_of(network))
    return TorchBackend(network, place)


def module_backend(module: object, *, channels: int, device: str | None, view: str) -> Backend:
    """For a caller's module, which is left as it is."""
    if not isinstance(module, nn.Module):
        raise InputError(f"a model is a name, a path or a torch module, not a {type(module).__name__}")
    if (inside := network_inside(module)) is None:
        network: Network = adapt(module, channels=channels, device=torch_device(device))
    else:
        network = copy.deepcopy(inside).float().eval()
        check_finite(network)
    return network_backend(network, device=device, view=view)
