"""SCUNet (Zhang et al., Practical Blind Image Denoising via Swin-Conv-UNet and Data Synthesis, 2023)."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from ffdenoise.errors import InputError
from ffdenoise.networks.base import Config, Network, Tensors

WINDOW = 8
SHIFT = WINDOW // 2
HEAD_SIZE = 32


class WindowAttention(nn.Module):
    """Self-attention within 8x8 windows, with a learnt bias for each relative position.

    It holds the linear layers before and after it, as the authors' checkpoints do, but `SwinBlock` applies them.
    """

    def __init__(self, width: int, *, shifted: bool) -> None:
        super().__init__()
        self.shift, self.heads = SHIFT * shifted, width // HEAD_SIZE if width % HEAD_SIZE == 0 else 1
        self.embedding_layer = nn.Linear(width, 3 * width)
        self.relative_position_params = nn.Parameter(torch.empty(self.heads, 2 * WINDOW - 1, 2 * WINDOW - 1))
        self.linear = nn.Linear(width, width)
        nn.init.trunc_normal_(self.relative_position_params, std=0.02)

    def _bias(self, rows: int, columns: int) -> Tensor:
        """What is added to the scores: (1, heads, 64, 64), or one for each window where they are shifted."""
        device = self.relative_position_params.device
        token = torch.arange(WINDOW**2, device=device)
        y, x = token // WINDOW, token % WINDOW
        bias = self.relative_position_params[:, y[:, None] - y + WINDOW - 1, x[:, None] - x + WINDOW - 1][None]
        if not self.shift:
            return bias

        def apart(count: int, position: Tensor) -> Tensor:
            """The last window holds pixels from opposite edges of the image, which must not see each other."""
            wrapped = position >= SHIFT
            last = torch.arange(count, device=device) == count - 1
            return torch.where(last[:, None, None] & (wrapped[:, None] != wrapped), -torch.inf, 0)

        return (apart(rows, y)[:, None, None] + (apart(columns, x)[:, None] + bias)).flatten(0, 1)

    def forward(self, embedded: Tensor, image: Tensor) -> Tensor:
        """`embedded` is (windows, 64, 3C): the queries, keys and values of the NCHW `image`, which gives the layout."""
        query, key, value = embedded.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4).unbind()
        bias = self._bias(image.shape[2] // WINDOW, image.shape[3] // WINDOW).to(query.dtype)
        if self.shift:
            bias = bias.repeat(image.shape[0], 1, 1, 1)
        return functional.scaled_dot_product_attention(query, key, value, bias).transpose(1, 2).flatten(2)


def to_windows(image: Tensor, shift: int) -> Tensor:
    """NCHW to (windows, 64, C), after rolling up and to the left by `shift`."""
    count, channels, height, width = image.shape
    values = image.permute(0, 2, 3, 1)
    values = values.roll((-shift, -shift), (1, 2)) if shift else values
    grid = values.reshape(count, height // WINDOW, WINDOW, width // WINDOW, WINDOW, channels)
    return grid.transpose(2, 3).reshape(-1, WINDOW**2, channels)


def from_windows(tokens: Tensor, like: Tensor, shift: int) -> Tensor:
    count, channels, height, width = like.shape
    grid = tokens.reshape(count, height // WINDOW, width // WINDOW, WINDOW, WINDOW, channels)
    values = grid.transpose(2, 3).reshape(count, height, width, channels)
    return (values.roll((shift, shift), (1, 2)) if shift else values).permute(0, 3, 1, 2)


# They read shapes, so a traced graph keeps each as one step.
torch.fx.wrap("to_windows")
torch.fx.wrap("from_windows")


class SwinBlock(nn.Module):
    def __init__(self, width: int, *, shifted: bool) -> None:
        super().__init__()
        self.ln1, self.msa, self.ln2 = nn.LayerNorm(width), WindowAttention(width, shifted=shifted), nn.LayerNorm(width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, image: Tensor) -> Tensor:
        tokens = to_windows(image, self.msa.shift)
        tokens = tokens + self.msa.linear(self.msa(self.msa.embedding_layer(self.ln1(tokens)), image))
        return from_windows(tokens + self.mlp(self.ln2(tokens)), image, self.msa.shift)


class SwinConvBlock(nn.Module):
    """Half of the features go through a residual convolution block, and half through a Swin transformer block."""

    def __init__(self, width: int, *, shifted: bool) -> None:
        super().__init__()
        half = width // 2
        self.conv1_1, self.conv1_2 = nn.Conv2d(width, width, 1), nn.Conv2d(width, width, 1)
        first, second = (nn.Conv2d(half, half, 3, padding=1, bias=False) for _ in range(2))
        self.conv_block = nn.Sequential(first, nn.ReLU(inplace=True), second)
        self.trans_block = SwinBlock(half, shifted=shifted)

    def forward(self, features: Tensor) -> Tensor:
        both, half = self.conv1_1(features), self.conv1_1.out_channels // 2
        local, windowed = torch.narrow(both, 1, 0, half), self.trans_block(torch.narrow(both, 1, half, half))
        return features + self.conv1_2(torch.cat([self.conv_block(local) + local, windowed], 1))


class SCUNet(Network):
    """Blind. `depths` counts the blocks of its seven stages. The tensors have the names of the authors' checkpoints."""

    family = "scunet"
    multiple = 8 * WINDOW
    # Its true reach is many hundreds of pixels. Tiles overlap by two halos: one window of the coarsest level.
    halo = multiple // 2
    blends = True

    def __init__(
        self,
        num_input_channels: int,
        *,
        predicts: Literal["noise", "image"] = "image",
        width: int = 64,
        depths: Sequence[int] = (4,) * 7,
    ) -> None:
        if len(depths) != 7 or width % 2:
            raise InputError(f"SCUNet needs seven depths and an even width, not {list(depths)} and {width}")
        super().__init__(num_input_channels, predicts=predicts, width=width, depths=list(depths))
        # The authors' networks, which predict the image, must pad as their code does.
        self.mirrors = predicts == "noise"

        def blocks(stage: int, size: int) -> list[nn.Module]:
            return [SwinConvBlock(size, shifted=number % 2 == 1) for number in range(depths[stage])]

        def down(stage: int, size: int) -> nn.Sequential:
            return nn.Sequential(*blocks(stage, size), nn.Conv2d(size, 2 * size, 2, stride=2, bias=False))

        def up(stage: int, size: int) -> nn.Sequential:
            return nn.Sequential(nn.ConvTranspose2d(2 * size, size, 2, stride=2, bias=False), *blocks(stage, size))

        self.m_head = nn.Sequential(nn.Conv2d(self.channels, width, 3, padding=1, bias=False))
        self.m_down1, self.m_down2, self.m_down3 = down(0, width), down(1, 2 * width), down(2, 4 * width)
        self.m_body = nn.Sequential(*blocks(3, 8 * width))
        self.m_up3, self.m_up2, self.m_up1 = up(4, 4 * width), up(5, 2 * width), up(6, width)
        self.m_tail = nn.Sequential(nn.Conv2d(width, self.channels, 3, padding=1, bias=False))
        if predicts == "noise":
            nn.init.zeros_(self.m_tail.get_parameter("0.weight"))

    @classmethod
    def recognise(cls, tensors: Tensors) -> tuple[Config, Tensors] | None:
        width, channels = tensors["m_head.0.weight"].shape[:2]
        stages = [name.split(".")[0] for name in tensors if name.endswith(".conv1_1.weight")]
        depths = [stages.count(f"m_{stage}") for stage in ("down1", "down2", "down3", "body", "up3", "up2", "up1")]
        return ({"num_input_channels": channels, "width": width, "depths": depths}, tensors) if stages else None

    def core(self, image: Tensor, sigma: Any) -> Tensor:
        skips = [self.m_head(image)]
        for stage in (self.m_down1, self.m_down2, self.m_down3):
            skips.append(stage(skips[-1]))
        features = self.m_body(skips[-1])
        for stage in (self.m_up3, self.m_up2, self.m_up1, self.m_tail):
            features = stage(features + skips.pop())
        return features
