"""Cutting augmented patches out of a database."""

import os
from collections.abc import Callable, Iterable
from functools import cache, lru_cache, partial

import numpy as np
import torch
from torch import Tensor

from ffdenoise.data.database import Database, database_paths
from ffdenoise.errors import InputError
from ffdenoise.images.pixels import to_unit

AUGMENTATIONS = 8
RESIDENT_BYTES = 2**31
"""Pixels up to this size are kept in the CPU's memory; a larger database is read patch by patch."""


def data_augmentation(image: np.ndarray, mode: int) -> np.ndarray:
    """One of eight symmetries of the last two axes: `mode // 2` quarter turns, then an up-down flip if it is odd."""
    turned = np.rot90(image, mode // 2, axes=(-2, -1))
    return np.flip(turned, -2) if mode % 2 else turned


@cache
def _source_coordinates(size: int, device: torch.device) -> Tensor:
    """(mode, row or column, y, x): where in the plain patch each pixel of an augmented one comes from."""
    grid = np.indices((size, size))
    return torch.from_numpy(np.stack([data_augmentation(grid, mode) for mode in range(AUGMENTATIONS)])).to(device)


@lru_cache(maxsize=2)
def _epoch_order(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)


def _upload(array: np.ndarray, device: torch.device) -> Tensor:
    """Only CUDA is sure to have read the array by the time a non-blocking copy returns."""
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")


class PixelStore:
    """Images laid end to end on a device, so that one gather crops, turns and flips a whole batch."""

    def __init__(self, images: Iterable[np.ndarray], sizes: np.ndarray, database: Database, device: torch.device):
        self._widths, areas = sizes[:, 1], sizes.prod(axis=1)
        self._starts = np.cumsum(areas) - areas
        bands = database.channels * (1 + database.paired)
        pixels = np.empty((areas.sum(), bands), np.uint8 if database.is_8_bit else np.float32)
        for image, start, area in zip(images, self._starts, areas, strict=True):
            pixels[start : start + area] = (image if database.is_8_bit else to_unit(image)).reshape(-1, bands)
        self._pixels = _upload(pixels, device)

    def crop(self, positions: np.ndarray, modes: np.ndarray, size: int) -> Tensor:
        image, top, left = positions.T
        widths = self._widths[image]
        plan = np.stack([self._starts[image] + top * widths + left, widths, modes])
        corner, width, mode = _upload(plan, self._pixels.device)
        rows, columns = _source_coordinates(size, self._pixels.device)[mode].unbind(1)
        index = corner[:, None, None] + rows * width[:, None, None] + columns
        patches = self._pixels.index_select(0, index.flatten()).view(*index.shape, -1).permute(0, 3, 1, 2)
        return patches / 255 if patches.dtype == torch.uint8 else patches


class PatchSampler:
    """Batches as a pure function of the seed and the step, so that a resumed run sees what an unbroken one would.

    With a `patch_size`, every batch is fresh random crops. Without, it walks the database's patch index, shuffled anew
    for each pass.
    """

    def __init__(
        self, database: Database, *, patch_size: int | None, seed: int, device: torch.device, preload: bool = True
    ) -> None:
        self.database, self.device, self._seed = database, device, seed
        self.patch_size, self._indexed = patch_size or database.patch_size, patch_size is None
        self._spare = np.maximum(database.sizes - self.patch_size + 1, 0)
        self._cumulative = np.cumsum(database.sizes.prod(axis=1) * self._spare.all(axis=1))
        if self._cumulative[-1] == 0:
            raise InputError(f"0 of the {len(database)} images in {database.path} hold a crop of {self.patch_size}")
        pixel_bytes = database.channels * (1 + database.paired) * (1 if database.is_8_bit else 4)
        room = torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else RESIDENT_BYTES
        self.resident = preload and database.sizes.prod(axis=1).sum() * pixel_bytes <= room
        if self.resident:
            self._store = PixelStore(database, database.sizes, database, device)

    def __reduce__(self) -> tuple[Callable[[], "PatchSampler"], tuple[()]]:
        """Other processes read patches from the file, whose cache they share, so that none holds all the pixels."""
        size = None if self._indexed else self.patch_size
        return partial(
            PatchSampler, self.database, patch_size=size, seed=self._seed, device=self.device, preload=False
        ), ()

    def __len__(self) -> int:
        """The number of indexed patches in one pass."""
        return len(self.database.patches) * self.database.aug_times

    def batch(self, step: int, size: int, *, share: slice = slice(None)) -> Tensor:
        """The `share` of the NCHW batch of this step, on 0..1."""
        rng = np.random.default_rng([self._seed, step, size])
        if self._indexed:
            epoch, number = divmod(step, len(self) // size)
            order = _epoch_order(len(self), self._seed, epoch)[number * size : (number + 1) * size]
            positions = self.database.patches[order // self.database.aug_times]
        else:
            images = np.searchsorted(self._cumulative, rng.integers(self._cumulative[-1], size=size), side="right")
            positions = np.column_stack([images, rng.integers(self._spare[images])])
        positions, modes, side = positions[share], rng.integers(AUGMENTATIONS, size=size)[share], self.patch_size
        if self.resident:
            return self._store.crop(positions, modes, side)
        crops = (self.database.read(i, slice(top, top + side), slice(left, left + side)) for i, top, left in positions)
        store = PixelStore(crops, np.full((len(modes), 2), side), self.database, self.device)
        return store.crop(np.pad(np.arange(len(modes))[:, None], ((0, 0), (0, 2))), modes, side)


class Dataset(torch.utils.data.Dataset[Tensor]):
    """A database as CxHxW float tensors on 0..1, for a loop of your own: augmented patches, or whole validation images.

    The augmentation, and the order with `shuffle`, come from torch's global generator.
    """

    def __init__(
        self,
        train: bool = True,
        gray_mode: bool = False,
        shuffle: bool = False,
        *,
        folder: str | os.PathLike[str] = ".",
    ) -> None:
        self._path, self._train = database_paths(folder, gray=gray_mode)[not train], train
        with Database(self._path) as database:
            count = len(database.patches) * database.aug_times if train else len(database)
        self._order = torch.randperm(count) if shuffle else torch.arange(count)

    def __len__(self) -> int:
        return len(self._order)

    def __getitem__(self, index: int) -> Tensor:
        database, number = _open_in_process(self._path, self._path.stat().st_mtime_ns), int(self._order[index])
        if not self._train:
            return torch.from_numpy(to_unit(database.read(number)).transpose(2, 0, 1).copy())
        (image, top, left), size = database.patches[number // database.aug_times], database.patch_size
        patch = to_unit(database.read(image, slice(top, top + size), slice(left, left + size))).transpose(2, 0, 1)
        return torch.from_numpy(data_augmentation(patch, int(torch.randint(AUGMENTATIONS, ()))).copy())


@lru_cache(maxsize=4)
def _open_in_process(path: os.PathLike[str], modified: int) -> Database:
    """An open file cannot be pickled for a DataLoader's workers, so each opens the path, once."""
    return Database(path)
