"""LFDSR (Guo, He, Cheng): a recursive Laplacian pyramid that denoises an image as it enlarges it."""

import copy
from typing import Any, Literal, NamedTuple, Self

import torch
from torch import Tensor, nn

from ffdenoise.networks.base import Config, Network, Tensors, count_numbered
from ffdenoise.networks.layers import ChannelPool, PreciseConv2d, ResidualBlock, upsamplefeatures

SLOPE = 0.2


class Level(NamedTuple):
    """One doubling: its input less the noise that it found, and its output."""

    denoised: Tensor
    enlarged: Tensor


def _convolution(inputs: int, outputs: int, *, gain: float = 1) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, 3, padding=1)
    with torch.no_grad():
        nn.init.kaiming_normal_(layer.weight, SLOPE).mul_(gain)
        layer.get_parameter("bias").zero_()
    return layer


class LFDSR(Network):
    """Blind. Every level has the same weights, so one network serves x2 and x4. Without `denoiser` it is LapSRN+."""

    family = "lfdsr"
    multiple = 1
    views = ("x2", "x4", "x2-denoised", "x4-denoised")

    def __init__(
        self,
        num_input_channels: int,
        *,
        predicts: Literal["enlarged"] = "enlarged",
        width: int = 64,
        depth: int = 3,
        denoiser: bool = True,
    ) -> None:
        super().__init__(num_input_channels, predicts=predicts, width=width, depth=depth, denoiser=denoiser)

        def blocks() -> nn.Sequential:
            return nn.Sequential(*(ResidualBlock(width, nn.LeakyReLU(SLOPE, inplace=True)) for _ in range(depth)))

        self.head = nn.Sequential(_convolution(self.channels, width), nn.LeakyReLU(SLOPE, inplace=True))
        if denoiser:
            self.denoising, self.noise = blocks(), _convolution(width, self.channels, gain=0)
            self.link = _convolution(width, width, gain=0.1)
            self.attention = nn.Sequential(ChannelPool(), _convolution(2, 1, gain=0.1), nn.Sigmoid())
        self.features = blocks().extend([_convolution(width, 4 * width), nn.LeakyReLU(SLOPE, inplace=True)])
        self.residual = _convolution(width, self.channels, gain=0)
        self.enlarge = PreciseConv2d(self.channels, 4 * self.channels, 3, padding=1, bias=False)
        with torch.no_grad():
            # As in LapSRN, the image's own path starts as bilinear interpolation.
            taps = torch.tensor([[0.25, 0.75, 0], [0, 0.75, 0.25]])
            phases = torch.einsum("ay,bx,oi->oabiyx", taps, taps, torch.eye(self.channels))
            self.enlarge.weight.copy_(phases.flatten(0, 2))
        self._select("x2")

    @classmethod
    def recognise(cls, tensors: Tensors) -> tuple[Config, Tensors] | None:
        channels, width = tensors["enlarge.weight"].shape[1], len(tensors["head.0.weight"])
        depth, denoiser = count_numbered(tensors, "features.") - 1, "noise.weight" in tensors
        return {"num_input_channels": channels, "width": width, "depth": depth, "denoiser": denoiser}, tensors

    def _select(self, view: str) -> None:
        self._levels, self._denoised = 1 if view.startswith("x2") else 2, view.endswith("denoised")
        self.scale = 2 ** (self._levels - self._denoised)
        reach = 4 * self.config["depth"] + 4
        self.halo = 1 + reach + (self._levels - 1) * reach // 2

    def view(self, name: str) -> Self:
        """`x2` and `x4` give the enlarged image; `x2-denoised` and `x4-denoised`, the last level's denoised input."""
        viewed = copy.copy(super().view(name))
        viewed._select(name)
        return viewed

    def pyramid(self, image: Tensor, levels: int) -> list[Level]:
        features, results = self.head(image), []
        for _ in range(levels):
            if self.config["denoiser"]:
                found = self.denoising(features)
                image = image - self.noise(found)
                features = features + self.link(found)
                features = features * self.attention(features)
            features = upsamplefeatures(self.features(features))
            results.append(Level(image, upsamplefeatures(self.enlarge(image)) + self.residual(features)))
            image = results[-1].enlarged
        return results

    def core(self, image: Tensor, sigma: Any) -> Tensor:
        last = self.pyramid(image, self._levels)[-1]
        return last.denoised if self._denoised else last.enlarged
