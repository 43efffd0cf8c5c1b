"""The back end for a torch module: ncnn where it can be lowered, and torch for the rest."""

import copy
from collections.abc import Callable
from typing import Any

from torch import fx, nn

from ffdenoise.checkpoints.building import check_finite
from ffdenoise.checkpoints.store import network_inside
from ffdenoise.engines.backend import Backend
from ffdenoise.engines.devices import torch_device
from ffdenoise.engines.lowering import lower, tensors_of
from ffdenoise.engines.ncnn_backend import NcnnBackend
from ffdenoise.engines.torch_backend import TorchBackend
from ffdenoise.errors import InputError
from ffdenoise.networks import FAMILIES, Network
from ffdenoise.networks.adapter import adapt


def try_lowering(lowering: Callable[[Network], dict[str, Any]], network: Network) -> dict[str, Any] | None:
    """Only our own families are tried: lowering ignores options that none of them uses, such as a padding mode."""
    if type(network) not in FAMILIES.values():
        return None
    try:
        return lowering(network)
    except (NotImplementedError, fx.proxy.TraceError):
        return None


def network_backend(network: Network, *, device: str | None, view: str) -> Backend:
    network, place = network.folded(), torch_device(device)
    network = network.view(view) if view else network
    program = try_lowering(lower, network) if place.type == "cpu" else None
    return NcnnBackend(program, tensors_of(network)) if program else TorchBackend(network, place)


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
