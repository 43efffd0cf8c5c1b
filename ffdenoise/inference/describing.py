"""The noise in plain words, and as curves."""

from typing import NamedTuple

import numpy as np

from ffdenoise.inference.measuring import Noise
from ffdenoise.noise.profile import BANDS, look_up, tone

NO_NOISE = "no noise found, left as it is"
NOTABLE = 0.25
"""A difference between log levels that is worth a word."""


def format_level(level: float) -> str:
    return f"{level:.0f}" if 1000 <= level < 1e9 else f"{level:.3g}"


def _kind(noise: Noise) -> list[str]:
    assert noise.profile is not None
    luma, *chroma = noise.profile.spectrum[0].reshape(-1, BANDS)
    scales = luma[2:].reshape(4, 2) - luma[0]
    finest, lines = (luma[1] - luma[0] + scales[0].sum()) / 3, scales[2:, 0].mean() - scales[2:, 1].mean()
    words = ["white noise" if finest > -NOTABLE / 2 else "fine grain" if finest > -1 else "coarse grain"]
    if noise.total < 1 and noise.extent.sparse:
        words = ["single photons"]
    if chroma and chroma[0][0] < luma[0] - 1.5:
        words.append("alike in all colours")
    elif chroma and chroma[0][-4:].mean() - chroma[0][0] > 3 * NOTABLE:
        words.append("with blotches of colour")
    if abs(lines) > 1.5 * NOTABLE:
        words.append(f"with offsets between {'rows' if lines > 0 else 'columns'}")
    changes = {"brightness": noise.by_tone, "place": float(np.ptp(noise.profile.by_place[0, 1:-1, 1:-1]))}
    if varying := [name for name, change in changes.items() if change > NOTABLE]:
        words.append(f"varying with {' and '.join(varying)}")
    return words + ["clipped"] * any(noise.clipped)


def describe(noise: Noise) -> str:
    if noise.sigma is not None and noise.sigma.shape[:3] == (1, 1, 1):
        return f"sigma {', '.join(map(format_level, dict.fromkeys(noise.sigma.ravel())))} (given)"
    if noise.sigma is not None:
        return f"sigma map up to {format_level(noise.highest)} (given)"
    if noise.profile is None:
        return "no noise found"
    return f"{', '.join(_kind(noise))}, sigma {format_level(noise.typical * noise.total)} (estimated)"


class Curves(NamedTuple):
    """A profile in the image's units, for drawing."""

    brightness: np.ndarray
    by_brightness: np.ndarray
    """(channels, brightness)."""
    by_scale: np.ndarray
    """(luma and perhaps chroma, 4): the strength at 1, 2, 4 and 8 pixels. It is level for white noise."""


def curves(noise: Noise) -> Curves:
    profile, extent = noise.profile, noise.extent
    assert profile is not None
    dim, _, bright = extent.bulk
    brightness = np.linspace(1.5 * dim - bright / 2, 1.5 * bright - dim / 2, 100).clip(*extent.limits)
    position = tone(extent.working(brightness)[None, None], profile.darkest, profile.unit)
    level = np.exp(look_up(profile.by_tone, position)[0] + profile.by_place.mean()) * extent.unit * noise.total
    scales = profile.spectrum.reshape(-1, BANDS)[:, 2:].reshape(-1, 4, 2).mean(axis=2)
    return Curves(brightness, level, np.exp(scales) * noise.typical)
