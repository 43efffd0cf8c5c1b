"""Joining a picture's planes into the arrays that the public functions take, and splitting their results again."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ffdenoise.errors import InputError
from ffdenoise.images import Picture, npy
from ffdenoise.images.picture import to_upright
from ffdenoise.inference.pipeline import Result, summarise
from ffdenoise.inference.upscaling import without_hidden_colour


@dataclass(frozen=True, eq=False)
class Stack:
    """The planes of one shape and type that hold the same channels."""

    array: np.ndarray
    axes: str | None
    numbers: list[int]
    channels: slice | None
    """Which of the picture's it holds. None is all."""


def stacks_of(picture: Picture, axes: str | None = None, *, uncovered: bool = False) -> list[Stack]:
    """`axes` replace the file's own, for its pages (if several), rows, columns and samples (if several).

    If `uncovered`, colour under zero alpha is replaced by the colour nearby.
    """
    planes = picture.planes
    if isinstance(picture.native, npy.Layout):
        return [Stack(npy.as_array(picture), axes, list(range(len(planes))), None)]
    if uncovered:
        alphas = [
            None if frame.alpha is None else to_upright(frame.alpha, frame.orientation)
            for frame in picture.frames
            for _ in frame.groups
        ]
        planes = [
            plane if alpha is None else without_hidden_colour(plane, alpha)
            for plane, alpha in zip(planes, alphas, strict=True)
        ]
    join = np.ma if any(map(np.ma.isMaskedArray, planes)) else np
    if axes:
        if len({(frame.pixels.shape, frame.pixels.dtype) for frame in picture.frames}) > 1:
            raise InputError("its pages differ in size or type, so --axes cannot describe them")
        each = len(planes) // len(picture.frames)
        array = join.stack([join.concatenate(planes[start : start + each], 2) for start in range(0, len(planes), each)])
        return [
            Stack(
                array.squeeze(tuple(axis for axis in (0, 3) if array.shape[axis] == 1)),
                axes,
                list(range(len(planes))),
                None,
            )
        ]
    groups = defaultdict(list)
    for number, (plane, run) in enumerate(zip(planes, picture.plane_channels, strict=True)):
        groups[run.start, run.stop, plane.shape, plane.dtype].append(number)
    return [
        Stack(
            planes[numbers[0]][None] if len(numbers) == 1 else join.stack([planes[number] for number in numbers]),
            "NYXS" if shape[2] == 3 else "NYXC",
            numbers,
            slice(start, stop),
        )
        for (start, stop, shape, _), numbers in groups.items()
    ]


def planes_of(picture: Picture, stack: Stack, result: np.ndarray) -> list[np.ndarray]:
    if stack.channels is not None:
        return list(result)
    if isinstance(picture.native, npy.Layout):
        frames = npy.as_frames(result, picture.native)
    else:
        frames = result if len(picture.frames) > 1 else result[None]
    return [
        np.atleast_3d(array)[..., group]
        for array, frame in zip(frames, picture.frames, strict=True)
        for group in frame.groups
    ]


def map_stacks(
    picture: Picture,
    function: Callable[..., Result],
    *,
    sigma: list[float] | None = None,
    noise_map: np.ndarray | None = None,
    axes: str | None = None,
    uncovered: bool = False,
) -> tuple[list[np.ndarray], str]:
    """Call `function(array, axes=...)` for each stack, with `sigma` too if there is one for its channels."""
    planes, summaries, stacks = dict[int, np.ndarray](), [], stacks_of(picture, axes, uncovered=uncovered)
    for stack, told in zip(stacks, share_sigma(picture, stacks, sigma, noise_map), strict=True):
        result = function(stack.array, axes=stack.axes, **told)
        planes |= dict(zip(stack.numbers, planes_of(picture, stack, result.image), strict=True))
        summaries.append(result.summary)
    pages = f"{len(picture.frames)} pages: " if len(picture.frames) > 1 else ""
    return [planes[number] for number in sorted(planes)], pages + summarise(summaries)


def share_sigma(
    picture: Picture, stacks: list[Stack], sigma: list[float] | None, noise_map: np.ndarray | None
) -> list[dict[str, np.ndarray]]:
    """For each stack, the keyword argument that gives its channels' level, if there is one."""
    count = max(run.stop for run in picture.plane_channels)
    given: Any = noise_map if sigma is None else np.array(sigma[0] if len(sigma) == 1 else sigma)
    by_channel = given is not None and given.ndim in (1, 3) and stacks[0].channels is not None
    if by_channel and given.shape[-1] != count:
        what = (
            f"the noise map has {given.shape[-1]} channels"
            if sigma is None
            else f"{len(sigma)} values of sigma were given"
        )
        raise InputError(f"{what}, but the image has {count} channel(s)")
    if (
        given is not None
        and len({"float" if stack.array.dtype.kind == "f" else stack.array.itemsize for stack in stacks}) > 1
    ):
        raise InputError("its pages differ in bit depth, so one sigma cannot serve them all; omit it")
    return [{} if given is None else {"sigma": given[..., stack.channels] if by_channel else given} for stack in stacks]
