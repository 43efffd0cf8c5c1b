"""Building the training and validation databases from folders of images."""

import logging
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ffdenoise.data.database import PatchGrid, database_paths, write_database
from ffdenoise.data.folders import Example, list_examples, load_pages
from ffdenoise.data.options import PrepareOptions
from ffdenoise.errors import InputError
from ffdenoise.files import atomic_write

log = logging.getLogger(__name__)

SCALES = (1, 0.9, 0.8, 0.7)
Folders = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
HOW_TO_FILL = (
    "put clean images there, such as BSD400 or Waterloo for training and Set12 for validation "
    "(`ffdenoise download BSD400 Set12`), or name other folders with --trainset_dir and --valset_dir"
)


@dataclass(frozen=True)
class Prepared:
    train_path: Path
    patches: int
    validation_path: Path
    validation_images: int


def img_to_patches(image: np.ndarray, patch_size: int, stride: int = 1) -> np.ndarray:
    """The patches of a CxHxW image, as a C x size x size x count array: the ones that a database's index points at."""
    windows = np.lib.stride_tricks.sliding_window_view(image, (patch_size, patch_size), axis=(1, 2))
    return windows[:, ::stride, ::stride].transpose(0, 3, 4, 1, 2).reshape(len(image), patch_size, patch_size, -1)


def prepare_data(
    data_path: Folders = PrepareOptions.trainset_dir,
    val_data_path: Folders = PrepareOptions.valset_dir,
    patch_size: int = PrepareOptions.patch_size,
    stride: int = PrepareOptions.stride,
    max_num_patches: int | None = None,
    aug_times: int = PrepareOptions.aug_times,
    gray_mode: bool = PrepareOptions.gray,
    *,
    noisy_path: Folders = (),
    val_noisy_path: Folders = (),
    output_dir: str | os.PathLike[str] = PrepareOptions.output_dir,
    overwrite: bool = PrepareOptions.overwrite,
) -> Prepared:
    """Write the two databases, both or neither. A noisy folder pairs with the clean one in the same position."""
    grid = PatchGrid(
        patch_size=patch_size,
        stride=stride,
        max_number_patches=PrepareOptions.max_number_patches if max_num_patches is None else max_num_patches,
        aug_times=aug_times,
    )
    for name, value in vars(grid).items():
        if value < 1:
            raise InputError(f"{name} must be at least 1, not {value}")
    train_path, validation_path = database_paths(output_dir, gray=gray_mode)
    training, validation = _find(data_path, noisy_path), _find(val_data_path, val_noisy_path)
    for path in (train_path, validation_path):
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists: pass --overwrite to replace it, or another --output_dir")

    def write(path: Path, examples: list[Example], folders: Folders, grid: PatchGrid | None) -> int:
        images = _load_all(examples, gray=gray_mode, patch_size=grid.patch_size if grid else None)
        sources = [ascii(folder.resolve().name)[1:-1] for folder in _as_paths(folders)]
        count = write_database(path, images, sources=sources, paired=examples[0].noisy is not None, grid=grid)
        if count == 0:
            wanted = f"patches of {patch_size}x{patch_size}" if grid else "validation images"
            raise InputError(f"{len(examples)} image files gave 0 {wanted}")
        return count

    with atomic_write(train_path) as train_file, atomic_write(validation_path) as validation_file:
        images = write(validation_file, validation, val_data_path, None)
        return Prepared(train_path, write(train_file, training, data_path, grid), validation_path, images)


def _as_paths(folders: Folders) -> list[Path]:
    return [Path(folders)] if isinstance(folders, str | os.PathLike) else [Path(folder) for folder in folders]


def _find(clean_folders: Folders, noisy_folders: Folders) -> list[Example]:
    clean, noisy = _as_paths(clean_folders), _as_paths(noisy_folders)
    if noisy and len(noisy) != len(clean):
        raise InputError(f"{len(noisy)} noisy folders cannot pair with {len(clean)} clean ones")
    examples: dict[Path, Example] = {}
    for number, folder in enumerate(clean):
        found = list_examples(folder, noisy[number] if noisy else None) if folder.is_dir() else []
        if not found:
            raise InputError(f"no images in {folder}: {HOW_TO_FILL}")
        examples.update((example.clean.resolve(), example) for example in found)
    return list(examples.values())


def _load_all(examples: list[Example], *, gray: bool, patch_size: int | None) -> Iterator[np.ndarray]:
    """Decode and scale on every core, a few files ahead of the writer."""
    load = partial(_load_scales, gray=gray, patch_size=patch_size)
    ahead = 4 * (os.cpu_count() or 1)
    with ThreadPoolExecutor() as pool, tqdm(total=len(examples), unit="image", disable=None, leave=False) as bar:
        for start in range(0, len(examples), ahead):
            for images in pool.map(load, examples[start : start + ahead]):
                yield from images
                bar.update()


def _load_scales(example: Example, *, gray: bool, patch_size: int | None) -> list[np.ndarray]:
    try:
        pages = load_pages(example, channels=1 if gray else 3)
    except InputError as error:
        if example.noisy:
            raise
        log.warning("skipped: %s", error)
        return []
    if patch_size is None:
        return pages
    if small := [page for page in pages if min(page.shape[:2]) < patch_size]:
        height, width = small[0].shape[:2]
        which = f" on {len(small)} of its {len(pages)} pages" if len(pages) > 1 else ""
        log.warning(
            "skipped: %s is %dx%d%s, smaller than a patch of %d", example.clean, width, height, which, patch_size
        )
    pages = [page for page in pages if min(page.shape[:2]) >= patch_size]
    # Resizing would change the noise of a real pair.
    return pages if example.noisy else [image for page in pages for image in _scales(page, patch_size)]


def _scales(image: np.ndarray, patch_size: int) -> list[np.ndarray]:
    import cv2

    height, width, channels = image.shape
    sizes = [(round(width * scale), round(height * scale)) for scale in SCALES[1:]]
    scaled = (cv2.resize(image, size, interpolation=cv2.INTER_CUBIC) for size in sizes if min(size) >= patch_size)
    return [image, *(smaller.reshape(*smaller.shape[:2], channels) for smaller in scaled)]
