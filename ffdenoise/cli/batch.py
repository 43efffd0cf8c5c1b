"""What `denoise` and `upscale` share: their options for files, and running and reporting the jobs."""

from __future__ import annotations

import argparse
import logging
import math
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from ffdenoise.cli.terminal import say

if TYPE_CHECKING:
    from ffdenoise.folders import Outcome, Plan, Transform


def add_file_arguments(parser: argparse.ArgumentParser, *, default_folder: str) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="PNG, JPEG, HEIC, AVIF, TIFF, WebP, BMP, PNM, .npy, or folders")
    add("-o", "--output", metavar="OUT", help=f"a folder, or for one input a file (default: {default_folder}/)")
    add("--format", type=_suffix, metavar="F", help="the format of all outputs: jpg, png, ... (default: each input's)")
    add("--quality", type=_quality, metavar="Q", help="1 to 100, for lossy formats (default: keep about the size)")
    add("--model", default="auto", metavar="M", help="a name or a checkpoint (default: auto)")
    add(
        "--data-range",
        type=number(lambda value: value > 0, "above 0"),
        metavar="R",
        help="the value of white; with --sigma, gives the network's own result (never needed)",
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
    quality: int | None = None,
) -> int:
    """Do this rank's share of the jobs, with a line for each, and return the exit code."""
    from ffdenoise import folders

    rank, ranks = folders.rank_share()
    if rank == 0:
        _name_passed_over(plan.passed_over, settings["command"])
    jobs = plan.jobs[rank::ranks]
    outcomes = folders.run_jobs(
        jobs, transform, settings=settings, overwrite=overwrite, rank=rank, scale=scale, dtype=dtype, quality=quality
    )
    counts = _report(outcomes, command=settings["command"], total=len(jobs), bar=ranks == 1)
    if len(plan.jobs) > 1:
        totals = ", ".join(f"{counts[status]} {status}" for status in ("done", "skipped", "failed"))
        print(f"rank {rank} of {ranks}: {totals}" if ranks > 1 else totals)
    return 1 if counts["failed"] else 0


def _name_passed_over(paths: list[Path], command: str) -> None:
    from ffdenoise.images import why_unread

    for path in filter(why_unread, paths):
        say(f"ffdenoise {command}: passed over {path}: {why_unread(path)}", file=sys.stderr)
    if others := [path.name for path in paths if not why_unread(path)]:
        names = ", ".join(others[:3]) + (", ..." if len(others) > 3 else "")
        say(f"passed over {len(others)}, as not images to {command}: {names}")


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
        yield say
        return
    from tqdm import tqdm
    from tqdm.contrib.logging import logging_redirect_tqdm

    with tqdm(total=total, unit="file", leave=False) as bar, logging_redirect_tqdm([logging.getLogger("ffdenoise")]):

        def finish(line: str, *, file: TextIO) -> None:
            bar.update()
            with tqdm.external_write_mode(file):
                say(line, file=file)

        yield finish


def _suffix(text: str) -> str:
    from ffdenoise.images.formats import BY_SUFFIX

    if (suffix := "." + text.lower().removeprefix(".")) not in BY_SUFFIX:
        raise argparse.ArgumentTypeError(f"{text!r} is none of {', '.join(known[1:] for known in BY_SUFFIX)}")
    return suffix


def _quality(text: str) -> int:
    return round(number(lambda value: 1 <= value <= 100, "from 1 to 100")(text))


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
