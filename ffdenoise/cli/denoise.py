"""`ffdenoise denoise`: files and folders in, the same less the noise out."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

from ffdenoise.cli.batch import add_file_arguments, number, run_plan
from ffdenoise.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser, default_folder="denoised")
    noise = parser.add_mutually_exclusive_group()
    noise.add_argument(
        "--sigma",
        type=_levels,
        metavar="S[,S...]",
        help="the noise's standard deviation in pixel values, or one per channel (default: estimated)",
    )
    noise.add_argument("--noise-map", type=Path, metavar="FILE", help="sigma for each pixel, as an image or .npy")
    parser.add_argument(
        "--strength",
        type=number(lambda value: 0 <= value <= 1, "from 0 to 1"),
        default=1.0,
        metavar="X",
        help="from 0, the input exactly, to 1 (default: 1)",
    )


def run(arguments: argparse.Namespace) -> int:
    from ffdenoise import folders
    from ffdenoise.checkpoints.catalog import fingerprint
    from ffdenoise.images import read_noise_map
    from ffdenoise.inference.pipeline import restore

    if arguments.sigma and arguments.inputs[0].replace(".", "").isdecimal() and not Path(arguments.inputs[0]).exists():
        raise InputError(f"{arguments.inputs[0]}: no such file; a sigma per channel takes commas: --sigma 10,12,15")
    map_file, model_file = arguments.noise_map, Path(arguments.model)
    protected = [model_file, map_file] if map_file else [model_file]
    plan = folders.plan_jobs(arguments.inputs, arguments.output, recursive=arguments.recursive, protected=protected)
    if len(plan.jobs) > 1 and (arguments.sigma or map_file):
        folders.require_one_depth(plan.jobs, "--noise-map" if map_file else "--sigma")
    noise_map = read_noise_map(map_file) if map_file else None
    options = {"strength": arguments.strength, "data_range": arguments.data_range}
    settings = {
        "command": "denoise",
        "model": fingerprint(arguments.model),
        "sigma": arguments.sigma,
        "noise_map": folders.file_digest(map_file) if map_file else None,
        **options,
    }

    def denoise(plane: Any, sigma: Any, levels: Any) -> tuple[Any, str]:
        result = restore(plane, sigma, noise_map=levels, model=arguments.model, device=arguments.device, **options)
        return result.image, result.summary

    transform = partial(folders.map_planes, function=denoise, sigma=arguments.sigma, noise_map=noise_map)
    return run_plan(plan, transform, settings=settings, overwrite=arguments.overwrite)


def _levels(text: str) -> list[float]:
    return [number(lambda value: value >= 0, "of 0 or more")(part) for part in text.split(",")]
