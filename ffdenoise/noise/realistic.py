"""A mix of scenes and camera noise, made on the host, for blind networks that are told no profile."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ffdenoise.noise import devices
from ffdenoise.noise.pixels import (
    JPEG_SAMPLINGS,
    Pair,
    Picture,
    centre_crop,
    checked,
    compress,
    crop,
    log_uniform,
    mix_channels,
    resize,
    round_to_8_bits,
    with_channels,
)

MARGIN = 16
"""`realistic_pair` takes a clean crop whose side is at least the patch's plus this."""

# Noise is made on a patch this much larger, so that the grids of JPEG and of the mosaic fall anywhere in the result.
_GRID = 8

Scene = Callable[[Picture, int, np.random.Generator], Picture]


def _enlarged(source: Picture, side: int, zoom: float) -> Picture:
    part = centre_crop(source, max(1, round(side / zoom)))
    return resize(part, side, side, interpolation=cv2.INTER_CUBIC).clip(0, 1)


def _photograph(source: Picture, side: int, rng: np.random.Generator, *, sharp: float, dark: float) -> Picture:
    """Often enlarged, since a camera's full-size picture is softer than a training image; and often dim and tinted."""
    scene = centre_crop(source, side) if rng.random() < sharp else _enlarged(source, side, log_uniform(1, 3, rng))
    channels = scene.shape[2]
    gain = rng.uniform(0.12, 1) if rng.random() < dark else 1.0
    tint = 1 - 0.3 * rng.random(channels) if rng.random() < 0.3 else np.ones(channels)
    return mix_channels(scene, np.diag(gain * tint / np.max(tint)))


def daylight_scene(source: Picture, side: int, rng: np.random.Generator) -> Picture:
    return _photograph(source, side, rng, sharp=0.2, dark=0.35)


def dim_scene(source: Picture, side: int, rng: np.random.Generator) -> Picture:
    return _photograph(source, side, rng, sharp=0.1, dark=0.6)


def sharp_scene(source: Picture, side: int, rng: np.random.Generator) -> Picture:
    return _photograph(source, side, rng, sharp=0.8, dark=0.15)


def fluorescent_scene(source: Picture, side: int, rng: np.random.Generator) -> Picture:
    """The bright or the dark parts of a gray picture, glowing on a background that is nearly black."""
    scene = _enlarged(source, side, log_uniform(1, 3.5, rng))
    if rng.random() < 0.5:
        scene = 1 - scene
    glow = (scene - float(scene.mean() + rng.uniform(-1.5, 0.5) * scene.std())).clip(0)
    # The floor keeps a flat crop's own grain from being stretched into structure.
    glow = (glow / max(float(glow.max()), 0.2)) ** rng.uniform(1, 1.8)
    return (log_uniform(0.15, 1.2, rng) * glow + log_uniform(0.002, 0.06, rng)).clip(0, 1)


@dataclass(frozen=True, kw_only=True)
class Kind:
    """One part of the mix: its share of the samples, and the chance that such a sample is saved as JPEG."""

    share: float
    scene: Scene
    noise: Callable[[Picture, np.random.Generator], Picture]
    jpeg: float = 0.0
    gray: bool = False
    shifts: bool = False
    """Whether a tone curve moves the mean of its noise."""


KINDS = {
    "phone": Kind(share=0.32, scene=dim_scene, noise=devices.phone_noise, jpeg=0.12, shifts=True),
    "correlated": Kind(share=0.22, scene=daylight_scene, noise=devices.correlated_noise, jpeg=0.6),
    "processed": Kind(share=0.14, scene=daylight_scene, noise=devices.processed_noise, jpeg=0.7),
    "shared": Kind(share=0.04, scene=sharp_scene, noise=devices.shared_noise, jpeg=0.1),
    "white": Kind(share=0.03, scene=sharp_scene, noise=devices.white_noise, jpeg=0.1),
    "clean": Kind(share=0.045, scene=sharp_scene, noise=devices.faint_noise),
    "gray microscope": Kind(share=0.09, scene=fluorescent_scene, noise=devices.photon_noise, gray=True),
    "gray photons": Kind(share=0.03, scene=sharp_scene, noise=devices.photon_noise, gray=True),
    "gray camera": Kind(
        share=0.06, scene=daylight_scene, noise=devices.gray_camera_noise, jpeg=0.4, gray=True, shifts=True
    ),
    "gray white": Kind(share=0.015, scene=sharp_scene, noise=devices.white_noise, jpeg=0.1, gray=True),
    "gray clean": Kind(share=0.01, scene=sharp_scene, noise=devices.faint_noise, gray=True),
}


def _draw_kind(kinds: Sequence[Kind], rng: np.random.Generator) -> Kind:
    bounds = list(itertools.accumulate(kind.share for kind in kinds))
    drawn = rng.random() * bounds[-1]
    return next(kind for kind, bound in zip(kinds, bounds, strict=True) if drawn <= bound)


def _expected(noisy: Picture, scene: Picture) -> Picture:
    """The scene plus the mean of its noise, fitted as a smooth function of colour.

    Which way the mean moves depends on the converter, which a picture does not reveal. A network that learnt to undo
    this one's shift would tint the pictures of the others.
    """
    colours = scene.reshape(-1, scene.shape[2])
    terms = np.column_stack([np.ones(len(colours), np.float32), colours, colours[:, colours.shape[1] // 2] ** 2])
    noise = noisy.clip(0, 1).reshape(colours.shape) - colours
    # The ridge keeps the faint texture of a flat patch from being fitted to its noise.
    ridge = np.diag([0] + [1e-3 * len(colours)] * (terms.shape[1] - 1))
    fit = np.linalg.solve(terms.T @ terms + ridge, terms.T @ noise).astype(np.float32)
    return (scene + (terms @ fit).reshape(scene.shape)).clip(0, 1)


def realistic_pair(clean: Picture, size: int, rng: np.random.Generator, *, kind: Kind | None = None) -> Pair:
    """A noisy size x size x C patch and its target, from a float crop on 0..1 of at least `size` + `MARGIN` a side.

    The noisy patch has 8-bit values. A gray sample of a colour crop has R = G = B, and a one-channel crop gets only
    the gray kinds. `kind`, one of `KINDS`, is drawn by its share if left out.
    """
    clean = checked(clean, least_side=size + MARGIN).clip(0, 1)
    channels = clean.shape[2]
    kind = kind or _draw_kind([each for each in KINDS.values() if each.gray or channels == 3], rng)
    target = kind.scene(with_channels(clean, 1 if kind.gray else 3), size + _GRID, rng)
    noisy = kind.noise(target, rng)
    if kind.shifts:
        target = _expected(noisy, target)
    if rng.random() < kind.jpeg:
        sampling = list(JPEG_SAMPLINGS)[rng.integers(len(JPEG_SAMPLINGS))]
        noisy = compress(noisy, quality=int(rng.triangular(72, 98, 100)), sampling=sampling)
    top, left = rng.integers(_GRID, size=2)
    return (
        with_channels(round_to_8_bits(crop(noisy, top, left, size)), channels),
        with_channels(crop(target, top, left, size).copy(), channels),
    )
