"""Image denoising with FFDNet: `denoise`, `upscale`, the noise estimators, `load_model` and `save_model`."""

import importlib
from typing import TYPE_CHECKING, Any

from ffdenoise.errors import InputError

if TYPE_CHECKING:
    from ffdenoise.api import denoise, estimate_noise, estimate_noise_map, upscale
    from ffdenoise.checkpoints.store import load_model, save_model

__all__ = ["InputError", "denoise", "estimate_noise", "estimate_noise_map", "load_model", "save_model", "upscale"]


def __getattr__(name: str) -> Any:
    """Import on first use: torch alone takes longer to load than a photo takes to denoise."""
    if name not in __all__:
        raise AttributeError(f"module 'ffdenoise' has no attribute {name!r}")
    module = "ffdenoise.checkpoints.store" if name in ("load_model", "save_model") else "ffdenoise.api"
    return getattr(importlib.import_module(module), name)


def __dir__() -> list[str]:
    return __all__
