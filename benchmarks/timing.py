"""Timing rivals side by side."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import skimage.data

from ffdenoise.images import from_unit, to_gray
from ffdenoise.noise.gaussian import add_gaussian_noise

ROOT = Path(__file__).resolve().parents[1]


def race(rivals: Mapping[str, Callable[[], object]], *, rounds: int, warm_up: bool = True) -> dict[str, float]:
    """Median seconds. The rivals take turns, so that a busy moment on the machine hits them all."""
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds + warm_up):
        for name, run in rivals.items():
            # The last rival's threads may still be spinning.
            time.sleep(0.3)
            started = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(values[warm_up:]) for name, values in times.items()}


def run_process(words: Sequence[object], folder: Path, *, package: Path = ROOT) -> tuple[float, float]:
    """The seconds and the peak megabytes of a whole Python process, with the ffdenoise in the folder `package`."""
    command, environment = [sys.executable, *map(str, words)], os.environ | {"PYTHONPATH": str(package.resolve())}
    started = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{words} failed")
    return time.perf_counter() - started, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def noisy_photo(height: int, width: int, channels: int) -> np.ndarray:
    """An 8-bit HxWxC photo with noise of sigma 25, repeated to fill the size."""
    photo = skimage.data.astronaut()
    tile = from_unit(add_gaussian_noise(photo if channels == 3 else to_gray(photo), 25), np.uint8)
    return np.pad(tile[:height, :width], [(0, max(height - 512, 0)), (0, max(width - 512, 0)), (0, 0)], mode="wrap")


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """The lines of a Markdown table, after a blank one."""
    yield f"\n| {' | '.join(map(str, header))} |\n|{'---|' * len(header)}"
    for row in rows:
        yield f"| {' | '.join(map(str, row))} |"


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    for line in table(header, rows):
        print(line, flush=True)
