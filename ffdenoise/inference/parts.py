"""Taking a user's array apart into what a network can be given, and putting the results together."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ffdenoise.engines.backend import Backend
from ffdenoise.engines.loading import load_backend
from ffdenoise.images.pixels import repeated
from ffdenoise.inference.arrays import fill_gaps, find_gaps
from ffdenoise.inference.estimation import Analysis, analyse
from ffdenoise.inference.scaling import Scaling, choose_scaling


@dataclass(frozen=True)
class Result:
    image: np.ndarray
    summary: str
    """What noise was found or given, and which model removed it."""


@dataclass(frozen=True)
class Part:
    """Channels that are denoised together: an RGB picture or one band. Its values are finite."""

    channels: slice
    image: np.ndarray
    gaps: np.ndarray | None
    scaling: Scaling
    exact: bool
    """The user gave the range, and gets the network's own result even for constant and tiny images."""

    def analyse(self, device: object) -> Analysis:
        return analyse(load_backend("bffdnet", channels=self.image.shape[2], device=device), self.image, self.scaling)


def split(image: np.ndarray, *, data_range: float | None, colour: bool) -> list[Part]:
    """An HxWxC image as one RGB part if `colour`, else band by band. Each part is scaled by its own values."""
    parts = []
    for channels in [slice(0, 3)] if colour else [slice(band, band + 1) for band in range(image.shape[2])]:
        values = image[..., channels]
        gaps = find_gaps(values)
        values = values if gaps is None else fill_gaps(values, gaps)
        parts.append(Part(channels, values, gaps, choose_scaling(values, data_range), exact=data_range is not None))
    return parts


def map_parts(
    pixels: np.ndarray,
    work: Callable[[Part, np.ndarray], str],
    *,
    gray: bool,
    colour: bool,
    data_range: float | None,
    scale: int = 1,
) -> Result:
    """`work(part, out)` fills in one part of the result and returns its summary. Gaps stay, and `gray` stays gray."""
    height, width, channels = pixels.shape
    result, summaries = np.empty((height * scale, width * scale, channels), pixels.dtype), []
    for part in split(pixels[..., :1] if gray else pixels, data_range=data_range, colour=colour):
        out = result[..., part.channels]
        summaries.append(work(part, out))
        if part.gaps is not None:
            np.copyto(out, repeated(pixels[..., part.channels], scale), where=repeated(part.gaps, scale))
    if gray:
        result[..., 1:] = result[..., :1]
    return Result(result, "; ".join(dict.fromkeys(summaries)))


def for_channels(backend: Backend, channels: int) -> Backend:
    return backend if backend.signature.channels == channels else _GrayAsColour(backend)


class _GrayAsColour:
    """Runs a blind colour network on one band, which it sees as R = G = B."""

    def __init__(self, backend: Backend) -> None:
        self.signature, self.workers = replace(backend.signature, channels=1), backend.workers
        self.tile_limits, self._backend = backend.tile_limits, backend

    def with_means_of(self, sample: np.ndarray, weight: np.ndarray) -> Backend:
        return _GrayAsColour(self._backend.with_means_of(sample.repeat(3, axis=0), weight))

    def predict(self, image: np.ndarray, sigma: np.ndarray | None, *, coarse: bool = False) -> np.ndarray:
        return self._backend.predict(image.repeat(3, axis=0), None, coarse=coarse).mean(axis=0, keepdims=True)
