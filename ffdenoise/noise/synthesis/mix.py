"""The kinds of noisy picture that the `real` models train on, and their shares."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ffdenoise.noise.synthesis import scenes, sensors
from ffdenoise.noise.synthesis.draws import Draws, blurred, gaussian_matrix, in_8_bits, luma
from ffdenoise.noise.synthesis.processing import processed
from ffdenoise.noise.synthesis.truth import ProfiledBatch, with_profile

SMOOTH_SHARE = 0.07
Kind = Callable[[Tensor, Draws, int], ProfiledBatch]
"""Takes crops of clean photos, and where the grid of JPEG's blocks starts."""


def _photo(crops: Tensor, draws: Draws, *, sharp: float, dark: float) -> tuple[Tensor, Tensor]:
    smooth, scene = draws.chance(SMOOTH_SHARE), scenes.photograph(crops, draws, sharp=sharp, dark=dark)
    scene = draws.sometimes(0.025, 0.1 + 0.8 * scenes.graphic(crops.shape[1], draws), scene)
    return scenes.smoothed(scene, smooth, draws), smooth


def white(crops: Tensor, draws: Draws, shift: int) -> ProfiledBatch:
    """The papers' noise, at times clipped, or varying by place or channel."""
    scene, smooth = _photo(crops, draws, sharp=0.88, dark=0.05)
    sigma = draws.sometimes(0.6, draws.uniform(8, 60), draws.log_uniform(1.5, 90)) / 255
    hills = torch.sigmoid(1.5 * draws.field(draws.uniform(0.12, 0.3) * draws.side))
    sigma = sigma * (1 - draws.sometimes(0.2, draws.uniform(0.3, 0.93)) * draws.sometimes(0.6, draws.ramp(), hills))
    sigma = sigma * draws.sometimes(0.12, draws.uniform(0.3, 1.2, crops.shape[1]), 1.0)
    noisy = scene + sigma * draws.normal(crops.shape[1])
    stored = draws.sometimes(0.55, in_8_bits(noisy), noisy)
    return with_profile(stored, scene, draws, sigma=sigma, smooth=smooth, unclipped=noisy)


def _camera(crops: Tensor, draws: Draws, shift: int, *, raw: bool) -> ProfiledBatch:
    gray = crops.shape[1] == 1
    scene, smooth = _photo(crops, draws, sharp=0.15 if raw else 0.25, dark=0.55 if raw else 0.35)
    if gray:
        # Microscopes have colour cameras too.
        glowing = blurred(scenes.specimen(crops, draws), draws.log_uniform(0.5, 3)) * draws.log_uniform(0.15, 1)
        scene = torch.where(draws.chance(0.45) & ~smooth, glowing + draws.log_uniform(0.01, 0.15), scene).clamp(0, 1)
    colours = scene.expand(-1, 3, -1, -1)
    shot = draws.log_uniform(7e-3, 0.16) * draws.log_uniform(0.02, 0.16) if raw else draws.log_uniform(8e-5, 8e-3)
    noisy = sensors.sensor(colours, draws, shot)
    noisy = noisy if raw else sensors.reduced_in_camera(noisy, colours, draws)
    if gray:
        one = noisy.gather(1, draws.index(3).view(-1, 1, 1, 1).expand_as(scene))
        noisy = draws.sometimes(0.5, one, luma(noisy))
    noisy, scene = processed(noisy, scene, draws, saved=0.1 if raw else 0.75, edited=0.25 if raw else 0.35, shift=shift)
    return with_profile(noisy, scene, draws, shifts=True, smooth=smooth, floor=0.2 / 255)


def raw_camera(crops: Tensor, draws: Draws, shift: int) -> ProfiledBatch:
    """A small sensor's raw file, developed with no denoising."""
    return _camera(crops, draws, shift, raw=True)


def camera(crops: Tensor, draws: Draws, shift: int) -> ProfiledBatch:
    return _camera(crops, draws, shift, raw=False)


