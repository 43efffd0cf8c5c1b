"""`ffdenoise denoise`: files and folders in, the same less the noise out."""

import argparse
from functools import partial
from pathlib import Path

from ffdenoise.cli.batch import add_file_arguments, number, run_plan
from ffdenoise.cli.preview import write_previews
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
    add, strength = parser.add_argument, number(lambda value: 0 <= value <= 10, "from 0 to 10")
    add(
        "--strength",
        type=strength,
        default=1.0,
        metavar="X",
        help="below 1 keeps some noise; above 1 takes the noise to be so many times stronger (default: 1)",
    )
    add("--color-strength", type=strength, metavar="X", help="the same for colour noise alone (default: --strength)")
    add("--preview", action="store_true", help="instead, write NAME-preview.png: crops at several strengths")
    add("--axes", metavar="TYX", help="Y, X; S for RGB; C for channels; T, Z or N for frames (default: the file's)")
    add("--dtype", choices=["float32"], help="write unrounded results, as TIFF or .npy (default: the input's type)")


def run(arguments: argparse.Namespace) -> int:
    from ffdenoise import api, folders
    from ffdenoise.checkpoints.catalog import fingerprint
    from ffdenoise.engines.loading import load_backend
    from ffdenoise.images import read_noise_map

    if arguments.sigma and arguments.inputs[0].replace(".", "").isdecimal() and not Path(arguments.inputs[0]).exists():
        raise InputError(f"{arguments.inputs[0]}: no such file; a sigma per channel takes commas: --sigma 10,12,15")
    map_file, model_file = arguments.noise_map, Path(arguments.model)
    protected = [model_file, map_file] if map_file else [model_file]
    plan = folders.plan_jobs(
        arguments.inputs, arguments.output, recursive=arguments.recursive, protected=protected, suffix=arguments.format
    )
    if len(plan.jobs) > 1 and (arguments.sigma or map_file):
        folders.require_one_depth(plan.jobs, "--noise-map" if map_file else "--sigma")
    noise_map = read_noise_map(map_file) if map_file else None
    options = {name: getattr(arguments, name) for name in ("strength", "color_strength", "data_range")}
    settings = {
        "command": "denoise",
        "model": fingerprint(arguments.model),
        "sigma": arguments.sigma,
        "noise_map": folders.file_digest(map_file) if map_file else None,
        "axes": arguments.axes,
        "dtype": arguments.dtype,
        **options,
    }

    options |= {"model": arguments.model, "device": arguments.device}
    given = {"sigma": arguments.sigma, "noise_map": noise_map, "axes": arguments.axes}
    if arguments.model != "auto":
        load_backend(arguments.model, channels=3, device=arguments.device)
    if arguments.preview:
        return write_previews(plan.jobs, partial(api.preview_crops, **options), overwrite=arguments.overwrite, **given)
    function = partial(api.denoise_with_summary, dtype=arguments.dtype, **options)
    transform = partial(folders.map_stacks, function=function, **given)
    return run_plan(
        plan,
        transform,
        settings=settings,
        overwrite=arguments.overwrite,
        dtype=arguments.dtype,
        quality=arguments.quality,
    )


def _levels(text: str) -> list[float]:
    return [number(lambda value: value >= 0, "of 0 or more")(part) for part in text.split(",")]
