"""Whole processes: the time and peak memory of the commands and scripts, and the Python functions beside them."""

import argparse
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import ffdenoise
from benchmarks.timing import ROOT, noisy_photo, print_table, run_process
from ffdenoise.engines.loading import load_backend
from ffdenoise.images import read_image, to_unit, write_image
from ffdenoise.inference.tiling import as_planes, padded_sides

COMMAND = ["-m", "ffdenoise"]
DENOISE = [*COMMAND, "denoise", "--overwrite"]
INPUTS = {"thumb.png": "160x120", "1.png": "1 megapixel", "24.jpg": "24 megapixels", "many": "500 small files"}
MODELS = ("ffdnet", "fast", "real", "ridnet", "scunet", "lfdsr", "estimate")
SIZES = {"thumb.png": (160, 120), "small.png": (500, 500), "1.png": (1230, 815), "6.png": (3000, 2000)}
SIZES |= {"24.jpg": (6016, 4000)} | {f"many/{n}.png": (180 + n % 37, 130 + n % 23) for n in range(500)}
Rows = Iterator[list[str]]


def write_photo(path: Path, width: int, height: int) -> None:
    write_image(path, noisy_photo(height, width, 3))


def measure(words: list[object], folder: Path, package: Path = ROOT) -> tuple[float, float]:
    """Seconds and megabytes: the median of three runs, or a single one if it is long."""
    first = run_process(words, folder, package=package)
    return (
        first if first[0] > 2 else sorted([first, *(run_process(words, folder, package=package) for _ in range(2))])[1]
    )


def cell(words: list[object], folder: Path) -> str:
    return "{:.2f} s, {:.0f} MB".format(*measure(words, folder))


def against_the_script(folder: Path, options: argparse.Namespace) -> Rows:
    test = [ROOT / "test_ffdnet.py", "--input", "small.png"]
    cases: list[tuple[str, list[object], str, str]] = [
        ("`denoise`, 500x500", [*DENOISE, "small.png"], "small.png", "4x, 4x"),
        ("`test_ffdnet.py`, 500x500, with its figure", list(test), "small.png", "2x"),
        ("`denoise`, 6 megapixels", [*DENOISE, "6.png"], "6.png", "5x, 20x"),
    ]
    peers = {name: measure([ROOT / "benchmarks/plain_script.py", name], folder) for name in ("small.png", "6.png")}
    for name, words, source, target in cases:
        peer, ours = peers[source], measure(words, folder)
        cells = ["{:.2f} s, {:.0f} MB".format(*each) for each in (peer, ours)]
        yield [name, *cells, f"{peer[0] / ours[0]:.1f}x, {peer[1] / ours[1]:.1f}x", target]


def against_a_release(folder: Path, options: argparse.Namespace) -> Rows:
    cases: dict[str, list[object]] = {
        "500x500": [*DENOISE, "small.png"],
        "24 megapixels": [*DENOISE, "24.jpg"],
        "`ridnet`, 6 megapixels": [*DENOISE, "6.png", "--model=ridnet"],
        "`lfdsr`, 6 megapixels": [*COMMAND, "upscale", "--overwrite", "6.png", "--model=lfdsr"],
        "`scunet`, 1 megapixel": [*DENOISE, "1.png", "--model=scunet"],
    }
    for name, words in cases.items():
        old, new = (measure(words, folder, package) for package in (options.release, ROOT))
        yield [name, *("{:.2f} s, {:.0f} MB".format(*each) for each in (old, new)), f"{old[0] / new[0]:.2f}x"]


def network_seconds(folder: Path, models: list[tuple[str, str]]) -> float:
    """All cores on the bare networks' views, with the images already in memory and in the networks' form."""
    images = [to_unit(read_image(path)).transpose(2, 0, 1)[None] for path in (folder / "many").iterdir()]
    seconds = 0.0
    for backend in (load_backend(model, channels=3, device="cpu", view=view) for model, view in models):
        planes = [as_planes(image, padded_sides(image, backend.signature.multiple), mirrors=True) for image in images]
        told = [[np.full((1, 1, 1, 1), 0.05, np.float32)] * len(planes)] * backend.signature.conditioned
        with ThreadPoolExecutor(backend.workers) as pool:
            started = time.perf_counter()
            list(pool.map(partial(backend.predict, coarse=True), planes, *told))
            seconds += time.perf_counter() - started
    return seconds


def against_the_network(folder: Path, options: argparse.Namespace) -> Rows:
    for model in ("ffdnet", "fast"):
        for flags, models in ((["--sigma", "25"], [(model, "")]), ([], [(model, ""), ("real", "estimator")])):
            shutil.rmtree(folder / "denoised", ignore_errors=True)
            whole = run_process([*DENOISE, "many", "--model", model, *flags], folder)[0]
            bare = in_another_process(network_seconds, folder, models)
            name = f"`{model}`, sigma {'given' if flags else 'estimated'}"
            yield [name, f"{bare:.2f}", f"{whole:.2f}", f"{whole / bare - 1:.0%}"]


