"""What every network family has in common, and the calling conventions for denoising and enlarging."""

from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from ffdenoise.errors import InputError
from ffdenoise.networks.layers import broadcastable_sigma

Tensors = dict[str, Tensor]
Config = dict[str, Any]


def _describe_state(network: "Network", state: Tensors, prefix: str, metadata: dict[str, Any]) -> None:
    """`torch.save` keeps a state_dict's metadata, so the options that shapes do not show survive without a new key."""
    metadata.update(family=network.family, config=dict(network.config))


def count_numbered(tensors: Tensors, prefix: str) -> int:
    """How many layers with tensors lie directly under `prefix`, which ends in a dot."""
    return len({name.removeprefix(prefix).partition(".")[0] for name in tensors if name.startswith(prefix)})


class Network(nn.Module):
    """A family defines `core`, which may assume sides that are multiples of `multiple`; `forward` takes any size."""

    family: ClassVar[str]
    conditioned = False
    """Whether it takes a noise level."""
    multiple = 2
    mirrors = False
    """Whether it pads with a mirror image. Several repeats of a noisy last row are streaks, which it would keep."""
    stride: ClassVar[int] = 1
    """How many input pixels lie behind one output value, each way."""
    scale = 1
    """How many output pixels each input pixel becomes, each way."""
    views: ClassVar[tuple[str, ...]] = ()
    """The names of its outputs, where it has several. It starts as the first."""
    halo: int
    """How far, in pixels, an input can affect an output. A multiple of `multiple`."""
    blends = False
    """Whether it reaches past its halo, so that tiles must be faded into each other."""
    pools = False
    """Whether it has `GlobalMean` layers."""
    profiled: ClassVar[bool] = False
    """Whether it measures a noise profile and is told it, as `ProfiledNet` does."""

    def __init__(self, num_input_channels: int, *, predicts: str, **options: Any) -> None:
        super().__init__()
        self.channels = num_input_channels
        self.predicts = predicts
        self.config = {"num_input_channels": num_input_channels, "predicts": predicts, **options}
        """The constructor's arguments, which a checkpoint records."""
        self.register_state_dict_post_hook(_describe_state)

    @classmethod
    def recognise(cls, tensors: Tensors) -> tuple[Config, Tensors] | None:
        """The constructor's arguments that bare `tensors` imply, and the tensors under this family's names.

        None, or a failed look-up of a name or an axis, means that they are not this family's.
        """
        return None

    def core(self, image: Tensor, sigma: Any) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor, noise_sigma: Any = None) -> Tensor:
        """What `predicts` names, for the NCHW image `x`. Pixels and the noise level are on 0..1."""
        if x.ndim != 4 or x.shape[1] != self.channels:
            raise InputError(f"this model takes images of shape (N, {self.channels}, H, W), not {tuple(x.shape)}")
        if self.conditioned == (noise_sigma is None):
            raise InputError(f"this model {'needs a' if self.conditioned else 'is blind and takes no'} sigma")
        if self.conditioned:
            noise_sigma = broadcastable_sigma(noise_sigma, x)
            if noise_sigma.shape[2:] != (1, 1):
                noise_sigma = self._pad(noise_sigma.expand(-1, -1, *x.shape[2:]))
        height, width = ((side * self.scale + self.stride - 1) // self.stride for side in x.shape[2:])
        return self.core(self._pad(x), noise_sigma).narrow(2, 0, height).narrow(3, 0, width)

    def _pad(self, image: Tensor) -> Tensor:
        rows, columns = ((self.multiple - side % self.multiple) % self.multiple for side in image.shape[2:])
        if not torch.compiler.is_exporting() and rows == columns == 0:
            return image
        if not self.mirrors:
            return functional.pad(image, (0, columns, 0, rows), mode="replicate")
        for axis in (2, 3):
            side = image.shape[axis]
            # As a plain product, the padded side keeps the exporter's symbolic shapes simple.
            index = torch.arange((side + self.multiple - 1) // self.multiple * self.multiple, device=image.device)
            index = index - index // (2 * side) * (2 * side)
            image = image.index_select(axis, torch.minimum(index, 2 * side - 1 - index))
        return image

    def stage(self) -> nn.Module:
        """What an engine runs. Its sides are multiples, and it takes only the inputs that it uses."""
        return _ConditionedCore(self) if self.conditioned else _Core(self)

    def view(self, name: str) -> Self:
        """A network that shares these weights and gives the named output."""
        if name not in self.views:
            raise InputError(f"a {self.family} model has no output {name}")
        return self

    def folded(self) -> Self:
        """The same function in evaluation mode, with BatchNorm merged into the convolutions where that is possible."""
        return self


class _Core(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> Tensor:
        return self.network.core(image, None)


class _ConditionedCore(_Core):
    def forward(self, image: Tensor, sigma: Tensor) -> Tensor:  # type: ignore[override]
        return self.network.core(image, sigma)


def _run_blind(network: Network, x: Tensor) -> Tensor:
    """A blind colour network sees a gray image as R = G = B."""
    if network.channels == 3 and x.ndim == 4 and x.shape[1] == 1:
        return network(x.expand(-1, 3, -1, -1)).mean(1, keepdim=True)
    return network(x)


class Denoiser(nn.Module):
    """`net(x, sigma)` is the unclamped clean estimate, whatever the network inside predicts. NCHW on 0..1.

    A blind network ignores `sigma`, so that any model can stand in for any other.
    """

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor, sigma: Any = None) -> Tensor:
        output = (self.network(x, sigma) if self.network.conditioned else _run_blind(self.network, x)).to(x.dtype)
        return x - output if self.network.predicts == "noise" else output


class Upscaler(nn.Module):
    """`net(x, scale)` is the unclamped clean estimate at 2 or 4 times the size. NCHW on 0..1."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor, scale: int = 2) -> Tensor:
        return _run_blind(self.network.view(f"x{scale}"), x)
