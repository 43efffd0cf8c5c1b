"""Scoring a model on a folder."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ffdenoise.data.folders import Example, list_examples, load_example
from ffdenoise.errors import InputError
from ffdenoise.evaluation.enlargement import enlarge_unit, scored_part
from ffdenoise.evaluation.options import EvaluateOptions
from ffdenoise.evaluation.protocol import denoise_unit, psnr, quantized, ssim
from ffdenoise.evaluation.published import published_psnr
from ffdenoise.images.pixels import to_unit
from ffdenoise.noise.bicubic import reduce_image, resize_bicubic
from ffdenoise.noise.gaussian import add_gaussian_noise


@dataclass(frozen=True, kw_only=True)
class Score:
    noisy_psnr: float
    psnr: float
    ssim: float


@dataclass(frozen=True, kw_only=True)
class Row(Score):
    """The means over a folder at one noise level (None for real pairs), and each image's own score."""

    sigma: float | None
    published: float | None
    images: dict[str, Score]


def find_examples(folder: Path, noisy: Path | None = None) -> list[Example]:
    """A folder that holds `clean` and `noisy` is a set of pairs."""
    if noisy is None and (folder / "clean").is_dir() and (folder / "noisy").is_dir():
        folder, noisy = folder / "clean", folder / "noisy"
    if not (examples := list_examples(folder, noisy)):
        raise InputError(f"no images in {folder}")
    return examples


def describe_protocol(options: EvaluateOptions, *, paired: bool) -> str:
    noise = (
        f"Gaussian noise from NumPy's RandomState({options.seed}), drawn afresh for each image, "
        f"{'clipped and rounded to 8 bits' if options.clipped or options.scale else 'not clipped'}; "
        f"sigma {'estimated' if options.blind else 'given, if the model takes one'}"
    )
    if options.scale:
        return (
            f"antialiased bicubic reduction by {options.scale}, then {noise}; a denoiser, and the input, are enlarged "
            "bicubically; output rounded to the image's depth; mean of the per-image PSNR and SSIM on luma, less a "
            f"border of {options.scale}"
        )
    return (
        f"{'real pairs, no sigma given' if paired else noise}; output clipped and rounded to the image's depth; "
        "mean of the per-image PSNR and SSIM over all channels, no border removed"
    )


def model_for(options: EvaluateOptions, *, paired: bool) -> str:
    return options.model or ("auto" if paired else "lfdsr" if options.scale else "ffdnet")


def _score(image: np.ndarray, sigma: float | None, options: EvaluateOptions) -> Score:
    """`image` is clean; without a `sigma`, it is a pair."""
    model, told, scale = model_for(options, paired=sigma is None), None if options.blind else sigma, options.scale
    if sigma is None:
        clean, noisy = np.split(image, 2, axis=2)
    else:
        clean, small = reduce_image(image, scale) if scale else (image, image)
        noisy = add_gaussian_noise(small, sigma, seed=options.seed, clipped=options.clipped or bool(scale))
    noisy, target = to_unit(noisy), to_unit(clean)
    if scale:
        results = resize_bicubic(noisy, scale), enlarge_unit(noisy, told, scale, model=model, device=options.device)
        noisy, estimate, target = (scored_part(quantized(part, clean.dtype), scale) for part in (*results, target))
    else:
        estimate = quantized(denoise_unit(noisy, told, model=model, device=options.device).image, clean.dtype)
    return Score(noisy_psnr=psnr(noisy, target), psnr=psnr(estimate, target), ssim=ssim(estimate, target))


def evaluate(folder: Path, examples: list[Example], options: EvaluateOptions) -> Iterator[Row]:
    """One row for each sigma, or a single one for real pairs."""
    paired = examples[0].noisy is not None
    if paired and options.scale:
        raise InputError("--scale needs a folder of clean images, not pairs")
    levels = options.sigma or ((0, 5) if options.scale else (15, 25, 50))
    if not all(0 <= sigma < math.inf for sigma in levels):
        raise InputError("sigma must be finite and not negative")
    for sigma in [None] if paired else levels:
        scores, shapes = {}, []
        for example in tqdm(examples, unit="image", leave=False, disable=None):
            image = load_example(example, channels=1 if options.gray else None)
            scores[example.clean.relative_to(folder).as_posix()] = _score(image, sigma, options)
            shapes.append(image.shape)
        means = {
            name: float(np.mean([vars(score)[name] for score in scores.values()])) for name in Score.__annotations__
        }
        published = None
        if sigma is not None and not options.clipped and not options.scale:
            published = published_psnr(folder.resolve().name, shapes, sigma)
        yield Row(sigma=sigma, published=published, images=scores, **means)