def python_seconds(path: Path, function: str, options: dict[str, str]) -> float:
    images = [read_image(file) for file in (sorted(path.iterdir()) if path.is_dir() else [path])]
    run = partial(getattr(ffdenoise, function), **options)
    run(images[0][:64, :64])
    started = time.perf_counter()
    for image in images:
        run(image)
    return time.perf_counter() - started


def in_another_process(function: Callable[..., float], *arguments: object) -> float:
    """A child starts with its parent's peak memory, so this process must stay small."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def every_model(folder: Path, options: argparse.Namespace) -> Rows:
    for model in options.models:
        function = {"lfdsr": "upscale", "estimate": "estimate_noise"}.get(model, "denoise")
        keywords = {} if model == "estimate" else {"model": model}
        words = [*COMMAND, function.partition("_")[0], *[f"--model={model}", "--overwrite"] * bool(keywords)]
        yield [f"`{model}`", "Command", *(cell([*words, source], folder) for source in options.inputs)]
        times = (in_another_process(python_seconds, folder / source, function, keywords) for source in options.inputs)
        yield ["", "Python", *(f"{seconds:.3f} s" if seconds < 1 else f"{seconds:.2f} s" for seconds in times)]


def other_commands(folder: Path, options: argparse.Namespace) -> Rows:
    for source in set(INPUTS) - {"many"}:
        (folder / f"{source}.set").mkdir()
        shutil.copy(folder / source, folder / f"{source}.set")
    sets = [f"{source}.set" if source != "many" else source for source in options.inputs]
    prepare = [ROOT / "prepare_patches.py", "--overwrite", "--valset_dir", "thumb.png.set", "--trainset_dir"]
    train = [ROOT / "train.py", "--preset", "fast-color", "--steps", 20, "--epochs", 1, "--log_dir"]
    test = [ROOT / "test_ffdnet.py", "--input"]
    yield ["`test_ffdnet.py`", *("" if name == "many" else cell([*test, name], folder) for name in options.inputs)]
    yield ["`evaluate --sigma 25`", *(cell([*COMMAND, "evaluate", name, "--sigma", 25], folder) for name in sets)]
    degraded = (run_process([*COMMAND, "degrade", name, "-o", f"{name}.pairs"], folder) for name in sets)
    yield ["`degrade`", *("{:.2f} s, {:.0f} MB".format(*each) for each in degraded)]
    yield ["`prepare_patches.py`", *(cell([*prepare, name, "--output_dir", f"{name}.db"], folder) for name in sets)]
    trained = (run_process([*train, f"{name}.run", "--data_dir", f"{name}.db"], folder) for name in sets)
    yield ["`train.py`, 20 steps", *("{:.2f} s, {:.0f} MB".format(*each) for each in trained)]


def without_images(folder: Path, options: argparse.Namespace) -> Rows:
    for words in ("denoise --help", "models", "download", "export fast-color --overwrite"):
        yield [f"`{words}`", cell([*COMMAND, *words.split()], folder)]


def huge(folder: Path, options: argparse.Namespace) -> Rows:
    in_another_process(write_photo, folder / "240.png", 20000, 12000)  # type: ignore[arg-type]
    yield ["`denoise`", cell([*DENOISE, "240.png"], folder)]


TABLES: dict[str, tuple[list[str], Callable[[Path, argparse.Namespace], Rows]]] = {
    "script": (["Colour", "IPOL's way", "ffdenoise", "Gain: time, memory", "Target"], against_the_script),
    "release": (["Colour", "The earlier release", "Now", "Gain"], against_a_release),
    "folder": (["500 small files", "Networks alone, s", "Command, s", "Overhead"], against_the_network),
    "models": (["", "Through"], every_model),
    "others": ([""], other_commands),
    "bare": (["Command", "Whole process"], without_images),
    "huge": (["Colour", "240 megapixels"], huge),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=["models", "bare"], help="`script` needs 14 GB")
    parser.add_argument(
        "--models", nargs="+", choices=MODELS, default=["fast", "real", "estimate"], help="for `models`"
    )
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=list(INPUTS), help="for `models` and `others`")
    parser.add_argument("--release", type=Path, help="for `release`: a checkout of an earlier version")
    options = parser.parse_args()
    if "release" in options.tables and not (options.release and (options.release / "ffdenoise").is_dir()):
        parser.error("the `release` table needs --release, a folder that holds the package")
    # As after an install, where Python keeps its compiled modules.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as name:
        with ProcessPoolExecutor(1) as pool:
            list(pool.map(write_photo, [Path(name, file) for file in SIZES], *zip(*SIZES.values(), strict=True)))
        for table in options.tables:
            header, rows = TABLES[table]
            inputs = [INPUTS[source] for source in options.inputs if table in ("models", "others")]
            print_table(header + inputs, rows(Path(name), options))


if __name__ == "__main__":
    main()
