"""BFFDNet's estimate exactly as its paper makes it, for comparison with the default."""

from functools import cache

import numpy as np
import torch

from ffdenoise.checkpoints.catalog import locate
from ffdenoise.checkpoints.store import load_network
from ffdenoise.inference.tiling import as_planes, padded_sides
from ffdenoise.networks import BFFDNet


@cache
def _estimator(channels: int) -> BFFDNet:
    network = load_network(locate("bffdnet", channels=channels))
    assert isinstance(network, BFFDNet)
    return network


@torch.inference_mode()
def paper_estimate(noisy: np.ndarray) -> tuple[float, float]:
    """The standard deviation of the noise that the SCNN separates, and the corrector's sigma. All on 0..1; HxWxC."""
    height, width, channels = noisy.shape
    network = _estimator(channels)
    planes = noisy.astype(np.float32).transpose(2, 0, 1)[None]
    noise, _ = network.separate(torch.tensor(as_planes(planes, padded_sides(planes, network.multiple), mirrors=False)))
    deviation = noise[..., :height, :width].std()
    return float(deviation), float(network.correct(deviation[None]))
