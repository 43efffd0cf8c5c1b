"""The codec of whatever Pillow reads and writes. Other modules add to it only what Pillow would lose."""

import io
import threading
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageSequence

from ffdenoise.images.exif import PREFIX, dpi_of, orientation_of, read_exif
from ffdenoise.images.formats import format_of
from ffdenoise.images.picture import Header, Metadata, Picture, split_alpha

_lifting = threading.Lock()


def opened(data: bytes) -> Any:
    """Pillow's limit is a global, and lower than ours, which the caller checks."""
    with _lifting:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return Image.open(io.BytesIO(data), formats=[_name(data).upper()])
        except Image.UnidentifiedImageError as error:
            raise ValueError("its header cannot be read") from error
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def peek(data: bytes) -> Header:
    image = opened(data)
    return Header.of(image.size, 4 if image.mode in ("P", "RGBA") else 3, frames=getattr(image, "n_frames", 1))


def read(data: bytes, path: Path, *, lossy: bool = False, still: np.ndarray | None = None) -> Picture:
    image, arrays, durations = opened(data), [], []
    for frame in ImageSequence.Iterator(image):
        mode = {"1": "L", "P": "RGBA" if frame.has_transparency_data else "RGB"}.get(frame.mode)
        arrays.append(np.array(frame.convert(mode) if mode else frame) if still is None else still)
        durations.append(frame.info.get("duration", 0))
    timing = {key: image.info[key] for key in ("loop", "background") if key in image.info} | {"duration": durations}
    return picture_of(data, path, arrays, image.info, lossy=lossy, native=timing)


def picture_of(data: bytes, path: Path, arrays: Any, info: dict[str, Any], *, lossy: bool, **fields: Any) -> Picture:
    """From decoded frames and an `info` with Pillow's keys. `fields` are further ones of the picture."""
    exif, icc, xmp = (info.get(key) or b"" for key in ("exif", "icc_profile", "xmp"))
    tags, bits = read_exif(exif := exif.removeprefix(PREFIX)), info.get("bit_depth", 8)
    dpi = info["dpi"] if min(info.get("dpi", [0])) > 0 else dpi_of(*tags)
    # Neither sRGB nor "unspecified" says more than silence does.
    cicp = None if info.get("cicp") in ((1, 13), (2, 2)) else info.get("cicp")
    rate = lossy * len(data) / sum(array.shape[0] * array.shape[1] for array in arrays)
    form = {"orientation": orientation_of(*tags), "white": 2**bits - 1 if bits > 8 else None, "rate": rate}
    metadata = Metadata(exif=exif, icc=icc, xmp=xmp, dpi=dpi, cicp=cicp)
    frames = [split_alpha(array, **form) for array in arrays]
    return Picture(path=path, format=_name(data), frames=frames, metadata=metadata, **fields)


def write(picture: Picture, file: BinaryIO, name: str) -> None:
    file.write(encode(picture, [frame.samples() for frame in picture.frames]))


def encode(picture: Picture, arrays: list[np.ndarray], **options: Any) -> bytes:
    first, *rest = (Image.fromarray(array[..., 0] if array.shape[2] == 1 else array) for array in arrays)
    metadata, file = picture.metadata, io.BytesIO()
    options |= {"exif": metadata.exif, "icc_profile": metadata.icc, "xmp": metadata.xmp, "dpi": metadata.dpi or (0, 0)}
    first.save(file, picture.format, save_all=bool(rest), append_images=rest, **(picture.native or {}) | options)
    return file.getvalue()


def _name(data: bytes) -> str:
    return getattr(format_of(data[:64]), "name", "")
