"""RIDNet (Anwar, Barnes, Real Image Denoising with Feature Attention, ICCV 2019)."""

import re
from typing import Any, Literal

import torch
from torch import Tensor, nn

from ffdenoise.networks.base import Config, Network, Tensors, count_numbered
from ffdenoise.networks.layers import GlobalMean

REDUCTION = 16
RELEASE: dict[str, Any] = {"shrinkage": None, "long_skip": False, "short_skip": False, "mean_shift": True}
"""The options that give the network of the authors' `ridnet.pt`. The defaults give the paper's."""
_RELEASE_NAMES = {
    "head.body.": "head.",
    "r1.body1.": "near.",
    "r1.body2.": "far.",
    "r1.body3.": "merge.",
    "r2.body.": "residual.",
    "r3.body.": "enhanced.",
    "ca.c1.body.0.": "gate.1.",
    "ca.c2.body.0.": "gate.3.",
}


def _our_name(name: str) -> str:
    for theirs, ours in _RELEASE_NAMES.items():
        name = name.replace(theirs, ours)
    return re.sub(r"^b(\d+)\.", lambda block: f"blocks.{int(block[1]) - 1}.", name)


def _convolutions(inputs: int, width: int, dilations: tuple[int, ...]) -> nn.Sequential:
    """3x3 convolutions, each followed by a ReLU."""
    layers = nn.Sequential()
    for dilation in dilations:
        layers.extend([nn.Conv2d(inputs, width, 3, padding=dilation, dilation=dilation), nn.ReLU(inplace=True)])
    return layers


class EnhancementAttentionModule(nn.Module):
    """The paper's EAM: a merge-and-run unit, two residual blocks, and a gate for each feature."""

    def __init__(self, width: int, *, shrinkage: float | None, local_skip: bool, attention: bool) -> None:
        super().__init__()
        self._local_skip = local_skip
        self.near, self.far = _convolutions(width, width, (1, 2)), _convolutions(width, width, (3, 4))
        self.merge = _convolutions(2 * width, width, (1,))
        self.residual = _convolutions(width, width, (1,)).append(nn.Conv2d(width, width, 3, padding=1))
        self.enhanced = _convolutions(width, width, (1, 1)).append(nn.Conv2d(width, width, 1))
        self.gate = None
        if attention:
            squeezed = max(width // REDUCTION, 1)
            self.gate = nn.Sequential(
                GlobalMean(),
                nn.Conv2d(width, squeezed, 1),
                nn.ReLU() if shrinkage is None else nn.Softshrink(shrinkage),
                nn.Conv2d(squeezed, width, 1),
                nn.Sigmoid(),
            )

    def _join(self, skipped: Tensor, features: Tensor) -> Tensor:
        return skipped + features if self._local_skip else features

    def forward(self, features: Tensor) -> Tensor:
        features = self._join(features, self.merge(torch.cat([self.near(features), self.far(features)], 1)))
        for block in (self.residual, self.enhanced):
            features = torch.relu(self._join(features, block(features)))
        return features * self.gate(features) if self.gate else features


class RIDNet(Network):
    """Blind and at full size. The paper's ablations are `long_skip`, `short_skip`, `local_skip` and `attention`.

    `shrinkage` is the threshold of the gate's soft-shrinkage; None makes it a ReLU. With `mean_shift` it works on
    0..255, between two learnt colour transforms.
    """

    family = "ridnet"
    multiple = 1

    def __init__(
        self,
        num_input_channels: int,
        *,
        predicts: Literal["noise"] = "noise",
        width: int = 64,
        depth: int = 4,
        shrinkage: float | None = 0.01,
        long_skip: bool = True,
        short_skip: bool = True,
        local_skip: bool = True,
        attention: bool = True,
        mean_shift: bool = False,
    ) -> None:
        inner: dict[str, Any] = {"shrinkage": shrinkage, "local_skip": local_skip, "attention": attention}
        outer = {"long_skip": long_skip, "short_skip": short_skip, "mean_shift": mean_shift}
        super().__init__(num_input_channels, predicts=predicts, width=width, depth=depth, **inner, **outer)
        self.halo, self.pools = 2 + 12 * depth, attention
        self.head = _convolutions(self.channels, width, (1,))
        self.blocks = nn.ModuleList(EnhancementAttentionModule(width, **inner) for _ in range(depth))
        self.tail = nn.Conv2d(width, self.channels, 3, padding=1)
        for parameter in self.tail.parameters():
            nn.init.zeros_(parameter)
        if mean_shift:
            self.sub_mean, self.add_mean = (nn.Conv2d(self.channels, self.channels, 1) for _ in range(2))
            for shift, offset in ((self.sub_mean, -110), (self.add_mean, 0)):
                nn.init.dirac_(shift.weight)
                nn.init.constant_(shift.get_parameter("bias"), offset)

    @classmethod
    def recognise(cls, tensors: Tensors) -> tuple[Config, Tensors] | None:
        """Shapes do not show the skips: with the release's colour transforms they are its, and else the paper's."""
        tensors = {_our_name(name): tensor for name, tensor in tensors.items()}
        width, channels = tensors["head.0.weight"].shape[:2]
        config = {"num_input_channels": channels, "width": width, "depth": count_numbered(tensors, "blocks.")}
        config |= {"attention": "blocks.0.gate.1.weight" in tensors, **(RELEASE if "sub_mean.bias" in tensors else {})}
        return (config, tensors) if "blocks.0.merge.0.weight" in tensors else None

    def core(self, image: Tensor, sigma: Any) -> Tensor:
        shifted = self.config["mean_shift"]
        first = features = self.head(self.sub_mean(image * 255) if shifted else image)
        for block in self.blocks:
            features = features + block(features) if self.config["short_skip"] else block(features)
        correction = self.tail(first + features if self.config["long_skip"] else features)
        # The authors add their network's output to the image, so the noise is its negative.
        return self.add_mean(correction) * (-1 / 255) if shifted else correction * -1
