"""Programs on disk, which let a `.safetensors` model start without torch.

A shipped model's is in `programs/`, and holds for any weights of its configuration. An exported model's lies beside
it, and holds only for the very file that `export` checked. A model whose program is missing or stale is traced anew.
"""

import hashlib
import json
import logging
import re
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from ffdenoise.checkpoints.catalog import WEIGHTS, shipped_description, shipped_tensors
from ffdenoise.engines.backend import Backend
from ffdenoise.files import atomic_write

log = logging.getLogger(__name__)

PROGRAMS = Path(__file__).with_name("programs")
VERSION = 1
"""Raise it when an operation changes its meaning."""


def _is_shipped(weights: Path) -> bool:
    return weights.resolve().parent == WEIGHTS


def program_path(weights: Path) -> Path:
    return PROGRAMS / f"{weights.stem}.json" if _is_shipped(weights) else weights.with_suffix(".program.json")


def _identity(weights: Path) -> dict[str, Any]:
    if not _is_shipped(weights):
        return {"version": VERSION, "sha256": hashlib.sha256(weights.read_bytes()).hexdigest()}
    description = shipped_description(weights)
    return {"version": VERSION, "family": description["family"], "config": description["config"]}


def program_text(weights: Path, views: dict[str, Any]) -> str:
    """With a node on each line."""
    return (
        re.sub(r' ?(\{"(operation|signature)")', r"\n\1", json.dumps({"for": _identity(weights), "views": views}))
        + "\n"
    )


def write_programs(weights: Path, views: dict[str, Any]) -> None:
    """With no `views`, the model runs on torch, and has no file."""
    if not views:
        program_path(weights).unlink(missing_ok=True)
        return
    with atomic_write(program_path(weights)) as temporary:
        temporary.write_text(program_text(weights, views))


def stored_backend(weights: Path, view: str) -> Backend | None:
    """With no `view`, the first."""
    if weights.suffix.lower() != ".safetensors" or not (path := program_path(weights)).is_file():
        return None
    # Not at the top, since writing programs and running on a GPU need no LLVM.
    from ffdenoise.engines.cpu.backend import CpuBackend

    try:
        stored = json.loads(path.read_bytes())
        program = stored["views"].get(view or next(iter(stored["views"]), None))
        if program is None or stored["for"] != _identity(weights):
            return None
        return CpuBackend(program, shipped_tensors(weights))
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError, SafetensorError) as error:
        log.warning("ignoring %s: %s", path, error)
        return None
