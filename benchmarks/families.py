"""Each family's size, arithmetic and time beside eager torch; and the scores of `ridnet`, `scunet` and `lfdsr`."""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import ffdenoise
from benchmarks.sets import find_set, load_set
from benchmarks.timing import noisy_photo, print_table, race
from ffdenoise.checkpoints.store import describe, write_torch_file
from ffdenoise.engines.loading import load_backend
from ffdenoise.evaluation.options import EvaluateOptions
from ffdenoise.evaluation.protocol import psnr
from ffdenoise.evaluation.scoring import evaluate, find_examples
from ffdenoise.images import to_unit
from ffdenoise.inference.tiling import tiles_for
from ffdenoise.networks import LFDSR, FFDNet, RIDNet, SCUNet
from ffdenoise.networks.ridnet import RELEASE


def speed_row(name: str, model: str, image: np.ndarray) -> list[str]:
    module, batch = ffdenoise.load_model(model), torch.tensor(to_unit(image).transpose(2, 0, 1).copy())[None]
    network = module.network
    eager = partial(module, sigma=0.1) if network.conditioned else module
    ours = partial(ffdenoise.upscale if network.scale > 1 else ffdenoise.denoise, image, model=model, device="cpu")
    with torch.no_grad():
        # The counter does not see inside the CPU's fused attention.
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            eager(batch[..., :64, :64])
        told = partial(ours, sigma=25) if network.conditioned else ours
        times = race({"eager": partial(eager, batch), "ours": told}, rounds=2)
    count, operations = sum(parameter.numel() for parameter in module.parameters()), counter.get_total_flops() / 2 * 16
    cells = [f"{1000 * seconds:.0f}" for seconds in times.values()]
    return [name, f"{count:,}", f"{operations / 1e9:.1f}", *cells, f"{times['eager'] / times['ours']:.1f}x"]


def speed_rows(folder: Path) -> Iterator[list[str]]:
    image = noisy_photo(320, 384, 3)
    papers = {"FFDNet": FFDNet(3), "RIDNet": RIDNet(3, **RELEASE), "SCUNet": SCUNet(3), "LFDSR, x2": LFDSR(3)}
    for name, network in papers.items():
        write_torch_file(path := folder / f"{name}.pth", {**describe(network, {}), "state_dict": network.state_dict()})
        yield speed_row(name, str(path), image)
    for name in ("fast-color", "real", "ridnet", "scunet", "lfdsr"):
        yield speed_row(f"`{name}`", name, image)


def scores(roots: Sequence[Path], name: str, options: EvaluateOptions) -> list[str]:
    folder = find_set(roots, name)
    return [f"{row.psnr:.2f} / {row.ssim:.3f}" for row in evaluate(folder, find_examples(folder), options)]


def tiling_row(model: str, pairs: list[np.ndarray]) -> list[str]:
    """On mosaics of four real pairs, whose quarters differ in content and noise: PSNR in tiles less PSNR whole."""
    backend, module, changes = load_backend(model, channels=3, device="cpu"), ffdenoise.load_model(model), []
    for first in range(0, len(pairs) - 3, 4):
        mosaic = np.vstack([np.hstack(pairs[row : row + 2]) for row in (first, first + 2)])
        clean, noisy = np.split(to_unit(mosaic), 2, axis=2)
        with torch.no_grad():
            whole = module(torch.tensor(noisy).permute(2, 0, 1)[None])[0].permute(1, 2, 0).numpy()
        tiled = ffdenoise.denoise(noisy, model=model, data_range=1, device="cpu")
        seams = np.zeros(clean.shape[:2], bool)
        before = 0 if backend.signature.blends else 32
        for tile in tiles_for(backend, (1, *noisy.shape), np.arange(1)):
            for lines, start in ((seams, tile.rows.start), (seams.T, tile.columns.start)):
                lines[start - before : start - before + 64] |= start > 0
        parts = (seams | True, seams, ~seams)
        changes.append([psnr(tiled[part], clean[part]) - psnr(whole[part], clean[part]) for part in parts])
    return [f"`{model}`", *(f"{change:+.3f}" for change in np.min(changes, axis=0))]


def print_scores(roots: Sequence[Path]) -> None:
    sets = ("CBSD68", "CC15", "SIDD40")
    rows = (
        [f"`{model}`", *(scores(roots, name, EvaluateOptions(model=model, sigma=(25,)))[0] for name in sets)]
        for model in ("ridnet", "scunet")
    )
    print_table(["PSNR / SSIM", "CBSD68, sigma 25", *sets[1:]], rows)
    rows = (tiling_row(model, load_set(roots, "CC15")) for model in ("ridnet", "scunet"))
    print_table(["Tiled less whole, dB", "All pixels", "The 64 pixels at a seam", "Elsewhere"], rows)
    rows = (
        [
            f"{name}, x{scale}",
            *scores(roots, name, EvaluateOptions(scale=scale)),
            *scores(roots, name, EvaluateOptions(scale=scale, model="ffdnet", sigma=(5,))),
        ]
        for scale in (2, 4)
        for name in ("Set14", "BSD100")
    )
    print_table(["PSNR / SSIM", "`lfdsr`, clean", "`lfdsr`, sigma 5", "`ffdnet` and bicubic, sigma 5"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("roots", nargs="*", type=Path, help="the folders of the standard sets: score instead of timing")
    if roots := parser.parse_args().roots:
        print_scores(roots)
        return
    with tempfile.TemporaryDirectory() as folder:
        header = ["Colour", "Parameters", "G multiply-adds, 256x256", "Eager torch, ms", "ffdenoise, ms", "Gain"]
        print_table(header, speed_rows(Path(folder)))


if __name__ == "__main__":
    main()
