"""The defaults of `evaluate` and of `test_ffdnet.py`."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions:
    sigma: tuple[float, ...] | None = None
    """None is 15, 25 and 50; with a `scale`, 0 and 5."""
    scale: int | None = None
    model: str | None = None
    """None is `ffdnet`, `auto` for real pairs, or `lfdsr` with a `scale`."""
    clipped: bool = False
    blind: bool = False
    gray: bool = False
    seed: int = 0
    device: str | None = None


@dataclass(frozen=True, kw_only=True)
class ExperimentOptions:
    add_noise: bool = True
    noise_sigma: float | None = 25
    """On 0..255. None has it estimated; noise that is then added has the default level."""
    noise_map: str | None = None
    model: str | None = None
    seed: int = 0
    device: str | None = None
