"""FFDNet (Zhang, Zuo, Zhang, IEEE TIP 27(9), 2018), with the input layout of Tassano, Delon and Veit (IPOL 9, 2019)."""

import copy
import math
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn

from ffdenoise.networks.base import Network
from ffdenoise.networks.layers import concatenate_input_noise_map, start_near_identity, upsamplefeatures

# It branches on shapes, so a traced graph keeps it as one step.
torch.fx.wrap("concatenate_input_noise_map")


class FFDNet(Network):
    """A plain stack of 3x3 convolutions on the four half-size sub-images and a noise map.

    Gray has 15 layers, 64 wide; colour has 12 layers, 96 wide. With `batch_norm` the middle layers are normalised and
    no convolution has a bias. Without it, which is the form that merging BatchNorm gives, all have one.
    """

    family = "ffdnet"
    conditioned = True

    def __init__(
        self,
        num_input_channels: int,
        *,
        batch_norm: bool = True,
        predicts: Literal["noise", "image"] = "noise",
        width: int | None = None,
        depth: int | None = None,
    ) -> None:
        width = width or (64 if num_input_channels == 1 else 96)
        depth = depth or (15 if num_input_channels == 1 else 12)
        super().__init__(num_input_channels, predicts=predicts, batch_norm=batch_norm, width=width, depth=depth)
        self.halo = 2 * depth

        def convolution(inputs: int, outputs: int) -> nn.Conv2d:
            return nn.Conv2d(inputs, outputs, 3, padding=1, bias=not batch_norm)

        self.layers = nn.Sequential(convolution(5 * self.channels, width), nn.ReLU(inplace=True))
        for _ in range(depth - 2):
            normalisation = [nn.BatchNorm2d(width)] if batch_norm else []
            self.layers.extend([convolution(width, width), *normalisation, nn.ReLU(inplace=True)])
        self.layers.append(convolution(width, 4 * self.channels))
        self._initialise(batch_norm)

    def core(self, image: Tensor, sigma: Any) -> Tensor:
        return upsamplefeatures(self.layers(concatenate_input_noise_map(image, sigma)))

    @torch.no_grad()
    def _initialise(self, batch_norm: bool) -> None:
        convolutions = [layer for layer in self.layers if isinstance(layer, nn.Conv2d)]
        for layer in self.layers:
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)
                if layer.bias is not None:
                    layer.bias.zero_()
            elif isinstance(layer, nn.BatchNorm2d):
                # IPOL's start, kept as its code runs: a small scale of random sign, whatever the width.
                layer.weight.normal_(std=math.sqrt(2 / (9 * 64))).clamp_(-0.025, 0.025)
        if not batch_norm:
            for layer in convolutions[1:-1]:
                start_near_identity(layer)
            convolutions[-1].weight.zero_()

    @torch.no_grad()
    def folded(self) -> Self:
        merged = copy.deepcopy(self).eval()
        layers: list[Any] = []
        for layer in merged.layers:
            if isinstance(layer, nn.BatchNorm2d):
                layers[-1] = nn.utils.fuse_conv_bn_eval(layers[-1], layer)
                continue
            if isinstance(layer, nn.Conv2d) and layer.bias is None:
                layer.bias = nn.Parameter(layer.weight.new_zeros(layer.out_channels))
            layers.append(layer)
        merged.layers = nn.Sequential(*layers)
        merged.config["batch_norm"] = False
        return merged
