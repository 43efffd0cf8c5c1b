"""The shipped models, and what a model name means. Nothing here needs torch."""

import hashlib
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Union

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from ffdenoise.errors import InputError

if TYPE_CHECKING:
    from torch import nn

WEIGHTS = Path(__file__).resolve().parents[1] / "weights"
METADATA_KEY = "ffdenoise"
SHIPPED = {
    "ffdnet-gray": "White Gaussian noise of a given level or map, gray",
    "ffdnet-color": "White Gaussian noise of a given level or map, colour",
    "fast-gray": "As ffdnet-gray, in about half the time",
    "fast-color": "As ffdnet-color, in about half the time",
    "real": "The default for photos: measures the noise, and removes it",
    "real-gray": "The same for single channels of any kind",
    "ridnet": "A narrow RIDNet for camera and white noise; takes no sigma",
    "scunet": "A narrow SCUNet for camera and JPEG noise; takes no sigma",
    "lfdsr": "Enlarges 2 or 4 times, and removes white noise up to sigma 15",
    "bffdnet-gray": "BFFDNet's noise estimator, as published, gray",
    "bffdnet-color": "The same, colour",
}
AUTO = ("ffdnet", "real")
"""The models that `auto` denoises with."""
Model = Union[str, os.PathLike[str], "nn.Module"]


def shipped_path(name: str) -> Path:
    return WEIGHTS / f"{name}.safetensors"


def locate(model: Model, *, channels: int | None = None) -> Path:
    """The file behind a shipped name or a path. `ffdnet` picks its gray or colour weights by `channels`."""
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"a model's name or path is needed here, not a {type(model).__name__}")
    if isinstance(model, str):
        if model == "real" and channels == 1:
            return shipped_path("real-gray")
        if model in SHIPPED:
            return shipped_path(model)
        if f"{model}-gray" in SHIPPED:
            if channels is None:
                raise InputError(f"{model} has gray and colour weights: name {model}-gray or {model}-color")
            return shipped_path(f"{model}-{'color' if channels == 3 else 'gray'}")
    if not Path(model).is_file():
        raise InputError(f"{model} is neither a checkpoint file nor a shipped model ({', '.join(SHIPPED)})")
    return Path(model)


def shipped_description(path: Path) -> dict[str, Any]:
    try:
        with safe_open(path, "numpy") as file:
            return json.loads(file.metadata()[METADATA_KEY])
    except (SafetensorError, ValueError) as error:
        raise InputError(f"{path} is damaged: reinstall ffdenoise") from error


def shipped_tensors(path: Path) -> dict[str, np.ndarray]:
    tensors = safetensors.numpy.load_file(path)
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise InputError(f"{path} has weights that are not finite: reinstall ffdenoise")
    return tensors


def fingerprint(model: Model, *, auto: tuple[str, ...] = AUTO) -> str:
    """A hash of all the weights that `model` may use: its own, or those that `auto` picks from, and the estimators'."""
    digest = hashlib.sha256()
    names = [*(auto if model == "auto" else [model]), "real", "bffdnet"]
    for path in dict.fromkeys(locate(name, channels=channels) for name in names for channels in (1, 3)):
        digest.update(path.read_bytes())
    return digest.hexdigest()
