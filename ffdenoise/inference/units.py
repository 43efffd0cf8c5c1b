"""Refusing a sigma or a range that was plainly meant in other units than the image's."""

import numpy as np

from ffdenoise.errors import InputError
from ffdenoise.inference.extent import Extent
from ffdenoise.inference.layout import Part


def check_units(parts: list[tuple[Part, Extent]], data_range: float | None) -> None:
    """Over the whole array, so that one dark page or channel cannot fail it."""
    if not parts:
        return
    values, extents = parts[0][0].values, [extent for _, extent in parts]
    span = max(extent.limits[1] - extent.limits[0] for extent in extents)
    peak = max(max(abs(extent.limits[0]), abs(extent.limits[1])) for extent in extents)
    if data_range is not None and max(extent.bulk[2] for extent in extents) > 8 * data_range:
        raise InputError(f"data_range is {data_range:g}, but the image's values reach {peak:g}")
    sigma = max(0 if part.sigma is None else float(part.sigma.max()) for part, _ in parts)
    units = f"sigma is in the units of the pixel values, and this {values.dtype.name} image"
    # A handful of pixels says little about how far the values could range.
    width = data_range or (255 if values.dtype == np.uint8 else span if values.size >= 256 else max(span, peak))
    if sigma > 2 * width:
        hint = f"for {sigma:g} of 255, give {sigma / 255 * width:.3g}"
        raise InputError(f"sigma {sigma:g} cannot be meant: {units} spans only about {width:.3g} ({hint})")
    if 0 < sigma < width / 510 and sigma < (noise := min(_rough_noise(part.values) for part, _ in parts)) / 20:
        raise InputError(f"sigma {sigma:g} cannot be meant: {units} has noise near {noise:.4g}")


def _rough_noise(values: np.ndarray) -> float:
    """The median diagonal detail of a sample of 2x2 blocks."""
    count, height, width, _ = values.shape
    frames, down, across = 1 + count // 8, 2 + height // 256 * 2, 2 + width // 256 * 2
    a, b, c, d = (
        values[::frames, row : height - 1 + row : down, column : width - 1 + column : across].astype(float)
        for row in (0, 1)
        for column in (0, 1)
    )
    with np.errstate(invalid="ignore"):
        detail = np.abs(a - b - c + d)
    detail = detail[np.isfinite(detail)]
    return float(np.median(detail)) / 2 / 0.6745 if detail.size else 0
