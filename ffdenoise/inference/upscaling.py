"""From a user's array to the denoised and enlarged one."""

from collections import deque
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ffdenoise.checkpoints.catalog import Model
from ffdenoise.engines.backend import Backend
from ffdenoise.engines.loading import load_backend, model_name
from ffdenoise.errors import InputError
from ffdenoise.images.enlarging import enlarge_alpha
from ffdenoise.images.pixels import cast
from ffdenoise.inference.extent import Extent, find_extent, given_extent
from ffdenoise.inference.finishing import run_and_finish
from ffdenoise.inference.gaps import fill_gaps, grown
from ffdenoise.inference.layout import Layout, Part, arrange, split_channels
from ffdenoise.inference.pipeline import Result, summarise
from ffdenoise.inference.plan import Request, make_plans
from ffdenoise.inference.rounding import rounded
from ffdenoise.inference.running import predict
from ffdenoise.inference.tiling import Tile, in_order, tiles_for
from ffdenoise.inference.units import check_units
from ffdenoise.inference.window import SPREAD, Window

LEVELS = {2: 1, 4: 2}
"""The number of doublings at each scale."""
NOTICEABLE = 3 / 255
"""Above this level `auto` denoises first: `real` is better at it than LFDSR's branch, and knows more kinds."""
STRONGEST = 10 / 255
MARGIN, REACH = 0.3, 2
"""Within `REACH` pixels of a value that lies `MARGIN` outside the window, such as a star, pixels are interpolated."""


def check_upscaler(model: Model, scale: int, device: object) -> None:
    if scale not in LEVELS:
        raise InputError(f"the scale must be 2 or 4, not {scale}")
    if model != "auto" and load_backend(model, channels=3, device=device).signature.predicts != "enlarged":
        raise InputError(f"{model_name(model, channels=3)} does not enlarge images; lfdsr does")


def without_hidden_colour(colours: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Of (..., H, W, C): what lies under zero alpha takes the nearby colour, so that it cannot show as an outline."""
    hidden = np.moveaxis(np.broadcast_to(alpha[..., :1] == 0, colours.shape), -1, -3)
    return np.moveaxis(fill_gaps(np.moveaxis(colours, -1, -3), hidden), -3, -1) if hidden.any() else colours


def _cubic(planes: np.ndarray, scale: int) -> np.ndarray:
    """Catmull-Rom interpolation, with no dark ring: no value falls below both of its neighbours."""
    for axis in (2, 3):
        position = (np.arange(planes.shape[axis] * scale) + 0.5) / scale - 0.5
        below = np.floor(position).astype(int)
        t = (position - below).astype(np.float32).reshape(-1, *[1] * (3 - axis))
        a, b, c, d = (planes.take((below + step).clip(0, planes.shape[axis] - 1), axis) for step in (-1, 0, 1, 2))
        curve = b + t * (c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a))) / 2
        planes = np.maximum(curve, np.minimum(b, c))
    return planes


def _window(extent: Extent, level: float) -> Window:
    (low, high), (dim, _, bright) = extent.limits, extent.bulk
    width = max(SPREAD * (bright - dim), level / STRONGEST) or high - low
    if level / STRONGEST <= high - low <= 1.7 * width:
        return Window(black=low, width=high - low, margin=MARGIN)
    return Window(black=(dim + bright - width) / 2, width=width, margin=MARGIN)


def _enlarge_tile(backend: Backend, part: Part, extent: Extent, window: Window, level: float, tile: Tile) -> None:
    scale, halo = backend.signature.scale, backend.signature.halo
    outer = tile.around(halo, halo, part.values.shape)
    gaps = None if part.gaps is None else outer.take(part.gaps)
    shown = window.show(extent.working(outer.take(part.values), gaps), extent)
    cut = shown if window.margin is None else shown.clip(-window.margin, 1 + window.margin)
    large = predict(backend, cut, coarse=part.out.dtype == np.uint8)
    if (outside := (cut != shown).any(axis=1)).any():
        near = grown(outside, REACH, 2 * REACH)[:, None].repeat(scale, 2).repeat(scale, 3)
        large = np.where(near, _cubic(shown, scale), large)
    clean = tile.within(outer, large, scale).astype(np.result_type(part.out.dtype, np.float32))
    clean = clean * window.width + window.black
    dtype = part.out.dtype
    result = rounded(clean.clip(*extent.limits), dtype, level=level) if level else cast(clean, dtype)
    if gaps is not None:
        gaps, values = (
            tile.within(outer, array).repeat(scale, 2).repeat(scale, 3) for array in (gaps, outer.take(part.values))
        )
        np.copyto(result, values, where=gaps, casting="unsafe")
    tile.put(part.out, result, scale)


def _enlarge_part(part: Part, backend: Backend, request: Request, *, denoising: bool) -> list[str]:
    white = request.data_range or (255 if part.values.dtype == np.uint8 else None)
    extent = find_extent(part) if denoising or request.data_range is None else given_extent(part, request.data_range)
    if extent is None:
        part.out[:] = part.values.repeat(backend.signature.scale, 1).repeat(backend.signature.scale, 2)
        return ["constant"]
    check_units([(part, extent)], request.data_range)
    plans = make_plans(part, extent, request) if denoising or white is None else []
    level = max((plan.noise.usual for plan in plans), default=0)
    lines = []
    if denoising and level > NOTICEABLE * (white or 0):
        cleaned = part.values.astype(np.result_type(part.values.dtype, np.float32))
        for plan in plans:
            run_and_finish(plan, replace(part, out=cleaned))
        part, lines = replace(part, values=cleaned), [f"{plan}, then " for plan in plans]
    window = Window(black=0, width=white, margin=2) if white else _window(extent, level)
    work = partial(_enlarge_tile, backend, part, extent, window, 0 if request.data_range else level or np.inf)
    deque(in_order(work, tiles_for(backend, part.values.shape, np.arange(len(part.values))), backend.workers), 0)
    return lines or [""]


def enlarge(
    image: Any,
    scale: int,
    *,
    model: Model = "auto",
    denoised: bool = False,
    data_range: float | None = None,
    axes: str | None = None,
    device: object = None,
) -> Result:
    """`ffdenoise.upscale` on an array, with a summary. `denoised` gives the last level's denoised input instead."""
    check_upscaler(model, scale, device)
    image, network = np.asanyarray(image), "lfdsr" if model == "auto" else model
    layout, request = Layout.of(image, axes), Request(data_range=data_range, device=device)
    backend = request.backend(network, 3, f"x{int(scale)}" + "-denoised" * denoised)
    whole = arrange(image, layout, None, scale=backend.signature.scale, copied=False)
    if layout.size("S") == 4:
        alpha = whole.values[..., layout.alpha]
        whole.out[..., layout.alpha] = [enlarge_alpha(frame, backend.signature.scale) for frame in alpha]
        whole = replace(whole, values=without_hidden_colour(whole.values, alpha))
    colour = False if backend.signature.channels == 1 else True if data_range else None
    lines = [
        line if line == "constant" else f"{line}model {model_name(network, channels=3)}"
        for part in split_channels(whole, layout, colour=colour)
        for line in _enlarge_part(part, backend, request, denoising=model == "auto")
    ]
    return Result(layout.from_frames(whole.out), summarise(lines))
