"""Noise-free scenes, made from crops of photos or drawn."""

from functools import cache

import cv2
import numpy as np
import torch
from torch import Tensor

from ffdenoise.noise.synthesis.draws import Draws, blurred, luma, zoomed

GRAPHICS = 160


def photograph(crops: Tensor, draws: Draws, *, sharp: float, dark: float) -> Tensor:
    """Often enlarged, since a camera's full-size picture is softer than a training image; and often dim or tinted."""
    scene = zoomed(crops, draws.sometimes(sharp, 1.0, draws.log_uniform(1, 3)))
    # A whole picture has more kinds of content than one crop, among them areas that are out of focus.
    other = blurred(scene.roll(1, 0), draws.sometimes(0.4, draws.log_uniform(1, 8)))
    scene = scene.lerp(other, ((draws.ramp() - draws.uniform(0.3, 0.8)) * draws.side).clamp(0, 1) * draws.chance(0.3))
    tint = 1 - draws.sometimes(0.3, draws.uniform(0, 0.3, crops.shape[1]))
    scene = draws.sometimes(0.05, luma(scene), scene) * tint / tint.amax(1, keepdim=True)
    return (scene * draws.sometimes(dark, draws.uniform(0.12, 1), draws.sometimes(0.1, 1.25, 1.0))).clamp(0, 1)


def smoothed(scene: Tensor, smooth: Tensor, draws: Draws) -> Tensor:
    """Where `smooth`, nothing but slopes is left, so that all detail is noise however faint it is."""
    soft = blurred(scene, draws.log_uniform(5, 20))
    soft = soft.lerp(soft.mean((2, 3), keepdim=True), draws.uniform(0, 1.3).clamp(max=1))
    return torch.where(smooth, soft, scene)


def spots(draws: Draws, *, density: Tensor, width: Tensor, spread: Tensor) -> Tensor:
    """Gaussian spots whose heights run from 1 to `spread`, most of them faint."""
    present = draws.random(1, draws.side, draws.side) < density
    heights = spread ** draws.random(1, draws.side, draws.side).square()
    return blurred(present * heights, width) * (2 * torch.pi * width.square()).clamp(min=1)


def specimen(crops: Tensor, draws: Draws) -> Tensor:
    """On 0..1: a photo, its bright parts alone, cells, filaments or nothing."""
    scene = zoomed(crops, draws.sometimes(0.35, 1.0, draws.log_uniform(1, 3.5))).clamp(0, 1)
    glow = draws.sometimes(0.3, 1 - scene, scene)
    glow = glow - glow.mean((2, 3), keepdim=True) - draws.uniform(-1.5, 0.7) * glow.std((2, 3), keepdim=True)
    # The floor keeps a flat crop's own grain from being stretched into structure.
    glow = (glow.clamp(min=0) / glow.amax((2, 3), keepdim=True).clamp(min=0.2)) ** draws.uniform(1, 1.8)

    width, field = draws.log_uniform(2, 10), draws.field(draws.log_uniform(4, 16))
    blobs = spots(
        draws, density=draws.log_uniform(0.005, 0.06) / width.square(), width=width, spread=draws.uniform(1, 3)
    )
    blobs = blobs.clamp(max=draws.log_uniform(0.6, 4))
    bodies = ((field - draws.uniform(0, 1.3)) * draws.log_uniform(1, 20)).clamp(0, 1)
    slope = sum(torch.gradient(field, dim=axis)[0].square() for axis in (2, 3)) + 1e-6
    filaments = (-(field - draws.uniform(0, 1)).square() / slope / draws.uniform(1, 6)).clamp(min=-20).exp()
    drawn = draws.sometimes(0.45, blobs, draws.sometimes(0.5, bodies, filaments))
    drawn = drawn * (1 + draws.sometimes(0.6, draws.uniform(0, 3)) * scene)
    drawn = drawn / drawn.amax((1, 2, 3), keepdim=True).clamp(min=0.5)

    kind = draws.uniform()
    scene = torch.where(kind < 0.38, scene ** draws.sometimes(0.4, 2.2, 1.0), torch.where(kind < 0.66, glow, drawn))
    return scene * (kind < 0.84)


def _draw_graphic(side: int, rng: np.random.Generator) -> np.ndarray:
    kind, smooth = rng.integers(8), cv2.LINE_AA if rng.random() < 0.7 else cv2.LINE_8
    canvas = np.zeros((side, side), np.uint8)
    if kind < 3:
        size, font = float(np.exp(rng.uniform(-1.4, 0.2))), int(rng.integers(8))
        for row in range(int(rng.integers(20)), side, int(size * rng.uniform(28, 50))):
            text = "".join(rng.choice(list("abcdefghijklmnopqrstuvwxyzAEMRT0123456789.,       "), 80))
            cv2.putText(canvas, text, (int(rng.integers(9)), row), font, size, 255, 1 + (size > 0.8), smooth)
    elif kind < 5:
        for _ in range(int(np.exp(rng.uniform(1, 4.5)))):
            start, end = (tuple(map(int, rng.integers(side, size=2))) for _ in range(2))
            shade, thickness = min(255, int(rng.integers(512))), int(rng.choice([1, 1, 2, 3, -1]))
            if rng.random() < 0.4:
                cv2.circle(canvas, start, int(rng.integers(2, 40)), shade, thickness, smooth)
            else:
                (cv2.line if thickness > 0 else cv2.rectangle)(canvas, start, end, shade, thickness, smooth)
    elif kind < 7:
        field = cv2.GaussianBlur(rng.standard_normal((side, side)), (0, 0), float(np.exp(rng.uniform(0.2, 2.3))))
        count, labels = cv2.connectedComponents((field > rng.uniform(-0.3, 1) * field.std()).astype(np.uint8))
        shades = np.arange(count) / count if rng.random() < 0.5 else np.append(0, rng.random(count - 1))
        return shades[labels].astype(np.float32)
    else:
        y, x = np.indices((side, side)) // rng.choice([1, 1, 2, 3, 4, 8])
        canvas[(y * rng.integers(2) + x) % rng.integers(2, 4) == 0] = 255
    return (canvas if kind < 3 or rng.random() < 0.5 else canvas.T).astype(np.float32) / 255


@cache
def _graphics(side: int, device: torch.device) -> Tensor:
    rng = np.random.default_rng(0)
    return torch.from_numpy(np.stack([_draw_graphic(side, rng) for _ in range(GRAPHICS)])[:, None]).to(device)


def graphic(channels: int, draws: Draws) -> Tensor:
    """Text, line art, labels and patterns, in two random inks."""
    paper = draws.sometimes(0.6, draws.uniform().round(), draws.uniform(0, 1, channels))
    ink = (paper + draws.uniform(0.25, 0.75, channels)) % 1
    ink = draws.sometimes(0.5, 1 - paper.round(), ink)
    return paper + (ink - paper) * _graphics(draws.side, draws.device)[draws.index(GRAPHICS)]
