"""From array to array: the authors' FFDNet on each runtime and on ours, beside the `fast` model."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import skimage.data
import torch

import ffdenoise
from benchmarks.sets import authors_file
from benchmarks.timing import noisy_photo, print_table, race
from ffdenoise.checkpoints.store import describe, load_network, write_torch_file
from ffdenoise.engines.export import export_onnx
from ffdenoise.engines.loading import load_backend
from ffdenoise.evaluation.protocol import psnr
from ffdenoise.images import from_unit, to_gray, to_unit
from ffdenoise.networks import Denoiser, FFDNet, Network

TARGETS = {"uint8": 2, "float32": 1.8}
CUDA_TARGETS = {"eager torch": 3, "compiled half": 1}
SIGMA = np.full((1, 1, 1, 1), 25 / 255, np.float32)
Runner = Callable[[np.ndarray], np.ndarray]


def shipped(model: object, device: str) -> Runner:
    def run(image: np.ndarray) -> np.ndarray:
        white = 255 if image.dtype == np.uint8 else 1
        return ffdenoise.denoise(image, 25 / 255 * white, model=str(model), data_range=white, device=device)

    return run


@torch.inference_mode()
def run_torch(model: Callable[..., torch.Tensor], device: str, dtype: torch.dtype, batch: np.ndarray) -> np.ndarray:
    return model(torch.from_numpy(batch).to(device, dtype), 25 / 255).float().cpu().numpy()


def lowered(network: Network, device: str, dtype: torch.dtype) -> Denoiser:
    return Denoiser(network.folded()).to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]


def cpu_rivals(network: Network, path: Path, *, exact: bool) -> dict[str, Runner]:
    """Unless they must be `exact`, they may use bfloat16 where the processor has it."""
    # Otherwise importing OpenVINO reports to its makers.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import onnxruntime
    import openvino

    from benchmarks.plain_ncnn import load_ffdnet

    export_onnx(path, graph := path.with_suffix(".onnx"))
    session, plain = onnxruntime.InferenceSession(graph), load_ffdnet(network.folded(), path.parent)
    compiled = openvino.Core().compile_model(graph, "CPU", {"INFERENCE_PRECISION_HINT": "f32"} if exact else {})
    networks: dict[str, Runner] = {
        "ONNX Runtime": lambda batch: session.run(None, {"image": batch, "sigma": SIGMA})[0],
        "OpenVINO": lambda batch: compiled([batch, SIGMA])[0],
        "ncnn": lambda batch: batch - plain(batch, SIGMA),
    }
    # Elsewhere torch only imitates bfloat16, many times slower than float32.
    if not exact and torch.ops.mkldnn._is_mkldnn_bf16_supported():
        networks["torch, bfloat16"] = partial(run_torch, lowered(network, "cpu", torch.bfloat16), "cpu", torch.bfloat16)
    return networks


def saved(channels: int, path: Path, checkpoint: Path | None) -> Network:
    """With no `checkpoint` the weights are untrained."""
    torch.manual_seed(0)
    network = load_network(checkpoint) if checkpoint else FFDNet(channels).eval()
    write_torch_file(path, {**describe(network, {}), "state_dict": network.state_dict()})
    return network


def rivals(
    channels: int, device: str, folder: Path, checkpoint: Path | None, *, exact: bool = True
) -> dict[str, Runner]:
    """Each takes an HxWxC image, 8-bit or on 0..1, to another."""
    network = saved(channels, path := folder / f"{channels}.pth", checkpoint)
    networks: dict[str, Runner] = {
        "eager torch": partial(run_torch, Denoiser(network).to(device), device, torch.float32)
    }
    if device == "cpu":
        networks |= cpu_rivals(network, path, exact=exact)
    else:
        half = torch.compile(lowered(network, device, torch.float16), dynamic=False)
        networks["compiled half"] = partial(run_torch, half, device, torch.float16)

    def on_pixels(run: Runner, image: np.ndarray) -> np.ndarray:
        batch = np.ascontiguousarray(to_unit(image).transpose(2, 0, 1))[None]
        clean = run(batch)[0].transpose(1, 2, 0)
        return from_unit(clean, np.uint8) if image.dtype == np.uint8 else clean

    return {**{name: partial(on_pixels, run) for name, run in networks.items()}, "ffdenoise": shipped(path, device)}


def held_to_avx2(channels: int, folder: Path, checkpoint: Path | None) -> dict[str, Runner]:
    """Nothing, unless this processor has something wider. A back end keeps the form that it was loaded with."""
    from ffdenoise.engines.cpu.forms import host_forms

    forms = [form for form in host_forms()[1:] if form.name == "avx2"]
    if not forms:
        return {}
    saved(channels, path := folder / f"{channels}-avx2.pth", checkpoint)
    with mock.patch("ffdenoise.engines.cpu.backend.host_forms", return_value=forms):
        load_backend(path, channels=channels, device="cpu")
    return {"Its AVX2 form": shipped(path, "cpu")}


def agreement(channels: int, path: Path, *, coarse: bool) -> str:
    """Of the CPU engine with eager torch, before rounding."""
    photo = skimage.data.astronaut()
    clean = to_unit(photo if channels == 3 else to_gray(photo)).transpose(2, 0, 1)[None]
    noisy = to_unit(noisy_photo(512, 512, channels)).transpose(2, 0, 1)[None]
    ours = noisy - load_backend(path, channels=channels, device="cpu").predict(noisy, SIGMA, coarse=coarse)
    eager = run_torch(ffdenoise.load_model(path), "cpu", torch.float32, noisy)
    worst, loss = np.abs(ours - eager).max(), psnr(eager, clean) - psnr(ours, clean)
    return f"\nAgainst eager torch: at most {worst:.1e}, or {255 * worst:.3f} levels, and {abs(loss):.4f} dB."


def gains(times: dict[str, float], arguments: argparse.Namespace) -> list[float]:
    ours = times["ffdenoise"]
    if arguments.device == "cuda":
        return [*(times[name] / ours for name in CUDA_TARGETS), times["compiled half"] / times["`fast`"]]
    peers = list(times)[: list(times).index("ffdenoise")]
    over_ncnn = times["ncnn"] / times.get("Its AVX2 form", ours)
    return [min(map(times.__getitem__, peers)) / ours, over_ncnn, ours / times["`fast`"]]


def rows(runners: dict[str, Runner], channels: int, arguments: argparse.Namespace) -> Iterator[list[str]]:
    sample = noisy_photo(64, 64, channels)
    results = {name: run(sample).astype(int) for name, run in runners.items()}
    for name in results.keys() - {"`fast`"}:
        allowed = 8 if name in ("OpenVINO", "torch, bfloat16") and arguments.dtype == "uint8" else 1
        assert np.abs(results[name] - results["ffdenoise"]).max() <= allowed, f"{name} disagrees"
    for size in arguments.sizes:
        width, height = map(int, size.split("x"))
        image, large = noisy_photo(height, width, channels), height * width > 2e6 and arguments.device == "cpu"
        image = image if arguments.dtype == "uint8" else to_unit(image)
        calls = {name: partial(run, image) for name, run in runners.items()}
        times = race(calls, rounds=1 if large else arguments.rounds, warm_up=not large)
        cells = [f"{1000 * seconds:.0f}" for seconds in times.values()]
        yield [size, *cells, *(f"{gain:.2f}x" for gain in gains(times, arguments))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=["500x500", "1200x850", "3000x2000"], help="even WIDTHxHEIGHT")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--dtype", choices=TARGETS, default="uint8", help="float32 holds the CPU's rivals to it too")
    parser.add_argument("--authors", type=Path, default=Path("models"), help="the folder of IPOL's checkpoints")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    arguments = parser.parse_args()
    device, exact = arguments.device, arguments.dtype == "float32"
    targets = [f"Over {name} ({target}x)" for name, target in CUDA_TARGETS.items()]
    if device == "cpu":
        targets = [f"Over the fastest ({TARGETS[arguments.dtype]}x)", "AVX2 over ncnn" + " (1.5x)" * exact]
    with tempfile.TemporaryDirectory() as temporary:
        for channels, name in ((1, "Gray, ms"), (3, "Colour, ms")):
            folder, checkpoint = Path(temporary), authors_file(arguments.authors, "IPOL's", channels)
            runners = rivals(channels, device, folder, checkpoint, exact=exact)
            if device == "cpu":
                # It is never the fastest, and would take most of the time.
                del runners["eager torch"]
                runners |= held_to_avx2(channels, folder, checkpoint)
            runners["`fast`"] = shipped("fast", device)
            print_table([name, *runners, *targets, "`fast` gains (2x)"], rows(runners, channels, arguments))
            if device == "cpu":
                print(agreement(channels, folder / f"{channels}.pth", coarse=not exact))


if __name__ == "__main__":
    main()
