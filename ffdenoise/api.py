"""The public functions on arrays."""

from typing import Any

import numpy as np

from ffdenoise.checkpoints.catalog import Model
from ffdenoise.errors import InputError
from ffdenoise.images.enlarging import enlarge_alpha
from ffdenoise.inference.arrays import as_image
from ffdenoise.inference.pipeline import restore
from ffdenoise.inference.survey import survey
from ffdenoise.inference.upscaling import LEVELS, enlarge


def _without_alpha(image: np.ndarray) -> np.ndarray:
    if image.ndim == 3 and len(image) in (1, 3, 4) and image.shape[2] > 16:
        raise InputError(f"an array of shape {image.shape} looks channels-first: pass it as HxWxC")
    return image[..., :3] if image.ndim == 3 and image.shape[2] == 4 else image


def denoise(
    image: Any,
    sigma: Any = None,
    *,
    model: Model = "auto",
    data_range: float | None = None,
    strength: float = 1.0,
    device: object = None,
) -> np.ndarray:
    """Return `image` less its noise, in the same shape and type.

    Args:
        image: HxW or HxWxC, of any integer or float type. Three channels are RGB, four are RGBA (alpha is kept as it
            is), and any other number are denoised band by band. NaNs stay NaN and do not spread.
        sigma: The noise's standard deviation **in the units of the pixel values**: a number, one a channel, or an HxW
            or HxWxC map. Left out, it is estimated.
        model: `auto`, a shipped model's name, or a checkpoint's path. `auto` is FFDNet (Zhang, Zuo, Zhang, 2018) for a
            given sigma or white noise, and `real` for a camera's correlated noise.
        data_range: The value of white. Left out, it is 255 for 8 bits; other types are scaled by what they span.
        strength: How much of the noise to remove, from 0 (the input, exactly) to 1.
        device: `cpu`, `cuda`... Left out, CUDA where there is one.

    Raises:
        InputError: A ValueError that names what is wrong, such as a sigma in the wrong units.
    """
    image = np.asarray(image)
    colours = _without_alpha(image)
    result = restore(colours, sigma, model=model, data_range=data_range, strength=strength, device=device).image
    return result if colours is image else np.dstack([result, image[..., 3:]])


def upscale(
    image: Any,
    scale: int = 2,
    *,
    model: Model = "auto",
    intermediate: int | None = None,
    data_range: float | None = None,
    device: object = None,
) -> np.ndarray:
    """Return `image` less its noise, 2 or 4 times as high and wide, in the same type. The network is LFDSR.

    Args:
        image: As for `denoise`. Alpha is resized.
        scale: 2 or 4.
        model: `auto` is `lfdsr`, after `denoise` if the noise is above 3 of 255. A name or a checkpoint's path runs
            that network alone.
        intermediate: Return instead what this level of the pyramid made by denoising, before it doubled the size.
            Level 1 has the input's size; level 2, which only scale 4 has, twice that.
        data_range, device: As for `denoise`.
    """
    if intermediate is not None:
        if intermediate not in range(1, LEVELS.get(scale, 0) + 1):
            raise InputError(f"scale {scale} has no level {intermediate}")
        scale = 2**intermediate
    image = np.asarray(image)
    colours = _without_alpha(image)
    result = enlarge(
        colours, scale, model=model, denoised=bool(intermediate), data_range=data_range, device=device
    ).image
    return result if colours is image else np.dstack([result, enlarge_alpha(image[..., 3:], len(result) // len(image))])


def estimate_noise(image: Any, *, data_range: float | None = None, device: object = None) -> float:
    """The standard deviation of the noise in an HxW or HxWxC image, in the units of its pixel values.

    It is the level before any clipping, and the root mean square where the level varies. The estimator is BFFDNet's
    (Yu, Yi, Xu, Lin, 2020) with a local head.
    """
    return survey(as_image(_without_alpha(np.asarray(image))), data_range=data_range, device=device).level


def estimate_noise_map(image: Any, *, data_range: float | None = None, device: object = None) -> np.ndarray:
    """The same for each pixel and channel, alpha aside: a float32 map that `denoise` takes as its sigma."""
    colours = _without_alpha(np.asarray(image))
    return survey(as_image(colours), data_range=data_range, device=device).noise_map().reshape(colours.shape)
