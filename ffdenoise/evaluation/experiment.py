"""The one-image experiment of `test_ffdnet.py`: add noise, denoise, measure."""

import math
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ffdenoise.checkpoints.catalog import WEIGHTS
from ffdenoise.data.folders import load_image
from ffdenoise.engines.loading import load_backend
from ffdenoise.errors import InputError
from ffdenoise.evaluation.options import ExperimentOptions
from ffdenoise.evaluation.protocol import denoise_unit, psnr, quantized
from ffdenoise.images import read_noise_map, to_unit
from ffdenoise.inference.layout import as_sigma
from ffdenoise.noise.gaussian import add_gaussian_noise


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """Images are HxWxC on 0..1, rounded to `dtype`, so that the figures in `report` are those of the saved files."""

    original: np.ndarray
    noisy: np.ndarray
    denoised: np.ndarray
    dtype: np.dtype
    level: str
    """The noise level, as a file name can hold it."""
    report: list[str]

    def difference(self, image: np.ndarray) -> np.ndarray:
        """The error of `image`, doubled, around mid-gray."""
        return 0.5 + 2 * (image - self.original)


def choose_model(channels: int) -> str:
    """The user's own weights in `models/`, here or in the checkout, else the shipped ones."""
    name = "net_gray.pth" if channels == 1 else "net_rgb.pth"
    for folder in (Path("models"), WEIGHTS.parents[1] / "models"):
        if (folder / name).is_file():
            return str(folder / name)
    return "ffdnet"


def run_experiment(path: Path, options: ExperimentOptions) -> Experiment:
    image = load_image(path, channels=None)
    original, channels = to_unit(image), image.shape[2]
    dtype = np.dtype(np.uint8 if image.dtype == np.uint8 else np.uint16)
    told: float | np.ndarray | None = options.noise_sigma
    if options.noise_map:
        told = as_sigma(read_noise_map(Path(options.noise_map)), image.shape)
    elif options.noise_sigma is not None and not 0 <= options.noise_sigma < math.inf:
        raise InputError(f"noise_sigma must be 0 or more, not {options.noise_sigma}")
    level = "map" if options.noise_map else "auto" if told is None else f"{told:g}"

    noisy, report = original, [f"{path}: {'gray' if channels == 1 else 'colour'}, {image.shape[1]}x{image.shape[0]}"]
    if options.add_noise:
        added = ExperimentOptions.noise_sigma if told is None else told
        assert added is not None
        noisy = add_gaussian_noise(image, added, seed=options.seed)
        what = "the noise map" if options.noise_map else f"sigma {added:g}"
        report.append(f"Added Gaussian noise of {what}, seed {options.seed} (--add_noise False for a noisy input)")
    # The network gets exactly what noisy.png holds, so denoising that file gives the same result.
    unclipped, noisy = noisy, quantized(noisy, dtype)

    model = options.model or choose_model(channels)
    report.append(f"Weights: {'the shipped FFDNet' if model == 'ffdnet' else model}")
    if model != "auto":
        load_backend(model, channels=channels, device=options.device)
    started = time.perf_counter()
    result = denoise_unit(noisy, told, model=model, device=options.device)
    seconds, denoised = time.perf_counter() - started, quantized(result.image, dtype)
    report.append(f"Denoised with {result.summary}")
    if options.add_noise:
        report.append(f"PSNR noisy {psnr(noisy, original):.2f} dB ({psnr(unclipped, original):.2f} dB before clipping)")
        report.append(f"PSNR denoised {psnr(denoised, original):.2f} dB")
    report.append(f"Runtime {seconds:.4f} s")
    return Experiment(original=original, noisy=noisy, denoised=denoised, dtype=dtype, level=level, report=report)
