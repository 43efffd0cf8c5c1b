"""Any torch module with the call shape of `load_model`, as a network that the back ends can run."""

import copy
import inspect
from typing import Any, Self

import torch
from torch import Tensor, nn

from ffdenoise.errors import InputError
from ffdenoise.networks.base import Network

UNKNOWN_HALO = 32
TRIAL_SIDE = 64


class Adapter(Network):
    """Holds a float32 copy, so that the caller's module keeps its mode, type and device.

    A module that has the attributes `halo` and `multiple` is tiled exactly; any other has its tiles faded together.
    """

    family = "module"

    def __init__(self, module: nn.Module, channels: int) -> None:
        super().__init__(channels, predicts="image")
        try:
            # Otherwise a TorchScript module's copied weights would stay in the graph of its own.
            with torch.no_grad():
                self.module = copy.deepcopy(module).float().eval()
        except (RuntimeError, TypeError) as error:
            raise InputError(f"{type(module).__name__} cannot be copied: {str(error).splitlines()[0]}") from error
        self.conditioned, self.blends = _takes_sigma(module), not hasattr(module, "halo")
        self.multiple = getattr(module, "multiple", 1)
        self.halo = -(-getattr(module, "halo", UNKNOWN_HALO) // self.multiple) * self.multiple

    def to(self, *arguments: Any, memory_format: object = None, **options: Any) -> Self:
        """Never channels-last, which breaks a module that calls `view` on its features."""
        return super().to(*arguments, **options)

    def core(self, image: Tensor, sigma: Any) -> Tensor:
        levels = []
        if self.conditioned:
            # Many modules take only one level an image, or only one map, so they get the least that says the same.
            for least in (sigma[:, :1, :1, :1], sigma[:, :1], sigma):
                if (least == sigma).all():
                    break
            levels = [least.contiguous()]
        try:
            output = self.module(image.contiguous(), *levels)
        except (torch.OutOfMemoryError, MemoryError):
            raise
        except Exception as error:  # It is the caller's code, which the chained error leads to.
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"{self._name} failed on an image of shape {tuple(image.shape)}: {cause}") from error
        if not torch.is_tensor(output) or output.shape != image.shape:
            raise InputError(f"{self._name} must return the clean image, as a tensor of the input's shape")
        if not output.isfinite().all():
            raise InputError(f"{self._name} returned values that are not finite")
        return output

    @property
    def _name(self) -> str:
        return type(self.module).__name__


def _takes_sigma(module: nn.Module) -> bool:
    while isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel) or hasattr(module, "_orig_mod"):
        module = next(module.children())
    try:
        inspect.signature(module.forward).bind("x", "sigma")
    except TypeError:
        return False
    except ValueError:  # TorchScript has a schema instead, which counts `self`.
        return len(module.forward.schema.arguments) > 2  # type: ignore[attr-defined]
    return True


def adapt(module: nn.Module, *, channels: int, device: torch.device) -> Adapter:
    """For `channels` if the module takes so many, and otherwise for the other of gray and colour. A trial tells."""
    adapter, failures = Adapter(module, channels).to(device), []
    for count in (channels, 1 if channels == 3 else 3):
        adapter.channels, image = count, torch.full((1, count, TRIAL_SIDE, TRIAL_SIDE), 0.5, device=device)
        try:
            with torch.no_grad():
                adapter(image, 0.1 if adapter.conditioned else None)
        except InputError as error:
            failures.append(error)
        else:
            return adapter
    raise failures[0]