def film(crops: Tensor, draws: Draws, shift: int) -> ProfiledBatch:
    """Grain; or noise that someone added before resizing and saving the picture."""
    scene, smooth = _photo(crops, draws, sharp=0.4, dark=0.25)
    added = draws.sometimes(0.25, draws.normal(), draws.normal(crops.shape[1])) * draws.log_uniform(4, 40) / 255
    noisy = draws.sometimes(0.25, scene + added, sensors.grain(scene, draws))
    noisy, scene = processed(noisy, scene, draws, saved=0.4, edited=0.45, shift=shift)
    return with_profile(noisy, scene, draws, shifts=True, smooth=smooth, floor=0.2 / 255)


def clean_photo(crops: Tensor, draws: Draws, shift: int) -> ProfiledBatch:
    """Texture that the estimator must not take for noise."""
    scene = scenes.photograph(crops, draws, sharp=0.8, dark=0.1)
    noisy = scene + draws.sometimes(0.5, draws.uniform(0, 1.5) / 255) * draws.field(draws.uniform(0.2, 0.9))
    noisy, scene = processed(noisy, scene, draws, saved=0.4, edited=0.2, shift=shift)
    return with_profile(noisy, scene, draws, floor=0.3 / 255)


def graphic(crops: Tensor, draws: Draws, shift: int) -> ProfiledBatch:
    scene = in_8_bits(scenes.graphic(crops.shape[1], draws))
    return with_profile(scene, scene, draws, floor=0.3 / 255, silent=True)


def _photons(crops: Tensor, draws: Draws, read: Tensor, few: Tensor) -> tuple[Tensor, Tensor]:
    """A scene in photons, of any range, and where it is smooth."""
    blur, smooth = draws.sometimes(0.55, draws.log_uniform(0.5, 5)), draws.chance(SMOOTH_SHARE / 2)
    scene = scenes.smoothed(blurred(scenes.specimen(crops, draws), blur), smooth, draws)
    # A sharp crop's own 8-bit steps would count as signal at a higher ratio of signal to noise.
    ratio = draws.sometimes(0.85, draws.log_uniform(1.3, 40), draws.log_uniform(0.4, 100) * (1 + blur) ** 2)
    peak = torch.maximum(ratio.square(), ratio * read)
    background = draws.sometimes(0.7, peak * draws.log_uniform(0.003, 0.6), draws.log_uniform(0.01, 1))
    photons = torch.where(
        few, scene * draws.log_uniform(0.15, 12) + draws.log_uniform(0.004, 0.4), scene * peak + background
    )
    deviation = (photons.mean((1, 2, 3), keepdim=True) + read.square()).sqrt().clamp(min=1)
    stars = scenes.spots(
        draws,
        density=draws.log_uniform(5e-4, 1.2e-2),
        width=draws.log_uniform(0.8, 2.2),
        spread=draws.sometimes(0.5, draws.log_uniform(1, 4), draws.log_uniform(4, 5000)),
    )
    stars = stars * draws.log_uniform(1.8, 7) * (draws.chance(0.3) | (scene.amax((1, 2, 3), keepdim=True) == 0))
    one = torch.ones_like(read)
    bead = scenes.spots(draws, density=one * 1.5 / draws.side**2, width=draws.log_uniform(2, 10), spread=one)
    hot = (draws.random(1, draws.side, draws.side) < draws.log_uniform(1e-4, 4e-3)) * draws.log_uniform(15, 2000)
    extras = stars + draws.sometimes(0.15, bead * draws.log_uniform(20, 2e4)) + draws.sometimes(0.1, hot)
    return photons + deviation * extras * ~smooth, smooth


