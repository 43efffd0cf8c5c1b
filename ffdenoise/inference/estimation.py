"""Finding out what noise an image has, from the cells of BFFDNet's head."""

import math
from dataclasses import dataclass

import numpy as np

from ffdenoise.engines.backend import Backend
from ffdenoise.inference.scaling import Scaling, rough_noise
from ffdenoise.inference.surface import Surface, fit_surface
from ffdenoise.inference.tiling import Sigma, Window, as_planes, run_each

BAND = 32
"""A large image is sampled in bands of rows and of columns this wide, whose crossings make a small one."""
CHUNK_PIXELS = 90_000
VARIATION = 0.1
"""The spread of the fitted log sigma above which noise counts as not uniform."""
CHANNEL_VARIATION = 0.1


@dataclass(frozen=True, kw_only=True)
class Analysis:
    """Levels are in the image's units."""

    level: float
    """The root mean square over the image."""
    by_channel: np.ndarray
    white: bool = True
    surface: Surface | None = None
    """Set where the level is not uniform."""

    def sigma(self, image: np.ndarray, scaling: Scaling) -> Sigma:
        """What to tell a conditioned network."""
        if surface := self.surface:
            return lambda window: surface.sigma(image, scaling, window)
        return self.by_channel

    def __str__(self) -> str:
        kind = "correlated" if not self.white else "non-uniform white" if self.surface else "white"
        return f"{kind} noise, sigma {format_level(self.level)} (estimated)"


def format_level(level: float) -> str:
    return f"{level:.0f}" if level >= 1000 else f"{level:.3g}"


def _sample(side: int, share: float, cell: int) -> np.ndarray:
    """Evenly spread bands that cover about `share` of a side, in whole cells."""
    count = max(round(side * share / BAND), 4)
    if count * BAND >= side - BAND:
        return np.arange(side // cell * cell)
    starts = np.linspace(0, side - BAND, count).astype(int) // cell * cell
    return (starts[:, None] + np.arange(BAND)).ravel()


def _predict_cells(backend: Backend, sample: np.ndarray) -> np.ndarray:
    """The estimator's HxWxC cells, from chunks of rows. A large chunk runs as two halves, to halve the memory."""
    (height, width, _), cell, halo = sample.shape, backend.signature.multiple, backend.signature.halo

    def predict(part: np.ndarray) -> np.ndarray:
        return backend.predict(as_planes(part, cell), None).transpose(1, 2, 0)

    def run_chunk(window: Window) -> np.ndarray:
        chunk, middle = sample[window], width // cell // 2 * cell
        if len(chunk) * width <= CHUNK_PIXELS / 2 or middle <= halo:
            return predict(chunk)
        left, right = predict(chunk[:, : middle + halo]), predict(chunk[:, middle - halo :])
        return np.hstack([left[:, : middle // cell], right[:, halo // cell :]])

    step = math.ceil(height / math.ceil(height * width / CHUNK_PIXELS) / BAND) * BAND
    chunks = [(slice(top, top + step), slice(None)) for top in range(0, height, step)]
    return np.concatenate(run_each(backend, run_chunk, chunks))


def analyse(backend: Backend, image: np.ndarray, scaling: Scaling) -> Analysis:
    """Analyse a finite HxWxC image with an estimator of as many channels."""
    height, width, channels = image.shape
    cell = backend.signature.multiple
    if min(height, width) < cell:
        level = rough_noise(image)
        return Analysis(level=level, by_channel=np.full(channels, level))
    share = math.sqrt(np.clip(height * width / 8, 150_000, 1_000_000) / (height * width))
    rows, columns = _sample(height, share, cell), _sample(width, share, cell)
    sample = scaling.to_network(image.take(rows, 0).take(columns, 1))
    log_sigma, log_error, white_logit = np.split(_predict_cells(backend, sample), [-2, -1], axis=2)

    # Borders, masks and burnt-out areas are perfectly flat, and say nothing of the noise elsewhere.
    blocks = sample.reshape(len(rows) // cell, cell, len(columns) // cell, cell, channels)
    alive = (blocks != blocks[:, :1, :, :1]).any(axis=1).any(axis=(2, 3))[..., None]
    if not alive.any():
        return Analysis(level=0, by_channel=np.zeros(channels))
    weight = np.exp(-2 * log_error.clip(-4, 2)) * alive
    surface, fitted = None, log_sigma
    # A smooth fit varies less than the cells do, so it is needed only if they vary.
    if log_sigma[alive[..., 0]].std(axis=0).mean() > VARIATION:
        centres = [(indices[cell // 2 :: cell]) / side for indices, side in ((rows, height), (columns, width))]
        surface, fitted = fit_surface(log_sigma, weight, blocks.mean(axis=1).mean(axis=2), *centres)

    by_channel = (weight * log_sigma).sum(axis=(0, 1)) / weight.sum()
    if np.ptp(by_channel) < CHANNEL_VARIATION:
        by_channel[:] = by_channel.mean()
    fitted = fitted[alive[..., 0]]
    varies = fitted.std(axis=0).mean() > VARIATION
    return Analysis(
        level=scaling.scale * float(np.sqrt(np.exp(2 * (fitted if varies else by_channel)).mean())),
        by_channel=scaling.scale * np.exp(by_channel.astype(float)),
        white=bool(white_logit[alive].mean() > 0),
        surface=surface if varies else None,
    )
