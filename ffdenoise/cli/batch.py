"""What `denoise` and `upscale` share: their options for files, and running and reporting the jobs."""

from __future__ import annotations

import argparse
import logging
import math
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from ffdenoise.folders import Outcome, Plan, Transform


def add_file_arguments(parser: argparse.ArgumentParser, *, default_folder: str) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="PNG, JPEG, TIFF, WebP, BMP, PNM, .npy, or folders")
    add("-o", "--output", metavar="OUT", help=f"a folder, or for one input a file (default: {default_folder}/)")
    add("--model", default="auto", metavar="M", help="a name or a checkpoint (default: auto)")
    add(
        "--data-range",
        type=number(lambda value: value > 0, "above 0"),
        metavar="R",
        help="the value of white (default: 255 for 8 bits, else what the data spans)",
    )
    add("--device", metavar="D", help="cpu, cuda, cuda:1, ... (default: the best at hand)")
    add("-r", "--recursive", action="store_true", help="include subfolders, and mirror the tree")
    add("--overwrite", action="store_true", help="do every file anew, and replace existing outputs")


def run_plan(
    plan: Plan,
    transform: Transform,
    *,
    settings: dict[str, Any],
    overwrite: bool,
    scale: int = 1,
    dtype: str | None = None,
) -> int:
    """Do this rank's share of the jobs, with a line for each, and return the exit code."""
    from ffdenoise import folders

    rank, ranks = folders.rank_share()
    if plan.passed_over and rank == 0:
        names = ", ".join(path.name for path in plan.passed_over[:3]) + (", ..." if len(plan.passed_over) > 3 else "")
        print(f"passed over {len(plan.passed_over)}, as not images to {settings['command']}: {names}", flush=True)
    jobs = plan.jobs[rank::ranks]
    outcomes = folders.run_jobs(
        jobs, transform, settings=settings, overwrite=overwrite, rank=rank, scale=scale, dtype=dtype
    )
    counts = _report(outcomes, command=settings["command"], total=len(jobs), bar=ranks == 1)
    if len(plan.jobs) > 1:
        totals = ", ".join(f"{counts[status]} {status}" for status in ("done", "skipped", "failed"))
        print(f"rank {rank} of {ranks}: {totals}" if ranks > 1 else totals)
    return 1 if counts["failed"] else 0


def _report(outcomes: Iterable[Outcome], *, command: str, total: int, bar: bool) -> Counter[str]:
    counts: Counter[str] = Counter()
    with _progress(total, shown=bar and total > 1 and sys.stderr.isatty()) as finish:
        for outcome in outcomes:
            counts[outcome.status] += 1
            source, target = outcome.job.source, outcome.job.target
            if outcome.status == "failed":
                finish(f"ffdenoise {command}: error: {outcome.message}", file=sys.stderr)
            elif outcome.status == "skipped":
                finish(f"{source}: skipped, {target} is already done with these settings", file=sys.stdout)
            else:
                finish(f"{source} -> {target}: {outcome.message}", file=sys.stdout)
    return counts


@contextmanager
def _progress(total: int, *, shown: bool) -> Iterator[Callable[..., None]]:
    """Yield the function that prints a finished file's line, above the bar if there is one."""
    if not shown:
        yield partial(print, flush=True)
        return
    from tqdm import tqdm
    from tqdm.contrib.logging import logging_redirect_tqdm

    with tqdm(total=total, unit="file", leave=False) as bar, logging_redirect_tqdm([logging.getLogger("ffdenoise")]):

        def finish(line: str, *, file: TextIO) -> None:
            bar.update()
            with tqdm.external_write_mode(file):
                print(line, file=file, flush=True)

        yield finish


def number(allowed: Callable[[float], bool], bounds: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not (math.isfinite(value) and allowed(value)):
            raise argparse.ArgumentTypeError(f"{text!r} is not a number {bounds}")
        return value

    return parse
