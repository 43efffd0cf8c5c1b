"""Checkpoint files. `docs/models.md` describes the format."""

import argparse
import json
import os
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import safe_open

from ffdenoise.checkpoints.catalog import METADATA_KEY, Model, locate
from ffdenoise.checkpoints.foreign import recognise
from ffdenoise.errors import InputError
from ffdenoise.files import atomic_write
from ffdenoise.networks import FAMILIES, Denoiser, Network, Upscaler

FORMAT_VERSION = 1


def describe(network: Network, training: dict[str, Any]) -> dict[str, Any]:
    """What a checkpoint says of itself, beside its tensors."""
    return {"format_version": FORMAT_VERSION, "family": network.family, "config": network.config, "training": training}


def write_torch_file(path: Path, checkpoint: dict[str, Any]) -> None:
    with atomic_write(path) as temporary, temporary.open("wb") as file:
        torch.save(checkpoint, file)
        file.flush()
        os.fsync(file.fileno())


def read_torch_file(path: Path) -> dict[str, Any]:
    """The content of a `.pth` or `.safetensors` file, read without running any code in it."""
    try:
        if path.suffix.lower() == ".safetensors":
            with safe_open(path, "pt") as file:
                description = json.loads((file.metadata() or {}).get(METADATA_KEY, "{}"))
            checkpoint = {**description, "state_dict": safetensors.torch.load_file(path)}
        else:
            # IPOL's ckpt.pth keeps its arguments in a Namespace, which is plain data.
            with torch.serialization.safe_globals([argparse.Namespace]):
                checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # Damaged files fail in the unpickler with almost any type of error.
        raise InputError(f"{path} is damaged, or is not a checkpoint of plain tensors") from error
    if not isinstance(checkpoint, dict):
        raise InputError(f"{path} holds no named tensors")
    if checkpoint.get("format_version", 0) > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer ffdenoise (format {checkpoint['format_version']})")
    return checkpoint


def build_network(checkpoint: dict[str, Any], *, name: object = "the checkpoint") -> Network:
    tensors = checkpoint.get("state_dict", checkpoint)
    # Constructors draw their starting weights, and loading must not move the caller's generator.
    with torch.random.fork_rng(devices=[]):
        if checkpoint.get("family") in FAMILIES:
            network = FAMILIES[checkpoint["family"]](**checkpoint["config"])
        elif found := recognise(tensors):
            network, tensors = found
        else:
            raise InputError(f"{name} is not a network that ffdenoise knows: FFDNet, SCUNet, RIDNet or one of its own")
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise InputError(f"{name} does not fit {network.family}: {' '.join(str(error).split())[:200]}") from error
    return network.eval()


def load_network(model: Model) -> Network:
    path = locate(model)
    return build_network(read_torch_file(path), name=path)


def load_model(model: Model) -> Denoiser | Upscaler:
    """A shipped model or a checkpoint (ours or its authors') as a module in evaluation mode, on the CPU.

    `net(x, sigma)` takes an NCHW RGB or gray image of any size and a noise level, both on 0..1, and returns the
    unclamped clean estimate. It is differentiable in both. Blind models take no sigma. LFDSR is `net(x, scale)`.
    """
    network = load_network(model)
    if network.predicts == "level":
        raise InputError(f"{model} estimates noise and does not remove it: use estimate_noise")
    return (Upscaler if network.predicts == "enlarged" else Denoiser)(network).eval()
