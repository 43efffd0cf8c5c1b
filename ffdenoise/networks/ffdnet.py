"""FFDNet (Zhang, Zuo, Zhang, IEEE TIP 27(9), 2018), with the input layout of Tassano, Delon and Veit (IPOL 9, 2019)."""

import copy
import math
import re
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn

from ffdenoise.networks.base import Config, Network, Tensors
from ffdenoise.networks.layers import concatenate_input_noise_map, start_near_identity, upsamplefeatures

# It branches on shapes, so a traced graph keeps it as one step.
torch.fx.wrap("concatenate_input_noise_map")

_IPOL_LAYERS = r"(module\.)?intermediate_dncnn\.itermediate_dncnn\."


def _rename_ipol(network: nn.Module | None, tensors: Tensors, prefix: str, *_: Any) -> None:
    """In place, as a hook of `load_state_dict`, which then also works through `DataParallel`, as IPOL's scripts do."""
    for name in list(tensors):
        if match := re.match(re.escape(prefix) + _IPOL_LAYERS, name):
            tensors[f"{prefix}layers.{name[match.end() :]}"] = tensors.pop(name)


class FFDNet(Network):
    """A plain stack of 3x3 convolutions on the four half-size sub-images and a noise map.

    Gray has 15 layers, 64 wide; colour has 12 layers, 96 wide. With `batch_norm` the middle layers are normalised and
    no convolution has a bias. Without it, which is the form that merging BatchNorm gives, all have one.
    `orthogonal` starts from the paper's weights instead of IPOL's. `load_state_dict` also takes IPOL's names.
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
        orthogonal: bool = False,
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
        if orthogonal:
            self._initialise_orthogonally()
        else:
            self._initialise(batch_norm)
        self.register_load_state_dict_pre_hook(_rename_ipol)

    @classmethod
    def recognise(cls, tensors: Tensors) -> tuple[Config, Tensors] | None:
        """Ours, IPOL's and KAIR's."""
        kair = "model.0.weight" in tensors
        tensors = {re.sub(r"^model\.", "layers.", name): tensor for name, tensor in tensors.items()}
        _rename_ipol(None, tensors, "")
        first = tensors["layers.0.weight"]
        channels = (first.shape[1] - 1) // 4 if kair else first.shape[1] // 5
        if first.ndim != 4 or channels == 0 or first.shape[1] != (4 * channels + 1 if kair else 5 * channels):
            return None
        if kair:
            # KAIR has one map, last. Sharing its weights among our C leading maps gives it their mean.
            maps = first[:, -1:].expand(-1, channels, -1, -1) / channels
            tensors["layers.0.weight"] = torch.cat([maps, first[:, :-1]], dim=1)
        return {
            "num_input_channels": channels,
            "predicts": "image" if kair else "noise",
            "batch_norm": not kair and "layers.0.bias" not in tensors,
            "width": len(first),
            "depth": sum(tensor.ndim == 4 for tensor in tensors.values()),
        }, tensors

    def core(self, image: Tensor, sigma: Any) -> Tensor:
        return upsamplefeatures(self.layers(concatenate_input_noise_map(image, sigma)))

    def _initialise_orthogonally(self) -> None:
        for layer in self.layers:
            if isinstance(layer, nn.Conv2d):
                nn.init.orthogonal_(layer.weight)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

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
