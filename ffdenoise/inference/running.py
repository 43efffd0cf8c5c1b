"""Step 4: what the network would remove from each tile."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

import numpy as np

from ffdenoise.engines.backend import Backend
from ffdenoise.inference.gaps import AMONG_PHOTONS, find_masks
from ffdenoise.inference.layout import Part
from ffdenoise.inference.plan import Plan
from ffdenoise.inference.spots import spare_spots
from ffdenoise.inference.tiling import GRID, SHARED_PIXELS, T, Tile, as_planes, in_order, padded_sides, tiles_for
from ffdenoise.inference.window import BLOCK, STRONGEST
from ffdenoise.noise.profile import BANDS, noise_maps

SQUARE, SQUARE_MARGIN = 48, 8
MOST_SIGMA = np.float32(1.1 * STRONGEST)


@dataclass(frozen=True, kw_only=True, eq=False)
class Removal:
    """Arrays are NCHW, in working units."""

    tile: Tile
    planes: np.ndarray
    noise: np.ndarray
    level: np.ndarray | None
    """At half size, as the network was told it. Any axis may be 1."""
    kept: np.ndarray | None
    """The pixels that must not change."""


def predict(backend: Backend, planes: np.ndarray, *told: np.ndarray, coarse: bool = False) -> np.ndarray:
    """A colour network that takes no sigma sees one channel as R = G = B."""
    if backend.signature.channels == planes.shape[1]:
        return backend.predict(planes, *told, coarse=coarse)
    return backend.predict(planes.repeat(3, axis=1), *told, coarse=coarse).mean(axis=1, keepdims=True)


def _with_chroma(planes: np.ndarray, luma: float, chroma: float) -> np.ndarray:
    if luma == chroma:
        return planes if luma == 1 else planes * np.float32(luma)
    return planes * np.float32(chroma) + planes.mean(axis=1, keepdims=True) * np.float32(luma - chroma)


def _profiled(plan: Plan, planes: np.ndarray, level: np.ndarray, coarse: bool) -> tuple[np.ndarray, np.ndarray]:
    """A strength above 1 scales the level, and tilts the spectrum where luma and chroma differ."""
    profile = plan.noise.profile
    assert profile is not None
    spectrum = profile.spectrum.reshape(-1, BANDS)
    factors = np.maximum(plan.strengths, 1)[: len(spectrum)]
    powers = np.exp(2 * spectrum[:, 0]) * [1, 2][: len(spectrum)]
    factor = math.sqrt(np.average(factors**2, weights=powers))
    spectrum = (spectrum + np.log(factors / factor)[:, None]).astype(np.float32)
    full = np.broadcast_to(planes, (len(planes), plan.backend.signature.channels, *planes.shape[2:]))
    level = np.broadcast_to(np.maximum(level * np.float32(factor), 1e-6), full[..., ::2, ::2].shape)
    told = noise_maps(profile, full, level), np.tile(spectrum.reshape(1, -1, 1, 1), (len(planes), 1, 1, 1))
    noise = predict(plan.backend, planes, *told, coarse=coarse)
    # Among single photons, chance alone makes such peaks.
    if planes.shape[1] == 1 and not plan.noise.extent.sparse:
        spare_spots(planes, noise, level * np.exp(max(0, spectrum[0, 4:8].max())))
    # A colour network also removes noise that has spread from one channel to the others.
    return noise, np.maximum(level, told[0][:, :1])[:, : planes.shape[1]]


def _windowed(plan: Plan, planes: np.ndarray, sigma: np.ndarray | None, coarse: bool) -> np.ndarray:
    """More strength for chroma than for luma comes from showing the network less of the chroma."""
    assert plan.window is not None
    signature, extent, (luma, chroma) = plan.backend.signature, plan.noise.extent, np.maximum(plan.strengths, 1)
    shown, whole = plan.window.confined(_with_chroma(plan.window.show(planes, extent), 1, luma / chroma))
    gain = np.float32(extent.unit / plan.window.width)
    told = (
        []
        if sigma is None or not signature.conditioned
        else [np.minimum(sigma * (gain * np.float32(luma)), MOST_SIGMA)]
    )
    output = predict(plan.backend, shown, *told, coarse=coarse)
    noise = (output if signature.predicts == "noise" else shown - output) / gain
    return _with_chroma(noise if whole is None else noise * whole, 1, chroma / luma)


def _remove(plan: Plan, part: Part, outer: Tile) -> Removal:
    noise, signature, coarse = plan.noise, plan.backend.signature, part.out.dtype == np.uint8
    gaps = None if part.gaps is None else outer.take(part.gaps)
    planes = noise.extent.working(outer.take(part.values), gaps)
    sides = padded_sides(planes, signature.multiple if plan.bare else math.lcm(signature.multiple, BLOCK))
    mirrors = signature.mirrors or not plan.bare
    padded = as_planes(planes, sides, mirrors=mirrors)
    level = None
    if plan.knows_level:
        level = noise.levels(padded if noise.profile is None else _as_profiled(padded, plan), outer, part.values.shape)
    if level is not None and signature.profiled:
        found, level = _profiled(plan, padded, level, coarse)
    else:
        sigma = None
        if level is not None:
            given = noise.sigma is not None
            sigma = noise.given(outer, padded.shape, mirrors=mirrors) if given else level.repeat(2, 2).repeat(2, 3)
            level = level * np.float32(max(1, *plan.strengths))
        found = _windowed(plan, padded, sigma, coarse)
    found = _with_chroma(found[:, :, : planes.shape[2], : planes.shape[3]], *np.minimum(plan.strengths, 1))
    limits = noise.extent.working_limits(part.values.dtype)
    masks = None if plan.bare else find_masks(planes, limits, sparse=noise.extent.sparse)
    kept = gaps if masks is None else masks if gaps is None else masks | gaps
    return Removal(tile=outer, planes=planes, noise=found, level=level, kept=kept)


def _as_profiled(planes: np.ndarray, plan: Plan) -> np.ndarray:
    """With as many channels as the profile has."""
    assert plan.noise.profile is not None
    return np.broadcast_to(planes, (len(planes), plan.noise.profile.by_tone.shape[1], *planes.shape[2:]))


def _share(removal: Removal, tile: Tile) -> Removal:
    planes, noise = (tile.within(removal.tile, array) for array in (removal.planes, removal.noise))
    level = None if removal.level is None else tile.within(removal.tile, removal.level, 0.5)
    kept = None if removal.kept is None else tile.within(removal.tile, removal.kept)
    return Removal(tile=tile, planes=planes, noise=noise, level=level, kept=kept)


def _run_tile(plan: Plan, part: Part, finish: Callable[[Removal], T], tile: Tile) -> T:
    """The margin is a whole number of blocks, so that the kernels' own tiles fall alike however the image is cut."""
    signature = plan.backend.signature
    multiple = math.lcm(signature.multiple, GRID)
    halo = -(-max(signature.halo, AMONG_PHOTONS) // multiple) * multiple
    return finish(_share(_remove(plan, part, tile.around(halo, halo, part.values.shape)), tile))


def _fade(span: slice, side: int, overlap: int) -> np.ndarray:
    """A tile's weight along one axis. It is 0 near a cut edge, and the weights of two neighbours sum to 1."""
    position = np.arange(span.start, min(span.stop + overlap, side), dtype=np.float32) + 0.5
    rise, fall = (np.clip(2 * (position - edge) / overlap - 0.5, 0, 1) for edge in (span.start, span.stop))
    return (rise if span.start else 1) - fall


def _blended(plan: Plan, part: Part, tiles: list[Tile]) -> Iterator[Removal]:
    """For a network that reaches past its halo. Tiles overlap downwards and to the right, and fade into each other."""
    shape, overlap = part.values.shape, 2 * plan.backend.signature.halo
    total = np.zeros((1, shape[3], *shape[1:3]), np.float32)
    outers = [tile.around(0, overlap, shape) for tile in tiles]
    for tile, removal in zip(tiles, in_order(partial(_remove, plan, part), outers, plan.backend.workers), strict=True):
        fades = (_fade(span, side, overlap) for span, side in zip((tile.rows, tile.columns), shape[1:3], strict=True))
        total[:, :, removal.tile.rows, removal.tile.columns] += removal.noise * np.outer(*fades)
        yield replace(_share(removal, tile), noise=total[:, :, tile.rows, tile.columns])


def _with_common_means(plan: Plan, part: Part, frame: int) -> Plan:
    """Tiles that each pooled their own features would differ in tone. All take the means of one mosaic of squares.

    The margins of the squares do not count, since the false edges there would bias the means.
    """

    def sample(side: int) -> tuple[np.ndarray, np.ndarray]:
        count = int(np.clip(round(side / 160), 5, 12))
        if count * SQUARE >= side:
            return np.arange(side), np.ones(side)
        starts = ((np.arange(count) + 0.5) * side / count - SQUARE / 2).astype(int)
        inside = np.pad(np.ones(SQUARE - 2 * SQUARE_MARGIN), SQUARE_MARGIN)
        return (starts[:, None] + np.arange(SQUARE)).ravel(), np.tile(inside, count)

    assert plan.window is not None
    (rows, down), (columns, across) = map(sample, part.values.shape[1:3])
    values, gaps = (
        None if array is None else array[frame][np.ix_(rows, columns)].transpose(2, 0, 1)[None]
        for array in (part.values, part.gaps)
    )
    shown = plan.window.confined(plan.window.show(plan.noise.extent.working(values, gaps), plan.noise.extent))[0][0]  # type: ignore[arg-type]
    weight = np.outer(down / down.mean(), across / across.mean()).astype(np.float32)[None]
    shown = shown.repeat(plan.backend.signature.channels // len(shown), axis=0)
    return replace(plan, backend=plan.backend.with_means_of(shown, weight))


def run(plan: Plan, part: Part, finish: Callable[[Removal], T]) -> Iterator[T]:
    """In the order of `tiles_for`. A removal is large, so the thread that made it goes on to `finish` it."""
    backend, shape = plan.backend, part.values.shape
    tiles, pools = (
        tiles_for(backend, shape, plan.noise.frames),
        backend.signature.pools and shape[1] * shape[2] > SHARED_PIXELS,
    )
    if not pools and not (
        backend.signature.blends and tiles[0].rows.stop * tiles[0].columns.stop < shape[1] * shape[2]
    ):
        yield from in_order(partial(_run_tile, plan, part, finish), tiles, backend.workers)
        return
    for frame, group in groupby(tiles, lambda tile: tile.frames[0]):
        if pools:
            yield from in_order(
                partial(_run_tile, _with_common_means(plan, part, frame), part, finish), group, backend.workers
            )
        else:
            yield from map(finish, _blended(plan, part, list(group)))
