"""The one training loop."""

import errno
import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from ffdenoise.checkpoints.building import build_network
from ffdenoise.checkpoints.store import load_network
from ffdenoise.engines.devices import torch_device
from ffdenoise.errors import InputError
from ffdenoise.networks import Network, find_family
from ffdenoise.training.engine import Engine
from ffdenoise.training.feed import Feed
from ffdenoise.training.processes import Processes, deferred_signals, join_processes
from ffdenoise.training.recipe import Recipe
from ffdenoise.training.run_folder import RunFolder, State, check_unused, read_resumable
from ffdenoise.training.validation import validate

log = logging.getLogger(__name__)


class Interrupted(Exception):
    """A signal stopped the run, after it was saved. The argument is the signal's number."""


def train(recipe: Recipe, log_dir: str | Path, *, device: str | None = None) -> State:
    """Start a run in `log_dir`, which must not hold one."""
    check_unused(Path(log_dir))
    torch.manual_seed(recipe.seed)
    if recipe.init_from:
        network = load_network(recipe.init_from)
        if recipe.gray and not recipe.preset and network.channels != 1:
            raise InputError(f"{recipe.init_from} is a colour model, so it cannot be trained with --gray")
        recipe = replace(recipe, family=network.family, network={}, gray=network.channels == 1)
    else:
        family = find_family(recipe.family)
        try:
            network = family(1 if recipe.gray else 3, **recipe.network)
        except (TypeError, ValueError, RuntimeError, IndexError) as error:
            raise InputError(f"{recipe.network} does not describe a {recipe.family} network: {error}") from error
    return _run(network, recipe, Path(log_dir), device, None)


def resume(log_dir: str | Path, *, device: str | None = None, **changes: Any) -> State:
    """Continue the run in `log_dir` with its own recipe, less the `changes`."""
    checkpoint = read_resumable(Path(log_dir))
    recipe = Recipe(**checkpoint["training"]["recipe"])
    changes |= {"network": recipe.network | changes.get("network", {})}
    for name in ("preset", "gray", "family", "network", "optimizer", "init_from"):
        if name in changes and changes[name] != getattr(recipe, name):
            raise InputError(f"the run in {log_dir} has {name}={getattr(recipe, name)}, which resuming cannot change")
    return _run(build_network(checkpoint), replace(recipe, **changes), Path(log_dir), device, checkpoint)


@contextmanager
def _explained_shortages(folder: Path) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise MemoryError("the device ran out of memory: free it, or lower --batch_size or --patch_size") from error
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        again = "continue with --resume_training" if (folder / "ckpt.pth").exists() else "start again"
        raise OSError(error.errno, f"{error.strerror} in {folder}: make room, then {again}") from error


def _run(network: Network, recipe: Recipe, folder: Path, device: str | None, saved: dict[str, Any] | None) -> State:
    with (
        _explained_shortages(folder),
        join_processes(torch_device(device)) as processes,
        Feed(recipe, processes) as feed,
    ):
        # Values that decay towards zero would otherwise make the CPU's arithmetic many times slower.
        torch.set_flush_denormal(True)
        feed.callback(torch.set_flush_denormal, False)
        engine, state = Engine(network, recipe, processes), State()
        if saved:
            state = State(**{field.name: saved["training"][field.name] for field in fields(State)})
            for optimizer, stored in zip(engine.optimizers, saved["optimizers"], strict=True):
                optimizer.load_state_dict(stored)
            engine.extras.load_state_dict(saved.get("extras", {}))
        run = Run(engine, feed, recipe, state, processes)
        if processes.rank == 0:
            facts = {"data": feed.data, "hardware": engine.hardware, "total_steps": run.total_steps}
            run.folder = feed.enter_context(RunFolder(folder, recipe, state, facts=facts))
            length = f"{recipe.minutes:g} minutes" if recipe.minutes else f"{run.total_steps} steps"
            log.info("training %s for %s on %s, from step %d", recipe.family, length, engine.hardware, state.step)
            if saved:
                # The run may have been killed between ckpt.pth and the files that follow it.
                run.folder.save(engine, also=[])
        run.to_the_end()
        if run.folder:
            log.info(
                "finished at step %d, after %.1f minutes; the weights are in %s", state.step, state.seconds / 60, folder
            )
    return state


