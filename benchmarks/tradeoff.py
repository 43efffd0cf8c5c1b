"""Quality against time at sigma 25, for our models, the authors' FFDNet on each runtime, BM3D and non-local means."""

import argparse
import tempfile
from functools import partial
from pathlib import Path
from statistics import mean, median
from typing import Any

import bm3d
import cv2
import numpy as np
from matplotlib.figure import Figure

import ffdenoise
from benchmarks.inference import Runner, rivals, shipped
from benchmarks.sets import authors_file, load_set
from benchmarks.timing import ROOT, print_table, race
from ffdenoise.evaluation.protocol import psnr, quantized
from ffdenoise.images import from_unit, to_unit
from ffdenoise.noise.gaussian import add_gaussian_noise

SETS = {"BSD68": 1, "CBSD68": 3}


def run_bm3d(image: np.ndarray) -> np.ndarray:
    return bm3d.bm3d_rgb(image, 25 / 255) if image.shape[2] == 3 else np.atleast_3d(bm3d.bm3d(image[..., 0], 25 / 255))


def run_means(image: np.ndarray) -> np.ndarray:
    """It takes only 8 bits. The strengths and the patch of 3 were the best of a small grid on Set12 and Set5."""
    strength = 27 if image.shape[2] == 1 else 24
    return to_unit(np.atleast_3d(cv2.fastNlMeansDenoising(from_unit(image, np.uint8), None, strength, 3, 21)))


def measure(runners: dict[str, Runner], images: list[np.ndarray]) -> dict[str, tuple[float, float]]:
    """Each rival's median milliseconds and mean PSNR. They take turns on each image."""
    scores: dict[str, list[float]] = {name: [] for name in runners}
    results: dict[str, np.ndarray] = {}

    def keep(name: str, noisy: np.ndarray) -> None:
        results[name] = runners[name](noisy)

    for name in runners:
        keep(name, add_gaussian_noise(images[0][:64, :64], 25))
    times = []
    for clean in images:
        noisy = add_gaussian_noise(clean, 25)
        times.append(race({name: partial(keep, name, noisy) for name in runners}, rounds=1, warm_up=False))
        for name, result in results.items():
            scores[name].append(psnr(quantized(result, np.uint8), to_unit(clean)))
    return {name: (1000 * median(each[name] for each in times), mean(scores[name])) for name in runners}


def draw(axes: Any, title: str, points: dict[str, tuple[float, float]]) -> None:
    for number, (name, point) in enumerate(points.items()):
        marker = "o" if name.startswith("`") else "x" if name.startswith("IPOL") else "s"
        axes.plot(*point, marker, color=f"C{number % 10}", label=name.replace("`", ""))
    axes.set(title=title, xscale="log", xlabel="Milliseconds for 480x320", ylabel="PSNR, dB")
    axes.grid(alpha=0.3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("roots", nargs="+", type=Path, help="the folders that hold BSD68 and CBSD68")
    parser.add_argument("--authors", type=Path, default=Path("models"), help="the folder of IPOL's checkpoints")
    parser.add_argument("--every", type=int, default=17, help="take one image in so many")
    arguments = parser.parse_args()
    figure, found = Figure(figsize=(10, 4), layout="constrained"), []
    for axes, (name, channels) in zip(figure.subplots(1, 2), SETS.items(), strict=True):
        if not (checkpoint := authors_file(arguments.authors, "IPOL's", channels)):
            parser.error(f"IPOL's checkpoints are not in {arguments.authors}")
        runners = {f"`{model}`": shipped(model, "cpu") for model in ("fast", "ffdnet")}
        for model in ("ridnet", "scunet"):
            runners[f"`{model}` (blind)"] = partial(ffdenoise.denoise, model=model, data_range=1, device="cpu")
        with tempfile.TemporaryDirectory() as folder:
            runners |= {
                f"IPOL's on {way}": run for way, run in rivals(channels, "cpu", Path(folder), checkpoint).items()
            }
            runners |= {"BM3D": run_bm3d, "OpenCV's non-local means": run_means}
            images = [image[:-1, :-1] for image in load_set(arguments.roots, name)[:: arguments.every]]
            found.append(measure(runners, images))
        draw(axes, f"{len(images)} images of {name}", found[-1])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    figure.savefig(ROOT / "docs/images/tradeoff.png", dpi=100)
    rows = ([name, *(f"{each[name][0]:.0f} | {each[name][1]:.2f}" for each in found)] for name in found[0])
    print_table(["", "Gray, ms", "dB", "Colour, ms", "dB"], rows)


if __name__ == "__main__":
    main()
