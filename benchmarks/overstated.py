"""FFDNet told a sigma above the real noise, as on photos and in plug-and-play, beside KAIR's weights."""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import ffdenoise
from benchmarks.sets import authors_file, each, load_set, score
from benchmarks.timing import print_table
from examples import deblur
from ffdenoise.images import to_unit

TOLD = (1, 2, 3, 5, 10, 15, 25, 35, 50, 75)


def left(model: str, channels: int, true: float) -> float:
    """The largest share of the noise that survives on flat gray, dark, middle or bright, at any higher sigma."""
    noise, shares = np.random.default_rng(0).normal(0, true, (128, 128, channels)), []
    for told in (sigma for sigma in TOLD if sigma >= true):
        for gray in (50, 128, 200):
            result = ffdenoise.denoise(gray + noise, told, model=model, data_range=255)
            shares.append(result.std(axis=(0, 1)).max() / true)
    return float(max(shares))


def on_pair(model: str, sigma: float, pair: np.ndarray) -> float:
    clean, noisy = np.split(pair, 2, axis=2)
    return score(to_unit(noisy), clean, sigma, model=model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("roots", nargs="+", type=Path, help="the folders that hold SIDD40")
    parser.add_argument("--authors", type=Path, default=Path("models"), help="the folder of KAIR's checkpoints")
    arguments = parser.parse_args()
    levels = (2, 5, 15, 25, 50)

    def rows() -> Iterator[list[str]]:
        for channels, name in ((1, "gray"), (3, "color")):
            pairs = load_set(arguments.roots, "SIDD40", channels=channels)
            models = {f"`{family}-{name}`": f"{family}-{name}" for family in ("ffdnet", "fast")}
            if found := authors_file(arguments.authors, "KAIR's", channels):
                models[f"KAIR's, {name}"] = str(found)
            for label, model in models.items():
                shares = " / ".join(f"{left(model, channels, true):.2f}" for true in levels)
                sidd = " / ".join(f"{each(partial(on_pair, model, sigma), pairs).mean():.2f}" for sigma in (25, 50))
                yield [label, shares, sidd, f"{deblur.main(model)[1]:.2f}" if channels == 1 else ""]

    header = f"Noise left, true sigma {' / '.join(map(str, levels))}"
    print_table(["Weights", header, "SIDD40, dB, told 25 / 50", "Deblurring, dB"], rows())


if __name__ == "__main__":
    main()
