"""What several test files need."""

from pathlib import Path

import numpy as np
import torch

from ffdenoise.checkpoints.store import describe, write_torch_file
from ffdenoise.networks import FAMILIES

ROOT = Path(__file__).resolve().parents[1]
SMALL = {
    "ffdnet": {"width": 16, "depth": 4},
    "bffdnet": {"width": 16},
    "unet": {"widths": (8, 16, 16)},
    "profiled": {"widths": (8, 16, 16), "blocks": (1, 1, 1), "estimator": (8, 16)},
    "fast": {"widths": (8, 16), "blocks": (1, 2)},
    "ridnet": {"width": 8, "depth": 2},
    "scunet": {"width": 8, "depths": [1, 2, 1, 1, 1, 1, 1]},
    "lfdsr": {"width": 8, "depth": 1},
}


def small_network(family="ffdnet", channels=1, **options):
    """Seeded, with every weight and statistic away from its start."""
    torch.manual_seed(0)
    network = FAMILIES[family](channels, **{**SMALL[family], **options})
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point():
            tensor += 0.05 * torch.randn_like(tensor) + (0.5 if tensor.ndim == 1 and name.endswith("weight") else 0)
    return network.eval()


def save_network(network, path):
    write_torch_file(path, {**describe(network, {}), "state_dict": network.state_dict()})
    return path


def with_noise(image, sigma, seed=0):
    """An 8-bit image with Gaussian noise, as a file would hold it."""
    noise = np.random.default_rng(seed).standard_normal(image.shape) * sigma
    return np.rint(image + noise).clip(0, 255).astype(np.uint8)


def psnr(image, clean, peak=255):
    return 10 * np.log10(peak**2 / np.mean((np.asarray(image, float) - clean) ** 2))


def eager(model, image, sigma=None):
    """A torch model on an HxWxC array."""
    if np.ndim(sigma) == 3:
        sigma = torch.tensor(sigma).permute(2, 0, 1)[None]
    with torch.no_grad():
        return model(torch.tensor(image).permute(2, 0, 1)[None], sigma)[0].permute(1, 2, 0).numpy()
