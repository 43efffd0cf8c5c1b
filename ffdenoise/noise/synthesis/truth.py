"""The true profile of a noisy batch, which the estimator learns; and the less exact one that the U-Net is told."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ffdenoise.noise import profile
from ffdenoise.noise.profile import CELL, cell_means, halved, look_up, tabulate, tone
from ffdenoise.noise.synthesis.draws import Draws

JITTER = 0.1


class ProfiledBatch(NamedTuple):
    """NCHW pixels in any units."""

    noisy: Tensor
    clean: Tensor
    maps: Tensor
    spectrum: Tensor
    """These two are what the U-Net is told."""
    weight: Tensor
    """(N,): how far the level is overstated."""
    cells: Tensor
    """(N, C, M): the true log level."""
    traits: Tensor
    """(N, bands + 2): the true spectrum, then whether the noise is clipped, then whether there is none."""


def with_profile(
    noisy: Tensor,
    clean: Tensor,
    draws: Draws,
    *,
    sigma: Tensor | None = None,
    place: Tensor | None = None,
    floor: Tensor | float = 0.0,
    shifts: Tensor | bool = False,
    smooth: Tensor | None = None,
    unclipped: Tensor | None = None,
    silent: bool = False,
) -> ProfiledBatch:
    """Measure the noise of a pair, unless it is white and its `sigma` is known.

    Args:
        place: A factor by which the level is known to vary over the patch.
        floor: A level to add in quadrature. With it, a lone photon is no more than a few deviations.
        shifts: Where a curve or a limit moved the noise's mean. The target then moves with it, since a picture does
            not reveal which way its converter went.
        smooth: Where the scene has no detail. The level is overstated there, so that faint noise never passes for
            texture. Doing so on other scenes would teach the network to ignore the level.
        unclipped: The noisy image before its values were cut off, where the target is to undo that.
        silent: Whether it is a graphic, which must come back as it is.
    """
    count, shape = len(noisy), noisy.shape
    cells, noise = profile.measure_cells(noisy), (noisy if unclipped is None else unclipped) - clean
    position = tone(cell_means(clean), cells.darkest, cells.unit)
    if shifts is not False:
        means = tabulate(cell_means(noise), cells.live, position, prior=6)
        shift = look_up(means, tone(clean.flatten(2), cells.darkest, cells.unit)).view(shape) * shifts
        clean, noise = clean + shift, noise - shift
    place = (sigma if sigma is not None else torch.ones_like(noisy) if place is None else place).expand(shape)
    by_tone = torch.zeros(*shape[:2], profile.TONE_KNOTS, device=noisy.device)
    if sigma is None:
        variance = tabulate(cell_means((noise / place).square()), cells.live, position)
        least = floor.reshape(-1, 1, 1) if isinstance(floor, Tensor) else floor
        by_tone = (variance + 0.01 * variance.mean(1, keepdim=True) + least**2 + (0.01 * cells.unit) ** 2).log() / 2

    clipped = torch.zeros(count, 1, device=noisy.device)
    if unclipped is not None:
        clipped += ((unclipped - noisy).abs() > 1 / 255).float().mean((1, 2, 3))[:, None] > 1e-3
    flat = torch.zeros(count, profile.PLACE_KNOTS, profile.PLACE_KNOTS, device=noisy.device)
    truth = profile.Profile(cells.darkest, cells.unit, by_tone, flat, None, cells.limits, clipped, None)
    halves = profile.centres(draws.side // 2, noisy)
    level, true_level = (profile.levels(truth, image, halves, halves) * halved(place) for image in (noisy, clean))
    live, side = cells.live.view(count, 1, draws.side // CELL, -1), draws.side // 16 * 16
    scaled = (
        noise / functional.interpolate(true_level, scale_factor=2) * functional.interpolate(live, scale_factor=CELL)
    )
    spectrum = profile.measure_spectrum(
        (scaled / live.mean((2, 3), keepdim=True).clamp(min=0.01).sqrt())[..., :side, :side]
    )

    jitter = JITTER * draws.uniform(0, 1.6) * (1 if sigma is None else 0.25)
    overstated = torch.ones_like(jitter) if smooth is None else torch.where(smooth, draws.log_uniform(1, 6), 1.0)
    wander = draws.normal(1, 1, 1) + 0.4 * draws.normal(shape[1], 1, 1)
    wander = wander + 0.5 * functional.interpolate(draws.normal(1, 4, 4), level.shape[2:], mode="bilinear")
    told = spectrum + (jitter * (0.6 * draws.normal(spectrum.shape[1], 1, 1))).flatten(1)
    if shape[1] == 3:
        # As when the user asks for more or less removal of chroma alone.
        told[:, profile.BANDS :] += (jitter * draws.normal(1, 1, 1) + overstated.log() * draws.uniform(-0.5, 0.5))[
            ..., 0, 0
        ]
    maps = profile.noise_maps(truth, noisy, level * (jitter * wander).exp() * overstated)
    true_cells = look_up(by_tone, position) + cell_means(place).log()
    traits = torch.cat([spectrum, clipped, torch.full_like(clipped, silent)], 1)
    return ProfiledBatch(noisy, clean, maps, told, overstated.flatten(), true_cells, traits)
