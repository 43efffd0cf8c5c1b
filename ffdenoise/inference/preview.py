"""Small crops of a picture at several strengths, under the noise profile of the whole."""

from dataclasses import replace
from typing import Any

import numpy as np

from ffdenoise.inference.finishing import run_and_finish
from ffdenoise.inference.layout import Layout, Part, arrange
from ffdenoise.inference.measuring import Noise
from ffdenoise.inference.pipeline import plan_all
from ffdenoise.inference.plan import Plan, Request, choose_window
from ffdenoise.noise.profile import halved, place_tents

SIDE = 224
CANDIDATES = 7
STRENGTHS = (0.7, 1, 1.5, 2.5)


def _choose(frame: np.ndarray) -> list[tuple[slice, slice]]:
    """A smooth crop that is neither black nor burnt out, and a detailed one."""
    starts = [
        np.unique(np.linspace(0, max(side - SIDE, 0), CANDIDATES).astype(int) // 16 * 16) for side in frame.shape[:2]
    ]
    crops = [(slice(top, top + SIDE), slice(left, left + SIDE)) for top in starts[0] for left in starts[1]]
    if min(frame.shape[:2]) < 16:
        return crops[:1] * 2
    detail, grain = [], []
    for crop in crops:
        gray = np.nan_to_num(frame[crop][..., frame.shape[2] // 2].astype(np.float32))
        gray = gray[: len(gray) // 4 * 4, : gray.shape[1] // 4 * 4]
        detail.append(np.abs(np.diff(halved(halved(gray)), axis=0)).mean())
        grain.append(np.abs(np.diff(gray, axis=0)).mean())
    smoothness = np.divide(grain, np.add(detail, 0.3 * np.median(detail) + 1e-30))
    return [crops[np.argmax(smoothness)], crops[np.argmax(detail)]]


def _at(noise: Noise, crop: tuple[slice, slice], shape: tuple[int, ...]) -> Noise:
    """With the level that the middle of the crop has."""
    noise = replace(noise, frames=np.arange(1))
    if noise.profile is not None:
        down, across = (
            place_tents(np.array([min((span.start + SIDE / 2) / side, 1)], np.float32))
            for span, side in zip(crop, shape[1:3], strict=True)
        )
        noise = replace(
            noise,
            profile=noise.profile._replace(
                by_place=0 * noise.profile.by_place + down @ noise.profile.by_place @ across.T
            ),
        )
    return noise


def preview(image: Any, sigma: Any = None, *, axes: str | None = None, **options: Any) -> dict[str, list[np.ndarray]]:
    """By caption, a smooth and a detailed HxWxC crop of the first frame, in the image's units."""
    image = np.asanyarray(image)
    layout, request = Layout.of(image, axes), Request(**options)
    whole = arrange(image, layout, sigma, copied=False)
    crops, plans = _choose(whole.values[0]), plan_all(whole, layout, request)
    strengths = sorted({*STRENGTHS, request.strength})
    if not all(plan.backend.signature.conditioned or plan.backend.signature.profiled for _, plan in plans):
        strengths = [strength for strength in strengths if strength <= 1]
    shown = layout.runs[0]
    panels = {"Input": [whole.values[0][crop][..., shown] for crop in crops]}
    for strength in strengths:
        panels[f"--strength {strength:g}"] = [
            _denoised(whole, plans, crop, strength, request)[..., shown] for crop in crops
        ]
    return panels


def _denoised(
    whole: Part, plans: list[tuple[Part, Plan]], crop: tuple[slice, slice], strength: float, request: Request
) -> np.ndarray:
    whole.out[0][crop] = whole.values[0][crop]
    for part, plan in plans:
        piece = part.under(*crop)
        if piece.values.size and plan.noise.frames[0] == 0:
            chroma = strength if request.color_strength is None or part.values.shape[3] == 1 else request.color_strength
            noise = replace(_at(plan.noise, crop, whole.values.shape), sigma=piece.sigma)
            window = plan.window and choose_window(part, plan.noise, request.data_range, max(1, strength))
            local = replace(plan, noise=noise, window=window, strengths=(strength, chroma))
            run_and_finish(local, piece)
    return whole.out[0][crop].copy()
