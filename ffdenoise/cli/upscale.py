"""`ffdenoise upscale`: files and folders in, the same less the noise and larger out."""

import argparse
from functools import partial
from pathlib import Path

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
    from ffdenoise import api, folders
    from ffdenoise.checkpoints.catalog import AUTO, fingerprint
    from ffdenoise.inference.upscaling import LEVELS, check_upscaler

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
        suffix=arguments.format,
        protected=[Path(arguments.model)],
        excluded=[Path(output) for output, _, _ in outputs if output],
    )
    plans = [plan_jobs(output) for output, _, _ in outputs]

    upscale = partial(api.upscale_with_summary, model=arguments.model, device=arguments.device)
    codes, weights = [], fingerprint(arguments.model, auto=(*AUTO, "lfdsr"))
    for plan, (_, scale, denoised) in zip(plans, outputs, strict=True):
        options = {"scale": scale, "denoised": denoised, "data_range": arguments.data_range}
        settings = {"command": "upscale", "model": weights, **options}
        level = scale // 2 if denoised else None
        function = partial(upscale, scale=scale, intermediate=level, data_range=arguments.data_range)
        transform = partial(folders.map_stacks, function=function, uncovered=True)
        size = scale // 2 if denoised else scale
        codes.append(
            run_plan(
                plan, transform, settings=settings, overwrite=arguments.overwrite, scale=size, quality=arguments.quality
            )
        )
    return max(codes)
