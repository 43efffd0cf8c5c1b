"""HEIC, through pillow-heif. That is an extra, because its wheels hold a GPL encoder."""

import io
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ffdenoise.errors import InputError
from ffdenoise.images import pillow
from ffdenoise.images.exif import PREFIX, orientation_of, read_exif
from ffdenoise.images.lossy import fitted
from ffdenoise.images.picture import Header, Picture, to_stored

BEST_QUALITY, TILE = 90, 512
UNKEPT = {b"tmap": "HDR gain map", b"mpvd": "motion video"}


def peek(data: bytes) -> Header:
    images = _images(data)
    channels, pixels = len(images[0].mode.partition(";")[0]), sum(image.size[0] * image.size[1] for image in images)
    return Header(pixels=pixels, channels=channels, bits=images[0].info["bit_depth"])


def read(data: bytes, path: Path) -> Picture:
    images = _images(data)
    info = images[0].info
    if any(image.premultiplied_alpha or image.info["bit_depth"] != info["bit_depth"] for image in images):
        raise InputError("a HEIC with premultiplied alpha, or with pictures of several depths, is not supported")
    color = info.get("nclx_profile", {})
    cicp = color.get("color_primaries", 2), color.get("transfer_characteristics", 2)
    # The decoder turns the pixels upright, and the encoder states the turn that EXIF names.
    turn = orientation_of(*read_exif((info["exif"] or b"").removeprefix(PREFIX)))
    arrays = [to_stored(np.array(image), turn) for image in images]
    layers = ["HDR gain map" if "gainmap" in kind else kind.rpartition(":")[2] for kind in info["aux"]]
    dropped = [*layers, *unkept(data), *["depth map"] * bool(info["depth_images"])]
    lossy, native = color.get("matrix_coefficients") != 0, [image.info for image in images]
    return pillow.picture_of(data, path, arrays, info | {"cicp": cicp}, lossy=lossy, native=native, dropped=dropped)


def unkept(data: bytes) -> list[str]:
    """The parts of a HEIC or an AVIF that no encoder here writes. The zeros tell a name from chance bytes."""
    return [part for name, part in UNKEPT.items() if b"\0\0" + name in data or name + b"\0\0\0" in data]


def obstacle(picture: Picture, name: str) -> None:
    _library()  # so that its absence is told before any work


def write(picture: Picture, file: BinaryIO, name: str) -> None:
    first, metadata, library = picture.frames[0], picture.metadata, _library()
    primaries, transfer = metadata.cicp or ((2, 2) if metadata.icc else (1, 13))
    blocks = {"exif": metadata.exif and PREFIX + metadata.exif, "icc_profile": metadata.icc, "xmp": metadata.xmp}
    options = {key: block or None for key, block in blocks.items()} | {"full_range_flag": 1, "nclx_profile": None}
    options |= {"color_primaries": primaries, "transfer_characteristics": transfer}

    def encode(arrays: list[np.ndarray], level: int) -> bytes:
        container, encoded = library.HeifFile(), io.BytesIO()
        for array, info in zip(arrays, picture.native or [{}], strict=True):
            samples, bits = first.at_most_12_bits(array)
            mode = ["L", "LA", "RGB", "RGBA"][array.shape[2] - 1] + f";{bits}" * (bits > 8)
            container.add_frombytes(mode, array.shape[1::-1], samples.tobytes()).info = info | {"bit_depth": bits}
        exact, chroma = level == 100, container.info.get("chroma")
        coding = {"quality": -1, "chroma": 444} if exact else {"quality": level, "chroma": chroma}
        matrix = 0 if exact and first.color == "rgb" else 9 if primaries == 9 else 6
        # Phones decode large pictures only as a grid, and the decoder takes at most 1,000 tiles.
        tile = TILE * (1 + max(arrays[0].shape) // (24 * TILE)) if max(arrays[0].shape) > 2 * TILE else 0
        coding |= {"matrix_coefficients": matrix, "tile_size": tile, "enc_params": {"preset": "superfast"}}
        container.save(encoded, primary_index=0, **options, **coding)
        return encoded.getvalue()

    file.write(fitted(encode, picture, BEST_QUALITY, lossless=bool(picture.native) and not first.rate))


def _images(data: bytes) -> list[Any]:
    images = _library().open_heif(data, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    return sorted(images, key=lambda image: not image.info["primary"])


def _library() -> Any:
    try:
        import pillow_heif
    except ImportError as error:
        raise InputError("HEIC needs an extra: pip install 'ffdenoise[heic]'") from error
    return pillow_heif
