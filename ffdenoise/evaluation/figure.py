"""Figures: the side-by-side comparison, the preview of strengths, and a noise profile."""

import math
import warnings
from pathlib import Path

import numpy as np

from ffdenoise.files import atomic_write
from ffdenoise.images.pixels import from_unit, to_rgb
from ffdenoise.inference.describing import Curves

LARGEST_PANEL = 1000
SMALLEST_PANEL = 260
GAP = 8
CAPTION = 30


def comparison(panels: dict[str, np.ndarray]) -> np.ndarray:
    """Captioned HxWxC images on 0..1 in a row, as 8-bit RGB.

    Pixels are copied, repeated or skipped, never averaged: resampling would itself hide the noise that is on show.
    """
    from PIL import Image, ImageDraw, ImageFont

    height, width = next(iter(panels.values())).shape[:2]
    skip = math.ceil(max(height, width) / LARGEST_PANEL)
    zoom = max(1, SMALLEST_PANEL // max(height, width))
    tiles = [
        to_rgb(from_unit(image[::skip, ::skip], np.uint8)).repeat(zoom, 0).repeat(zoom, 1) for image in panels.values()
    ]
    pitch = max(tiles[0].shape[1], SMALLEST_PANEL) + GAP
    figure = Image.new("RGB", (pitch * len(tiles) + GAP, CAPTION + len(tiles[0]) + GAP), "white")
    pen, font = ImageDraw.Draw(figure), ImageFont.load_default(16)
    for number, (caption, tile) in enumerate(zip(panels, tiles, strict=True)):
        centre = number * pitch + (pitch + GAP) // 2
        figure.paste(Image.fromarray(tile), (centre - tile.shape[1] // 2, CAPTION))
        pen.text((centre, CAPTION // 2), caption, fill="black", font=font, anchor="mm")
    return np.asarray(figure)


def preview_sheet(panels: dict[str, list[np.ndarray]], *, stretch: bool) -> np.ndarray:
    """A row for each crop. With `stretch`, each row's range is that of its first panel, and otherwise the type's."""
    rows = []
    for crops in zip(*panels.values(), strict=True):
        known = crops[0][np.isfinite(crops[0])] if stretch else np.array([0, 255])
        low, high = np.quantile(known.astype(float), [0.002, 0.998]) if stretch and known.size else (0, 255)
        shown = (np.nan_to_num((crop.astype(float) - low) / (high - low or 1)).clip(0, 1) for crop in crops)
        rows.append(comparison(dict(zip(panels, shown, strict=True))))
    return np.vstack(rows)


def draw_noise_profile(noise_map: np.ndarray, profiles: list[Curves], path: Path, *, title: str) -> None:
    """An HxWxC map, averaged over its channels, beside the level by brightness and by scale."""
    from matplotlib.figure import Figure

    height, width = noise_map.shape[:2]
    skip = math.ceil(max(height, width) / LARGEST_PANEL)
    figure = Figure(figsize=(12, 4), layout="constrained", dpi=120)
    axes, by_brightness, by_scale = figure.subplots(1, 3, width_ratios=[3, 2, 2])
    for profile in profiles:
        for level, colour in zip(
            profile.by_brightness, "rgb" if len(profile.by_brightness) == 3 else [None], strict=True
        ):
            by_brightness.plot(profile.brightness, level, color=colour)
        for strength, name in zip(profile.by_scale, ("brightness", "colour"), strict=False):
            by_scale.plot(["1", "2", "4", "8"], strength, marker="o", label=f"noise in {name}")
    by_brightness.set(
        title="By brightness", xlabel="pixel value", ylabel="sigma", ylim=(0, 1.15 * by_brightness.get_ylim()[1])
    )
    by_scale.set(title="By size (level for white noise)", xlabel="pixels", ylim=(0, 1.15 * by_scale.get_ylim()[1]))
    if profiles:
        by_scale.legend()
    shown = axes.imshow(noise_map[::skip, ::skip].mean(axis=2), vmin=0, extent=(0, width, height, 0))
    figure.colorbar(shown, label="sigma, in pixel values")
    axes.set_title(title.encode(errors="replace").decode(), parse_math=False)
    with atomic_write(path) as temporary, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(temporary, format=path.suffix[1:].lower())
