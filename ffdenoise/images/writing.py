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
from ffdenoise.images.exif import dpi_of, read_exif, turned_upright, without_provenance
from ffdenoise.images.formats import BY_NAME, BY_SUFFIX, Format
from ffdenoise.images.picture import COLOR_CHANNELS, Frame, Picture, bare_frame, split_alpha
from ffdenoise.images.pixels import bands

log = logging.getLogger(__name__)


def format_for(path: Path) -> Format:
    if path.suffix.lower() not in BY_SUFFIX:
        raise InputError(f"{path}: cannot write this kind of file; the suffixes are {' '.join(BY_SUFFIX)}")
    return BY_SUFFIX[path.suffix.lower()]


def check_writable(
    picture: Picture, path: str | os.PathLike[str], dtype: DTypeLike | None = None, *, by_suffix: bool = False
) -> Format:
    """Return the format that `path` would have, or raise if that cannot hold the picture (as `dtype`, if given).

    Unless `by_suffix`, a file that keeps its name keeps its format, even if the suffix is wrong.
    """
    path = Path(path)
    same_name = path.name == picture.path.name and picture.format in BY_NAME and not by_suffix
    target = BY_NAME[picture.format] if same_name else format_for(path)
    obstacle = _obstacle(picture, target, np.dtype(dtype or picture.frames[0].pixels.dtype))
    if not obstacle and hasattr(target.codec, "obstacle"):
        obstacle = target.codec.obstacle(picture, path.name)
    if obstacle:
        source = "" if path == picture.path else f"{picture.path}: "
        raise InputError(f"{source}cannot write {path}: {target.name} does not hold {obstacle}")
    return target


def write_picture(
    picture: Picture,
    planes: Sequence[np.ndarray],
    path: str | os.PathLike[str],
    *,
    quality: int | None = None,
    by_suffix: bool = False,
    before_commit: Callable[[Path], None] | None = None,
) -> None:
    """Write the picture, whole or not at all, with `planes` in place of its own.

    If neither pixels, format nor quality change, the source is copied, so that a lossy format loses nothing.
    `before_commit` is given the finished temporary file just before that takes the name `path`.
    """
    old, path, result = picture.path, Path(path), replace(picture.with_planes(planes), quality=quality)
    target = check_writable(result, path, by_suffix=by_suffix)
    converting, new_subtype = target.name != picture.format, "subtypes" in target.traits and path.suffix != old.suffix
    recoded = picture.edited or converting or new_subtype or (quality and picture.frames[0].rate)
    with atomic_write(path, source=old) as temporary:
        if not recoded and all(map(_equal, picture.frames, result.frames)):
            shutil.copyfile(old, temporary)
        else:
            if picture.dropped:
                log.warning("%s: the result is without its %s", old, ", ".join(dict.fromkeys(picture.dropped)))
            result = replace(result, metadata=replace(result.metadata, xmp=without_provenance(result.metadata.xmp)))
            with temporary.open("wb") as file:
                target.codec.write(_converted(result, target) if converting else result, file, path.name)
        if before_commit:
            before_commit(temporary)


def write_image(path: str | os.PathLike[str], array: np.ndarray, *, source: Path | None = None) -> None:
    """Write HxW or HxWxC, no more open than `source`. Without bands, the last of two or four channels is alpha."""
    path = Path(path)
    if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "uif":
        raise InputError(f"cannot write {path}: an array of {array.dtype} with shape {array.shape} is not an image")
    array = np.atleast_3d(array.astype(array.dtype.newbyteorder("="), copy=False))
    frame = bare_frame(array) if "bands" in format_for(path).traits or array.shape[2] > 4 else split_alpha(array)
    write_picture(Picture(path=source or Path("the array"), format="", frames=[frame]), frame.planes, path)


def _obstacle(picture: Picture, target: Format, dtype: np.dtype) -> str | None:
    frame, traits = picture.frames[0], target.traits
    if dtype.name != "uint8" and not traits & {dtype.name, "any type"}:
        return {"u": "", "i": "signed ", "f": "floating-point "}[dtype.kind] + f"{8 * dtype.itemsize}-bit samples"
    if (side := max(frame.pixels.shape[:2])) > target.max_side:
        return f"a side of {side} pixels (at most {target.max_side})"
    if target.name == picture.format:
        return None
    channels, alphas = frame.pixels.shape[2], 0 if frame.alpha is None else frame.alpha.shape[2]
    obstacles = {
        f"the {len(picture.frames)} pages or frames of a {picture.format} file": len(picture.frames) > 1,
        "an alpha channel" if alphas == 1 else f"{alphas} alpha channels": alphas > ("alpha" in traits),
        "CMYK": frame.color == "cmyk" and "cmyk" not in traits,
        f"{channels} separate bands": channels != COLOR_CHANNELS[frame.color] and "bands" not in traits,
    }
    return next(filter(obstacles.get, obstacles), None)


def _converted(picture: Picture, target: Format) -> Picture:
    """Pixels are turned upright, because few viewers heed an orientation tag outside JPEG and TIFF."""
    (frame,), traits = picture.frames, target.traits
    metadata = turned_upright(picture.metadata, frame.orientation)
    names = {"exif": "EXIF", "icc": "ICC", "xmp": "XMP", "cicp": "cICP"}
    lost = [name for key, name in names.items() if getattr(metadata, key) and key not in traits]
    if metadata.dpi and "resolution" not in traits and not ("exif" in traits and dpi_of(*read_exif(metadata.exif))):
        lost.append("resolution")
    if "rgb" in traits and metadata.icc[16:20] == b"GRAY":
        metadata, lost = replace(metadata, icc=b""), [*lost, "gray ICC"]
    if lost := list(dict.fromkeys(lost + picture.extras)):
        log.warning("%s: as %s it is without its %s", picture.path, target.name, ", ".join(lost))
    # JPEG needs about twice the bytes of a newer codec.
    rate = frame.rate and frame.rate * (2 if "dct" in traits - BY_NAME[picture.format].traits else 1)
    frames = [replace(frame.as_displayed(full_range="raw" not in traits), rate=rate)]
    return replace(picture, format=target.name, frames=frames, metadata=metadata, native=None)


def _equal(before: Frame, after: Frame) -> bool:
    old, new = before.pixels, after.pixels
    alike, floats = (old.shape, old.dtype) == (new.shape, new.dtype), old.dtype.kind == "f"
    return alike and all(np.array_equal(old[rows], new[rows], equal_nan=floats) for rows in bands(old))
