"""Step 3: which model runs on a part, and what it is told."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ffdenoise.checkpoints.catalog import Model
from ffdenoise.engines.backend import Backend, Signature
from ffdenoise.engines.loading import load_backend, model_name
from ffdenoise.errors import InputError
from ffdenoise.inference.describing import describe
from ffdenoise.inference.extent import Extent
from ffdenoise.inference.layout import Part
from ffdenoise.inference.measuring import Noise, given_noise, measure_noise
from ffdenoise.inference.window import Window, window_around

MOST_STRENGTH = 10


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the user asked for, besides a sigma."""

    model: Model = "auto"
    data_range: float | None = None
    strength: float = 1
    color_strength: float | None = None
    device: object = None
    _backends: dict[Any, Backend] = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        for name, value in (("strength", self.strength), ("color_strength", self.color_strength or 0)):
            if not 0 <= value <= MOST_STRENGTH:
                raise InputError(f"{name} runs from 0 to {MOST_STRENGTH}, not {value}")
        if self.data_range is not None and not 0 < self.data_range < math.inf:
            raise InputError(f"data_range must be above 0, not {self.data_range}")

    def chosen(self, *, told: bool) -> Model:
        """`auto` is FFDNet where it is `told` a sigma."""
        return ("ffdnet" if told else "real") if self.model == "auto" else self.model

    def is_bare(self, signature: Signature, *, told: bool) -> bool:
        """Whether the user gave all that such a network needs."""
        return self.data_range is not None and not signature.profiled and (told or not signature.conditioned)

    def backend(self, model: Model, channels: int, view: str = "") -> Backend:
        """Kept for the length of the request, since a caller's module is copied on each load."""
        if (key := (model, channels, view)) not in self._backends:
            self._backends[key] = load_backend(model, channels=channels, device=self.device, view=view)
        return self._backends[key]


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan:
    name: str
    backend: Backend
    noise: Noise
    window: Window | None
    """None for a profiled network, which works in units of the noise."""
    strengths: tuple[float, float]
    """For luma and for chroma."""
    bare: bool
    """Whether the result is the network's own, with no finishing but rounding: the user gave all that it needs."""

    @property
    def knows_level(self) -> bool:
        return self.noise.sigma is not None or self.noise.profile is not None

    def __str__(self) -> str:
        return f"{describe(self.noise)}, model {self.name}" if self.knows_level else f"model {self.name}"


def check_model(request: Request, *, channels: int, told: bool) -> Backend:
    model = request.chosen(told=told)
    backend, name = request.backend(model, channels), model_name(model, channels=channels)
    signature = backend.signature
    if signature.predicts == "level":
        raise InputError(f"{name} estimates noise and does not remove it")
    if signature.predicts == "enlarged":
        raise InputError(f"{name} enlarges images: use it with upscale, or with evaluate --scale")
    if not (signature.conditioned or signature.profiled):
        if told:
            raise InputError(f"the model {name} is blind and takes no sigma")
        if max(request.strength, request.color_strength or 0) > 1:
            raise InputError(f"the model {name} is blind, so its strength cannot be above 1")
    return backend


def find_noise(part: Part, extent: Extent, request: Request) -> list[Noise]:
    """By the model's own estimator if it has one. A colour estimator sees one channel as R = G = B."""
    channels, model = part.values.shape[3], request.chosen(told=False)
    estimator = request.backend(
        model if request.backend(model, channels).signature.profiled else "real", channels, "estimator"
    )
    if estimator.signature.channels != channels:
        values, gaps = (
            None if array is None else np.broadcast_to(array, (*array.shape[:3], 3))
            for array in (part.values, part.gaps)
        )
        part = replace(part, values=values, gaps=gaps)  # type: ignore[arg-type]
    own = request.model != "auto" and request.backend(model, channels).signature.profiled
    return measure_noise(part, extent, estimator, None if own else request.backend("bffdnet", channels))


def choose_window(part: Part, noise: Noise, data_range: float | None, strength: float = 1) -> Window:
    """An estimated level is far above the usual one only on bright objects, which must not widen the window."""
    highest = strength * (noise.highest if noise.sigma is not None else min(noise.highest, 2.5 * noise.usual))
    if data_range is not None:
        return Window(black=0, width=data_range, margin=2).holding(highest)
    # FFDNet would take counts of zero for clipped noise.
    counts = noise.typical and noise.extent.piles[0] and not noise.clipped[0]
    if part.values.dtype == np.uint8 and noise.profile is None and not counts:
        return Window(black=0, width=255).holding(highest)
    return window_around(noise.extent, noise.usual, noise.clipped).holding(highest)


def _plan(part: Part, noise: Noise, request: Request, *, bare: bool) -> Plan:
    channels, model = part.values.shape[3], request.chosen(told=part.sigma is not None)
    if request.model == "auto" and part.sigma is None and noise.suits_ffdnet:
        model = "ffdnet"
    backend = request.backend(model, channels)
    chroma = request.strength if request.color_strength is None or channels == 1 else request.color_strength
    profiled = backend.signature.profiled
    return Plan(
        name=model_name(model, channels=channels),
        backend=backend,
        noise=noise,
        window=None if profiled else choose_window(part, noise, request.data_range, max(1, request.strength)),
        strengths=(request.strength, chroma),
        bare=bare,
    )


def make_plans(part: Part, extent: Extent, request: Request) -> list[Plan]:
    """One for each group of frames that has noise; as a rule, one."""
    channels, told = part.values.shape[3], part.sigma is not None
    signature = check_model(request, channels=channels, told=told).signature
    if signature.conditioned and signature.channels > channels:
        name = model_name(request.model, channels=channels)
        raise InputError(f"the model {name} is for colour, and this image is gray, or not RGB")
    bare = request.is_bare(signature, told=told)
    if told and not signature.profiled:
        noises = [given_noise(part, extent)]
    elif not (signature.conditioned or signature.profiled) and (bare or part.values.dtype == np.uint8):
        noises = [Noise(frames=np.arange(len(part.values)), extent=extent)]
    else:
        noises = [noise for noise in find_noise(part, extent, request) if noise.profile is not None]
        if told:
            noises = [replace(given_noise(part, extent), frames=each.frames, profile=each.profile) for each in noises]
    return [_plan(part, noise, request, bare=bare) for noise in noises]
