"""Working through jobs on a few threads, so that reading and writing overlap with the network."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from ffdenoise.cores import usable_cores
from ffdenoise.errors import InputError
from ffdenoise.files import require_writable, sweep
from ffdenoise.folders.plan import Job
from ffdenoise.folders.record import Record, file_digest
from ffdenoise.images import Picture, check_writable, read_header, read_picture, write_picture
from ffdenoise.images.enlarging import enlarged
from ffdenoise.images.reading import check_size

# Gives new planes for a picture, and a short account of what was done. Several threads call it at once.
Transform = Callable[[Picture], tuple[Sequence[np.ndarray], str]]

# In bytes of decoded pixels. Two 24-megapixel photographs may be open, but only one is in the network.
OPEN_BYTES = 150_000_000
WORKING_BYTES = 24_000_000
MAX_THREADS = 16


@dataclass(frozen=True)
class Outcome:
    job: Job
    status: Literal["done", "skipped", "failed"]
    message: str = ""  # the transform's account, or one line that names the input and what went wrong


class Budget:
    """A semaphore that counts bytes and serves in order of arrival. A request for more than all of it runs alone."""

    def __init__(self, total: int) -> None:
        self._total = self._free = total
        self._queue = threading.Lock()
        self._changed = threading.Condition()

    @contextmanager
    def hold(self, amount: int) -> Iterator[None]:
        amount = min(amount, self._total)
        with self._queue, self._changed:
            self._changed.wait_for(lambda: self._free >= amount)
            self._free -= amount
        try:
            yield
        finally:
            with self._changed:
                self._free += amount
                self._changed.notify()


def rank_share(environment: Mapping[str, str] = os.environ) -> tuple[int, int]:
    """This process's rank and the number of ranks, as `torchrun` sets them."""
    if "RANK" not in environment or "WORLD_SIZE" not in environment:
        return 0, 1
    rank, ranks = environment["RANK"], environment["WORLD_SIZE"]
    if not (rank.isdecimal() and ranks.isdecimal() and int(rank) < int(ranks)):
        raise InputError(f"RANK={rank} and WORLD_SIZE={ranks} in the environment do not name a rank")
    return int(rank), int(ranks)


def thread_count() -> int:
    """One thread more than there are cores, so that a wait for the disk leaves none idle."""
    return min(usable_cores() + 1, MAX_THREADS)


def run_jobs(
    jobs: Sequence[Job],
    transform: Transform,
    *,
    settings: Mapping[str, Any],
    overwrite: bool = False,
    rank: int = 0,
    scale: int = 1,
    dtype: DTypeLike | None = None,
    quality: int | None = None,
) -> Iterator[Outcome]:
    """Yield each job's outcome as it ends; one that fails does not stop the others.

    `settings` is everything besides the input that decides the result, as JSON values. The transform's planes are
    `scale` times as high and wide as the picture's, and of `dtype` if that is given.
    """
    # Left out unless given, so that the records of earlier runs still match.
    settings = {**settings, "quality": quality} if quality else settings
    for folder in {job.target.parent for job in jobs}:
        sweep(folder)
    record, opened, working = Record(settings, rank=rank), Budget(OPEN_BYTES), Budget(WORKING_BYTES)
    stopped = threading.Event()

    def convert(job: Job, source_digest: str, size: int, version: tuple[int, ...]) -> Outcome:
        def note(written: Path) -> None:
            """Before the rename, so that no crash leaves an output which the next run cannot account for."""
            if _version(job.source) != version:
                raise InputError("it changed while it was being worked on")
            record.add(job.target, source_digest=source_digest, target_digest=file_digest(written))

        require_writable(job.target.parent)
        picture = read_picture(job.source)
        result = enlarged(picture, scale)
        check_writable(result, job.target, dtype, by_suffix=job.by_suffix)
        with working.hold(size):
            if stopped.is_set():
                raise InputError("interrupted")
            planes, summary = transform(picture)
        write_picture(result, planes, job.target, quality=quality, by_suffix=job.by_suffix, before_commit=note)
        return Outcome(job, "done", summary)

    def attempt(job: Job) -> Outcome:
        try:
            header = read_header(job.source)
            size, version = header.decoded_bytes * scale**2, _version(job.source)
            check_size(header.pixels * scale**2, size, "it would have")
            source_digest = file_digest(job.source)
            if job.target.exists() and not job.target.is_file():
                raise InputError(f"{job.target} is a folder, a pipe or a device")
            if job.target.exists() and not overwrite:
                if record.holds(job.target, source_digest=source_digest):
                    return Outcome(job, "skipped")
                raise InputError(
                    f"{job.target} exists, and is not the result of this input and these settings; use --overwrite"
                )
            with opened.hold(size):
                return convert(job, source_digest, size, version)
        except Exception as error:  # A full disk, or a GPU out of memory, may spare the next file.
            cause = " ".join(str(error).removeprefix(f"{job.source}: ").split()) or type(error).__name__
            return Outcome(job, "failed", f"{job.source}: {cause}")

    if len(jobs) == 1:  # On the caller's thread, where Ctrl-C reaches it.
        yield attempt(jobs[0])
        return
    pool = ThreadPoolExecutor(thread_count())
    try:
        for future in as_completed([pool.submit(attempt, job) for job in jobs]):
            yield future.result()
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)


def _version(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns
