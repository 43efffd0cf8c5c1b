"""From a user's array to the denoised one: which model, which noise level, which units."""

from functools import partial
from typing import Any

import numpy as np

from ffdenoise.checkpoints.catalog import Model
from ffdenoise.engines.loading import load_backend, model_name
from ffdenoise.errors import InputError
from ffdenoise.images.pixels import cast, is_gray
from ffdenoise.inference.arrays import as_image, as_sigma, is_constant
from ffdenoise.inference.estimation import format_level
from ffdenoise.inference.parts import Part, Result, for_channels, map_parts
from ffdenoise.inference.scaling import check_sigma
from ffdenoise.inference.tiling import Sigma, run_network

FAINT = 1 / 255
"""FFDNet would do nothing at a lower level, and such an image may still hold a camera's coarse blotches."""
SMALLEST_SIDE = 48
"""An image narrower than any training patch can drift in brightness, so its mean is put back."""


def restore(
    image: Any,
    sigma: Any = None,
    *,
    model: Model = "auto",
    noise_map: Any = None,
    data_range: float | None = None,
    strength: float = 1.0,
    device: object = None,
) -> Result:
    """`ffdenoise.denoise`, with a summary. Three channels are RGB, and any other number are bands. Thread-safe."""
    pixels = as_image(image)
    if not 0 <= strength <= 1:
        raise InputError(f"strength runs from 0 to 1, not {strength}")
    if sigma is not None and noise_map is not None:
        raise InputError("give a sigma or a noise map, not both")
    given = noise_map if sigma is None else sigma
    level = None if given is None else as_sigma(given, pixels)

    gray = is_gray(pixels)
    colour = pixels.shape[2] == 3 and not gray
    if model != "auto":
        signature = load_backend(model, channels=3 if colour else 1, device=device).signature
        if signature.predicts == "level":
            raise InputError(f"{model} estimates noise and does not remove it")
        if signature.predicts == "enlarged":
            raise InputError(f"{model} enlarges images: use it with upscale, or with evaluate --scale")
        if level is not None and not signature.conditioned:
            raise InputError(f"the model {model} is blind and takes no sigma")
        if signature.conditioned and signature.channels == 3 and not colour:
            raise InputError(f"the model {model} is for colour, and this image is {'gray' if gray else 'not RGB'}")
        colour = colour and signature.channels == 3
    if gray and level is not None:
        level = level if level.shape[-1] == 1 else level.mean(axis=-1, keepdims=True)

    def work(part: Part, out: np.ndarray) -> str:
        part_level = None if level is None else level[..., part.channels]
        return denoise_part(part, part_level, model=model, strength=strength, device=device, out=out)

    result = map_parts(pixels, work, gray=gray, colour=colour, data_range=data_range)
    return Result(result.image.reshape(np.shape(image)), result.summary)


def denoise_part(
    part: Part, level: np.ndarray | None, *, model: Model, strength: float, device: object, out: np.ndarray
) -> str:
    image, scaling, channels = part.image, part.scaling, part.image.shape[2]
    if not part.exact and is_constant(image):
        out[:] = image
        return "constant, left as it is"
    sigma: Sigma | None = level
    if level is not None:
        highest = float(level.max())
        check_sigma(highest, image, scaling)
        given = (
            ", ".join(map(format_level, dict.fromkeys(level)))
            if level.ndim == 1
            else f"map up to {format_level(highest)}"
        )
        found, model = f"sigma {given} (given), ", "ffdnet" if model == "auto" else model
    elif model == "auto" or load_backend(model, channels=channels, device=device).signature.conditioned:
        analysis = part.analyse(device)
        sigma, highest, found = analysis.sigma(image, scaling), float(analysis.by_channel.max()), f"{analysis}, "
        if model == "auto":
            model = "ffdnet" if analysis.white and analysis.level > FAINT * scaling.scale else "real"
    else:
        highest, found = 0, ""
    backend = for_channels(load_backend(model, channels=channels, device=device), channels)
    run = partial(run_network, backend, sigma=sigma, scaling=scaling.holding(highest), strength=strength)
    if strength == 0:
        out[:] = image
    elif part.exact or min(image.shape[:2]) >= SMALLEST_SIDE:
        run(image, out=out)
    else:
        clean = run(image.astype(float))
        out[:] = cast(clean + (image - clean).mean(axis=(0, 1)), image.dtype)
    return f"{found}model {model_name(model, channels=channels)}"