def measured(crops: Tensor, draws: Draws, shift: int) -> ProfiledBatch:
    """Microscopes, telescopes and other instruments: photon and read noise, perhaps correlated or in rows."""
    channels = crops.shape[1]
    read = draws.sometimes(0.75, draws.log_uniform(0.1, 12))
    few = draws.chance(0.13)
    gaussian = draws.chance(0.22) & ~few
    read = torch.where(gaussian, 30.0, torch.where(few, draws.sometimes(0.25, draws.log_uniform(0.02, 0.3)), read))
    scene, smooth = _photons(crops, draws, read, few)
    counts = torch.poisson(scene, draws.generator)
    # A photomultiplier's gain differs from photon to photon.
    pulses = draws.sometimes(0.35, draws.uniform(0.02, 0.5))
    shot = (counts + (pulses * counts).sqrt() * draws.normal(channels)).clamp(min=0) - scene
    noise = shot * ~gaussian + read * draws.normal(channels)

    # Optics, resampling and demosaicing blur the noise; a detector's response outlasts a pixel along the scan line.
    plain = few & draws.chance(0.7)
    wide = draws.sometimes(0.3, draws.log_uniform(0.4, 2.2)) * ~plain
    lag, turned = draws.sometimes(0.2, draws.uniform(0.35, 1)), draws.chance(0.2)
    down, across = (gaussian_matrix(draws.side, wide.hypot(lag * used)) for used in (turned, ~turned))
    middle = draws.side // 2
    photon = (down * across)[..., middle : middle + 1, middle : middle + 1]
    noise = down @ noise @ across.mT
    typical = noise.abs().add(0.03).log().mean((1, 2, 3), keepdim=True).exp() * 1.9
    noise = noise + ~plain * typical * draws.sometimes(0.15, draws.uniform(0.1, 0.6)) * draws.field(
        draws.log_uniform(0.3, 4), channels
    )
    rows, columns = draws.normal(1, draws.side, 1), draws.normal(1, 1, draws.side)
    lines = draws.sometimes(0.65, rows, draws.sometimes(0.7, columns, rows + columns))
    noise = noise + ~plain * typical * draws.sometimes(0.14, draws.log_uniform(0.15, 2)) * lines
    # Correcting for uneven light multiplies the noise too.
    place = 1 + draws.sometimes(0.08, draws.uniform(0.2, 1.5)) * draws.ramp().square()
    noisy = scene + noise * place

    step = typical * draws.log_uniform(0.1, 1.5)
    noisy = torch.where(draws.chance(0.3) & (read > 0), (noisy / step).round() * step, noisy)
    cut, top = (
        draws.chance(0.15),
        draws.sometimes(0.12, scene.amax((1, 2, 3), keepdim=True) * draws.uniform(0.3, 1), 1e12),
    )
    top = top.maximum(scene.mean((1, 2, 3), keepdim=True) + 8 * typical + 4)
    noisy, scene = torch.where(cut, noisy.clamp(min=0), noisy).minimum(top), scene.minimum(top)
    border = (draws.ramp() < draws.uniform(0.1, 0.5)) & draws.chance(0.05)
    fill = draws.sometimes(0.5, -typical * draws.log_uniform(1, 3000))
    noisy, scene = (torch.where(border, fill, part) for part in (noisy, scene))
    return with_profile(noisy, scene, draws, place=place, floor=photon / 6**0.5, shifts=cut, smooth=smooth)


SHARES: dict[Kind, tuple[float, float]] = {
    white: (0.27, 0.21),
    raw_camera: (0.09, 0.26),
    camera: (0.05, 0.19),
    film: (0.1, 0.21),
    clean_photo: (0.045, 0.065),
    graphic: (0.02, 0.015),
    measured: (0.425, 0.05),
}
"""For gray, and for colour."""


def profiled_noise(crops: Tensor, rng: np.random.Generator, generator: torch.Generator) -> ProfiledBatch:
    """A noisy patch for each square crop, whose side is a multiple of 8. Patches of one kind lie together."""
    counts = rng.multinomial(len(crops), [shares[crops.shape[1] == 3] for shares in SHARES.values()])
    shift = int(rng.integers(16) * rng.integers(2))
    parts = [
        kind(part, Draws(part, generator), shift)
        for kind, part in zip(SHARES, crops.contiguous().split(counts.tolist()), strict=True)
        if len(part)
    ]
    return ProfiledBatch(*map(torch.cat, zip(*parts, strict=True)))
