"""Preparing BSD400 and one step of the reference's recipe, beside our own rewrite of how the IPOL scripts do them."""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import cv2
import h5py
import numpy as np
import torch

from benchmarks.timing import ROOT, print_table, race, run_process
from ffdenoise.data.prepare import SCALES, img_to_patches
from ffdenoise.data.sampling import data_augmentation
from ffdenoise.engines.devices import torch_device
from ffdenoise.evaluation.protocol import batch_psnr
from ffdenoise.networks import FFDNet
from ffdenoise.training.engine import Engine
from ffdenoise.training.feed import Feed
from ffdenoise.training.processes import Processes
from ffdenoise.training.recipe import Recipe


def prepare_plainly(images: Path, path: Path) -> None:
    """Every patch as its own float32 dataset."""
    rng, count = np.random.default_rng(0), 0
    with h5py.File(path, "w") as file:
        for source in sorted(images.glob("*.png")):
            image = np.asarray(cv2.imread(str(source), cv2.IMREAD_GRAYSCALE))
            for scale in SCALES:
                scaled = cv2.resize(image, (0, 0), fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
                for patch in np.moveaxis(img_to_patches(scaled[None].astype(np.float32) / 255, 70, 10), 3, 0):
                    file[str(count)], count = data_augmentation(patch, int(rng.integers(8))), count + 1


def compare_preparing(images: Path, folder: Path) -> None:
    words = ["--gray", "--p", 70, "--s", 10, "--trainset_dir", images, "--valset_dir", images.parent / "Set12"]
    ours = min(run_process([ROOT / "prepare_patches.py", *words, "--overwrite"], folder)[0] for _ in range(3))
    started = time.perf_counter()
    prepare_plainly(images, folder / "plain.h5")
    plain = time.perf_counter() - started
    large, small = ((folder / name).stat().st_size / 1e6 for name in ("plain.h5", "train_gray.h5"))
    rows = [
        ["Seconds", f"{plain:.1f}", f"{ours:.2f}", f"{plain / ours:.1f}x (20x)"],
        ["Megabytes", f"{large:.0f}", f"{small:.1f}", f"{large / small:.0f}x (50x)"],
    ]
    print_table(["Preparing", "A dataset a patch", "prepare_patches.py", "Gain (target)"], rows)


def compare_steps(folder: Path, rounds: int) -> None:
    """Ours includes its input, and a tenth of an orthogonalisation. The plain step is given its batch for free."""
    recipe, device = replace(Recipe(), gray=True, data_dir=str(folder)), torch_device(None)
    network, repeats = FFDNet(1).to(device), 50 if device.type == "cuda" else 1
    optimizer = torch.optim.Adam(network.parameters())
    with Feed(recipe, Processes(device)) as feed:
        engine, batches = Engine(FFDNet(1), recipe, Processes(device)), feed.stream(0)
        clean = next(batches).clean.cpu().contiguous()

        def plain() -> None:
            for _ in range(repeats):
                sigma = torch.rand(len(clean)) * 75 / 255
                noise = torch.randn(clean.shape) * sigma.view(-1, 1, 1, 1)
                noisy, noise, sigma = ((clean + noise).to(device), noise.to(device), sigma.to(device))
                optimizer.zero_grad()
                ((network.train()(noisy, sigma) - noise).square().sum() / (2 * len(clean))).backward()
                optimizer.step()
                # The script logs each step's PSNR from a second forward pass, with gradients.
                batch_psnr((noisy - network.eval()(noisy, sigma)).clamp(0, 1), clean)

        def ours() -> None:
            for _ in range(repeats):
                engine.step(next(batches), recipe.lr)
            engine.take_means()

        times = race({"plain": plain, "ours": ours, "svd": engine.orthogonalize}, rounds=rounds)
    slow, fast = times["plain"] / repeats, times["ours"] / repeats + times["svd"] / recipe.orthog_every
    gain = f"{slow / fast:.1f}x ({5 if device.type == 'cuda' else 1.7}x)"
    header = [f"One step on {device.type}", "IPOL's way", "train.py", "Gain (target)"]
    print_table(header, [["Seconds", f"{slow:.3g}", f"{fast:.3g}", gain]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="BSD400, with Set12 beside it")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        compare_preparing(arguments.images.resolve(), Path(folder))
        compare_steps(Path(folder), arguments.rounds)


if __name__ == "__main__":
    main()
