"""The noise profile: the level by channel, brightness and place, and its spread over fine and coarse scales.

Training, `load_model` and the torch-free pipeline all use this file, so it takes NCHW arrays of NumPy or torch alike.
Nothing in it depends on the image's offset or units.
"""

import sys
from typing import Any, NamedTuple

import numpy as np

Array = Any
"""A NumPy array or a torch tensor."""

CELL = 8
"""The side of the squares in which noise is measured."""
TONE_KNOTS, TONE_STEP = 40, 0.3
"""The level is tabulated on a log scale of brightness, so that a bright object leaves the dim knots where they are."""
PLACE_KNOTS = 6
BANDS = 10
"""For luma, and for chroma: the total, the finest diagonal detail, then detail down and across at 4 scales."""
SPECTRUM_FLOOR = 0.003
TINY = 1e-18
"""Divisors are clipped to it, not raised by it: ONNX's optimiser drops the addition of so small a number."""


class Profile(NamedTuple):
    """log level = `by_tone`(channel, brightness) + `by_place`(row, column). Each field starts with the batch axis."""

    darkest: Array
    """(N, C, 1): the brightness of the first tone knot."""
    unit: Array
    """(N, 1, 1): the brightness above `darkest` at which the tone scale turns from linear to logarithmic."""
    by_tone: Array
    """(N, C, TONE_KNOTS)."""
    by_place: Array
    """(N, PLACE_KNOTS, PLACE_KNOTS)."""
    spectrum: Array
    """(N, BANDS), or (N, 2 BANDS) for colour: the log RMS of each band over the level. White noise has zeros."""
    limits: Array
    """(N, 2): the lowest and the highest value."""
    clipped: Array
    """(N, 1): 1 where the noise was cut off at `limits`, else 0."""
    silent: Array
    """(N, 1): the odds, as a logit, that the image is a graphic without noise."""


class Cells(NamedTuple):
    """What is known of the M cells of an image without a network."""

    brightness: Array
    """(N, C, M)."""
    roughness: Array
    """(N, 1, M): the mean step between neighbours."""
    at_limits: Array
    """(N, 2, M): the shares of values at the lowest and at the highest value."""
    live: Array
    """(N, 1, M): 0 where a cell is constant or masked, and so says nothing of the noise; else 1."""
    limits: Array
    darkest: Array
    unit: Array


def namespace(array: Array) -> Any:
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def as_float(flags: Array, like: Array) -> Array:
    return flags.astype(like.dtype) if isinstance(flags, np.ndarray) else flags.to(like.dtype)


def counting(count: int, like: Array) -> Array:
    return namespace(like).arange(count, dtype=like.dtype, device=like.device)


def halved(image: Array) -> Array:
    """The means of 2x2 blocks."""
    rows = image[..., ::2, :] + image[..., 1::2, :]
    return (rows[..., ::2] + rows[..., 1::2]) / 4


def haar(image: Array) -> list[Array]:
    """The sums of 2x2 blocks, and their details down, across and diagonally. White noise keeps its deviation."""
    a, b, c, d = (image[..., row::2, column::2] / 2 for row in (0, 1) for column in (0, 1))
    return [a + b + c + d, a + b - c - d, a - b + c - d, a - b - c + d]


def cell_means(image: Array) -> Array:
    """(N, C, M), from an image whose sides are multiples of `CELL`."""
    return halved(halved(halved(image))).reshape(*image.shape[:2], -1)


def weighted_mean(values: Array, weight: Array) -> Array:
    return (values * weight).sum(axis=-1, keepdims=True) / weight.sum(axis=-1, keepdims=True).clip(TINY, None)


def measure_cells(image: Array, usable: Array = 1) -> Cells:
    """`usable`, (N, 1, M), is 0 for cells to leave out."""
    xp, count = namespace(image), image.shape[0]
    # Steps stay within blocks of 4x4, so that none crosses into another cell.
    fine, coarse = (
        abs(part[..., ::2, ::2] - part[..., 1::2, ::2]) + abs(part[..., ::2, 1::2] - part[..., 1::2, 1::2])
        + abs(part[..., ::2, ::2] - part[..., ::2, 1::2])
        for part in (image, halved(image))
    )  # fmt: skip
    roughness = halved(halved(fine) + coarse).mean(axis=1).reshape(count, 1, -1) / 4
    live = as_float(roughness > 0, image) * usable
    brightness, flat = cell_means(image), image.reshape(count, -1)
    limits = xp.stack([xp.amin(flat, axis=1), xp.amax(flat, axis=1)], axis=1)
    shares = [cell_means(as_float(image == limits[:, end, None, None, None], image)).mean(axis=1) for end in (0, 1)]
    darkest = xp.amin(xp.where(live > 0, brightness, limits[:, 1, None, None]), axis=2, keepdims=True)
    unit = xp.exp(weighted_mean(xp.log(roughness.clip(TINY, None)), live))
    return Cells(brightness, roughness, xp.stack(shares, axis=1), live, limits, darkest, unit)


