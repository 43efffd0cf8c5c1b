"""Writing a model for use elsewhere: as ONNX, or as the compact file that the package ships."""

import logging
import warnings
from pathlib import Path

import torch

from ffdenoise.checkpoints.building import build_network
from ffdenoise.checkpoints.catalog import Model, locate
from ffdenoise.checkpoints.store import describe, load_model, read_torch_file, write_network
from ffdenoise.engines.stored import write_programs
from ffdenoise.engines.tracing import trace_views
from ffdenoise.errors import InputError
from ffdenoise.files import atomic_write
from ffdenoise.networks import Denoiser

OPSET = 18


def export_safetensors(model: Model, path: Path) -> None:
    """The folded weights with their description, and beside them any program that lets them run without torch."""
    checkpoint = read_torch_file(locate(model))
    network = build_network(checkpoint, name=model).folded()
    training = checkpoint.get("training", {})
    if "recipe" in training:
        # A file that is handed on should not tell where things lay on the trainer's disk.
        recipe = training["recipe"]
        recipe |= {
            key: Path(recipe[key]).name for key in ("data_dir", "pairs_dir", "init_from", "vgg") if recipe.get(key)
        }
    write_network(path, network, describe(network, training))
    write_programs(path, trace_views(network))


class _Broadcasting(Denoiser):
    """Spreads sigma over the image first, so that the graph does not depend on which of its axes are 1."""

    def forward(self, x: torch.Tensor, sigma: torch.Tensor | None = None) -> torch.Tensor:
        return super().forward(x, None if sigma is None else sigma.expand_as(x))


def export_onnx(model: Model, path: Path, *, scale: int | None = None) -> None:
    """Inputs `image` (NCHW) and, unless the model is blind, `sigma` (each axis 1 or the image's). Output `clean`.

    An LFDSR model is written for one `scale`, by default 2.
    """
    network = load_model(model).network.folded()
    network = network.view(f"x{scale}") if scale else network
    free = torch.export.Dim.DYNAMIC
    example = torch.zeros(2, network.channels, 37, 51)
    inputs = {"image": example, "sigma": torch.zeros(1, 1, 1, 1)} if network.conditioned else {"image": example}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _Broadcasting(network).eval(),
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=["clean"],
                dynamic_shapes=[{0: free, 2: free, 3: free}, None][: len(inputs)],
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(f"{model} cannot be written as ONNX: {cause}") from error
    assert program is not None
    graph = program.model_proto
    # The exporter fixes sigma's axes at the example's, but the graph only ever broadcasts it.
    for value in graph.graph.input[1:]:
        for number, axis in enumerate(value.type.tensor_type.shape.dim):
            axis.dim_param = f"sigma_{number}"
    with atomic_write(path) as temporary:
        temporary.write_bytes(graph.SerializeToString())
