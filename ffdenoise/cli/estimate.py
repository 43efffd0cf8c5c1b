"""`ffdenoise estimate`."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ffdenoise.cli.terminal import say
from ffdenoise.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="images, or folders of them")
    add("--map", type=Path, metavar="FILE", help="write one image's sigma for each pixel, as .npy or float .tif")
    add(
        "--picture",
        type=Path,
        metavar="FILE",
        help="draw the noise by place, brightness and scale, as .png, .pdf or .svg",
    )
    add("--data-range", type=float, metavar="R", help="the value of white; it is only checked")
    add("--axes", metavar="TYX", help="as for denoise")
    add("--device", metavar="D", help="cpu, cuda, cuda:1... (CUDA where there is one)")
    add("--recursive", "-r", action="store_true", help="include subfolders")
    add("--overwrite", action="store_true", help="replace a map or picture that exists")


def run(arguments: Namespace) -> int:
    from ffdenoise.images import find_images

    paths = [
        path
        for given in arguments.inputs
        for path in (find_images(given, recursive=arguments.recursive)[0] if given.is_dir() else [given])
    ]
    if not paths:
        raise InputError(f"no images in {', '.join(map(str, arguments.inputs))}")
    for output, suffixes in ((arguments.map, ".npy .tif .tiff"), (arguments.picture, ".png .pdf .svg")):
        if output is None:
            continue
        if len(paths) > 1:
            raise InputError(f"{output} can hold the map of one image, not of {len(paths)}")
        if output.suffix.lower() not in suffixes.split():
            raise InputError(f"{output}: --map writes .npy or .tif, and --picture .png, .pdf or .svg")
        if output.exists() and (not arguments.overwrite or output.samefile(paths[0])):
            raise InputError(f"{output} exists: choose another name, or unless it is the input, pass --overwrite")
    failures = 0
    for path in paths:
        try:
            _estimate(path, arguments)
        except InputError as error:
            say(f"ffdenoise estimate: error: {error}", file=sys.stderr)
            failures += 1
    return 1 if failures else 0


def _estimate(path: Path, arguments: Namespace) -> None:
    import numpy as np

    from ffdenoise import api
    from ffdenoise.evaluation.figure import draw_noise_profile
    from ffdenoise.folders.planes import stacks_of
    from ffdenoise.images import read_picture, write_image

    picture, maps, profiles = read_picture(path), [], []
    stacks, wants_map = stacks_of(picture, arguments.axes), arguments.map or arguments.picture
    for number, stack in enumerate(stacks, 1):
        found = api.survey_noise(stack.array, axes=stack.axes, data_range=arguments.data_range, device=arguments.device)
        if wants_map and (pages := max(len(picture.frames), len(found.whole.values))) > 1:
            raise InputError(f"{path} has {pages} pages, and a map covers one")
        say(f"{path}{f', part {number}' if len(stacks) > 1 else ''}: {found}")
        if wants_map:
            maps.append(found.frame_maps()[0])
            profiles += found.curves()
    if arguments.map:
        noise_map = np.dstack(maps)
        write_image(arguments.map, noise_map[..., 0] if noise_map.shape[2] == 1 else noise_map, source=path)
    if arguments.picture:
        draw_noise_profile(np.dstack(maps), profiles, arguments.picture, title=path.name)
