"""FFDNet on ncnn as anyone would run it: one call on the whole image, on all cores, in float32."""

from collections.abc import Callable
from pathlib import Path

import ncnn
import numpy as np
from torch import nn

from ffdenoise.cores import usable_cores
from ffdenoise.networks import Network


def load_ffdnet(folded: Network, folder: Path) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """From a batch of one image, and one sigma, to the network's output."""
    layers = [layer for layer in folded.modules() if isinstance(layer, nn.Conv2d)]
    lines = [
        "Input image 0 1 image",
        "Input map 0 1 map",
        "Reorg parts 1 1 image parts 0=2",
        "Concat c 2 1 map parts v0",
    ]
    weights = b""
    for n, layer in enumerate(layers):
        options = f"0={layer.out_channels} 1=3 4=1 5=1 6={layer.weight.numel()} 9={int(layer is not layers[-1])}"
        lines.append(f"Convolution c{n} 1 1 v{n} v{n + 1} {options}")
        # Four zero bytes say that the kernel is float32.
        weights += bytes(4) + b"".join(tensor.detach().numpy().tobytes() for tensor in layer.parameters())
    lines.append(f"PixelShuffle output 1 1 v{len(layers)} output 0=2")
    (folder / "graph").write_text("\n".join(["7767517", f"{len(lines)} {len(lines)}", *lines, ""]))
    (folder / "weights").write_bytes(weights)
    net = ncnn.Net()
    options = net.opt
    options.num_threads, options.use_vulkan_compute = usable_cores(), False
    options.use_fp16_packed = options.use_fp16_storage = options.use_fp16_arithmetic = options.use_bf16_storage = False
    if net.load_param(str(folder / "graph")) or net.load_model(str(folder / "weights")):
        raise RuntimeError("ncnn could not load the network")

    def run(batch: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        levels = np.full_like(batch[0, :, ::2, ::2], sigma.item(), order="C")
        with net.create_extractor() as extractor:
            extractor.input("image", ncnn.Mat(batch[0]))
            extractor.input("map", ncnn.Mat(levels))
            return np.array(extractor.extract("output")[1])[None]

    return run
