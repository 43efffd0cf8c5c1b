"""What keeping a lossy file's size costs: `python -m benchmarks.file_sizes datasets/pairs/train/PolyU100`."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio

from ffdenoise import denoise
from ffdenoise.images import read_image, read_picture, write_picture

INPUTS = [(".jpg", 75), (".jpg", 92), (".tif", 85), (".webp", 85), (".avif", 75), (".heic", 55)]


def measure(noisy: Path, clean: np.ndarray, source: Path, quality: int) -> list[float]:
    """The growth, and the PSNR of the input, of the denoised pixels, and of the file that holds them."""
    Image.fromarray(read_image(noisy)).save(source, quality=quality, compression="jpeg")
    picture, target = read_picture(source), source.with_stem("result")
    write_picture(picture, [denoised := denoise(picture.planes[0])], target)
    scores = [peak_signal_noise_ratio(clean, image) for image in (picture.planes[0], denoised, read_image(target))]
    return [target.stat().st_size / source.stat().st_size, *scores]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with noisy/ and clean/; every tenth pair is used")
    folder = parser.parse_args().folder
    pillow_heif.register_heif_opener()
    pairs = [(path, read_image(folder / "clean" / path.name)) for path in sorted((folder / "noisy").iterdir())[::10]]
    print("input      median  largest  input dB  denoised dB  file dB")
    with tempfile.TemporaryDirectory() as scratch:
        for suffix, quality in INPUTS:
            rows = np.array([measure(*pair, Path(scratch, "source" + suffix), quality) for pair in pairs])
            scores = "".join(f"{score:11.2f}" for score in rows[:, 1:].mean(axis=0))
            print(f"{suffix:6}{quality}{np.median(rows[:, 0]):9.2f}{rows[:, 0].max():9.2f}{scores}", flush=True)


if __name__ == "__main__":
    main()
