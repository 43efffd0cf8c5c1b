"""Noise estimation and blind denoising: BFFDNet's experiments, then the default beside the true noise."""

import argparse
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats
from skimage.restoration import estimate_sigma

import ffdenoise
from benchmarks.sets import each, load_set, score
from benchmarks.timing import noisy_photo, print_table, race
from ffdenoise.evaluation.paper_estimate import paper_estimate
from ffdenoise.evaluation.protocol import psnr, quantized
from ffdenoise.images import to_unit
from ffdenoise.noise.gaussian import add_gaussian_noise

Roots = Sequence[Path]
Estimator = Callable[[np.ndarray], float]
PHOTONS = 30


def eigenvalue_estimate(noisy: np.ndarray) -> float:
    """Chen, Zhu and Heng (ICCV 2015): the mean of the smallest eigenvalues of 8x8 patches, once it is their median."""
    patches = np.lib.stride_tricks.sliding_window_view(noisy, (8, 8), axis=(0, 1))[::3, ::3]
    values = np.linalg.eigvalsh(np.cov(patches.reshape(-1, 64 * noisy.shape[2]), rowvar=False)).clip(0)
    count = next(count for count in range(len(values), 0, -1) if values[:count].mean() <= np.median(values[:count]))
    return float(np.sqrt(values[:count].mean()))


ESTIMATORS: dict[str, Estimator] = {
    "Wavelet (scikit-image)": lambda noisy: float(estimate_sigma(noisy[..., 0])),
    "Eigenvalue (Chen et al.)": eigenvalue_estimate,
    "BFFDNet as published": lambda noisy: paper_estimate(noisy)[1],
    "`estimate_noise`": partial(ffdenoise.estimate_noise, data_range=1),
}


def estimates(
    estimator: Callable[[np.ndarray], object], images: list[np.ndarray], levels: Sequence[int], *, clipped: bool = False
) -> np.ndarray:
    """On 0..255, by level and then by image."""
    noisy = (
        [add_gaussian_noise(image, level, seed=seed, clipped=clipped) for seed, image in enumerate(images)]
        for level in levels
    )
    return 255 * np.array([each(estimator, batch) for batch in noisy])


def rmse(values: np.ndarray, levels: Sequence[int]) -> list[str]:
    return [f"{error:.2f}" for error in np.sqrt(np.mean((values.T - levels) ** 2, axis=0))]


def paper(roots: Roots) -> None:
    levels = [10, 20, 40, 60, 80, 100]
    deviations = estimates(paper_estimate, load_set(roots, "Set12"), levels)[..., 0].T
    tests = {"Pearson": stats.pearsonr, "Spearman": stats.spearmanr, "Kendall": stats.kendalltau}
    lowest = [f"{min(test(row, levels).statistic for row in deviations):.4f}" for test in tests.values()]
    print_table(["SCNN's deviation against sigma", *tests], [["The lowest of Set12's images", *lowest]])

    levels = list(range(5, 76, 10))
    fitting = estimates(paper_estimate, load_set(roots, "BSD400")[::8], levels)[..., 0]
    deviation, corrected = np.moveaxis(estimates(paper_estimate, load_set(roots, "BSD68"), levels), 2, 0)
    rows = {"SCNN's deviation alone": deviation, "The 1-6-6-1 corrector": corrected}
    for degree in (1, 2, 3):
        fit = np.polynomial.Polynomial.fit(fitting.ravel(), np.repeat(levels, fitting.shape[1]), degree)
        rows[f"Polynomial of degree {degree}"] = fit(deviation)
    print_table(["RMSE, BSD68, not clipped", *levels], ([name, *rmse(row, levels)] for name, row in rows.items()))


def accuracy(roots: Roots) -> None:
    images, levels = load_set(roots, "BSD68"), [5, 15, 25, 50, 75]
    rows = [
        [name, *rmse(estimates(method, images, levels, clipped=True), levels)] for name, method in ESTIMATORS.items()
    ]
    print_table(["RMSE, BSD68, clipped to 8 bits", *levels], rows)


def against_true_sigma(roots: Roots) -> None:
    def scores(sigma: int, clean: np.ndarray) -> list[float]:
        noisy = add_gaussian_noise(clean, sigma)
        return [score(noisy, clean, sigma), score(noisy, clean)]

    def rows() -> Iterator[list[str]]:
        for name in ("Set12", "Kodak24"):
            means = [each(partial(scores, sigma), load_set(roots, name)).mean(axis=0) for sigma in (15, 25, 35, 50)]
            yield [name, *(f"{told:.3f} / {blind:.3f}" for told, blind in means)]

    print_table(["PSNR, true sigma / no options", 15, 25, 35, 50], rows())


def _ramp(clean: np.ndarray) -> list[float]:
    sigma = np.broadcast_to(np.linspace(5, 50, clean.shape[1])[:, None], clean.shape)
    noisy = add_gaussian_noise(clean, sigma, clipped=True)
    return [score(noisy, clean, sigma), score(noisy, clean)]


def _poisson(clean: np.ndarray) -> list[float]:
    counts = np.random.default_rng(0).poisson(to_unit(clean) * PHOTONS)
    low, high = 2 * np.sqrt(3 / 8), 2 * np.sqrt(PHOTONS + 3 / 8)
    stabilised = (2 * np.sqrt(counts + 3 / 8) - low) / (high - low)
    mean = (ffdenoise.denoise(stabilised, 1 / (high - low), data_range=1) * (high - low) + low).clip(low)
    # Mäkitalo and Foi's closed form of the unbiased inverse.
    restored = mean**2 / 4 + 1.5**0.5 / 4 / mean - 11 / 8 / mean**2 + 5 / 8 * 1.5**0.5 / mean**3 - 1 / 8
    blind = ffdenoise.denoise(counts / PHOTONS)
    return [psnr(quantized(image, np.uint8), to_unit(clean)) for image in (restored / PHOTONS, blind)]


def varying(roots: Roots) -> None:
    cases = [("Sigma rising from 5 to 50", "the true map", _ramp, name) for name in ("Set12", "Kodak24")]
    cases.append((f"Poisson, {PHOTONS} photons at white", "Anscombe + FFDNet", _poisson, "Set12"))
    rows = (
        [f"{case}, {name}", peer, *(f"{mean:.2f}" for mean in each(run, load_set(roots, name)).mean(axis=0))]
        for case, peer, run, name in cases
    )
    print_table(["Noise", "Peer", "Its PSNR", "No options"], rows)


def cost(roots: Roots) -> None:
    def rows() -> Iterator[list[str]]:
        for height, width, channels in [(850, 1200, 1), (850, 1200, 3), (1500, 2000, 1), (1500, 2000, 3)]:
            image = noisy_photo(height, width, channels)
            calls: dict[str, Callable[[], object]] = {
                "ffdnet": partial(ffdenoise.denoise, image, 25),
                "estimate": partial(ffdenoise.estimate_noise, image),
                "real": partial(ffdenoise.denoise, image, model="real"),
            }
            times = race(calls, rounds=3 if height < 1000 else 1)
            share = f"{times['estimate'] / times['ffdnet']:.0%}"
            yield [f"{width}x{height}x{channels}", *(f"{1000 * seconds:.0f}" for seconds in times.values()), share]

    print_table(["Milliseconds", "`ffdnet`", "Estimating", "`real`", "Estimating over `ffdnet`"], rows())


def main() -> None:
    parts = {part.__name__: part for part in (paper, accuracy, against_true_sigma, varying, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("roots", nargs="+", type=Path, help="the folders that hold the standard sets")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.only:
        parts[name](arguments.roots)


if __name__ == "__main__":
    main()
