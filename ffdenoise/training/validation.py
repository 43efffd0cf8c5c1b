"""Scoring a network in training, on the same noise every time."""

from dataclasses import dataclass

import numpy as np

from ffdenoise.data.database import Database
from ffdenoise.engines.backend import Backend
from ffdenoise.engines.torch_backend import TorchBackend
from ffdenoise.evaluation.protocol import psnr, quantized
from ffdenoise.images.pixels import to_unit
from ffdenoise.inference.estimation import analyse
from ffdenoise.inference.scaling import Scaling
from ffdenoise.inference.tiling import run_network
from ffdenoise.networks import Network
from ffdenoise.noise.bicubic import reduce_image
from ffdenoise.noise.gaussian import add_gaussian_noise
from ffdenoise.training.feed import GAUSSIAN, pair_maker
from ffdenoise.training.recipe import Recipe


@dataclass(frozen=True)
class Validation:
    name: str
    value: float
    score: float
    """Higher is better."""
    images: dict[str, np.ndarray]


def _pair(
    image: np.ndarray, number: int, database: Database, recipe: Recipe, scale: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """Noisy and clean pixels on 0..1, and the level that a conditioned network is told."""
    if scale > 1:
        clean, small = reduce_image(image, scale)
        return add_gaussian_noise(small, recipe.val_noise, clipped=True), to_unit(clean), recipe.val_noise / 255
    if not database.paired and recipe.noise in GAUSSIAN:
        return add_gaussian_noise(image, recipe.val_noise), to_unit(image), recipe.val_noise / 255
    if database.paired:
        clean, noisy = np.split(to_unit(image), 2, axis=2)
    else:
        side = min(image.shape[:2])
        size = max(1, side // 2)
        noisy, clean = pair_maker(recipe.noise, size)[0](
            to_unit(image[:side, :side]), size, np.random.default_rng(number)
        )
    return noisy, clean, float(np.sqrt(np.mean(np.square(noisy - clean))))


def _validate_estimator(backend: Backend, database: Database, recipe: Recipe) -> Validation:
    """On clipped noise, at a fifth of the validation level, at that level, and at twice it."""
    misses = [
        255 * analyse(backend, add_gaussian_noise(clean, sigma, clipped=True), Scaling()).level - sigma
        for clean in (image[..., : database.channels] for image in database)
        for sigma in recipe.val_noise * np.array([0.2, 1, 2])
    ]
    error = float(np.sqrt(np.mean(np.square(misses))))
    return Validation("RMSE of sigma on validation data", error, -error, {})


def validate(network: Network, database: Database, recipe: Recipe) -> Validation:
    device = next(network.parameters()).device
    if network.predicts == "level":
        return _validate_estimator(TorchBackend(network, device), database, recipe)
    backends = [TorchBackend(view, device) for view in [network.view(f"x{s}") for s in recipe.scales] or [network]]
    scores = []
    images: dict[str, np.ndarray] = {}
    for (number, image), backend in ((item, backend) for backend in backends for item in enumerate(database)):
        noisy, clean, sigma = _pair(image, number, database, recipe, backend.signature.scale)
        estimate = run_network(backend, noisy, sigma)
        scores.append(min(psnr(quantized(estimate, image.dtype), clean), 100))
        if number < 2:
            images |= {f"{number} clean": clean, f"{number} noisy": noisy, f"{number} denoised": estimate}
    return Validation("PSNR on validation data", float(np.mean(scores)), float(np.mean(scores)), images)
