"""Image denoising with FFDNet: `denoise`, `upscale`, `estimate_noise`, `estimate_noise_map` and `load_model`."""

import importlib
from typing import TYPE_CHECKING, Any

from ffdenoise.errors import InputError

if TYPE_CHECKING:
    from ffdenoise.api import denoise, estimate_noise, estimate_noise_map, upscale
    from ffdenoise.checkpoints.store import load_model

__all__ = ["InputError", "denoise", "estimate_noise", "estimate_noise_map", "load_model", "upscale"]


def __getattr__(name: str) -> Any:
    """Import on first use: torch alone takes longer to load than a photo takes to denoise."""
    if name not in __all__:
        raise AttributeError(f"module 'ffdenoise' has no attribute {name!r}")
    return getattr(
        importlib.import_module("ffdenoise.checkpoints.store" if name == "load_model" else "ffdenoise.api"), name
    )


def __dir__() -> list[str]:
    return __all__
