"""From array to array: the authors' FFDNet on each runtime and on ours, beside the `fast` model."""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import openvino
import torch

import ffdenoise
from benchmarks.plain_ncnn import load_ffdnet
from benchmarks.sets import authors_file
from benchmarks.timing import noisy_photo, print_table, race
from ffdenoise.checkpoints.store import describe, load_network, write_torch_file
from ffdenoise.engines.export import export_onnx
from ffdenoise.images import from_unit, to_unit
from ffdenoise.networks import Denoiser, FFDNet

EAGER_TARGETS = {("cpu", 1): 2.3, ("cpu", 3): 3, ("cuda", 1): 3, ("cuda", 3): 3}
PEER_TARGETS = {"cpu": ("plain ncnn", 1.1), "cuda": ("compiled half", 1)}
SIGMA = np.full((1, 1, 1, 1), 25 / 255, np.float32)
Runner = Callable[[np.ndarray], np.ndarray]


def shipped(model: object, device: str) -> Runner:
    def run(image: np.ndarray) -> np.ndarray:
        white = 255 if image.dtype == np.uint8 else 1
        return ffdenoise.denoise(image, 25 / 255 * white, model=str(model), data_range=white, device=device)

    return run


def rivals(channels: int, device: str, folder: Path, checkpoint: Path | None) -> dict[str, Runner]:
    """Each takes an HxWxC image, 8-bit or on 0..1, to another. With no `checkpoint` the weights are untrained."""
    torch.manual_seed(0)
    network, path = load_network(checkpoint) if checkpoint else FFDNet(channels).eval(), folder / f"{channels}.pth"
    write_torch_file(path, {**describe(network, {}), "state_dict": network.state_dict()})
    folded = network.folded()

    @torch.inference_mode()
    def run_torch(model: Callable[..., torch.Tensor], dtype: torch.dtype, batch: np.ndarray) -> np.ndarray:
        return model(torch.from_numpy(batch).to(device, dtype), 25 / 255).float().cpu().numpy()

    networks: dict[str, Runner] = {"eager torch": partial(run_torch, Denoiser(network).to(device), torch.float32)}
    if device == "cpu":
        export_onnx(path, graph := path.with_suffix(".onnx"))
        session = onnxruntime.InferenceSession(graph)
        compiled = openvino.Core().compile_model(graph, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        plain = load_ffdnet(folded, folder)
        networks |= {
            "ONNX Runtime": lambda batch: session.run(None, {"image": batch, "sigma": SIGMA})[0],
            "OpenVINO": lambda batch: compiled([batch, SIGMA])[0],
            "plain ncnn": lambda batch: batch - plain(batch, SIGMA),
        }
    else:
        half = Denoiser(folded).to(device, torch.float16, memory_format=torch.channels_last)  # type: ignore[call-overload]
        networks["compiled half"] = partial(run_torch, torch.compile(half, dynamic=False), torch.float16)

    def on_pixels(run: Runner, image: np.ndarray) -> np.ndarray:
        batch = np.ascontiguousarray(to_unit(image).transpose(2, 0, 1))[None]
        return from_unit(run(batch)[0].transpose(1, 2, 0), image.dtype)

    return {**{name: partial(on_pixels, run) for name, run in networks.items()}, "ffdenoise": shipped(path, device)}


def rows(runners: dict[str, Runner], channels: int, arguments: argparse.Namespace) -> Iterator[list[str]]:
    results = [run(noisy_photo(64, 64, channels)).astype(int) for name, run in runners.items() if name != "`fast`"]
    assert all(np.abs(result - results[0]).max() <= 1 for result in results), "the rivals disagree"
    for size in arguments.sizes:
        width, height = map(int, size.split("x"))
        image, large = noisy_photo(height, width, channels), height * width > 2e6 and arguments.device == "cpu"
        calls = {name: partial(run, image) for name, run in runners.items()}
        times = race(calls, rounds=1 if large else arguments.rounds, warm_up=not large)
        ours, peer = times["ffdenoise"], times[PEER_TARGETS[arguments.device][0]]
        gains = (
            times["eager torch"] / ours,
            peer / ours,
            (ours if arguments.device == "cpu" else peer) / times["`fast`"],
        )
        yield [size, *(f"{1000 * seconds:.0f}" for seconds in times.values()), *(f"{gain:.2f}x" for gain in gains)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=["500x500", "1200x850", "3000x2000"], help="even WIDTHxHEIGHT")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--authors", type=Path, default=Path("models"), help="the folder of IPOL's checkpoints")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    arguments = parser.parse_args()
    device = arguments.device
    with tempfile.TemporaryDirectory() as folder:
        for channels, name in ((1, "Gray, ms"), (3, "Colour, ms")):
            runners = rivals(channels, device, Path(folder), authors_file(arguments.authors, "IPOL's", channels))
            runners["`fast`"] = shipped("fast", device)
            runners["`fast`"](noisy_photo(64, 64, channels))
            gains = [f"Over eager ({EAGER_TARGETS[device, channels]}x)", "Over {} ({}x)".format(*PEER_TARGETS[device])]
            print_table([name, *runners, *gains, "`fast` gains (2x)"], rows(runners, channels, arguments))


if __name__ == "__main__":
    main()
