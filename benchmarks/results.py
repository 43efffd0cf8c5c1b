"""Rebuild docs/results.md and its plots from the shipped weights."""

import argparse
import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import ffdenoise
from benchmarks.sets import AUTHORS, authors_file, each, load_set, score
from benchmarks.timing import ROOT, table
from ffdenoise.checkpoints.catalog import locate
from ffdenoise.checkpoints.store import read_torch_file
from ffdenoise.evaluation.protocol import psnr
from ffdenoise.evaluation.published import CONTENTS, FFDNET, SIGMAS
from ffdenoise.images import to_unit
from ffdenoise.noise.gaussian import add_gaussian_noise, peaks_map

DOCS = ROOT / "docs"
CURVES = DOCS / "images/training.json"
CACHE = ROOT / "logs/scores.json"
PAGE = """# Results

`python -m benchmarks.results datasets --authors models` writes this page from the shipped weights.

## PSNR in dB

The paper's protocol: unclipped Gaussian noise from NumPy's `RandomState(0)`, drawn afresh for each image; the true
sigma given; the output clipped and rounded to 8 bits; the mean of the per-image PSNR. The paper drew its noise in
MATLAB, so last digits differ. Set12 is our validation set, and the others are test sets. The authors' checkpoints run
through ffdenoise, at three of the levels.
{main}

## One model for every case

The model is `ffdnet`. Gray is Set12 and colour is Set5. The `peaks` map runs from 0 to 50; the best constant is picked
for each image from 15 to 40, in steps of 5. Constants are black, white and (33, 25, 23), given to the bare network at
sigma 0, 25 and 75.
{cases}

## PSNR against the sigma given

Too low a sigma leaves noise, which costs more than the detail that too high a sigma removes.

![PSNR on Set12 against the sigma given, for three true levels](images/sensitivity.png)

## Quality against training time

Validation PSNR during each run, on one core of an AMD EPYC (Zen 5). Our recipe's rate falls to zero at its end, so a
shorter run that is fitted to its budget ends above this curve. The reference's curve is only its first 80 steps;
[training.md](training.md#the-ffdnet-presets) has our recipe's score in a like time.
`--runs NAME=LOG_DIR` replaces a curve with that of another run.

![PSNR on Set12 against processor minutes, for our recipe and the reference's](images/training.png)
"""


def mean_psnr(
    images: list[np.ndarray], model: str, sigma: float, *, told: float | None = None, clipped: bool = False
) -> float:
    """Remembered in `logs/` by the bytes of the weights and the images, since the authors' scores never change."""
    digest = hashlib.sha256(locate(model, channels=images[0].shape[2]).read_bytes() + b"".join(map(bytes, images)))
    key, known = (
        f"{digest.hexdigest()} {sigma} {told or sigma} {clipped}",
        json.loads(CACHE.read_text()) if CACHE.exists() else {},
    )
    if key not in known:
        scores = each(
            lambda clean: score(add_gaussian_noise(clean, sigma, clipped=clipped), clean, told or sigma, model=model),
            images,
        )
        known[key] = float(scores.mean())
        CACHE.write_text(json.dumps(known))
    return known[key]


def main_rows(roots: Sequence[Path], authors: Path) -> Iterator[list[str]]:
    for name, (_, channels) in CONTENTS.items():
        images = load_set(roots, name)
        yield [
            f"**{name}**",
            "The paper",
            *(f"{FFDNET[name][sigma]:.2f}" if sigma in FFDNET[name] else "" for sigma in SIGMAS),
        ]
        yield ["", "**`ffdnet`**", *(f"**{mean_psnr(images, 'ffdnet', sigma):.3f}**" for sigma in SIGMAS)]
        yield ["", "`fast`", *(f"{mean_psnr(images, 'fast', sigma):.3f}" for sigma in SIGMAS)]
        for author in AUTHORS:
            if name != "McMaster" and (found := authors_file(authors, author, channels)):
                cells = (
                    f"{mean_psnr(images, str(found), sigma):.3f}" if sigma in (15, 25, 50) else "" for sigma in SIGMAS
                )
                yield ["", author, *cells]