def tone(brightness: Array, darkest: Array, unit: Array) -> Array:
    """The position of (N, C, M) values among the tone knots."""
    position = namespace(brightness).log(1 + ((brightness - darkest) / unit).clip(0, None)) / TONE_STEP
    return position.clip(0.0, TONE_KNOTS - 1.001)


def tents(position: Array, knots: int, *, tail: float = 0) -> Array:
    """(..., knots): the weights of linear interpolation. With a `tail`, a knot that has no data takes the nearest."""
    distance = abs(position[..., None] - counting(knots, position))
    weights = (1 - distance).clip(0, None)
    return weights + tail / (1 + distance * distance) ** 2 if tail else weights


def place_tents(position: Array) -> Array:
    """For positions on 0..1 along one side."""
    return tents(position * (PLACE_KNOTS - 1), PLACE_KNOTS)


def centres(count: int, like: Array) -> Array:
    """The positions, on 0..1, of the middles of `count` equal parts of a side."""
    return (counting(count, like) + 0.5) / count


def cell_places(rows: Array, columns: Array) -> Array:
    """(M, PLACE_KNOTS squared), for a grid of cells whose rows and columns lie at these positions."""
    return (place_tents(rows)[:, None, :, None] * place_tents(columns)[None, :, None, :]).reshape(-1, PLACE_KNOTS**2)


def tabulate(values: Array, weight: Array, position: Array, *, prior: float = 0) -> Array:
    """(N, C, TONE_KNOTS): the weighted means of cells' values near each knot, drawn towards zero by `prior`."""
    kernel = tents(position, TONE_KNOTS, tail=0.004) * weight[..., None]
    return (kernel * values[..., None]).sum(axis=2) / (kernel.sum(axis=2) + prior).clip(TINY, None)


def look_up(table: Array, position: Array) -> Array:
    """Interpolate (N, C, knots) at (N, C, M) positions."""
    if isinstance(table, np.ndarray):
        rows = zip(table.reshape(-1, TONE_KNOTS), position.reshape(-1, position.shape[-1]), strict=True)
        # A fine table and one gather take a fifth of the time of two gathers and their blend.
        fine = np.linspace(0, TONE_KNOTS - 1, 256 * (TONE_KNOTS - 1) + 1)
        found = [
            np.interp(fine, np.arange(TONE_KNOTS), row).astype(table.dtype).take((256 * at + 0.5).astype(np.intp))
            for row, at in rows
        ]
        return np.stack(found).reshape(position.shape)
    below = position.long()
    return table.gather(2, below).lerp(table.gather(2, below + 1), position - below)


def _softened(image: Array) -> Array:
    """Under the filter 1 2 1, both ways."""
    xp = namespace(image)
    image = xp.concat([image[..., :1, :], image, image[..., -1:, :]], axis=-2)
    image = image[..., :-2, :] + image[..., 2:, :] + 2 * image[..., 1:-1, :]
    image = xp.concat([image[..., :1], image, image[..., -1:]], axis=-1)
    return (image[..., :-2] + image[..., 2:] + 2 * image[..., 1:-1]) / 16


def levels(profile: Profile, image: Array, rows: Array, columns: Array) -> Array:
    """(N, C, H/2, W/2): the level in each 2x2 block of `image`, whose blocks lie at these positions in the whole."""
    brightness = _softened(halved(image))
    position = tone(brightness.reshape(*image.shape[:2], -1), profile.darkest, profile.unit)
    place = place_tents(rows) @ profile.by_place @ place_tents(columns).T
    return namespace(image).exp(look_up(profile.by_tone, position).reshape(brightness.shape) + place[:, None])


def noise_maps(profile: Profile, image: Array, level: Array) -> Array:
    """What the network is told at half size: the common level; each colour's over it; the share of clipped values."""
    xp = namespace(image)
    low, high = (profile.limits[:, end, None, None, None] for end in (0, 1))
    if xp is np and not profile.clipped.any():
        clipped = np.zeros(level.shape, level.dtype)
    else:
        clipped = halved(as_float(image >= high, image) - as_float(image <= low, image))
        clipped = clipped * profile.clipped[..., None, None]
    if image.shape[1] == 1:
        return xp.concat([level, clipped], axis=1)
    common = level.mean(axis=1, keepdims=True)
    return xp.concat([common, level / common - 1, clipped], axis=1)


def measure_spectrum(noise: Array) -> Array:
    """The spectrum of noise that was divided by its level. Its sides are multiples of 16."""
    xp, parts = namespace(noise), [noise]
    if noise.shape[1] == 3:
        red, green, blue = (noise[:, colour : colour + 1] for colour in range(3))
        parts = [
            (red + green + blue) / 3**0.5,
            xp.concat([(red - blue) / 2**0.5, (red + blue - 2 * green) / 6**0.5], 1),
        ]
    bands = []
    for part in parts:
        bands.append(part)
        for scale in range(4):
            part, down, across, diagonal = haar(part)
            bands += [diagonal] * (scale == 0) + [down, across]
    return xp.log(xp.stack([(band * band).mean(axis=(1, 2, 3)) for band in bands], axis=1) + SPECTRUM_FLOOR) / 2
