"""Noisy training batches, one for each step."""

import itertools
import os
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ffdenoise.data.database import Database, database_paths
from ffdenoise.data.sampling import PatchSampler
from ffdenoise.errors import InputError
from ffdenoise.noise import batches
from ffdenoise.noise.batches import Batch
from ffdenoise.noise.synthesis.draws import Draws
from ffdenoise.noise.synthesis.mix import profiled_noise
from ffdenoise.noise.synthesis.truth import ProfiledBatch, with_profile
from ffdenoise.training.pairs import WindowedPairs
from ffdenoise.training.prefetch import prefetched, spare_cores
from ffdenoise.training.processes import Processes
from ffdenoise.training.recipe import Recipe

PairMaker = Callable[[np.ndarray, int, np.random.Generator], tuple[np.ndarray, np.ndarray]]
PROFILED_SIDE = 96
"""The estimator learns to compare the parts of a picture, so its patches are larger than a database's."""
GAUSSIAN = {"uniform": batches.uniform_noise, "mixed": batches.mixed_noise, "estimation": batches.estimation_noise}


def pair_maker(noise: str, size: int) -> tuple[PairMaker, int]:
    """A noise model that works on arrays, and the side of the clean crop it wants for a pair of `size`."""
    from ffdenoise.noise import practical, realistic

    if noise == "practical":
        return practical.practical_pair, practical.source_side(size)
    return realistic.realistic_pair, size + realistic.MARGIN


class ProfiledSource:
    """Patches with their noise profiles: from the synthetic mix, or the database's own pairs.

    The mix takes thousands of small operations, so it is made for several steps at once.
    """

    def __init__(
        self, database: Database, recipe: Recipe, processes: Processes, *, count: int, size: int | None
    ) -> None:
        self._processes, self._seed = processes, recipe.seed + database.paired
        self.size = min(size or PROFILED_SIDE, int(np.median(database.sizes.min(axis=1)))) // 16 * 16
        if not self.size or count < processes.count:
            raise InputError("a noise profile needs images of 16x16 or more, and a patch a step for each process")
        self._count, self._steps = count // processes.count, 16 if processes.device.type == "cuda" else 4
        self.sampler = PatchSampler(database, patch_size=self.size, seed=self._seed, device=processes.device)

    def _round(self, number: int) -> ProfiledBatch:
        rank, ranks = self._processes.rank, self._processes.count
        patches = self.sampler.batch(number, self._steps * self._count * ranks, share=slice(rank, None, ranks))
        rng = np.random.default_rng([self._seed, number, rank, 1])
        generator = torch.Generator(patches.device).manual_seed(int(rng.integers(2**63)))
        if not self.sampler.database.paired:
            return profiled_noise(patches, rng, generator)
        clean, noisy = patches.contiguous().chunk(2, dim=1)
        return with_profile(noisy, clean, Draws(clean, generator), shifts=True)

    def stream(self, start: int, workers: int) -> Generator[ProfiledBatch, None, None]:
        for number in itertools.count(start // self._steps):
            made = self._round(number)
            for turn in range(max(0, start - number * self._steps), self._steps):
                yield ProfiledBatch(*(part[turn :: self._steps].contiguous() for part in made))


class Source:
    """`count` patches a step from one database under one noise model, of which this process makes its share."""

    def __init__(
        self, database: Database, recipe: Recipe, processes: Processes, *, noise: str, count: int, size: int | None
    ) -> None:
        self._recipe, self._processes, self._noise, self._count = recipe, processes, noise, count
        self._seed = recipe.seed + (noise != recipe.noise or database.paired)
        self.size, side, self._make_pair = size or database.patch_size, size, None
        if recipe.scales and (database.paired or noise != "uniform" or self.size < max(recipe.scales)):
            raise InputError("super-resolution trains on clean patches, no smaller than the scale, with uniform noise")
        if not database.paired and noise not in GAUSSIAN:
            self._make_pair, side = pair_maker(noise, self.size)
            side = max(self.size, min(side, int(np.median(database.sizes.min(axis=1)))))
        device = torch.device("cpu") if self._make_pair else processes.device
        self.sampler = PatchSampler(database, patch_size=side, seed=self._seed, device=device)
        if side is None and len(self.sampler) < count:
            raise InputError(f"{database.path} holds {len(self.sampler)} patches, fewer than one batch of {count}")
        if count < processes.count:
            raise InputError(f"{count} patches a step cannot be shared by {processes.count} processes")

    def __getitem__(self, step: int) -> Batch:
        share = slice(self._processes.rank, None, self._processes.count)
        patches = self.sampler.batch(step, self._count, share=share)
        rng = np.random.default_rng([self._seed, step, self._processes.rank, 1])
        if self.sampler.database.paired:
            clean, noisy = patches.chunk(2, dim=1)
            return batches.paired_batch(noisy, clean)
        if self._make_pair:
            pairs = [self._make_pair(patch, self.size, rng) for patch in patches.permute(0, 2, 3, 1).numpy()]
            return batches.paired_batch(*(_to_batch(images) for images in zip(*pairs, strict=True)))
        generator = torch.Generator(patches.device).manual_seed(int(rng.integers(2**63)))
        if scales := self._recipe.scales:
            return batches.reduced_noise(patches, self._recipe.noise_range, generator, scale=scales[step % len(scales)])
        return GAUSSIAN[self._noise](patches, self._recipe.noise_range, generator)

    def stream(self, start: int, workers: int) -> Generator[Batch, None, None]:
        """Noise that is made on the host is made by `workers` other processes, or with none by this one."""
        if self._make_pair and workers:
            made = prefetched(self.__getitem__, start, workers)
        else:
            made = (self[step] for step in itertools.count(start))
        with closing(made):
            for batch in made:
                yield Batch(*(_to_device(part, self._processes.device) for part in batch))


def _to_device(part: Tensor, device: torch.device) -> Tensor:
    if device.type != "cuda" or part.is_cuda:
        return part.to(device)
    # From pinned memory the copy does not wait for the GPU. `pin_memory()` would fail on an expanded tensor.
    return torch.empty_like(part, pin_memory=True).copy_(part).to(device, non_blocking=True)


def _to_batch(images: tuple[np.ndarray, ...]) -> Tensor:
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2)


