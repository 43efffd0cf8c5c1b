"""The HDF5 database of images and patch positions. `docs/training.md` describes the format."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ffdenoise.errors import InputError, first_line

FORMAT_VERSION = 1


def database_paths(folder: str | os.PathLike[str], *, gray: bool) -> tuple[Path, Path]:
    """The training and the validation file, under the reference's names."""
    mode = "gray" if gray else "rgb"
    return Path(folder, f"train_{mode}.h5"), Path(folder, f"val_{mode}.h5")


@dataclass(frozen=True, kw_only=True)
class PatchGrid:
    """Which patches of the stored images make an epoch."""

    patch_size: int
    stride: int
    max_number_patches: int
    aug_times: int

    def positions(self, sizes: np.ndarray) -> np.ndarray:
        """Rows of (image, top, left). A cap keeps a seeded, even share of the grid, so that no file is favoured."""
        rows, columns = np.maximum((sizes.T - self.patch_size) // self.stride + 1, 0)
        ends = np.cumsum(rows * columns)
        total, cap = int(ends[-1]), self.max_number_patches // self.aug_times
        kept = np.arange(total) if total <= cap else np.sort(np.random.default_rng(0).choice(total, cap, replace=False))
        image = np.searchsorted(ends, kept, side="right")
        row, column = np.divmod(kept - (ends - rows * columns)[image], columns[image])
        return np.stack([image, row * self.stride, column * self.stride], axis=1).astype(np.int32)


class _Output(io.FileIO):
    """Keeps a failed write from HDF5, which could then no longer close the file and would crash the process."""

    _error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = content = memoryview(data)
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._error = error
        return len(content)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._error = error
            return 0

    def check(self) -> None:
        if self._error:
            raise OSError(self._error.errno, self._error.strerror, str(Path(str(self.name)).parent))

    def __exit__(self, *exception: object) -> None:
        self.close()
        self.check()


def write_database(
    path: Path, images: Iterable[np.ndarray], *, sources: list[str], paired: bool, grid: PatchGrid | None = None
) -> int:
    """Store HxWxC images one at a time, and return the number of samples: patches with a `grid`, else images."""
    with _Output(path, "w+") as output, h5py.File(output, "w") as file:
        group, sizes = file.create_group("images"), []
        for number, image in enumerate(images):
            group[str(number)] = image
            output.check()
            sizes.append(image.shape[:2])
        file.attrs.update(format_version=FORMAT_VERSION, paired=paired, sources=sources)
        if grid is None or not sizes:
            return len(sizes)
        patches = grid.positions(np.array(sizes))
        file.create_dataset("patches", data=patches, compression="gzip", compression_opts=1, shuffle=True)
        file.attrs.update(patch_size=grid.patch_size, stride=grid.stride, aug_times=grid.aug_times)
        return len(patches) * grid.aug_times


class Database:
    """An open database: ours, or one from the IPOL script, where each patch is its own CxHxW float32 array.

    Pixels stay on disk until asked for. In a paired database an image holds its clean channels, then its noisy ones.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        if not self.path.is_file():
            raise InputError(f"{path} does not exist: build it with prepare_patches.py (and --gray for gray)")
        try:
            self._file = h5py.File(path, "r")
        except OSError as error:
            raise InputError(f"{path} is not a readable HDF5 database: {error}") from error
        try:
            with self._reading():
                self._read_header()
        except InputError:
            self._file.close()
            raise

    def _damaged(self, cause: str) -> InputError:
        return InputError(f"{self.path} is damaged ({cause}): build it again with prepare_patches.py --overwrite")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """HDF5 finds damage only when it reaches it, and reports it with any of these types."""
        try:
            yield
        except InputError:
            raise
        except (OSError, KeyError, RuntimeError, ValueError, TypeError, IndexError, AttributeError) as error:
            raise self._damaged(first_line(error)) from error

    def _read_header(self) -> None:
        path, attributes = self.path, self._file.attrs
        self._ipol = "format_version" not in attributes
        if attributes.get("format_version", 0) > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer ffdenoise (format {attributes['format_version']})")
        self._group = self._file if self._ipol else self._file["images"]
        self._names = list(self._group) if self._ipol else [str(number) for number in range(len(self._group))]
        if not self._names:
            raise InputError(f"{path} holds 0 images")
        first = self._group[self._names[0]]
        if not isinstance(first, h5py.Dataset) or first.ndim != 3:
            raise InputError(f"{path} was not written by prepare_patches.py")
        self.paired = bool(attributes.get("paired", False))
        self.sources = [str(source) for source in attributes.get("sources", [])]
        self.aug_times = int(attributes.get("aug_times", 1))
        self.patch_size = int(attributes.get("patch_size", first.shape[1]))
        self.channels = first.shape[0] if self._ipol else first.shape[2] // (1 + self.paired)
        if min(self.aug_times, self.patch_size) < 1:
            raise self._damaged("its patch size or count of augmentations is below 1")

    def __reduce__(self) -> tuple[type["Database"], tuple[Path]]:
        """An open file cannot be pickled, so another process opens the path."""
        return Database, (self.path,)

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.read, range(len(self)))

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def read(self, image: int, rows: slice = slice(None), columns: slice = slice(None)) -> np.ndarray:
        """Part of an image, HxWxC, in its stored type."""
        with self._reading():
            stored = self._stored(image)
            return stored[:, rows, columns].transpose(1, 2, 0) if self._ipol else stored[rows, columns]

    def _stored(self, image: int) -> h5py.Dataset:
        stored = self._group[self._names[image]]
        bands = stored.shape[0 if self._ipol else 2]
        if stored.ndim != 3 or bands != self.channels * (1 + self.paired) or stored.dtype.kind not in "uf":
            raise self._damaged(f"image {self._names[image]} has the shape {stored.shape} and type {stored.dtype}")
        return stored

    @cached_property
    def sizes(self) -> np.ndarray:
        """(height, width) of each image of a training database."""
        if self._ipol:
            return np.full((len(self), 2), self.patch_size)
        with self._reading():
            return np.array([self._stored(image).shape[:2] for image in range(len(self))])

    @cached_property
    def patches(self) -> np.ndarray:
        """(image, top, left) of each indexed patch of a training database."""
        if self._ipol:
            return np.pad(np.arange(len(self))[:, None], ((0, 0), (0, 2)))
        with self._reading():
            patches = self._file["patches"][:]
            if (patches < 0).any() or (patches[:, 1:] > (self.sizes - self.patch_size)[patches[:, 0]]).any():
                raise self._damaged("a patch lies outside its image")
        return patches

    @cached_property
    def is_8_bit(self) -> bool:
        with self._reading():
            return not self._ipol and all(self._group[name].dtype == np.uint8 for name in self._names)