def special_cases(images: list[np.ndarray]) -> list[str]:
    def with_peaks(clean: np.ndarray) -> list[float]:
        sigma = peaks_map(*clean.shape[:2])
        noisy = add_gaussian_noise(clean, sigma)
        return [score(noisy, clean, sigma), max(score(noisy, clean, level) for level in range(15, 41, 5))]

    bare = partial(ffdenoise.denoise, data_range=255)
    unchanged = each(lambda clean: psnr(bare(clean.astype(np.float32), 0) / 255, to_unit(clean)), images)
    colours = [np.full((64, 64, 3), colour, np.float32)[..., : images[0].shape[2]] for colour in (0, 255, (33, 25, 23))]
    drift = max(np.abs(bare(flat, sigma).clip(0, 255) - flat).max() for flat in colours for sigma in (0, 25, 75))
    return [
        f"{mean_psnr(images, 'ffdnet', 50):.2f} / {mean_psnr(images, 'ffdnet', 50, clipped=True):.2f}",
        f"{unchanged.mean():.1f}",
        f"{drift:.2f}",
        "{:.2f} / {:.2f}".format(*each(with_peaks, images).mean(axis=0)),
    ]


def plot(path: Path, curves: dict[str, list[list[float]]], **labels: object) -> None:
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, points in curves.items():
        axes.plot(*zip(*points, strict=True), marker=".", label=name)
    axes.set(ylabel="PSNR on Set12, dB", **labels)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


def training_curve(folder: Path) -> list[list[float]]:
    """Processor minutes and validation PSNR at the end of each epoch."""
    training = read_torch_file(folder / "net.pth")["training"]
    minutes = training["processor_seconds"] / training["step"] / 60
    found = re.findall(r"step (\d+),.* validation data (\S+)", (folder / "log.txt").read_text())
    return [[round(int(step) * minutes, 2), float(value)] for step, value in found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("roots", nargs="+", type=Path, help="the folders that hold the standard sets and McMaster")
    parser.add_argument("--authors", type=Path, default=Path("models"), help="the folder of the authors' checkpoints")
    parser.add_argument("--runs", nargs="+", default=[], metavar="NAME=LOG_DIR", help="gray runs to plot")
    arguments = parser.parse_args()
    gray, colour = (load_set(arguments.roots, name) for name in ("Set12", "Set5"))

    curves = json.loads(CURVES.read_text()) if CURVES.exists() else {}
    curves |= {name: training_curve(Path(folder)) for name, folder in (run.split("=", 1) for run in arguments.runs)}
    CURVES.write_text(json.dumps(curves) + "\n")
    plot(DOCS / "images/training.png", curves, xlabel="Processor minutes", xscale="log")
    sensitivity = {
        f"True sigma {sigma}": [
            [told, mean_psnr(gray, "ffdnet", sigma, told=told)]
            for told in (sigma * share for share in (0.6, 0.8, 0.9, 1, 1.2, 1.5))
        ]
        for sigma in (15, 25, 50)
    }
    plot(DOCS / "images/sensitivity.png", sensitivity, xlabel="Sigma given")

    header = [
        "",
        "Sigma 50: unclipped / clipped, dB",
        "Sigma 0: against the input, dB",
        "Constants: worst pixel, levels",
        "`peaks`: true map / best constant, dB",
    ]
    cases = table(header, [["Gray", *special_cases(gray)], ["Colour", *special_cases(colour)]])
    scores = table(
        ["Set", "Weights", *(f"Sigma {sigma}" for sigma in SIGMAS)], main_rows(arguments.roots, arguments.authors)
    )
    (DOCS / "results.md").write_text(PAGE.format(main="\n".join(scores), cases="\n".join(cases)))


if __name__ == "__main__":
    main()
