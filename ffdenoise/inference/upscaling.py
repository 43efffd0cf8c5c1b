"""From a user's array to the denoised and enlarged one."""

from typing import Any

import numpy as np

from ffdenoise.checkpoints.catalog import Model
from ffdenoise.engines.loading import load_backend, model_name
from ffdenoise.errors import InputError
from ffdenoise.images.pixels import is_gray
from ffdenoise.inference.arrays import as_image, is_constant
from ffdenoise.inference.parts import Part, Result, for_channels, map_parts
from ffdenoise.inference.pipeline import denoise_part
from ffdenoise.inference.tiling import run_network

LEVELS = {2: 1, 4: 2}
"""The number of doublings at each scale."""
NOTICEABLE = 3 / 255
"""Above this level `auto` denoises first: the denoisers are better at it than LFDSR's branch, and know more kinds."""


def check_upscaler(model: Model, scale: int, device: object) -> None:
    if scale not in LEVELS:
        raise InputError(f"the scale must be 2 or 4, not {scale}")
    if model != "auto" and load_backend(model, channels=3, device=device).signature.predicts != "enlarged":
        raise InputError(f"{model} does not enlarge images; lfdsr does")


def enlarge(
    image: Any,
    scale: int,
    *,
    model: Model = "auto",
    denoised: bool = False,
    data_range: float | None = None,
    device: object = None,
) -> Result:
    """`ffdenoise.upscale`, with a summary. `denoised` gives the last level's denoised input instead."""
    check_upscaler(model, scale, device)
    pixels, network = as_image(image), "lfdsr" if model == "auto" else model
    backend = load_backend(network, channels=3, device=device, view=f"x{int(scale)}" + "-denoised" * denoised)

    def work(part: Part, out: np.ndarray) -> str:
        values, found = part.image, ""
        if not part.exact and is_constant(values):
            out[:] = values[0, 0]
            return "constant"
        if model == "auto":
            analysis = part.analyse(device)
            found = f"{analysis}, "
            if analysis.level > NOTICEABLE * part.scaling.scale:
                values = np.empty_like(values)
                found = denoise_part(part, None, model="auto", strength=1, device=device, out=values) + ", then "
        run_network(for_channels(backend, values.shape[2]), values, None, scaling=part.scaling, out=out)
        return f"{found}model {model_name(network, channels=3)}"

    gray = is_gray(pixels)
    colour = pixels.shape[2] == backend.signature.channels == 3 and not gray
    result = map_parts(pixels, work, gray=gray, colour=colour, data_range=data_range, scale=backend.signature.scale)
    return Result(result.image if np.ndim(image) == 3 else result.image[..., 0], result.summary)
