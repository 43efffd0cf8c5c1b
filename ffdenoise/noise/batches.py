"""Noise for training batches. The Gaussian models run on the batch's device and never wait for it."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

CLIPPED_SHARE = 0.35
VARYING_SHARE = 0.08
PER_CHANNEL_SHARE = 0.06
SMOOTH_SHARE = 0.06
SMOOTH_WEIGHT = 3
GRAY_SHARE = 0.12
LOWEST_SHARE = 0.2


class Batch(NamedTuple):
    """NCHW pixels on 0..1. For super-resolution, `clean` is larger than `noisy`."""

    noisy: Tensor
    clean: Tensor
    sigma: Tensor
    """The noise level, in the shape of `noisy`."""
    weight: Tensor
    """(N,): each patch's weight in the loss."""
    gaussian: Tensor
    """(N,): 1 where the noise is white and Gaussian of exactly that level, 0 where the level is only a guide."""


def uniform_noise(clean: Tensor, sigma_range: tuple[float, float], generator: torch.Generator) -> Batch:
    """The reference's noise: one uniform level a patch, unclipped. `sigma_range` is on 0..255."""
    low, high = sigma_range
    sigma = ((low + (high - low) * _draw(clean, generator)) / 255).expand_as(clean)
    ones = clean.new_ones(len(clean))
    return Batch(clean + sigma * _normal(clean, generator), clean, sigma, ones, ones)


def mixed_noise(clean: Tensor, sigma_range: tuple[float, float], generator: torch.Generator) -> Batch:
    """Levels spread evenly over the batch, with some patches clipped to 8 bits and some maps not uniform.

    A few patches are made smooth, and get less noise than the level that they state. Without them a network takes
    faint noise for texture, and stops denoising when its sigma is too high. Textured patches keep their true level,
    or it would learn to ignore sigma.
    """
    low, high = sigma_range
    strata = torch.arange(len(clean), device=clean.device).view(-1, 1, 1, 1)
    # Overshooting by a little puts some patches exactly on the ends of the range.
    position = (1.02 * (strata + _draw(clean, generator)) / len(clean) - 0.01).clamp(0, 1)
    sigma = _vary((low + (high - low) * position) / 255, clean, generator)
    smooth, normal = _draw(clean, generator) < SMOOTH_SHARE, _normal(clean, generator)
    clean = torch.where(smooth, _smoothed(clean, generator), clean)
    share = (1.1 * _draw(clean, generator) - 0.1).clamp(min=0) ** 1.6
    # Real noise, and what plug-and-play leaves, is not white. At no frequency does this exceed the stated level.
    soft = functional.avg_pool2d(normal, 3, 1, 1).lerp(normal, _draw(clean, generator) / 2)
    faint = torch.where(_draw(clean, generator) < 0.35, soft * share.sqrt(), normal * share)
    noisy = _clip_some(clean + sigma * torch.where(smooth, faint, normal), CLIPPED_SHARE, generator)
    weight = torch.where(smooth, SMOOTH_WEIGHT / (share + 0.25), 1.0)
    return Batch(noisy, clean, sigma, weight.flatten(), (~smooth).flatten().float())


def _smoothed(clean: Tensor, generator: torch.Generator) -> Tensor:
    """Each patch averaged to 3x3 and enlarged again, with less contrast or none."""
    coarse = functional.interpolate(clean, (24, 24))
    coarse = functional.avg_pool2d(coarse, 8)
    coarse = coarse.lerp(coarse[:, :, 1:2, 1:2], (2 * _draw(clean, generator) - 0.7).clamp(0, 1))
    return functional.interpolate(coarse, clean.shape[2:], mode="bicubic").clamp(0, 1)