class Feed(ExitStack):
    """The recipe's databases and noise models, joined. Leaving it ends the workers and closes the databases."""

    def __init__(self, recipe: Recipe, processes: Processes) -> None:
        super().__init__()
        self._device = processes.device
        self.training, self.validation = (
            self._open(path, recipe) for path in database_paths(recipe.data_dir, gray=recipe.gray)
        )
        real = round(recipe.real_share * recipe.batch_size)

        def source(database: Database, noise: str, count: int, size: int | None) -> Source | ProfiledSource:
            if recipe.noise == "profiled":
                return ProfiledSource(database, recipe, processes, count=count, size=size)
            if database.paired and not database.is_8_bit:
                database = self.enter_context(WindowedPairs(database.path))
            return Source(database, recipe, processes, noise=noise, count=count, size=size)

        main = source(self.training, recipe.noise, recipe.batch_size - real, recipe.patch_size)
        self._sources = [main]
        self.steps_per_pass = max(1, len(main.sampler) // recipe.batch_size)
        self.data = list(self.training.sources)
        if real:
            database = self.training
            if recipe.pairs_dir:
                database = self._open(database_paths(recipe.pairs_dir, gray=recipe.gray)[0], recipe)
                if not database.paired:
                    raise InputError(f"{database.path} holds no pairs: build it with --trainset_noisy_dir")
                self.data += database.sources
            self._sources.append(source(database, "realistic", real, main.size))
            if self._sources[1].size != main.size:
                raise InputError(f"the pairs in {database.path} are too small for patches of {main.size}")

    def _open(self, path: os.PathLike[str], recipe: Recipe) -> Database:
        database = self.enter_context(Database(path))
        if database.channels != (1 if recipe.gray else 3):
            raise InputError(f"{path} holds {database.channels}-channel images, which its name does not say")
        return database

    def stream(self, start: int, *, workers: int | None = None) -> Iterator[Any]:
        """By default, noise that is made on the host gets the spare cores, which it needs to keep a GPU busy."""
        if workers is None:
            workers = 0 if self._device.type == "cpu" else spare_cores()
        streams = [self.enter_context(closing(source.stream(start, workers))) for source in self._sources]
        for parts in zip(*streams, strict=True):
            yield type(parts[0])(*map(torch.cat, zip(*parts, strict=True))) if len(parts) > 1 else parts[0]
