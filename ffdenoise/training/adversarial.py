"""SCUNetG's losses beside L1, as BSRGAN sets them: perceptual, and least-squares GAN with a U-Net discriminator."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import spectral_norm

from ffdenoise.training.perceptual import PerceptualLoss

SLOPE = 0.2


class UNetDiscriminator(nn.Module):
    """Scores each pixel: 1 for a clean image, 0 for an estimate."""

    def __init__(self, channels: int, width: int = 64) -> None:
        super().__init__()

        def normalised(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
            return spectral_norm(nn.Conv2d(inputs, outputs, size, stride, 1, bias=False))

        self.first = nn.Conv2d(channels, width, 3, padding=1)
        self.down = nn.ModuleList(normalised(width * size, 2 * width * size, 4, 2) for size in (1, 2, 4))
        self.up = nn.ModuleList(normalised(2 * width * size, width * size) for size in (4, 2, 1))
        self.refine = nn.ModuleList(normalised(width, width) for _ in range(2))
        self.last = nn.Conv2d(width, 1, 3, padding=1)

    def forward(self, image: Tensor) -> Tensor:
        features, skips = functional.leaky_relu(self.first(image), SLOPE), []
        for layer in self.down:
            skips.append(features)
            features = functional.leaky_relu(layer(features), SLOPE)
        for layer, skip in zip(self.up, reversed(skips), strict=True):
            features = functional.interpolate(features, skip.shape[2:], mode="bilinear")
            features = functional.leaky_relu(layer(features), SLOPE) + skip
        for layer in self.refine:
            features = functional.leaky_relu(layer(features), SLOPE)
        return self.last(features).float()


class Adversary(nn.Module):
    """Its value is the generator's loss. Its gradient trains the discriminator too, in the same backward pass."""

    def __init__(self, channels: int, width: int, vgg: str | None) -> None:
        super().__init__()
        self.discriminator, self.perceptual = UNetDiscriminator(channels, width), PerceptualLoss(vgg)

    def forward(self, estimate: Tensor, clean: Tensor) -> Tensor:
        frozen = {name: parameter.detach() for name, parameter in self.discriminator.named_parameters()}
        fooling = (torch.func.functional_call(self.discriminator, frozen, estimate) - 1).square().mean()
        real, fake = self.discriminator(torch.cat([clean, estimate.detach()])).chunk(2)
        telling = (real - 1).square().mean() + fake.square().mean()
        return self.perceptual(estimate, clean) + fooling + (telling - telling.detach())
