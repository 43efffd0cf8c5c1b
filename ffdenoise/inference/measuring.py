"""Step 2: the noise of a part, measured by the estimator or given, once for all its frames."""

from dataclasses import dataclass, replace

import numpy as np

from ffdenoise.engines.backend import Backend
from ffdenoise.inference.extent import Extent
from ffdenoise.inference.gaps import find_masks
from ffdenoise.inference.layout import Part
from ffdenoise.inference.sampling import Sample
from ffdenoise.inference.tiling import Tile, as_planes, in_order
from ffdenoise.inference.window import fits_window, window_around
from ffdenoise.noise import profile as profiles
from ffdenoise.noise.pooling import decided, fit, pool
from ffdenoise.noise.profile import BANDS, CELL, Profile

WHOLE_PIXELS, MOST_PIXELS = 520**2, 800**2
"""Up to the first, an image is measured whole. A larger one is sampled: a tenth of it, between the two."""
CHUNK_ROWS = 256
UNLIKE, ALIKE = 1.5, 1.2
"""Frames whose noise differs by more than the first factor are measured again, in groups within the second."""
WHITE = 0.09
"""The most by which a log spectrum that counts as white differs from zero at fine scales."""
MOST_VARIATION = 0.9
"""The range of the log level that FFDNet's window can hold."""
SHARP = 0.07
"""Photos are sharper than this under white noise. Where it varies, they must be up to twice as sharp, which a
microscope's images are not."""
AGREEMENT = 1.12
"""BFFDNet's level counts only if it is under this many times the estimator's."""
UNIFORM = 0.1
"""White noise whose log level varies less than this is taken to be the same everywhere."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Noise:
    frames: np.ndarray
    """The numbers of the part's frames that have it."""
    extent: Extent
    profile: Profile | None = None
    """In working units. With a given sigma, only its spectrum counts."""
    sigma: np.ndarray | None = None
    """As the part has it."""
    typical: float = 0
    usual: float = 0
    highest: float = 0
    """Levels in the image's units: the root mean square, the median and the highest. All are 0 if there is no noise."""
    by_tone: float = 0
    """How much the log level varies with brightness."""
    sharpness: float = 0
    """The power of the scene's detail at 2 pixels over that at 4, if the noise is white. Soft scenes have little."""
    clipped: tuple[bool, bool] = (False, False)
    """Whether it was cut off at the lowest and at the highest value."""

    def levels(self, planes: np.ndarray, tile: Tile, shape: tuple[int, ...]) -> np.ndarray:
        """In working units, at half size, for the `planes` of a tile of a part of this `shape`. Any axis may be 1."""
        if self.sigma is not None:
            level = self.given(tile, planes.shape)
            return profiles.halved(level) if level.shape[2] > 1 else level
        assert self.profile is not None
        rows, columns = (
            ((span.start + 1 + 2 * np.arange(count // 2, dtype=np.float32)) / side).clip(0, 1)
            for span, count, side in zip((tile.rows, tile.columns), planes.shape[2:], shape[1:3], strict=True)
        )
        table = np.broadcast_to(self.profile.by_tone, (len(planes), *self.profile.by_tone.shape[1:]))
        return profiles.levels(self.profile._replace(by_tone=table), planes, rows, columns)

    def given(self, tile: Tile, padded: tuple[int, ...], *, mirrors: bool = True) -> np.ndarray:
        """The given sigma in working units, NCHW."""
        assert self.sigma is not None
        level = self.sigma[tile.frames] if len(self.sigma) > 1 else self.sigma
        if level.shape[1:3] == (1, 1):
            return (level.transpose(0, 3, 1, 2) / self.extent.unit).astype(np.float32)
        level = (level[:, tile.rows, tile.columns].transpose(0, 3, 1, 2) / self.extent.unit).astype(np.float32)
        return as_planes(level, padded[2:], mirrors=mirrors)

    @property
    def suits_ffdnet(self) -> bool:
        """White noise on a picture that is full of sharp detail is FFDNet's own case, where it is ahead of `real`."""
        assert self.profile is not None
        bands, (dim, _, bright) = self.profile.spectrum.reshape(-1, BANDS), self.extent.bulk
        white = np.abs(bands[:, :6]).max() < WHITE and np.abs(bands[:, 6:]).max() < 2 * WHITE
        sharp = self.sharpness > SHARP * (1 + self.by_tone) and bright - dim > self.usual
        return bool(white) and sharp and self.by_tone < MOST_VARIATION and fits_window(self.extent, self.usual)

    @property
    def total(self) -> float:
        """The true deviation over the level. It is below 1 for lone photons, whose level has a floor."""
        if self.profile is None:
            return 1
        powers = np.exp(2 * self.profile.spectrum[0, ::BANDS])
        share = float(np.sqrt(np.average(powers, weights=[1, 2][: len(powers)])))
        return share if share < 0.9 else 1


def given_noise(part: Part, extent: Extent) -> Noise:
    assert part.sigma is not None
    sample = part.sigma[:, :: 1 + part.sigma.shape[1] // 256, :: 1 + part.sigma.shape[2] // 256]
    typical = float(np.sqrt(np.mean(np.square(sample, dtype=float))))
    highest = float(part.sigma.max())
    reach = 5 * highest + (extent.bulk[2] - extent.bulk[0]) / 2
    # Where the next value is a good part of a deviation away, the lowest is a count of zero, and nothing was cut off.
    low = extent.piles[0] and extent.bulk[0] - extent.limits[0] < reach and extent.step < typical / 2
    high = extent.piles[1] and extent.limits[1] - extent.bulk[2] < reach and extent.step < typical / 2
    frames = np.arange(len(part.values))
    return Noise(
        frames=frames,
        extent=extent,
        sigma=part.sigma,
        typical=typical,
        usual=float(np.median(sample)) or typical,
        highest=highest,
        clipped=(low, high),
    )


def _sampled(part: Part, extent: Extent, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """The sample's planes in working units, and which of its pixels hold no measurement."""
    gaps = None if part.gaps is None else sample.take(part.gaps)
    planes = extent.working(sample.take(part.values), gaps)
    absent: np.ndarray = np.zeros_like(planes[:, :1], bool) if gaps is None else gaps.max(axis=1, keepdims=True)
    masks = find_masks(planes, extent.working_limits(part.values.dtype), sparse=extent.sparse)
    return planes, absent if masks is None else absent | masks


def _look(estimator: Backend, picture: np.ndarray) -> np.ndarray:
    """The first half of the estimator, on a few chunks of rows at once."""
    height, halo = picture.shape[2], estimator.signature.halo
    step = -(-height // max(1, round(height / CHUNK_ROWS)) // CELL) * CELL

    def chunk(top: int) -> np.ndarray:
        start = max(0, top - halo)
        seen = estimator.predict(picture[:, :, start : top + step + halo])
        return seen[:, :, (top - start) // CELL : (top - start + step) // CELL]

    return np.concatenate(list(in_order(chunk, range(0, height, step), estimator.workers)), axis=2)


def _sharpness(picture: np.ndarray, log_level: np.ndarray) -> float:
    """Large details are limited, so that a bright object counts for little."""
    smaller, powers = picture, []
    level = np.exp(log_level).reshape(*picture.shape[:2], picture.shape[2] // CELL, -1)
    for repeats in (2, 1):
        smaller = 2 * profiles.halved(smaller)
        details = np.stack(profiles.haar(smaller)[1:3]) / level.repeat(repeats, 2).repeat(repeats, 3)
        powers.append(float(np.square(details.clip(-12, 12)).mean()) - 1)
    return powers[0] / powers[1] if powers[1] > 0.3 else 0


def _measure(part: Part, extent: Extent, estimator: Backend, white: Backend | None, frames: np.ndarray) -> Noise:
    _, height, width, _ = part.values.shape
    pixels = np.clip(len(frames) * height * width / 10, WHOLE_PIXELS, MOST_PIXELS)
    sample = Sample.of(part.values.shape, frames, pixels).in_whole(CELL)
    picture, absent = (np.concatenate(list(array), axis=1)[None] for array in _sampled(part, extent, sample))
    # In a graphic nearly every cell touches a flat area, and the estimator needs those cells to tell what it is.
    cells = profiles.measure_cells(picture)
    if absent.any():
        usable = (profiles.cell_means(absent.astype(np.float32)) == 0).astype(np.float32)
        if (usable * cells.live).sum() / (cells.live.sum() + 1) > 0.5:
            cells = profiles.measure_cells(picture, usable)
    if not cells.live.any():
        return Noise(frames=frames, extent=extent)
    seen = _look(estimator, (picture - cells.darkest[..., None]) / cells.unit[..., None])
    rows, columns = (
        ((line[CELL // 2 :: CELL]) / side).astype(np.float32)
        for line, side in ((np.tile(sample.rows, len(sample.frames)), height), (sample.columns, width))
    )
    prefix = "estimator.pooling."
    tensors = {name.removeprefix(prefix): tensor for name, tensor in estimator.tensors.items()}
    places = profiles.cell_places(rows, columns)
    profile, guesses = pool(seen.reshape(1, seen.shape[1], -1).mT, cells, places, tensors)
    if profile.silent[0, 0] > 0:
        return Noise(frames=frames, extent=extent)
    profile = decided(profile)._replace(limits=np.array([extent.working_limits(part.values.dtype)], np.float32))
    low, high = (bool(profile.clipped[0, 0]) and pile for pile in extent.piles)
    noise = Noise(frames=frames, extent=extent, sharpness=_sharpness(picture, guesses[-1]), clipped=(low, high))
    noise = _with_profile(noise, profile, cells, guesses[-1])
    if _may_be_texture(noise, cells):
        return Noise(frames=frames, extent=extent)
    if not (white and noise.suits_ffdnet):
        return noise
    # BFFDNet is the more exact of the two, but takes texture for noise where the noise is faint.
    refined = _refined(noise, white, picture, cells, places)
    return refined if refined.typical < AGREEMENT * noise.typical else noise


def _may_be_texture(noise: Noise, cells: profiles.Cells) -> bool:
    """Gravel or cloth that fills a picture looks like gray grain, and nothing else in it can tell them apart."""
    assert noise.profile is not None
    luma, *chroma = noise.profile.spectrum[0].reshape(-1, BANDS)
    gray = chroma[0][0] < luma[0] - 1 if chroma else abs(luma[6::2].mean() - luma[7::2].mean()) < 3 * WHITE
    gray_grain = gray and luma[1] < luma[0] - 3 * WHITE and not noise.extent.sparse
    content = cells.brightness[0].mean(axis=0)[cells.live[0, 0] > 0].std() * noise.extent.unit
    return bool(gray_grain and content < noise.usual * (1 if chroma else 0.7))


def _with_profile(noise: Noise, profile: Profile, cells: profiles.Cells, fitted: np.ndarray) -> Noise:
    live = cells.live[0, 0] > 0
    level = np.exp(fitted[0][:, live].astype(float)) * noise.extent.unit
    toned = profiles.look_up(profile.by_tone, profiles.tone(cells.brightness, cells.darkest, cells.unit))[0][:, live]
    return replace(
        noise,
        profile=profile,
        typical=float(np.sqrt(np.mean(np.square(level / level.max())))) * float(level.max()),
        usual=float(np.median(level)),
        highest=float(level.max()),
        by_tone=float(np.ptp(np.quantile(toned, [0.1, 0.9], axis=1), axis=0).mean()),
    )


def _refined(noise: Noise, white: Backend, picture: np.ndarray, cells: profiles.Cells, places: np.ndarray) -> Noise:
    """BFFDNet's cells, weighted by their certainty, in place of the estimator's own."""
    assert noise.profile is not None
    window = window_around(noise.extent, noise.usual, noise.clipped).holding(noise.usual)
    shown, whole = window.confined(window.show(picture, noise.extent))
    seen = _look(white, shown).reshape(1, picture.shape[1] + 2, -1)
    level = seen[:, :-2] + np.float32(np.log(window.width / noise.extent.unit))
    weight = np.exp(-2 * seen[:, -2:-1].clip(-4, 2)) * cells.live
    if whole is not None:
        weight *= (profiles.cell_means(whole.astype(np.float32)) == 1) + np.float32(1e-6)
    weight /= weight.sum()
    position = profiles.tone(cells.brightness, cells.darkest, cells.unit)
    by_tone, by_place, fitted = fit(level, weight, position, places, np.ones((1, 2, 1), np.float32))
    mean = profiles.weighted_mean(fitted, weight)
    if np.sqrt(profiles.weighted_mean(np.square(fitted - mean), weight).mean()) < UNIFORM:
        mean = mean if np.ptp(mean) > UNIFORM else np.full_like(mean, mean.mean())
        by_tone, by_place, fitted = 0 * by_tone + mean, 0 * by_place, 0 * fitted + mean
    profile = noise.profile._replace(by_tone=by_tone, by_place=by_place.reshape(noise.profile.by_place.shape))
    return replace(_with_profile(noise, profile, cells, fitted), by_tone=noise.by_tone)


def _misfit(part: Part, noise: Noise, frame: int) -> float:
    """The log of how rough a frame's smoother cells are, over the level that the profile gives them."""
    assert noise.profile is not None
    sample = Sample.of(part.values.shape, np.array([frame]), 128**2, band=16).in_whole(CELL)
    cells = profiles.measure_cells(_sampled(part, noise.extent, sample)[0])
    level = profiles.look_up(noise.profile.by_tone, profiles.tone(cells.brightness, *noise.profile[:2])).mean(axis=1)
    live = cells.live[:, 0] > 0
    return float(np.quantile(np.log(cells.roughness[:, 0][live]) - level[live], 0.25)) if live.any() else np.nan


def measure_noise(part: Part, extent: Extent, estimator: Backend, white: Backend | None) -> list[Noise]:
    """One profile for all frames, so that they do not flicker, unless some plainly have other noise than the rest.

    In FFDNet's own case the level is measured again by BFFDNet, `white`, which is the more exact there.
    """
    frames = np.arange(len(part.values))
    noise = _measure(part, extent, estimator, white, frames)
    if len(frames) == 1 or extent.sparse:
        return [noise]
    if noise.profile is None:
        return [_measure(part, extent, estimator, white, frames[n : n + 1]) for n in frames]
    misfits = np.array([_misfit(part, noise, frame) for frame in range(len(frames))])
    if not np.isfinite(misfits).any() or np.nanmax(misfits) - np.nanmin(misfits) < np.log(UNLIKE):
        return [noise]
    groups = np.nan_to_num(np.rint((misfits - np.nanmedian(misfits)) / np.log(ALIKE)))
    return [_measure(part, extent, estimator, white, frames[groups == group]) for group in np.unique(groups)]
