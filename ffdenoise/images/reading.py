"""Reading files: the checks and errors that all formats share."""

import io
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ffdenoise.errors import InputError
from ffdenoise.images.formats import NAMES, Format, format_of
from ffdenoise.images.picture import Bytes, Header, Picture
from ffdenoise.images.pixels import from_unit, to_unit

MAX_PIXELS = 10**9
MAX_SAMPLES = 4 * MAX_PIXELS


def read_header(path: str | os.PathLike[str]) -> Header:
    """The size and depth of a file, without decoding it."""
    with _opened(Path(path)) as (_, _, header):
        return header


def read_picture(path: str | os.PathLike[str]) -> Picture:
    """Everything in a file: all its pages, alpha and metadata."""
    with _opened(Path(path)) as (file_format, data, _):
        return file_format.codec.read(data, Path(path))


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
        with path.open("rb") as file:
            if not os.fstat(file.fileno()).st_size:
                raise InputError("the file is empty")
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if not (file_format := format_of(data)):
            raise InputError(f"not an image in a known format ({NAMES})")
        name, header = file_format.name, file_format.codec.peek(data)
        if header.pixels > MAX_PIXELS or header.pixels * header.channels > MAX_SAMPLES:
            raise InputError(
                f"its header claims {header.pixels:,} pixels of {header.channels} channels;"
                " the limit is 1 gigapixel of 4 channels"
            )
        if not header.pixels * header.channels:
            raise InputError("the picture has no pixels")
        yield file_format, data, header
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except MemoryError as error:
        raise InputError(f"{path}: there is not enough memory to read it") from error
    except ImportError:
        raise
    except Exception as error:  # Decoders raise all kinds of errors on damaged data.
        cause = (
            getattr(error, "strerror", None) or f"the {name} file is truncated, damaged or of an unknown kind: {error}"
        )
        raise InputError(f"{path}: {' '.join(cause.split())}") from error


def _inks_to_rgb(inks: np.ndarray, icc: bytes) -> np.ndarray:
    """Through the file's profile where it has one for 8-bit inks; else each ink simply takes its share of the light."""
    if inks.dtype == np.uint8 and icc[16:20] == b"CMYK":
        from PIL import Image, ImageCms

        image = Image.frombytes("CMYK", inks.shape[1::-1], inks[..., :4].tobytes())
        profile = ImageCms.ImageCmsProfile(io.BytesIO(icc))
        return np.array(ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"), outputMode="RGB"))
    light = 1 - to_unit(inks)
    return from_unit(light[..., :3] * light[..., 3:4], inks.dtype)
