"""Reading files: the checks and errors that all formats share."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ffdenoise.errors import InputError
from ffdenoise.files import FileBytes, require_regular
from ffdenoise.images.formats import BY_NAME, Format, format_of, has_image_name, why_unread
from ffdenoise.images.picture import Bytes, Header, Picture
from ffdenoise.images.pixels import from_unit, to_unit
from ffdenoise.walking import walk

MAX_PIXELS, MAX_BYTES = 10**9, 4 * 10**9
# Twice what deflate can reach. A picture that packs better has no noise to remove, and a large one is a trap.
MAX_RATIO, RATIO_FROM = 2000, 2**28
C2PA = b"jumdc2pa"  # starts the manifest in every format


def find_images(folder: str | os.PathLike[str], **options: Any) -> tuple[list[Path], list[Path]]:
    """The images of a folder and its other files, each sorted. The options are those of `walk`."""
    if not Path(folder).is_dir():
        raise InputError(f"{folder}: no such folder")
    found: tuple[list[Path], list[Path]] = [], []
    for path in sorted(walk(Path(folder), **options)):
        # A broken link or a closed folder counts, so that it is reported; a pipe does not.
        wanted = has_image_name(path) and (os.path.isfile(path) or not os.path.exists(path))  # noqa: PTH110, PTH113
        found[0 if wanted or os.path.isdir(path) else 1].append(path)  # noqa: PTH112
    return found


def read_header(path: str | os.PathLike[str]) -> Header:
    """The size and depth of a file, without decoding it."""
    with _opened(Path(path)) as (_, _, header):
        return header


def read_picture(path: str | os.PathLike[str]) -> Picture:
    """Everything in a file: all its pages, alpha and metadata."""
    with _opened(Path(path)) as (file_format, data, _):
        picture: Picture = file_format.codec.read(data, Path(path))
        signed = isinstance(data, bytes) and C2PA in data
        return replace(picture, dropped=[*picture.dropped, "C2PA manifest"]) if signed else picture


def read_image(path: str | os.PathLike[str]) -> np.ndarray:
    """The first page as it is displayed: HxWxC, upright, gray or RGB (or bands), in its own type, without alpha."""
    picture = read_picture(path)
    frame = picture.frames[0].as_displayed(full_range=True)
    if frame.color == "cmyk":
        return _inks_to_rgb(frame.pixels, picture.metadata.icc)
    return np.ascontiguousarray(frame.pixels)


def read_noise_map(path: str | os.PathLike[str]) -> np.ndarray:
    """The raw values of an image or `.npy` as float32, upright: HxW, or HxWxC where its channels differ."""
    picture = read_picture(path)
    if len(picture.frames) > 1:
        raise InputError(f"{path}: a noise map must have one page, not {len(picture.frames)}")
    values = np.dstack([np.ma.filled(plane.astype(np.float32), np.nan) for plane in picture.planes])
    if not np.isfinite(values).all() or values.min() < 0:
        raise InputError(f"{path}: a noise map must be finite and not negative")
    return np.ascontiguousarray(values[..., 0] if (values == values[..., :1]).all() else values)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Format, Bytes, Header]]:
    """Recognise a file and check its size. Whatever then goes wrong in the block is one line that names the file."""
    name = "image"
    try:
        require_regular(path)
        with path.open("rb") as file:
            if not len(data := FileBytes(file)):
                raise InputError("the file is empty")
            file_format, reason = format_of(data[:64]), why_unread(path)
            # Most raw files are TIFFs whose first page is a preview.
            if not file_format or (reason and file_format.name == "TIFF"):
                raise InputError(reason or f"not an image in a known format ({', '.join(BY_NAME)})")
            name, sliced = file_format.name, "sliced" in file_format.traits
            if len(data) > MAX_BYTES and not sliced:
                raise InputError(f"it has {len(data):,} bytes; the limit is 4 GB")
            contents = data if sliced else data[:]
            header = file_format.codec.peek(contents)
            _check_size(header, file_format, len(data))
            yield file_format, contents, header
    except InputError as error:
        raise InputError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from error
    except MemoryError as error:
        raise InputError(f"{path}: there is not enough memory to read it") from error
    except ImportError:
        raise
    except Exception as error:  # Decoders raise all kinds of errors on damaged data.
        state = "past a limit of its decoder" if "limit" in str(error) else "truncated, damaged or of an unknown kind"
        cause = getattr(error, "strerror", None) or f"the {name} file is {state}: {error}"
        raise InputError(f"{path}: {' '.join(cause.split())}") from error


def check_size(pixels: int, size: int, subject: str) -> None:
    if pixels > MAX_PIXELS or size > MAX_BYTES:
        raise InputError(f"{subject} {pixels:,} pixels in {size:,} bytes; the limit is 1 gigapixel and 4 GB")


def _check_size(header: Header, file_format: Format, stored: int) -> None:
    check_size(header.pixels, size := header.decoded_bytes, "its header claims")
    if header.side > (limit := file_format.max_side):
        raise InputError(f"a side has {header.side:,} pixels; the limit for {file_format.name} is {limit:,}")
    if size > max(RATIO_FROM, MAX_RATIO * stored):
        raise InputError(f"its {stored:,} bytes would unpack to {size:,}; the limit is {MAX_RATIO:,} times as many")
    if not header.pixels * header.channels:
        raise InputError("the picture has no pixels")


def _inks_to_rgb(inks: np.ndarray, icc: bytes) -> np.ndarray:
    """Through the file's profile where it has one for 8-bit inks; else each ink simply takes its share of the light."""
    if inks.dtype == np.uint8 and icc[16:20] == b"CMYK":
        from PIL import Image, ImageCms

        image = Image.frombytes("CMYK", inks.shape[1::-1], inks[..., :4].tobytes())
        profile = ImageCms.ImageCmsProfile(io.BytesIO(icc))
        return np.array(ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"), outputMode="RGB"))
    light = 1 - to_unit(inks)
    return from_unit(light[..., :3] * light[..., 3:4], inks.dtype)
