"""Plug-and-play deblurring by half-quadratic splitting, with FFDNet as the prior."""

import skimage.data
import torch
from torch import Tensor
from torch.fft import fft2, ifft2

import ffdenoise


@torch.no_grad()
def deblur(blurred: Tensor, transfer: Tensor, sigma: float, *, steps: int = 8, model: str = "ffdnet-gray") -> Tensor:
    """Undo a circular blur, whose Fourier transform is `transfer`, of a gray NCHW image with noise `sigma` (0..1)."""
    prior, estimate = ffdenoise.load_model(model), blurred
    for level in torch.linspace(0, 1, steps):
        # The prior is asked to remove less each time, down to the level of the noise itself.
        level = (49 / 255) ** (1 - level) * sigma**level
        trust = 0.23 * (sigma / level) ** 2
        spectrum = (transfer.conj() * fft2(blurred) + trust * fft2(estimate)) / (transfer.abs() ** 2 + trust)
        estimate = prior(ifft2(spectrum).real, level)
    return estimate


def main(model: str = "ffdnet-gray") -> tuple[float, float]:
    """Blur a photo by nine pixels of sideways motion, and return its PSNR before and after."""
    clean, sigma = torch.from_numpy(skimage.data.camera()[64:256, 160:352] / 255).float()[None, None], 3 / 255
    kernel = torch.zeros(clean.shape[2:])
    kernel[0, torch.arange(-4, 5)] = 1 / 9
    noise = torch.randn(clean.shape, generator=torch.Generator().manual_seed(0))
    blurred = ifft2(fft2(clean) * fft2(kernel)).real + sigma * noise
    restored = deblur(blurred, fft2(kernel), sigma, model=model)
    before, after = (-10 * (image - clean).square().mean().log10().item() for image in (blurred, restored))
    return before, after


if __name__ == "__main__":
    print("PSNR {:.2f} dB blurred, {:.2f} dB restored".format(*main()))
