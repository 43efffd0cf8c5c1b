"""The files of a run: its configuration, log, curves and checkpoints."""

import json
import logging
import sys
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ffdenoise.checkpoints.store import describe, read_torch_file, write_torch_file
from ffdenoise.errors import InputError
from ffdenoise.files import atomic_write
from ffdenoise.images.pixels import from_unit
from ffdenoise.training.curves import Curves
from ffdenoise.training.engine import Engine
from ffdenoise.training.recipe import Recipe

log = logging.getLogger("ffdenoise")


@dataclass(kw_only=True)
class State:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0
    processor_seconds: float = 0
    score: float | None = None
    """The validation score of the present weights, if they have one."""
    best_score: float | None = None


def read_resumable(folder: Path) -> dict[str, Any]:
    path = folder / "ckpt.pth"
    if not path.is_file():
        raise InputError(f"nothing to resume: {path} does not exist")
    checkpoint = read_torch_file(path)
    if "optimizers" not in checkpoint:
        raise InputError(f"{path} holds no ffdenoise run; start from its weights with --init_from")
    return checkpoint


def check_unused(folder: Path) -> None:
    if (folder / "ckpt.pth").exists():
        raise InputError(f"{folder} holds a run: continue it with --resume_training, or choose another --log_dir")
    for path in (folder / "net.pth", folder / "best.pth"):
        if path.exists():
            raise InputError(f"{path} would be overwritten: move it, or choose another --log_dir")


class _LogFile(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported once, by the next save or by closing, and not with a traceback for each line."""
        if not isinstance(sys.exc_info()[1], OSError):
            super().handleError(record)


class RunFolder(ExitStack):
    """Only the first process has one. Leaving it closes the log and the curves."""

    def __init__(self, folder: Path, recipe: Recipe, state: State, *, facts: dict[str, Any]) -> None:
        super().__init__()
        self._folder, self._recipe, self._state, self._facts = folder, recipe, state, facts
        with atomic_write(folder / "config.json") as path:
            path.write_text(json.dumps({**asdict(recipe), **facts}, indent=2) + "\n")
        handler = _LogFile(folder / "log.txt", encoding="utf-8", errors="backslashreplace")
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        log.addHandler(handler)
        self.callback(handler.close)
        self.callback(log.removeHandler, handler)
        self._curves = self.enter_context(closing(Curves(folder, state.step + 1)))

    def scalars(self, values: dict[str, float]) -> None:
        for name, value in values.items():
            self._curves.add_scalar(name, value, self._state.step)

    def images(self, images: dict[str, np.ndarray]) -> None:
        for name, image in images.items():
            self._curves.add_image(name, from_unit(image[:512, :512], np.uint8), self._state.step)

    def save(self, engine: Engine, *, also: list[str]) -> None:
        """Write `ckpt.pth`, `net.pth`, the names in `also`, and `best.pth` if these weights are the best so far.

        A `ckpt` file holds the optimisers too.
        """
        training = {"recipe": asdict(self._recipe), **asdict(self._state), **self._facts}
        weights = {**describe(engine.network, training), "state_dict": engine.network.state_dict()}
        optimizers = [optimizer.state_dict() for optimizer in engine.optimizers]
        resumable = {**weights, "optimizers": optimizers, "extras": engine.extras.state_dict()}
        best = self._state.score is not None and self._state.score == self._state.best_score
        # Wherever a kill falls, the folder can start again or resume: what follows ckpt.pth is made anew from it.
        for name in [*also, "ckpt.pth", "net.pth", *["best.pth"] * best]:
            write_torch_file(self._folder / name, resumable if name.startswith("ckpt") else weights)
