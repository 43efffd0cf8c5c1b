"""BFFDNet's noise estimator (Yu, Yi, Xu, Lin, Computer Engineering 46(12), 2020), with a local head added."""

import copy
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from ffdenoise.networks.base import Config, Network, Tensors
from ffdenoise.networks.layers import downsample, upsamplefeatures

CORRECTOR_RANGE = 100 / 255
"""The corrector's input and output are mapped from 0..this to -1..1."""


class BFFDNet(Network):
    """The paper's SCNN, which separates the noise, and its corrector, which takes that noise's deviation to sigma.

    One deviation for a whole image cannot allow for clipping, texture or a level that varies. So a small head also
    reads the SCNN's features, and `forward` gives for each 8x8 cell: C log sigmas, the log of their standard error,
    and the logit that the noise is white.
    """

    family = "bffdnet"
    multiple = 8
    stride = 8
    halo = 24

    def __init__(self, num_input_channels: int, *, predicts: str = "level", batch_norm: bool = True, width: int = 64):
        super().__init__(num_input_channels, predicts=predicts, batch_norm=batch_norm, width=width)
        parts = 4 * self.channels
        self.first = nn.Conv2d(parts, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 3, padding=1)
        self.normalisation = nn.BatchNorm2d(width) if batch_norm else nn.Identity()
        self.third = nn.Conv2d(width, parts, 3, padding=1)
        self.corrector = nn.Sequential(nn.Linear(1, 6), nn.Tanh(), nn.Linear(6, 6), nn.Tanh(), nn.Linear(6, 1))
        self.head = nn.Sequential(
            nn.Conv2d(width + 2 * parts, 48, 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(48, 48, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(48, 48, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(48, self.channels + 2, 1),
        )
        with torch.no_grad():
            # Filters that ignore the mean see faint noise from the first step.
            self.first.weight.sub_(self.first.weight.mean((1, 2, 3), keepdim=True)).mul_(4)
            for parameter in (self.first.bias, self.third.weight, self.third.bias):
                nn.init.zeros_(parameter)  # type: ignore[arg-type]
            self.head.get_parameter("6.bias")[: self.channels] = -3

    @classmethod
    def recognise(cls, tensors: Tensors) -> tuple[Config, Tensors] | None:
        width, parts = tensors["first.weight"].shape[:2]
        config = {"num_input_channels": parts // 4, "batch_norm": "normalisation.weight" in tensors, "width": width}
        return (config, tensors) if "corrector.0.weight" in tensors else None

    def separate(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """The SCNN's noise, at full size, and the head's cells."""
        parts = downsample(image)
        features = torch.relu(self.normalisation(self.second(torch.relu(self.first(parts)))))
        noise = self.third(features)
        # On a log scale a change of noise level is a shift, which the head follows equally well at every level.
        sizes = [torch.log(functional.avg_pool2d(values, 4) + 1e-4) for values in (features, torch.abs(noise))]
        return upsamplefeatures(noise), self.head(torch.cat([*sizes, functional.avg_pool2d(parts, 4)], 1))

    def core(self, image: Tensor, sigma: Any) -> Tensor:
        return self.separate(image)[1]

    def correct(self, deviation: Tensor) -> Tensor:
        """The paper's estimate from the standard deviations, (N,), of the separated noise. Both are on 0..1."""
        return (self.corrector(2 * deviation[:, None] / CORRECTOR_RANGE - 1)[:, 0] + 1) * CORRECTOR_RANGE / 2

    def folded(self) -> Self:
        merged = copy.deepcopy(self).eval()
        if isinstance(merged.normalisation, nn.BatchNorm2d):
            merged.second = nn.utils.fuse_conv_bn_eval(merged.second, merged.normalisation)
            merged.normalisation, merged.config["batch_norm"] = nn.Identity(), False
        return merged
