"""Writing files: the choice of format, what it cannot hold, and conversion between formats."""

import logging
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from ffdenoise.errors import InputError
from ffdenoise.files import atomic_write
from ffdenoise.images.exif import turned_upright
from ffdenoise.images.formats import BY_NAME, BY_SUFFIX, EVERYTHING, Format
from ffdenoise.images.picture import COLOR_CHANNELS, Frame, Picture, bare_frame, split_alpha
from ffdenoise.images.pixels import bands

log = logging.getLogger(__name__)


def format_for(path: Path) -> Format:
    if path.suffix.lower() not in BY_SUFFIX:
        raise InputError(f"{path}: cannot write this kind of file; the suffixes are {' '.join(BY_SUFFIX)}")
    return BY_SUFFIX[path.suffix.lower()]


def check_writable(picture: Picture, path: str | os.PathLike[str], dtype: DTypeLike | None = None) -> Format:
    """Return the format that `path` would have, or raise if that cannot hold the picture (as `dtype`, if given).

    A file that keeps its name keeps its format, even if the suffix is wrong. Otherwise the suffix decides.
    """
    path = Path(path)
    same_name = path.name == picture.path.name and picture.format in BY_NAME
    target = BY_NAME[picture.format] if same_name else format_for(path)
    obstacle = _obstacle(picture, target, np.dtype(dtype or picture.frames[0].pixels.dtype))
    if not obstacle and not same_name:
        if path.suffix.lower() == ".pgm" and picture.frames[0].color != "gray":
            obstacle = "colour in a .pgm"
        if path.suffix.lower() == ".pbm" != picture.path.suffix.lower():
            obstacle = "shades of gray in a .pbm"
    if obstacle:
        source = "" if path == picture.path else f"{picture.path}: "
        raise InputError(f"{source}cannot write {path}: {target.name} does not hold {obstacle}")
    return target


def write_picture(
    picture: Picture,
    planes: Sequence[np.ndarray],
    path: str | os.PathLike[str],
    *,
    before_commit: Callable[[Path], None] | None = None,
) -> None:
    """Write the picture, whole or not at all, with `planes` in place of its own.

    If neither the pixels nor the format change, the source is copied, so that a lossy format loses nothing.
    `before_commit` is given the finished temporary file just before that takes the name `path`.
    """
    path = Path(path)
    result = picture.with_planes(planes)
    target = check_writable(result, path)
    same_format = target.name == picture.format
    # The suffix of a PNM names a subtype.
    same_file_type = same_format and not picture.edited and (target.name != "PNM" or path.suffix == picture.path.suffix)
    with atomic_write(path) as temporary:
        if same_file_type and all(map(_equal, picture.frames, result.frames)):
            shutil.copyfile(picture.path, temporary)
        else:
            with temporary.open("wb") as file:
                target.codec.write(result if same_format else _converted(result, target), file, path.suffix.lower())
        if before_commit:
            before_commit(temporary)


def write_image(path: str | os.PathLike[str], array: np.ndarray) -> None:
    """Write an HxW or HxWxC array. In a format without bands, the last of two or four channels is alpha."""
    path = Path(path)
    if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "uif":
        raise InputError(f"cannot write {path}: an array of {array.dtype} with shape {array.shape} is not an image")
    array = np.atleast_3d(array.astype(array.dtype.newbyteorder("="), copy=False))
    frame = bare_frame(array) if format_for(path).bands or array.shape[2] > 4 else split_alpha(array)
    picture = Picture(path=Path("the array"), format="", frames=[frame])
    write_picture(picture, picture.planes, path)


def _obstacle(picture: Picture, target: Format, dtype: np.dtype) -> str | None:
    if target.types is not None and dtype.name not in target.types:
        kind = {"u": "", "i": "signed ", "f": "floating-point "}[dtype.kind]
        return f"{kind}{8 * dtype.itemsize}-bit samples"
    if (side := max(picture.frames[0].pixels.shape[:2])) > target.max_side:
        return f"a side of {side} pixels (at most {target.max_side})"
    converting = target.name != picture.format
    if converting and len(picture.frames) > 1:
        return f"the {len(picture.frames)} pages or frames of a {picture.format} file"
    if converting and target.name == "JPEG":
        from ffdenoise.images.jpeg import metadata_obstacle

        return _frame_obstacle(picture.frames[0], target) or metadata_obstacle(picture.metadata)
    return _frame_obstacle(picture.frames[0], target) if converting else None


def _frame_obstacle(frame: Frame, target: Format) -> str | None:
    channels = frame.pixels.shape[2]
    if frame.alpha is not None and not target.alpha:
        return "an alpha channel"
    if frame.alpha is not None and frame.alpha.shape[2] > 1:
        return f"{frame.alpha.shape[2]} alpha channels"
    if frame.color == "cmyk" and not target.cmyk:
        return "CMYK"
    if channels != COLOR_CHANNELS[frame.color] and not target.bands:
        return f"{channels} separate bands"
    return None


def _converted(picture: Picture, target: Format) -> Picture:
    """Pixels are turned upright, because few viewers heed an orientation tag outside JPEG and TIFF."""
    (frame,) = picture.frames
    metadata = turned_upright(picture.metadata, frame.orientation)
    lost = [name for name in EVERYTHING if getattr(metadata, name) and name not in target.metadata]
    if target.name == "WebP" and metadata.icc[16:20] == b"GRAY":
        metadata, lost = replace(metadata, icc=b""), ["gray icc"]
    if lost:
        log.warning("%s: %s has no place for its %s metadata", picture.path, target.name, ", ".join(lost).upper())
    frames = [frame.as_displayed(full_range=not target.raw_values)]
    return Picture(path=picture.path, format=target.name, frames=frames, metadata=metadata)


def _equal(before: Frame, after: Frame) -> bool:
    old, new = before.pixels, after.pixels
    alike, floats = (old.shape, old.dtype) == (new.shape, new.dtype), old.dtype.kind == "f"
    return alike and all(np.array_equal(old[rows], new[rows], equal_nan=floats) for rows in bands(old))