def estimation_noise(clean: Tensor, sigma_range: tuple[float, float], generator: torch.Generator) -> Batch:
    """For estimators: low levels more often than high ones, and mostly clipped.

    Some noise grows with the signal, and some is the same in all three colours, which a naive estimator cannot see.
    """
    low, high = sigma_range
    sigma = _vary((low + (high - low) * _draw(clean, generator) ** 1.8) / 255, clean, generator, per_channel=0.25)
    shot = _draw(clean, generator) < 0.1
    sigma = torch.where(shot, sigma * (clean.clamp(min=0) + 0.1 * _draw(clean, generator)).sqrt(), sigma)
    shared = _draw(clean, generator) < (0.12 if clean.shape[1] > 1 else 0)
    normal = _normal(clean, generator)
    noisy = _clip_some(clean + sigma * torch.where(shared, normal[:, :1] / 2, normal), 0.6, generator)
    return Batch(noisy, clean, sigma, clean.new_ones(len(clean)), (~shared).flatten().float())


def reduced(images: Tensor, factor: int) -> Tensor:
    """An NCHW batch of square patches, with each side divided by `factor`: MATLAB's bicubic but at the border."""
    if factor == 1:
        return images
    return functional.interpolate(images, scale_factor=1 / factor, mode="bicubic", antialias=True)


def reduced_noise(clean: Tensor, sigma_range: tuple[float, float], generator: torch.Generator, *, scale: int) -> Batch:
    """For super-resolution: a bicubic reduction with white noise, in 8 bits. A fifth gets the lowest level.

    Some patches are gray, noise and all, because that is how a colour network is shown a gray image.
    """
    low, high = sigma_range
    side, gray = clean.shape[-1] // scale * scale, _draw(clean, generator) < GRAY_SHARE
    clean = torch.where(gray, clean.mean(1, keepdim=True), clean)[..., :side, :side]
    small = reduced(clean, scale)
    position = ((_draw(clean, generator) - LOWEST_SHARE) / (1 - LOWEST_SHARE)).clamp(min=0)
    sigma, normal = ((low + (high - low) * position) / 255).expand_as(small), _normal(small, generator)
    noisy = _clip_some(small + sigma * torch.where(gray, normal[:, :1], normal), 1, generator)
    ones = clean.new_ones(len(clean))
    return Batch(noisy, clean, sigma, ones, ones)


def paired_batch(noisy: Tensor, clean: Tensor) -> Batch:
    """A batch whose noise was made elsewhere. Its level is measured, over each patch."""
    sigma = (noisy - clean).square().mean((2, 3), keepdim=True).sqrt().expand_as(clean).contiguous()
    return Batch(noisy, clean, sigma, clean.new_ones(len(clean)), clean.new_zeros(len(clean)))


def _draw(clean: Tensor, generator: torch.Generator, channels: int = 1) -> Tensor:
    return torch.rand(len(clean), channels, 1, 1, generator=generator, device=clean.device)


def _normal(clean: Tensor, generator: torch.Generator) -> Tensor:
    return torch.randn(clean.shape, generator=generator, device=clean.device)


def _clip_some(noisy: Tensor, share: float, generator: torch.Generator) -> Tensor:
    return torch.where(_draw(noisy, generator) < share, (noisy.clamp(0, 1) * 255).round() / 255, noisy)


def _vary(
    sigma: Tensor, clean: Tensor, generator: torch.Generator, *, per_channel: float = PER_CHANNEL_SHARE
) -> Tensor:
    """Lower some patches' level on one side of a line, gently or as a step, and some patches' level by channel."""
    angle, steepness, shift, depth = (_draw(clean, generator) for _ in range(4))
    y, x = (torch.linspace(-1, 1, side, device=clean.device) for side in clean.shape[2:])
    distance = y[:, None] * (2 * torch.pi * angle).sin() + x * (2 * torch.pi * angle).cos() + shift - 0.5
    field = 1 - depth * torch.sigmoid(distance * 50 ** (steepness**2))
    sigma = torch.where(_draw(clean, generator) < VARYING_SHARE, sigma * field, sigma)
    gains = 0.2 + _draw(clean, generator, clean.shape[1])
    return torch.where(_draw(clean, generator) < per_channel, sigma * gains / gains.amax(1, keepdim=True), sigma)
