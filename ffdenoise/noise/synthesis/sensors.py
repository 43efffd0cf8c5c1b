"""The noise of cameras and film, on RGB scenes on 0..1. Each function returns the noisy scene."""

from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ffdenoise.noise.calibration import TONE_OUTPUTS
from ffdenoise.noise.camera import MALVAR, TABLE_STEPS, tone_tables
from ffdenoise.noise.devices import draw_device
from ffdenoise.noise.synthesis.draws import Draws, blurred, join_colour, luma, split_colour

CAMERAS = 2000
_BILINEAR = ([[0, 1, 0], [1, 0, 1], [0, 1, 0]], [[0, 0, 0], [2, 0, 2], [0, 0, 0]], [[1, 0, 1], [0, 0, 0], [1, 0, 1]])
# For red, green and blue at each place of an RGGB block: the sample itself, or which filter gives the colour.
_SOURCES = [[[0, 2], [3, 4]], [[1, 0], [0, 1]], [[4, 3], [2, 0]]]


@cache
def _bank(device: torch.device) -> tuple[Tensor, ...]:
    """Cameras' matrices, inverses and curves; the curves' tables both ways; the demosaicing filters and their use."""
    rng, curves = np.random.default_rng(0), [None, *range(len(TONE_OUTPUTS))]
    cameras = [draw_device(rng) for _ in range(CAMERAS)]
    matrices = np.array([camera.matrix for camera in cameras], np.float32)
    filters = [
        [np.pad([[1.0]], 2), cross, beside, beside.T, diagonal]
        for cross, beside, diagonal in (MALVAR, [np.pad(taps, 1) / 4 for taps in _BILINEAR])
    ]
    parts = (
        matrices,
        np.linalg.inv(matrices),
        np.array([curves.index(camera.curve) for camera in cameras]),
        np.array([tone_tables(curve) for curve in curves]),
        np.array(filters, np.float32).reshape(10, 1, 5, 5),
        np.array(_SOURCES),
    )
    return tuple(torch.from_numpy(part).to(device) for part in parts)


def _mixed(matrix: Tensor, images: Tensor) -> Tensor:
    return (matrix @ images.flatten(2)).view(images.shape)


def _look_up(table: Tensor, position: Tensor) -> Tensor:
    return table.gather(1, (position.clamp(0, 1) * TABLE_STEPS + 0.5).long().flatten(1)).view(position.shape)


def sensor(scene: Tensor, draws: Draws, shot: Tensor) -> Tensor:
    """Shot and read noise on a mosaic, through demosaicing, white balance, the colour matrix and a tone curve.

    `shot` is one electron's share of white. Only the noise is mosaicked, so the scene itself is the target.
    """
    matrices, inverses, curves, tables, filters, sources = _bank(scene.device)
    camera = draws.index(CAMERAS)
    to_display, to_linear = tables[curves[camera]].unbind(1)
    linear = _look_up(to_linear, scene)
    sources = sources.tile(draws.side // 2, draws.side // 2)
    samples = (_mixed(inverses[camera], linear).clamp(0, 1) * (sources == 0)).sum(1, keepdim=True)

    read = shot * draws.log_uniform(0.7, 4)
    noise = (shot * samples + read.square()).sqrt() * draws.normal()
    noise = noise + read * draws.sometimes(0.15, draws.uniform(0, 0.3)) * draws.normal(1, draws.side, 1)
    noise = draws.sometimes(0.7, (samples + noise).clamp(0, 1) - samples, noise)
    sharp, soft = functional.conv2d(functional.pad(noise, (2,) * 4, "reflect"), filters).chunk(2, 1)
    noise = sharp.lerp(soft, draws.uniform(-1, 1.5).clamp(0, 1)).gather(1, sources.expand_as(scene))
    noise = blurred(noise, draws.sometimes(0.25, draws.uniform(0.4, 0.9)))
    blotches = (shot * samples.mean((2, 3), keepdim=True) + read.square()).sqrt() * draws.uniform(0.03, 0.2)
    noise = noise + draws.sometimes(0.2, blotches) * draws.field(draws.uniform(2, 6), 3)
    return _look_up(to_display, (linear + _mixed(matrices[camera], noise)).clamp(min=0).sqrt())


def reduced_in_camera(noisy: Tensor, scene: Tensor, draws: Draws) -> Tensor:
    """A camera's own noise reduction: it softens luma, smears chroma, spares large values and holds back at edges."""
    gray, chroma = split_colour(noisy - scene)
    gray = blurred(gray, draws.uniform(0.3, 1))
    size = gray.square().mean((2, 3), keepdim=True).sqrt() + 1e-6
    gray = gray * (gray.abs() / size / 1.5).clamp(1e-6, 1) ** draws.sometimes(0.35, draws.uniform(0.2, 1))
    gray = gray - draws.sometimes(0.3, draws.uniform(0.2, 0.7)) * blurred(gray, draws.uniform(1.5, 3))
    chroma = blurred(chroma, draws.log_uniform(0.7, 4.5)) * draws.uniform(0.4, 1.4)
    edges = blurred((luma(scene) - blurred(luma(scene), torch.full_like(size, 1.5))).abs(), torch.ones_like(size))
    kept = 1 - draws.sometimes(0.35, draws.uniform(0.1, 0.5)) * size / (edges + size)
    return scene + join_colour(gray, chroma) * kept


def grain(scene: Tensor, draws: Draws) -> Tensor:
    """Film grain or high-ISO mottle, up to 2.5 pixels wide, whose strength follows the brightness."""
    width = draws.sometimes(0.6, draws.uniform(0.3, 1.1), draws.log_uniform(0.7, 2.5))
    gray = draws.field(width)
    gray = draws.sometimes(0.25, gray * gray.abs().sqrt() * 0.79, gray)
    gray = gray - draws.sometimes(0.25, draws.uniform(0.3, 0.9)) * blurred(gray, 2 * width)
    gray = gray + draws.sometimes(0.3, draws.uniform(0.1, 0.5)) * draws.field(draws.log_uniform(1.5, 4))
    gray = gray + draws.sometimes(0.2, draws.uniform(0.1, 0.7)) * draws.normal()
    chroma = draws.field(draws.sometimes(0.35, width, draws.log_uniform(0.8, 5)), 2)
    chroma = chroma * draws.sometimes(0.8, draws.log_uniform(0.12, 1.1)) * draws.uniform(0.75, 1.3, 2)
    noise = join_colour(gray, chroma) if scene.shape[1] == 3 else gray
    # A tone curve is flat at both ends, so noise tends to peak in the darker middle tones.
    brightness = draws.sometimes(0.6, luma(scene), scene)
    dark, bright = (1 - brightness / 0.2).clamp(min=0), ((brightness - 0.3) / 0.7).clamp(min=0)
    strength = 1 + draws.sometimes(0.75, dark * draws.uniform(-0.7, 0.3) + bright * draws.uniform(-0.8, 0.2))
    return scene + noise * strength * (draws.log_uniform(1.1, 5.5) * draws.log_uniform(1.1, 5.5) / 255)
