"""`ffdenoise denoise --preview`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ffdenoise.cli.terminal import say
from ffdenoise.errors import InputError

if TYPE_CHECKING:
    from ffdenoise.folders.plan import Job


def write_previews(
    jobs: Sequence[Job], crops: Callable[..., Any], *, sigma: Any, noise_map: Any, axes: str | None, overwrite: bool
) -> int:
    """Each goes where the result would, under the result's name with `-preview.png`."""
    from ffdenoise.evaluation.figure import preview_sheet
    from ffdenoise.folders.planes import share_sigma, stacks_of
    from ffdenoise.images import read_picture, write_image

    for job in jobs:
        target = job.target.with_name(f"{job.target.stem}-preview.png")
        if target.exists() and (not overwrite or any(target.samefile(other.source) for other in jobs)):
            raise InputError(f"{target} exists: choose another -o, or unless it is an input, pass --overwrite")
        picture = read_picture(job.source)
        stacks = stacks_of(picture, axes)
        panels = crops(stacks[0].array, axes=stacks[0].axes, **share_sigma(picture, stacks, sigma, noise_map)[0])
        write_image(target, preview_sheet(panels, stretch=stacks[0].array.dtype != "uint8"), source=job.source)
        say(f"{job.source} -> {target}: a smooth and a detailed crop at {len(panels) - 1} strengths")
    return 0
