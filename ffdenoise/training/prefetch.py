"""Making the batches of the coming steps in other processes.

A DataLoader would not do: when a signal ends its workers, it raises at whatever line the loop has reached.
"""

import itertools
import logging
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import torch

from ffdenoise.cores import allowed_cores
from ffdenoise.noise.batches import Batch

log = logging.getLogger(__name__)

MAX_WORKERS = 32
_make: Callable[[int], Batch]
"""In a worker, what it was started to do."""


def spare_cores() -> int:
    """This process's share of the host's cores, but for the one that trains."""
    return max(1, min(allowed_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)) - 1, MAX_WORKERS))


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)


def _start_worker(make: Callable[[int], Batch]) -> None:
    global _make
    _make = make
    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # A fork inherits the loop's handler, under which the pool could not end its workers.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _work(step: int) -> Batch:
    return _make(step)


def prefetched(make: Callable[[int], Batch], start: int, workers: int) -> Generator[Batch, None, None]:
    """`make(step)` for each step from `start`. It must depend on the step alone, and survive pickling.

    If the workers die, as when torchrun or a scheduler signals them too, this process goes on without them.
    """
    step, pool = start, ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(make,))
    pending: deque[Future[Batch]] = deque()
    try:
        while True:
            while len(pending) <= workers:
                pending.append(pool.submit(_work, step + len(pending)))
            yield pending.popleft().result()
            step += 1
    except (BrokenProcessPool, RuntimeError, OSError) as error:
        # The last two are how a want of shared memory shows. A fault of `make` itself comes again below.
        log.warning("the noise workers stopped, so this process makes the noise from step %d: %s", step, error)
    finally:
        pool.shutdown(cancel_futures=True)
    yield from map(make, itertools.count(step))
