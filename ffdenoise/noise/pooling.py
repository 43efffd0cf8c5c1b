"""The estimator's second half: from what a network saw in each cell to one profile, in NumPy or torch.

Grain is the same all over a picture, and texture is not. So each cell is twice shown what the trustworthy cells found,
everywhere, at its brightness and near its place, and may change its mind. The profile is then fitted to the cells.
"""

from collections.abc import Mapping

from ffdenoise.noise.profile import (
    PLACE_KNOTS,
    TINY,
    TONE_KNOTS,
    Array,
    Cells,
    Profile,
    as_float,
    namespace,
    tabulate,
    tents,
    tone,
    weighted_mean,
)

ROUNDS = 2


def layer_sizes(channels: int, width: int, bands: int) -> dict[str, tuple[int, int]]:
    """The inputs and outputs of each linear layer."""
    sizes = {"plain": (4, width), "summary": (width, 2 * width), "traits": (2 * width, bands + 4)}
    for number in range(ROUNDS):
        sizes |= {f"compare{number}": (4 * width + 8, 2 * width), f"revise{number}": (2 * width, width)}
    return sizes | {f"read{number}": (width, channels + 2) for number in range(ROUNDS + 1)}


def _linear(tensors: Mapping[str, Array], name: str, values: Array) -> Array:
    return values @ tensors[f"{name}.weight"].T + tensors[f"{name}.bias"]


def _trust(logit: Array, live: Array) -> Array:
    """(N, M, 1) weights that sum to 1."""
    xp = namespace(logit)
    weight = xp.exp(5 * xp.tanh(logit / 5)) * live
    return weight / weight.sum(axis=1, keepdims=True).clip(TINY, None)


def _among(basis: Array, values: Array, weight: Array) -> tuple[Array, Array]:
    """For each cell, the weighted mean of `values` over the cells that share its knots, and their total weight."""
    mass = (basis.mT @ weight).clip(1e-9, None)
    return basis @ (basis.mT @ (values * weight) / mass), basis @ mass


def pool(seen: Array, cells: Cells, places: Array, tensors: Mapping[str, Array]) -> tuple[Profile, list[Array]]:
    """The profile, with `clipped` as a logit; and for training, each round's (N, C, M) log levels, the fit's last.

    `seen` is (N, M, 1 + width): a log scale in units of `cells.unit`, then features that no scale changes.
    """
    xp, live, channels = namespace(seen), cells.live.mT, cells.brightness.shape[1]
    anchor, position = seen[..., :1], tone(cells.brightness, cells.darkest, cells.unit)
    brightness = position.mean(axis=1)
    by_brightness = tents(brightness, TONE_KNOTS)
    roughness = xp.log(cells.roughness / cells.unit + 1e-3).mT
    plain = xp.concat([cells.at_limits.mT**0.5, roughness - anchor, xp.tanh(brightness[..., None] / 8)], axis=2)
    hidden, guesses = seen[..., 1:] + _linear(tensors, "plain", plain), []

    for number in range(ROUNDS + 1):
        read = _linear(tensors, f"read{number}", hidden)
        guesses.append((anchor + read[..., :channels]).mT)
        weight, level = _trust(read[..., -1:], live), guesses[-1].mT.mean(axis=2, keepdims=True)
        if number == ROUNDS:
            break
        values = xp.concat([level, hidden], axis=2)
        overall = (values * weight).sum(axis=1, keepdims=True) + xp.zeros_like(values)
        (alike, alike_mass), (near, near_mass) = (_among(basis, values, weight) for basis in (by_brightness, places))
        evidence = [level - overall[..., :1], level - alike[..., :1], level - near[..., :1]]
        evidence += [xp.log(alike_mass) / 4, xp.log(near_mass) / 4, xp.tanh(read[..., -1:] / 5), level - anchor]
        evidence.append(xp.zeros_like(level) + live.mean(axis=1, keepdims=True))
        context = [
            hidden,
            overall[..., 1:],
            alike[..., 1:],
            near[..., 1:],
            3 * xp.tanh(xp.concat(evidence, axis=2) / 2),
        ]
        compared = _linear(tensors, f"compare{number}", xp.concat(context, axis=2)).clip(0, None)
        hidden = hidden + _linear(tensors, f"revise{number}", compared)

    summary = (hidden * _trust(read[..., -2:-1], live)).sum(axis=1)
    traits = _linear(tensors, "traits", _linear(tensors, "summary", summary).clip(0, None))
    gates = (1 + xp.tanh(traits[:, -2:, None])) / 2
    by_tone, by_place, fitted = fit(guesses[-1], weight.mT, position, places, gates)
    scale = xp.log(cells.unit)
    profile = Profile(
        darkest=cells.darkest,
        unit=cells.unit,
        by_tone=by_tone + scale,
        by_place=by_place.reshape(-1, PLACE_KNOTS, PLACE_KNOTS),
        spectrum=traits[:, :-4],
        limits=cells.limits,
        clipped=traits[:, -4:-3],
        silent=traits[:, -3:-2],
    )
    return profile, [guess + scale for guess in (*guesses, fitted)]


def decided(profile: Profile) -> Profile:
    """With the odds of clipping turned into a yes or a no."""
    return profile._replace(clipped=as_float(profile.clipped > 0, profile.clipped))


def fit(level: Array, weight: Array, position: Array, places: Array, gates: Array) -> tuple[Array, Array, Array]:
    """Backfitting of a table and a surface. The gates close where the level does not vary with brightness or place."""
    at_knots = tents(position, TONE_KNOTS)
    mass = weight @ places + 1e-4
    by_place = namespace(level).zeros_like(mass)
    for _ in range(3):
        rest = level - by_place @ places.T
        rest = rest - (at_knots * tabulate(rest, weight, position)[:, :, None]).sum(axis=3)
        by_place = by_place + (rest.mean(axis=1, keepdims=True) * weight) @ places / mass
    by_place = by_place * gates[:, :1]
    rest = level - by_place @ places.T
    mean = weighted_mean(rest, weight)
    by_tone = mean + gates[:, 1:] * tabulate(rest - mean, weight, position)
    return by_tone, by_place, (at_knots * by_tone[:, :, None]).sum(axis=3) + by_place @ places.T
