"""The layers that families share or that back ends must know: reversible sampling, the noise map, blocks, pools."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ffdenoise.errors import InputError


class _Permutation(torch.autograd.Function):
    """Moves values without changing them, so its backward is its inverse and nothing is saved."""

    generate_vmap_rule = True

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor], output: Tensor) -> None:
        pass


class Downsample(_Permutation):
    """(N, C, H, W) to (N, 4C, H/2, W/2). Pixel (2y + dy, 2x + dx) of colour c goes to channel 4c + 2dy + dx."""

    @staticmethod
    def forward(image: Tensor) -> Tensor:
        return functional.pixel_unshuffle(image, 2)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        return Upsample.apply(*gradients)


class Upsample(_Permutation):
    """(N, 4C, H/2, W/2) to (N, C, H, W): the inverse of `Downsample`."""

    @staticmethod
    def forward(features: Tensor) -> Tensor:
        return functional.pixel_shuffle(features, 2)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        return Downsample.apply(*gradients)


def downsample(image: Tensor) -> Tensor:
    """Split each channel of an even-sized NCHW image into its four half-size sub-images."""
    return Downsample.apply(image)


def upsamplefeatures(features: Tensor) -> Tensor:
    """Interleave each group of four channels into one channel of twice the size."""
    return Upsample.apply(features)


def broadcastable_sigma(sigma: Any, image: Tensor) -> Tensor:
    """Reshape a noise level to four dimensions that broadcast against the NCHW `image`.

    It may be a scalar; one per image, (N,); one per channel, (C,) or (N, C); or a map, (H, W), (C, H, W), (N, H, W) or
    (N, C, H, W). Any axis may be 1. Where N equals C, (N,) is per image and (C, H, W) per channel.
    """
    given = torch.as_tensor(sigma, dtype=image.dtype, device=image.device)
    count, channels, height, width = image.shape
    sigma = given
    if given.ndim == 1 and len(given) in (1, count):
        sigma = given[:, None, None, None]
    elif given.ndim == 1 or (given.ndim == 2 and given.shape != (height, width)):
        sigma = given[..., None, None]
    elif given.ndim == 3 and len(given) != channels:
        sigma = given[:, None]
    sigma = sigma[(None,) * (4 - sigma.ndim)]
    if sigma.ndim != 4 or any(size != 1 and size != full for size, full in zip(sigma.shape, image.shape, strict=True)):
        raise InputError(f"a sigma of shape {tuple(given.shape)} does not fit an image of shape {tuple(image.shape)}")
    return sigma


def concatenate_input_noise_map(image: Tensor, noise_sigma: Any) -> Tensor:
    """FFDNet's input, (N, 5C, H/2, W/2): C half-size noise maps, then the 4C sub-images of the even-sized `image`."""
    parts = downsample(image)
    sigma = broadcastable_sigma(noise_sigma, image)
    if sigma.shape[2:] != (1, 1):
        sigma = functional.avg_pool2d(sigma.expand(-1, -1, *image.shape[2:]), 2)
    return torch.cat([sigma.expand(*image.shape[:2], *parts.shape[2:]), parts], dim=1)


class GlobalMean(nn.Module):
    """Each feature's mean over the image. Tiling finds these layers, and gives every tile the whole image's means."""

    def forward(self, features: Tensor) -> Tensor:
        return features.mean((2, 3), keepdim=True)


@torch.no_grad()
def start_near_identity(convolution: nn.Conv2d) -> nn.Conv2d:
    """Without normalisation or skips, a deep stack of 3x3 convolutions learns fastest from here."""
    nn.init.kaiming_normal_(convolution.weight).mul_(0.1)[:, :, 1, 1].diagonal().add_(1)
    nn.init.zeros_(convolution.get_parameter("bias"))
    return convolution


class ChannelPool(nn.Module):
    """Two maps: the largest and the mean of the features at each position."""

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([features.amax(1, keepdim=True), features.mean(1, keepdim=True)], 1)


class ChannelMean(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        return features.mean(1, keepdim=True)


class LocalMean(nn.Module):
    """The mean over a square of odd side, or over the part of it that lies inside the map."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side

    def forward(self, features: Tensor) -> Tensor:
        return functional.avg_pool2d(features, self.side, 1, self.side // 2, count_include_pad=False)


class PreciseConv2d(nn.Conv2d):
    """Stays out of mixed precision, for the image itself: bfloat16 holds no more than an 8-bit pixel."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input)


class ResidualBlock(nn.Module):
    """Two 3x3 convolutions with an activation, by default ReLU, between them. It starts near the identity."""

    def __init__(self, width: int, activation: nn.Module | None = None) -> None:
        super().__init__()
        first, second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))
        with torch.no_grad():
            nn.init.kaiming_normal_(first.weight)
            nn.init.kaiming_normal_(second.weight).mul_(0.1)
        self.layers = nn.Sequential(first, activation or nn.ReLU(inplace=True), second)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.layers(features)