class Run:
    def __init__(self, engine: Engine, feed: Feed, recipe: Recipe, state: State, processes: Processes) -> None:
        self.engine, self.feed, self.recipe, self.state, self.processes = engine, feed, recipe, state, processes
        self.total_steps = recipe.steps or recipe.epochs * feed.steps_per_pass
        self.folder: RunFolder | None = None
        self._saved_at = state.seconds

    def position(self) -> tuple[float, int]:
        """The share of the run that is done, and the zero-based epoch."""
        if self.recipe.minutes:
            progress = min(1, self.state.seconds / (60 * self.recipe.minutes))
            return progress, int(progress * self.recipe.epochs)
        return self.state.step / self.total_steps, self.state.step * self.recipe.epochs // self.total_steps

    def to_the_end(self) -> None:
        recipe, state = self.recipe, self.state
        started, processor_started = time.monotonic() - state.seconds, time.process_time() - state.processor_seconds
        progress, epoch = self.position()
        batches = self.feed.stream(state.step)
        shape = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
        bar = tqdm(total=1, initial=progress, bar_format=shape, disable=None if self.folder else True)
        with bar, logging_redirect_tqdm([logging.getLogger("ffdenoise")]), deferred_signals() as signals:
            while progress < 1:
                rate = recipe.learning_rate(step=state.step, epoch=epoch, progress=progress)
                self.engine.step(next(batches), rate)
                if recipe.orthogonalizes(step=state.step, epoch=epoch):
                    self._check_finite()
                    self.engine.orthogonalize()
                state.step, state.score = state.step + 1, None
                state.seconds, signal = self.processes.largest(time.monotonic() - started, max(signals, default=0))
                state.processor_seconds = time.process_time() - processor_started
                if state.step % recipe.save_every == 0:
                    bar.set_postfix(step=state.step, loss=self._log_losses(rate), refresh=False)
                finished, (progress, epoch) = epoch, self.position()
                bar.update(progress - bar.n)
                if epoch > finished:
                    self._end_epoch(epoch)
                elif signal or state.seconds - self._saved_at >= recipe.checkpoint_seconds:
                    self._save()
                if signal and progress < 1:
                    log.info("stopped and saved at step %d: continue with --resume_training", state.step)
                    raise Interrupted(int(signal))

    def _log_losses(self, rate: float) -> float:
        loss, psnr = self.engine.take_means()
        if not math.isfinite(loss):
            self._check_finite()
        if self.folder:
            self.folder.scalars({"loss": loss, "PSNR on training data": psnr, "Learning rate": rate})
        return loss

    def _check_finite(self) -> None:
        if not self.engine.is_finite():
            raise InputError(
                f"the loss is not finite by step {self.state.step + 1}, and the saved checkpoints are from before "
                "that: lower --lr, or look for bad values in the data"
            )

    def _end_epoch(self, done: int) -> None:
        state, every, also = self.state, self.recipe.save_every_epochs, []
        self._check_finite()
        if self.folder:
            result = validate(self.engine.network, self.feed.validation, self.recipe)
            self.folder.scalars({result.name: result.value})
            self.folder.images(result.images)
            where = f"epoch {done}/{self.recipe.epochs}, step {state.step}, {state.seconds / 60:.1f} min"
            log.info("%s: %s %.3f", where, result.name, result.value)
            state.score = result.score
            if math.isfinite(result.score) and (state.best_score is None or result.score > state.best_score):
                state.best_score = result.score
        if (done - 1) % every == 0:
            also.append(f"ckpt_e{done}.pth")
        self._save(*also)

    def _save(self, *also: str) -> None:
        self._check_finite()
        self._saved_at = self.state.seconds
        if self.folder:
            self.folder.save(self.engine, also=list(also))
