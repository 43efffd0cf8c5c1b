"""Scoring a network in training, on the same noise every time, and through the pipeline that users' images take."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from ffdenoise.data.database import Database
from ffdenoise.evaluation.protocol import psnr, quantized
from ffdenoise.images.pixels import to_unit
from ffdenoise.inference.pipeline import restore
from ffdenoise.inference.upscaling import enlarge
from ffdenoise.networks import Network
from ffdenoise.noise.bicubic import reduce_image
from ffdenoise.noise.gaussian import add_gaussian_noise
from ffdenoise.noise.synthesis import mix
from ffdenoise.noise.synthesis.draws import Draws
from ffdenoise.training.feed import GAUSSIAN, pair_maker
from ffdenoise.training.recipe import Recipe

PROFILED_KINDS = (mix.white, mix.raw_camera, mix.camera, mix.film)
PROFILED_SIDE = 256


@dataclass(frozen=True)
class Validation:
    name: str
    value: float
    score: float
    """Higher is better."""
    images: dict[str, np.ndarray]


def _synthetic_pair(image: np.ndarray, number: int, recipe: Recipe) -> tuple[np.ndarray, np.ndarray]:
    """Noisy and clean pixels on 0..1."""
    side, clean = min(image.shape[:2]), to_unit(image)
    if recipe.noise == "profiled" and side >= 16:
        side = min(side, PROFILED_SIDE) // 16 * 16
        crop = torch.tensor(clean[:side, :side]).permute(2, 0, 1)[None].contiguous()
        made = PROFILED_KINDS[number % len(PROFILED_KINDS)](crop, Draws(crop, torch.Generator().manual_seed(number)), 0)
        return made.noisy[0].permute(1, 2, 0).numpy(), made.clean[0].permute(1, 2, 0).numpy()
    if recipe.noise in (*GAUSSIAN, "profiled"):
        return add_gaussian_noise(image, recipe.val_noise), clean
    size = max(1, side // 2)
    return pair_maker(recipe.noise, size)[0](clean[:side, :side], size, np.random.default_rng(number))


def _results(network: Network, database: Database, recipe: Recipe) -> Iterator[tuple[np.ndarray, ...]]:
    """The clean, the noisy and the restored picture, on 0..1."""
    device = str(next(network.parameters()).device)
    for number, image in enumerate(database):
        for scale in recipe.scales:
            clean, small = reduce_image(image, scale)
            noisy = add_gaussian_noise(small, recipe.val_noise, clipped=True)
            result = enlarge(noisy, scale, model=network, data_range=1, device=device).image
            yield to_unit(clean), noisy, quantized(result, image.dtype)
        if recipe.scales:
            continue
        noisy, clean = np.split(image, 2, axis=2)[::-1] if database.paired else _synthetic_pair(image, number, recipe)
        sigma = float(np.sqrt(np.mean(np.square(noisy.astype(float) - clean)))) if network.conditioned else None
        # Real pairs go in as their files would.
        result = restore(noisy, sigma, model=network, data_range=None if database.paired else 1, device=device).image
        yield to_unit(clean), to_unit(noisy), quantized(to_unit(result), image.dtype)


@torch.no_grad()
def _estimate(network: Network, noisy: np.ndarray) -> float:
    """The mean of BFFDNet's cells, weighted by their certainty."""
    image = torch.tensor(noisy, device=next(network.parameters()).device).permute(2, 0, 1)[None]
    log_sigma, log_error, _ = network(image).split([network.channels, 1, 1], dim=1)
    weight = (-2 * log_error.clamp(-4, 2)).exp()
    return float(((weight * log_sigma).mean() / weight.mean()).exp())


def _validate_estimator(network: Network, database: Database, recipe: Recipe) -> Validation:
    """On clipped noise, at a fifth of the validation level, at that level, and at twice it."""
    folded = network.folded()
    misses = [
        255 * _estimate(folded, add_gaussian_noise(clean, sigma, clipped=True)) - sigma
        for clean in (image[..., : database.channels] for image in database)
        for sigma in recipe.val_noise * np.array([0.2, 1, 2])
    ]
    error = float(np.sqrt(np.mean(np.square(misses))))
    return Validation("RMSE of sigma on validation data", error, -error, {})


def validate(network: Network, database: Database, recipe: Recipe) -> Validation:
    if network.predicts == "level":
        return _validate_estimator(network, database, recipe)
    scores = []
    images: dict[str, np.ndarray] = {}
    for number, (clean, noisy, estimate) in enumerate(_results(network, database, recipe)):
        scores.append(min(psnr(estimate, clean), 100))
        if number < 2:
            images |= {f"{number} clean": clean, f"{number} noisy": noisy, f"{number} denoised": estimate}
    return Validation("PSNR on validation data", float(np.mean(scores)), float(np.mean(scores)), images)
