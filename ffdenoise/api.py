"""The public functions. The commands call the forms that also return a summary."""

from typing import Any

from numpy.typing import DTypeLike

from ffdenoise.checkpoints.catalog import Model
from ffdenoise.containers import as_array, rewrap, unwrap
from ffdenoise.errors import InputError
from ffdenoise.inference.pipeline import Result, restore
from ffdenoise.inference.preview import preview
from ffdenoise.inference.survey import Survey, survey
from ffdenoise.inference.upscaling import LEVELS, enlarge


def denoise_with_summary(image: Any, sigma: Any = None, *, axes: str | None = None, **options: Any) -> Result:
    array, axes = unwrap(image, axes)
    result = restore(array, as_array(sigma), axes=axes, **options)
    return Result(rewrap(result.image, image, axes, own_type=options.get("dtype") is None), result.summary)


def upscale_with_summary(
    image: Any, scale: int = 2, *, intermediate: int | None = None, axes: str | None = None, **options: Any
) -> Result:
    if intermediate is not None:
        if intermediate not in range(1, LEVELS.get(scale, 0) + 1):
            raise InputError(f"scale {scale} has no level {intermediate}")
        scale = 2**intermediate
    array, axes = unwrap(image, axes)
    result = enlarge(array, scale, denoised=bool(intermediate), axes=axes, **options)
    return Result(rewrap(result.image, image, axes), result.summary)


def survey_noise(image: Any, *, axes: str | None = None, **options: Any) -> Survey:
    array, axes = unwrap(image, axes)
    return survey(array, axes=axes, **options)


def preview_crops(image: Any, sigma: Any = None, *, axes: str | None = None, **options: Any) -> dict[str, list[Any]]:
    array, axes = unwrap(image, axes)
    return preview(array, as_array(sigma), axes=axes, **options)


def denoise(
    image: Any,
    sigma: Any = None,
    *,
    model: Model = "auto",
    data_range: float | None = None,
    strength: float = 1.0,
    color_strength: float | None = None,
    axes: str | None = None,
    dtype: DTypeLike | None = None,
    device: object = None,
) -> Any:
    """Return `image` without its noise, in the same shape, type and units.

    Args:
        image: An array, masked array, tensor or PIL image, of any integer or float type and any range. Three channels
            are RGB, and four are RGBA, whose alpha is kept. NaNs and masked values stay, and do not spread.
        sigma: The noise's standard deviation **in the units of the pixel values**: a number, one a channel, or an HxW
            or HxWxC map. Left out, it is estimated.
        model: `auto`, a shipped model's name, a checkpoint's path or a torch module. `auto` is `real`, or with a
            sigma, FFDNet (Zhang, Zuo, Zhang, 2018).
        data_range: The value of white. With it and a sigma, the result is the network's own. It is never needed.
        strength: Up to 1, the share of the noise to remove. Above 1, the noise is taken to be so many times stronger.
        color_strength: The same for chroma alone. Left out, it is `strength`.
        axes: What the axes are, in tifffile's letters: Y and X, S for colour samples, C for unrelated channels, and T,
            Z or N for frames. Left out, the shape tells; tensors are NCHW.
        dtype: `float32` or `float64` gives the unrounded result.
        device: `cpu`, `cuda`... Left out, CUDA where there is one.

    Raises:
        InputError: A ValueError that names what is wrong, such as a sigma in the wrong units.
    """
    options = {"strength": strength, "color_strength": color_strength, "dtype": dtype, "device": device}
    return denoise_with_summary(image, sigma, model=model, data_range=data_range, axes=axes, **options).image


def upscale(
    image: Any,
    scale: int = 2,
    *,
    model: Model = "auto",
    intermediate: int | None = None,
    data_range: float | None = None,
    axes: str | None = None,
    device: object = None,
) -> Any:
    """Return `image` without its noise, 2 or 4 times as high and wide, in the same type. The network is LFDSR.

    Args:
        image: As for `denoise`. Alpha is resized.
        scale: 2 or 4.
        model: `auto` is `lfdsr`, after `denoise` unless the noise is under 3 of 255. A name or a checkpoint's path
            runs that network alone.
        intermediate: Return instead what this level of the pyramid made by denoising, before it doubled the size.
            Level 1 has the input's size; level 2, which only scale 4 has, twice that.
        data_range, axes, device: As for `denoise`.
    """
    options = {"model": model, "data_range": data_range, "device": device}
    return upscale_with_summary(image, scale, intermediate=intermediate, axes=axes, **options).image


def estimate_noise(
    image: Any, *, data_range: float | None = None, axes: str | None = None, device: object = None
) -> float:
    """The standard deviation of the noise, in the units of the pixel values.

    It is the level before any clipping, and the root mean square where the level varies.
    """
    return survey_noise(image, data_range=data_range, axes=axes, device=device).level


def estimate_noise_map(
    image: Any, *, data_range: float | None = None, axes: str | None = None, device: object = None
) -> Any:
    """The same for each pixel and channel, alpha aside: a float32 array that `denoise` takes as its sigma."""
    return survey_noise(image, data_range=data_range, axes=axes, device=device).noise_map()
