"""A camera's pipeline from raw to sRGB, its reverse, and the sensor's noise (SCUNet, arXiv 2203.13278).

Forwards: demosaic, exposure, white balance, camera to XYZ, XYZ to linear sRGB, tone curve, gamma.
"""

import functools
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ffdenoise.noise.calibration import FORWARD_MATRICES, TONE_INPUTS, TONE_OUTPUTS
from ffdenoise.noise.pixels import Pair, Picture, log_uniform, mix_channels, normal, with_channels

_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
_D50, _D65 = np.array([0.96422, 1, 0.82521]), np.array([0.95047, 1, 1.08883])
_D50_TO_D65 = np.linalg.inv(_BRADFORD) @ np.diag((_BRADFORD @ _D65) / (_BRADFORD @ _D50)) @ _BRADFORD
_XYZ_TO_SRGB = np.array(
    [[3.2404542, -1.5371385, -0.4985314], [-0.9692660, 1.8760108, 0.0415560], [0.0556434, -0.2040259, 1.0572252]]
)
_CAMERA_TO_SRGB = _XYZ_TO_SRGB @ _D50_TO_D65 @ np.array(list(FORWARD_MATRICES.values()))

# The filters of Malvar, He and Cutler (2004), each named by where the wanted colour's nearest samples lie.
MALVAR = _CROSS, _BESIDE, _DIAGONAL = tuple(
    np.array([*rows, rows[1], rows[0]], np.float32) / 8
    for rows in (
        [[0, 0, -1, 0, 0], [0, 0, 2, 0, 0], [-1, 2, 4, 2, -1]],
        [[0, 0, 0.5, 0, 0], [0, -1, 0, -1, 0], [-1, 4, 5, 4, -1]],
        [[0, 0, -1.5, 0, 0], [0, 2, 0, 2, 0], [-1.5, 0, 6, 0, -1.5]],
    )
)
TABLE_STEPS = 2**14


def srgb_gamma(linear: NDArray[Any]) -> NDArray[Any]:
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def tone_curve(linear: NDArray[Any], curve: int) -> NDArray[Any]:
    """A monotone cubic through the measured points of one of the curves."""
    inputs, outputs = np.array([0, *TONE_INPUTS, 1]), np.array([0, *TONE_OUTPUTS[curve], 1])
    widths = np.diff(inputs)
    secants = np.diff(outputs) / widths
    # The harmonic mean is under twice either secant, which keeps each Hermite piece monotone.
    slopes = np.array([secants[0], *(2 / (1 / secants[:-1] + 1 / secants[1:])), secants[-1]])
    piece = np.searchsorted(inputs[1:-1], linear)
    along = (linear - inputs[piece]) / widths[piece]
    secant = secants[piece]
    bend = (1 - along) * ((slopes[piece] - secant) * (1 - along) - (slopes[piece + 1] - secant) * along)
    return np.asarray(outputs[piece] + widths[piece] * along * (secant + bend))


@functools.cache
def tone_tables(curve: int | None) -> tuple[Picture, Picture]:
    """Tone curve and gamma as one table, indexed by the root of the light to be fine in the dark; and its inverse."""
    grid = np.linspace(0, 1, TABLE_STEPS + 1)
    shown = srgb_gamma(grid**2 if curve is None else tone_curve(grid**2, curve))
    return shown.astype(np.float32), np.interp(grid, shown, grid**2).astype(np.float32)


def _look_up(table: Picture, position: Picture) -> Picture:
    return table.take((position * TABLE_STEPS + 0.5).astype(np.intp), mode="clip")


@dataclass(frozen=True, eq=False)
class Camera:
    """`matrix` takes raw to linear sRGB, exposure and white balance included. `curve` is None for gamma alone."""

    matrix: NDArray[Any]
    curve: int | None

    def to_linear(self, picture: Picture) -> Picture:
        return _look_up(tone_tables(self.curve)[1], picture)

    def to_display(self, linear: Picture) -> Picture:
        return _look_up(tone_tables(self.curve)[0], np.sqrt(linear.clip(0, 1)))

    def to_raw(self, linear: Picture) -> Picture:
        return mix_channels(linear, np.linalg.inv(self.matrix)).clip(0, 1)

    def develop(self, raw: Picture) -> Picture:
        return self.to_display(mix_channels(raw, self.matrix))


def draw_camera(rng: np.random.Generator) -> Camera:
    first, second = _CAMERA_TO_SRGB[rng.integers(len(_CAMERA_TO_SRGB))]
    weight = rng.random()
    gains = 2 ** rng.uniform(-0.1, 0.1) * np.array([rng.uniform(1.2, 2.4), 1, rng.uniform(1.2, 2.4)])
    return Camera((weight * first + (1 - weight) * second) * gains, int(rng.integers(len(TONE_OUTPUTS))))


def mosaic(raw: Picture) -> Picture:
    """The HxW samples that an RGGB sensor keeps of an HxWx3 picture."""
    samples = raw[..., 1].copy()
    samples[::2, ::2] = raw[::2, ::2, 0]
    samples[1::2, 1::2] = raw[1::2, 1::2, 2]
    return samples


def demosaic(samples: Picture) -> Picture:
    """An HxWx3 picture from RGGB samples, by Malvar's linear filters. It is not clipped."""
    cross, beside, above, diagonal = (
        cv2.filter2D(samples, -1, kernel, borderType=cv2.BORDER_REFLECT_101)
        for kernel in (_CROSS, _BESIDE, _BESIDE.T, _DIAGONAL)
    )
    sources = {
        (0, 0): (samples, cross, diagonal),
        (0, 1): (beside, samples, above),
        (1, 0): (above, samples, beside),
        (1, 1): (diagonal, cross, samples),
    }
    raw = np.empty((*samples.shape, 3), np.float32)
    for (row, column), planes in sources.items():
        for channel, plane in enumerate(planes):
            raw[row::2, column::2, channel] = plane[row::2, column::2]
    return raw


def draw_noise_levels(rng: np.random.Generator) -> tuple[float, float]:
    """Shot and read variances as in Brooks et al. (2019): ln read = 2.18 ln shot + 1.2 + N(0, 0.26²)."""
    shot = log_uniform(1e-4, 0.012, rng)
    return shot, float(shot**2.18 * np.exp(rng.normal(1.2, 0.26)))


def sensor_noise(samples: Picture, rng: np.random.Generator, *, shot: float, read: float) -> Picture:
    """Gaussian noise whose variance is shot * signal + read."""
    return np.sqrt(shot * samples + read) * normal(samples.shape, rng)


def add_camera_noise(noisy: Picture, target: Picture, rng: np.random.Generator) -> Pair:
    """Take both pictures back to raw and forwards again; only `noisy` is mosaicked and gets the sensor's noise."""
    channels = noisy.shape[2]
    camera = draw_camera(rng)
    shot, read = draw_noise_levels(rng)
    noisy_raw, target_raw = (camera.to_raw(camera.to_linear(with_channels(each, 3))) for each in (noisy, target))
    if min(noisy.shape[:2]) == 1:
        # One row or column holds only two of the mosaic's three colours.
        noisy_raw += sensor_noise(noisy_raw, rng, shot=shot, read=read)
    else:
        samples = mosaic(noisy_raw)
        noisy_raw = demosaic((samples + sensor_noise(samples, rng, shot=shot, read=read)).clip(0, 1))
    return (
        with_channels(camera.develop(noisy_raw.clip(0, 1)), channels),
        with_channels(camera.develop(target_raw), channels),
    )
