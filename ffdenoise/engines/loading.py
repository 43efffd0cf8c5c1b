"""Choosing and caching the back end that runs a model."""

import ctypes
import importlib.util
import os
import runpy
import sys
from functools import lru_cache
from pathlib import Path

from ffdenoise.checkpoints.catalog import WEIGHTS, Model, locate
from ffdenoise.engines import locks
from ffdenoise.engines.backend import Backend
from ffdenoise.engines.stored import stored_backend


def load_backend(model: Model, *, channels: int, device: object = None, view: str = "") -> Backend:
    """Our engine on the CPU, torch elsewhere. With no `device`, CUDA where there is one; with no `view`, the first."""
    if not isinstance(model, str | os.PathLike):
        from ffdenoise.engines.modules import module_backend

        # Never cached, since its owner may go on training it.
        return module_backend(model, channels=channels, device=None if device is None else str(device), view=view)
    path, version = locate(model, channels=channels), None
    if path.parent != WEIGHTS:
        # A training run may replace the file at any time.
        path, status = path.resolve(), path.stat()
        version = status.st_mtime_ns, status.st_size, status.st_ino
    with locks.loading:
        return _load(path, version, None if device is None else str(device), view)


def _has_cuda_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def _torch_has_cuda() -> bool:
    """From its version file, since not every CPU build says so in its version number."""
    package = importlib.util.find_spec("torch")
    if package is None or package.origin is None:
        return False
    return bool(runpy.run_path(str(Path(package.origin).with_name("version.py"))).get("cuda"))


def _may_have_cuda() -> bool:
    """Importing torch to ask it would cost more than denoising a small image does."""
    return _has_cuda_driver() and _torch_has_cuda()


@lru_cache(maxsize=12)
def _load(path: Path, version: object, device: str | None, view: str) -> Backend:
    if (device == "cpu" or (device is None and not _may_have_cuda())) and (backend := stored_backend(path, view)):
        return backend

    from ffdenoise.checkpoints.store import load_network
    from ffdenoise.engines.modules import network_backend

    return network_backend(load_network(path), device=device, view=view)


def model_name(model: Model, *, channels: int) -> str:
    if not isinstance(model, str | os.PathLike):
        return type(model).__name__
    path = locate(model, channels=channels)
    return path.stem if path.parent == WEIGHTS else str(model)
