"""`ffdenoise upscale`: files and folders in, the same less the noise and larger out."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

from ffdenoise.cli.batch import add_file_arguments, run_plan

DEFAULT_FOLDER = "upscaled"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser, default_folder=DEFAULT_FOLDER)
    parser.add_argument("--scale", type=int, choices=(2, 4), default=2, help="times the height and width (default: 2)")
    parser.add_argument(
        "--intermediates",
        type=Path,
        metavar="DIR",
        help="also write each level's denoised image, to DIR/level1 and at scale 4 to DIR/level2",
    )


def run(arguments: argparse.Namespace) -> int:
    from ffdenoise import folders
    from ffdenoise.checkpoints.catalog import AUTO, fingerprint
    from ffdenoise.inference.upscaling import LEVELS, check_upscaler, enlarge

    check_upscaler(arguments.model, arguments.scale, arguments.device)
    outputs = [(arguments.output, arguments.scale, False)]
    if arguments.intermediates:
        levels = range(1, LEVELS[arguments.scale] + 1)
        outputs += [(f"{arguments.intermediates}/level{level}/", 2**level, True) for level in levels]
    plan_jobs = partial(
        folders.plan_jobs,
        arguments.inputs,
        recursive=arguments.recursive,
        default_folder=Path(DEFAULT_FOLDER),
        protected=[Path(arguments.model)],
        excluded=[Path(output) for output, _, _ in outputs if output],
    )
    plans = [plan_jobs(output) for output, _, _ in outputs]

    def upscale(plane: Any, sigma: None, levels: None, **options: Any) -> tuple[Any, str]:
        result = enlarge(plane, model=arguments.model, device=arguments.device, **options)
        return result.image, result.summary

    codes, weights = [], fingerprint(arguments.model, auto=(*AUTO, "lfdsr"))
    for plan, (_, scale, denoised) in zip(plans, outputs, strict=True):
        options = {"scale": scale, "denoised": denoised, "data_range": arguments.data_range}
        settings = {"command": "upscale", "model": weights, **options}
        transform = partial(folders.map_planes, function=partial(upscale, **options))
        size = scale // 2 if denoised else scale
        codes.append(run_plan(plan, transform, settings=settings, overwrite=arguments.overwrite, scale=size))
    return max(codes)
