"""The default, with no options, on real pairs, on photos that were edited afterwards, and on microscope images."""

import argparse
import io
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter
from scipy import ndimage

import ffdenoise
from benchmarks.sets import each, find_set, load_set
from benchmarks.timing import print_table
from ffdenoise.evaluation.protocol import psnr
from ffdenoise.evaluation.scoring import find_examples
from ffdenoise.images import from_unit, to_unit
from ffdenoise.noise.gaussian import add_gaussian_noise

Pair = tuple[np.ndarray, np.ndarray]
"""Clean, then noisy."""
BLURS = (0.5, 0.7, 1, 1.3, 1.6, 2, 2.5, 3, 4, 5)


def _pairs(roots: Sequence[Path], name: str) -> list[Pair]:
    return [(pair[..., : pair.shape[2] // 2], pair[..., pair.shape[2] // 2 :]) for pair in load_set(roots, name)]


def _edited(pair: Pair, *, zoom: float, sharpening: int, quality: int) -> Pair:
    """Both are resized and sharpened; only the noisy one is saved as JPEG."""
    clean, noisy = (
        Image.fromarray(image)
        .resize((round(image.shape[1] * zoom), round(image.shape[0] * zoom)), Image.Resampling.LANCZOS)
        .filter(ImageFilter.UnsharpMask(1.2, sharpening, 0))
        for image in pair
    )
    noisy.save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(clean), np.asarray(Image.open(file))


def _scores(pairs: list[Pair], method: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    return each(lambda pair: psnr(to_unit(method(pair[1])), to_unit(pair[0])), pairs)  # type: ignore[arg-type]


def photos(roots: Sequence[Path]) -> Iterator[list[str]]:
    kodak = load_set(roots, "Kodak24")
    sets = {name: _pairs(roots, name) for name in ("CC15", "SIDD40")}
    for name, pairs in list(sets.items()):
        edited = [_edited(pair, zoom=0.75, sharpening=80, quality=70) for pair in pairs]
        sets[f"{name}, resized by 0.75, sharpened, JPEG 70"] = edited
    noisy = [(image, from_unit(add_gaussian_noise(image, 20), np.uint8)) for image in kodak]
    sets["Kodak24, sigma 20, halved, JPEG 75"] = [_edited(pair, zoom=0.5, sharpening=0, quality=75) for pair in noisy]
    sets["Kodak24, the same sigma-15 noise in R, G and B"] = [
        (image, from_unit(to_unit(image) + add_gaussian_noise(0 * image[..., :1], 15), np.uint8)) for image in kodak
    ]
    sets["Kodak24, clean (at most 60 an image)"] = [(image, image) for image in kodak]
    for name, pairs in sets.items():
        yield [name, *(f"{_scores(pairs, method).clip(max=60).mean():.2f}" for method in (np.copy, ffdenoise.denoise))]


def microscopes(roots: Sequence[Path]) -> Iterator[list[str]]:
    pairs = _pairs(roots, "FMD48")
    kinds = np.array([example.clean.name.split("_")[0] for example in find_examples(find_set(roots, "FMD48"))])
    blurs = [
        [psnr(ndimage.gaussian_filter(to_unit(noisy), blur, axes=(0, 1)), to_unit(clean)) for blur in BLURS]
        for clean, noisy in pairs
    ]
    columns = _scores(pairs, np.copy), np.max(blurs, axis=1), _scores(pairs, ffdenoise.denoise)
    for name, chosen in {**{kind: kinds == kind for kind in np.unique(kinds)}, "All": kinds != ""}.items():
        yield [name, *(f"{column[chosen].mean():.2f}" for column in columns)]


def spots() -> Iterator[list[str]]:
    """64 Gaussian spots, 1.3 pixels wide, on 10 photons, with read noise. The flux is summed over 7x7 pixels."""
    points, rng = np.zeros((256, 256)), np.random.default_rng(0)
    points[16::32, 16::32] = 2 * np.pi * 1.3**2
    shape, apertures = ndimage.gaussian_filter(points, 1.3), ndimage.maximum_filter(points, 7) > 0
    for peak in (5, 10, 20, 40, 100):
        noisy = rng.poisson(10 + peak * shape) + rng.normal(0, 1.4, shape.shape)
        images = noisy, ffdenoise.denoise(noisy)
        yield [
            str(peak),
            *(f"{(image - 10)[apertures].sum() / (peak * shape)[apertures].sum():.0%}" for image in images),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("roots", nargs="+", type=Path, help="the folders that hold CC15, SIDD40, Kodak24 and FMD48")
    roots = parser.parse_args().roots
    print_table(["PSNR", "Input", "No options"], photos(roots))
    print_table(["PSNR on FMD48", "Input", "The best Gaussian blur for each image", "No options"], microscopes(roots))
    print_table(["Photons at the peak", "Flux in the input", "Flux in the result"], spots())


if __name__ == "__main__":
    main()
