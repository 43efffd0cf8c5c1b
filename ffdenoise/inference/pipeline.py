"""The one way from array to result: layout, profile, plan, run, finish."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ffdenoise.checkpoints.catalog import Model
from ffdenoise.errors import InputError
from ffdenoise.inference.describing import NO_NOISE
from ffdenoise.inference.extent import Extent, find_extent, given_extent
from ffdenoise.inference.finishing import run_and_finish
from ffdenoise.inference.layout import Layout, Part, arrange, split_channels, split_pixels
from ffdenoise.inference.plan import Plan, Request, check_model, make_plans
from ffdenoise.inference.units import check_units

COSTLY_ROUNDING = 1.5
"""Below this level, in steps of the type, rounding adds more error than denoising leaves."""


@dataclass(frozen=True)
class Result:
    image: np.ndarray
    summary: str
    """What noise was found or given, and which model removed it."""


def result_type(dtype: DTypeLike | None, image: np.ndarray) -> np.dtype:
    try:
        wanted = np.dtype(image.dtype if dtype is None else dtype)
    except TypeError as error:
        raise InputError(f"{dtype!r} is not a type: dtype takes float32 or float64") from error
    if wanted != image.dtype and wanted.name not in ("float32", "float64"):
        raise InputError(f"dtype is float32, float64 or the image's own type, not {wanted}")
    return wanted


def _is_two_tone(part: Part, extent: Extent) -> bool:
    """A 1-bit image, however it is stored. Counts of 0 and 1 are not one."""
    if part.values.dtype == bool:
        return True
    low, high = extent.limits
    if extent.step < high - low or (part.values.dtype.kind != "u" and extent.sparse) or (high == 1 and extent.sparse):
        return False
    return bool(((part.values == low) | (part.values == high)).all())


def find_parts(whole: Part, layout: Layout, request: Request) -> list[tuple[Part, Extent]]:
    """The parts that may hold noise."""
    told = whole.sigma is not None
    colour, bare = None, False
    if told or request.model != "auto":
        signature = check_model(request, channels=3 if layout.size("S") in (3, 4) else 1, told=told).signature
        bare = request.is_bare(signature, told=told)
        only_colour = signature.conditioned and request.backend(request.chosen(told=told), 1).signature.channels == 3
        colour = False if signature.channels == 1 else True if bare or only_colour else None
    parts = split_channels(whole, layout, colour=colour)
    if bare:
        assert request.data_range is not None
        return [(part, given_extent(part, request.data_range)) for part in parts]
    found = [(piece, find_extent(piece)) for part in parts for piece in split_pixels(part)]
    return [(part, extent) for part, extent in found if extent and not _is_two_tone(part, extent)]


def plan_all(whole: Part, layout: Layout, request: Request) -> list[tuple[Part, Plan]]:
    parts = find_parts(whole, layout, request)
    check_units(parts, request.data_range)
    return [(part, plan) for part, extent in parts for plan in make_plans(part, extent, request)]


def summarise(lines: list[str]) -> str:
    lines = list(dict.fromkeys(lines)) or [NO_NOISE]
    return "; ".join(lines if len(lines) <= 4 else [*lines[:3], f"and {len(lines) - 3} more"])


def restore(
    image: Any,
    sigma: Any = None,
    *,
    model: Model = "auto",
    noise_map: Any = None,
    data_range: float | None = None,
    strength: float = 1.0,
    color_strength: float | None = None,
    axes: str | None = None,
    dtype: DTypeLike | None = None,
    device: object = None,
) -> Result:
    """`ffdenoise.denoise` on an array, with a summary. Without `axes` it is HxW or HxWxC, and has no alpha."""
    if sigma is not None and noise_map is not None:
        raise InputError("give a sigma or a noise map, not both")
    image = np.asanyarray(image)
    layout = Layout.of(image, axes)
    request = Request(
        model=model, data_range=data_range, strength=strength, color_strength=color_strength, device=device
    )
    whole = arrange(image, layout, noise_map if sigma is None else sigma, dtype=result_type(dtype, image))
    plans = plan_all(whole, layout, request)
    for part, plan in plans:
        if any(plan.strengths):
            run_and_finish(plan, part)
    summary = summarise([str(plan) for _, plan in plans])
    faint = [plan.noise for _, plan in plans if 0 < plan.noise.typical < COSTLY_ROUNDING]
    if whole.out.dtype.kind != "f" and any(image.itemsize > 1 or noise.extent.sparse for noise in faint):
        summary += "; rounding undoes much of that, and --dtype float32 would keep it"
    return Result(layout.from_frames(whole.out), summary)
