"""Light U-Nets on FFDNet's half-size sub-images: the networks of the `real` and `fast` models."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, cast

import torch
from torch import Tensor, nn

from ffdenoise.networks.base import Config, Network, Tensors, count_numbered
from ffdenoise.networks.layers import (
    ResidualBlock,
    concatenate_input_noise_map,
    downsample,
    start_near_identity,
    upsamplefeatures,
)

torch.fx.wrap("concatenate_input_noise_map")


class PlainBlock(nn.Sequential):
    """Two convolutions with a ReLU each. With no addition, streaming need not copy or keep its input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        for _ in range(2):
            self.extend([start_near_identity(nn.Conv2d(width, width, 3, padding=1)), nn.ReLU(inplace=True)])


class Level(nn.Module):
    """Blocks, a detour through the coarser levels, and as many blocks again. The coarsest level is blocks alone."""

    def __init__(self, widths: Sequence[int], blocks: Sequence[int], block: type[nn.Module]) -> None:
        super().__init__()
        self.before = nn.Sequential(*(block(widths[0]) for _ in range(blocks[0])))
        self.coarser = None
        if len(widths) > 1:
            self.coarser = nn.Sequential(
                nn.Conv2d(widths[0], widths[1], 2, stride=2),
                Level(widths[1:], blocks[1:], block),
                nn.Conv2d(widths[1], 4 * widths[0], 1),
            )
            self.after = nn.Sequential(*(block(widths[0]) for _ in range(blocks[0])))

    def forward(self, features: Tensor) -> Tensor:
        features = self.before(features)
        if self.coarser is None:
            return features
        return self.after(features + upsamplefeatures(self.coarser(features)))

    def reach(self, margin: int) -> int:
        """The margin of input, in this level's cells, that a given margin of output depends on."""
        blocks = 2 * len(self.before)
        if self.coarser is None:
            return margin + blocks
        return 2 * cast(Level, self.coarser[1]).reach(math.ceil((margin + blocks) / 2)) + blocks


class LightUNet(Network):
    """By default, levels at a half, a quarter and an eighth of the size, since camera noise reaches far."""

    family = "unet"
    mirrors = True
    block: ClassVar[type[nn.Module]] = ResidualBlock

    def __init__(
        self,
        num_input_channels: int,
        *,
        predicts: Literal["noise", "image"] = "noise",
        widths: Sequence[int] = (48, 80, 128),
        blocks: Sequence[int] = (1, 2, 1),
    ) -> None:
        super().__init__(num_input_channels, predicts=predicts, widths=list(widths), blocks=list(blocks))
        self.head = nn.Conv2d((4 + self.conditioned) * self.channels, widths[0], 3, padding=1)
        self.body = Level(widths, blocks, self.block)
        self.tail = nn.Conv2d(widths[0], 4 * self.channels, 3, padding=1)
        self.multiple = max(8, 2 ** len(widths))
        self.halo = math.ceil(2 * (self.body.reach(1) + 1) / self.multiple) * self.multiple
        nn.init.kaiming_normal_(self.head.weight)
        for parameter in self.tail.parameters():
            nn.init.zeros_(parameter)

    @classmethod
    def recognise(cls, tensors: Tensors) -> tuple[Config, Tensors] | None:
        channels, level = len(tensors["tail.weight"]) // 4, "body."
        width, inputs = tensors["head.weight"].shape[:2]
        widths, blocks = [width], [count_numbered(tensors, "body.before.")]
        while (down := tensors.get(f"{level}coarser.0.weight")) is not None:
            level += "coarser.1."
            widths.append(len(down))
            blocks.append(count_numbered(tensors, f"{level}before."))
        config = {"num_input_channels": channels, "widths": widths, "blocks": blocks}
        return (config, tensors) if any(blocks) and inputs == (4 + cls.conditioned) * channels else None

    def core(self, image: Tensor, sigma: Any) -> Tensor:
        parts = concatenate_input_noise_map(image, sigma) if self.conditioned else downsample(image)
        return upsamplefeatures(self.tail(self.body(self.head(parts))))


class FastNet(LightUNet):
    """Takes FFDNet's input, noise map included. Most of its layers lie on a coarser level, where they are cheap."""

    family = "fast"
    conditioned = True
    block = PlainBlock
