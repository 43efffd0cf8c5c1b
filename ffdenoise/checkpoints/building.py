"""From a checkpoint's content to a network that is known to work. Nothing in the content is trusted."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ffdenoise.errors import InputError
from ffdenoise.networks import Network, family_names, find_family
from ffdenoise.networks.base import Config, Tensors

_WRAPPERS = re.compile(r"^((module|_orig_mod|network)\.)+")
_FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn, torch.eye, torch.arange)
SPARE_VALUES = 2**23
"""Room for what a constructor makes and a checkpoint does not keep, such as masks."""
LAYER_VALUES = 2**10
"""What a tensor costs beside its values, which bounds a deep stack of tiny layers too."""
GRAY = 0.5
LARGEST_OUTPUT = 1e6
"""Far beyond even an untrained network. One flipped bit of an exponent gives about 1e36."""


def build_network(checkpoint: dict[str, Any], *, name: object = "the checkpoint") -> Network:
    """The network in evaluation mode, from a checkpoint of ours, a plain state_dict, or the authors' tensors."""
    tensors = checkpoint.get("state_dict", checkpoint)
    named = isinstance(tensors, dict) and all(isinstance(key, str) and torch.is_tensor(tensors[key]) for key in tensors)
    try:
        network = (_described(checkpoint, tensors) or _recognised(tensors)) if named else None
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    if network is None:
        raise InputError(f"{name} is not a network that ffdenoise knows: FFDNet, SCUNet, RIDNet or one of its own")
    return network


def check_finite(network: Network) -> None:
    for key, tensor in network.state_dict().items():
        if not tensor.isfinite().all():
            raise InputError(f"the weights are damaged: {key} is not finite")


def _described(checkpoint: dict[str, Any], tensors: Tensors) -> Network | None:
    """By the checkpoint's own description, or by the one that a network leaves in the metadata of its state_dict."""
    for module, description in [("", checkpoint), *getattr(tensors, "_metadata", {}).items()]:
        if "family" in description:
            prefix = f"{module}." if module else ""
            inner = {key.removeprefix(prefix): tensor for key, tensor in tensors.items()}
            return _load(find_family(str(description["family"])), description.get("config", {}), inner)[0]
    return None


def _recognised(tensors: Tensors) -> Network | None:
    tensors = {_WRAPPERS.sub("", key): tensor for key, tensor in tensors.items()}
    for family in map(find_family, family_names()):
        found = None
        with suppress(LookupError, TypeError, ValueError):
            found = family.recognise(tensors)
        if found:
            config, renamed = found
            network, output = _load(family, config, renamed)
            # Shapes cannot tell noise from image, but a trained network can: flat gray gives either nothing or gray.
            other, level = {"noise": ("image", GRAY), "image": ("noise", 0)}.get(network.predicts, (None, 0))
            if other and (output - level).abs().mean() < GRAY / 50:
                return _load(family, config | {"predicts": other}, renamed)[0]
            return network
    return None


class _Budget(TorchFunctionMode):
    """Stops a constructor before it allocates much more than the file holds, whatever its configuration asks for.

    Building on the meta device would not bound a depth of millions, and not every constructor runs there.
    """

    def __init__(self, tensors: Tensors) -> None:
        super().__init__()
        # A view can claim any number of values, so its storage is what counts.
        stored = sum(min(tensor.numel(), tensor.untyped_storage().nbytes()) for tensor in tensors.values())
        self._left = 2 * (stored + LAYER_VALUES * len(tensors)) + SPARE_VALUES

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _FACTORIES and "out" not in kwargs:
            self._left -= func(*args, **kwargs | {"device": "meta"}).numel() + LAYER_VALUES
            if self._left < 0:
                raise InputError("its configuration asks for far more weights than it holds")
        return func(*args, **kwargs)


def _load(family: type[Network], config: Config, tensors: Tensors) -> tuple[Network, Tensor]:
    """The network, and its output for flat gray."""
    # Constructors draw their starting weights, and loading must not move the caller's generator.
    with torch.random.fork_rng(devices=[]):
        try:
            with _Budget(tensors):
                network = family(**config)
            network.load_state_dict(tensors)
            with torch.no_grad():
                gray = torch.full((1, network.channels, 32, 32), GRAY)
                output = network.eval()(gray, 0.05 if network.conditioned else None)
        except Exception as error:  # A wrong configuration fails in a constructor with almost any type of error.
            raise InputError(f"it does not fit {family.family}: {' '.join(str(error).split())[:200]}") from error
    check_finite(network)
    if not (output.abs() < LARGEST_OUTPUT).all():
        raise InputError(f"the weights are damaged: a gray image gives {output.abs().max():.3g}")
    return network, output
