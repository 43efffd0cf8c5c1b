"""Folders of clean images, or of clean and noisy pairs, as training and evaluation read them."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ffdenoise.errors import InputError
from ffdenoise.images import find_images, read_image, read_picture, to_gray, to_rgb, to_unit

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Example:
    clean: Path
    noisy: Path | None = None


def list_examples(clean: Path, noisy: Path | None = None) -> list[Example]:
    """The images under `clean`, each with the file of the same relative name under `noisy`, whatever its suffix."""
    if noisy is None:
        return [Example(path) for path in _images(clean)]
    clean_files, noisy_files = _by_name(clean), _by_name(noisy)
    for files, partners, folder in ((clean_files, noisy_files, noisy), (noisy_files, clean_files, clean)):
        if alone := [path for name, path in files.items() if name not in partners]:
            more = f" (nor have {len(alone) - 1} more)" if len(alone) > 1 else ""
            raise InputError(f"{alone[0]} has no partner in {folder}{more}")
    return [Example(path, noisy_files[name]) for name, path in clean_files.items()]


def load_example(example: Example, *, channels: int | None) -> np.ndarray:
    """The first page of `load_pages`."""
    return load_pages(example, channels=channels)[0]


def load_pages(example: Example, *, channels: int | None) -> list[np.ndarray]:
    """Each page as HxWxC, 8- or 16-bit or float32 on 0..1. A pair has its clean channels, then its noisy ones."""
    cleans = [_converted(page, example.clean, channels) for page in _read_pages(example.clean)]
    if example.noisy is None:
        return cleans
    pages, pairs = _read_pages(example.noisy), []
    if len(pages) != len(cleans):
        raise InputError(f"{example.noisy} has {len(pages)} pages, but its partner {example.clean} has {len(cleans)}")
    for clean, page in zip(cleans, pages, strict=True):
        noisy = _converted(page, example.noisy, clean.shape[2])
        if noisy.shape != clean.shape:
            sizes = ["{1}x{0}".format(*image.shape) for image in (noisy, clean)]
            raise InputError(f"{example.noisy} is {sizes[0]}, but its partner {example.clean} is {sizes[1]}")
        pairs.append(np.dstack([clean, noisy] if clean.dtype == noisy.dtype else [to_unit(clean), to_unit(noisy)]))
    return pairs


def load_image(path: Path, *, channels: int | None) -> np.ndarray:
    """An image whose white is known, with 1 or 3 `channels` (None: as stored)."""
    return _converted(read_image(path), path, channels)


def _read_pages(path: Path) -> list[np.ndarray]:
    frames = read_picture(path).frames
    if len(frames) == 1 and frames[0].color == "cmyk":
        return [read_image(path)]
    return [np.ascontiguousarray(frame.as_displayed(full_range=True).pixels) for frame in frames]


def _converted(image: np.ndarray, path: Path, channels: int | None) -> np.ndarray:
    if image.shape[2] not in (1, 3):
        raise InputError(f"{path} has {image.shape[2]} bands, so it is neither gray nor RGB")
    if image.dtype not in (np.uint8, np.uint16):
        if image.dtype.kind != "f" or not (image.min() >= -1 and image.max() <= 2):
            raise InputError(f"{path} is not 8-bit, 16-bit unsigned or float on 0..1, so its white is unknown")
        image = image.astype(np.float32)
    return image if channels is None else to_gray(image) if channels == 1 else to_rgb(image)


def _images(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    images, others = find_images(folder)
    for path in others:
        log.warning("skipped: %s is not an image", path)
    return images


def _by_name(folder: Path) -> dict[Path, Path]:
    files: dict[Path, Path] = {}
    for path in _images(folder):
        twin = files.setdefault(path.relative_to(folder).with_suffix(""), path)
        if twin != path:
            raise InputError(f"{twin} and {path} would have the same partner")
    return files
