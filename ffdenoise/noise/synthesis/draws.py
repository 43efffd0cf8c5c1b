"""Random settings and filters that differ from patch to patch. Nothing here waits for the device."""

import math

import torch
from torch import Tensor


class Draws:
    """Each draw is (N, channels, 1, 1), for the N square patches of `like`."""

    def __init__(self, like: Tensor, generator: torch.Generator) -> None:
        self.count, self.side, self.device, self.generator = len(like), like.shape[-1], like.device, generator

    def random(self, *shape: int) -> Tensor:
        return torch.rand(self.count, *shape, generator=self.generator, device=self.device)

    def uniform(self, low: float = 0, high: float = 1, channels: int = 1) -> Tensor:
        return low + (high - low) * self.random(channels, 1, 1)

    def log_uniform(self, low: float, high: float, channels: int = 1) -> Tensor:
        return self.uniform(math.log(low), math.log(high), channels).exp()

    def chance(self, share: float) -> Tensor:
        return self.uniform() < share

    def sometimes(self, share: float, value: Tensor | float, otherwise: Tensor | float = 0.0) -> Tensor:
        return torch.where(self.chance(share), value, otherwise)

    def index(self, count: int) -> Tensor:
        return torch.randint(count, (self.count,), generator=self.generator, device=self.device)

    def normal(self, channels: int = 1, *sides: int) -> Tensor:
        shape = sides or (self.side, self.side)
        return torch.randn(self.count, channels, *shape, generator=self.generator, device=self.device)

    def field(self, blur: Tensor, channels: int = 1) -> Tensor:
        """Gaussian noise of unit variance, under a Gaussian blur."""
        matrix = gaussian_matrix(self.side, blur)
        matrix = matrix / matrix.norm(dim=-1, keepdim=True)
        return matrix @ self.normal(channels) @ matrix.mT

    def ramp(self) -> Tensor:
        """A slope in any direction, from about 0 to 1."""
        angle, line = self.uniform(0, 2 * math.pi), torch.linspace(-0.5, 0.5, self.side, device=self.device)
        across, down = angle.cos(), angle.sin()
        return 0.5 + (line * across + line[:, None] * down) / (across.abs() + down.abs())


def gaussian_matrix(side: int, blur: Tensor) -> Tensor:
    """(N, 1, side, side). As a matrix, one product blurs each patch by its own amount, in full float32."""
    line = torch.arange(side, device=blur.device)
    exponent = ((line - line[:, None]) / blur.clamp(min=0.05)).square() / -2
    matrix = exponent.clamp(min=-20).exp() * (exponent > -20)
    return matrix / matrix.sum(-1, keepdim=True)


def blurred(images: Tensor, blur: Tensor) -> Tensor:
    matrix = gaussian_matrix(images.shape[-1], blur)
    return matrix @ images @ matrix.mT


def zoomed(images: Tensor, zoom: Tensor, *, antialias: Tensor | float = 1.0) -> Tensor:
    """Bicubic resizing within the same side: enlarged patches are cropped, and reduced ones are mirrored to fill it."""
    side = images.shape[-1]
    line = torch.arange(side, device=images.device)
    source = (line[:, None] / zoom + side - 1) % (2 * side - 2) - (side - 1)
    distance = (source.abs() - line).abs() / (1 + antialias * (1 / zoom - 1).clamp(min=0))
    near, far = (1.4 * distance - 2.4) * distance.square() + 1, -0.6 * (distance - 1) * (distance - 2).square()
    matrix = torch.where(distance < 1, near, far * (distance < 2))
    matrix = matrix / matrix.sum(-1, keepdim=True)
    return matrix @ images @ matrix.mT


def luma(images: Tensor) -> Tensor:
    if images.shape[1] == 1:
        return images
    return 0.299 * images[:, :1] + 0.587 * images[:, 1:2] + 0.114 * images[:, 2:]


def split_colour(images: Tensor) -> tuple[Tensor, Tensor]:
    """JPEG's Y, and its Cb and Cr about zero."""
    gray = luma(images)
    return gray, torch.cat([(images[:, 2:] - gray) / 1.772, (images[:, :1] - gray) / 1.402], 1)


def join_colour(gray: Tensor, chroma: Tensor) -> Tensor:
    blue, red = chroma.chunk(2, 1)
    return gray + torch.cat([1.402 * red, -0.344136 * blue - 0.714136 * red, 1.772 * blue], 1)


def in_8_bits(images: Tensor) -> Tensor:
    return (images.clamp(0, 1) * 255).round() / 255
