"""Mean scores on the standard sets."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import ffdenoise
from ffdenoise.data.folders import load_example
from ffdenoise.errors import InputError
from ffdenoise.evaluation.protocol import psnr, quantized
from ffdenoise.evaluation.scoring import find_examples
from ffdenoise.images import to_unit

Level = float | np.ndarray | None
AUTHORS = {
    "KAIR's": {1: ["ffdnet_gray.pth", "kair_ffdnet_gray.pth"], 3: ["ffdnet_color.pth", "kair_ffdnet_color.pth"]},
    "IPOL's": {1: ["net_gray.pth", "ipol_net_gray.pth"], 3: ["net_rgb.pth", "ipol_net_rgb.pth"]},
}


def authors_file(folder: Path, author: str, channels: int) -> Path | None:
    return next((folder / name for name in AUTHORS[author][channels] if (folder / name).exists()), None)


def find_set(roots: Sequence[Path], name: str) -> Path:
    """The folder `name`, in one of the `roots` or one level further down."""
    for folder in (folder for root in roots for folder in (root / name, *root.glob(f"*/{name}")) if folder.is_dir()):
        return folder
    raise InputError(f"no folder {name} under {', '.join(map(str, roots))}")


def load_set(roots: Sequence[Path], name: str, *, channels: int | None = None) -> list[np.ndarray]:
    """The set's 8-bit HxWxC images."""
    return [load_example(example, channels=channels) for example in find_examples(find_set(roots, name))]


def each(function: Callable[[np.ndarray], object], images: Sequence[np.ndarray]) -> np.ndarray:
    with ThreadPoolExecutor(4) as pool:
        return np.array(list(pool.map(function, images)))


def score(noisy: np.ndarray, clean: np.ndarray, sigma: Level = None, *, model: str = "auto") -> float:
    """The PSNR of the 8-bit result, for `noisy` on 0..1 and `sigma` on 0..255."""
    result = ffdenoise.denoise(noisy, None if sigma is None else sigma / 255, model=model, data_range=1)
    return psnr(quantized(result, clean.dtype), to_unit(clean))
