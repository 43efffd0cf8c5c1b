"""Checkpoint files. `docs/models.md` describes the format."""

import argparse
import io
import json
import os
import zipfile
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import safe_open
from torch import nn

from ffdenoise.checkpoints.building import build_network
from ffdenoise.checkpoints.catalog import METADATA_KEY, Model, locate
from ffdenoise.errors import InputError
from ffdenoise.files import atomic_write
from ffdenoise.networks import Denoiser, Network, Upscaler

FORMAT_VERSION = 1


def describe(network: Network, training: dict[str, Any]) -> dict[str, Any]:
    """What a checkpoint says of itself, beside its tensors."""
    return {"format_version": FORMAT_VERSION, "family": network.family, "config": network.config, "training": training}


def write_torch_file(path: Path, checkpoint: dict[str, Any]) -> None:
    # Writing to a file itself, torch would turn a full disk's error into one about its archive.
    torch.save(checkpoint, content := io.BytesIO())
    with atomic_write(path) as temporary, temporary.open("wb") as file:
        file.write(content.getbuffer())
        file.flush()
        os.fsync(file.fileno())


def write_network(path: Path, network: Network, description: dict[str, Any]) -> None:
    """As safetensors if the suffix says so, and otherwise in torch's format."""
    tensors = {
        name: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in network.state_dict().items()
    }
    if not _is_safetensors(path):
        write_torch_file(path, {**description, "state_dict": tensors})
        return
    with atomic_write(path) as temporary:
        temporary.write_bytes(safetensors.torch.save(tensors, {METADATA_KEY: json.dumps(description)}))


def _is_safetensors(path: Path) -> bool:
    return path.suffix.lower() == ".safetensors"


def _verify_checksums(path: Path) -> None:
    """torch writes a CRC for each tensor, unless told not to, but never reads it."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                if member.CRC:
                    archive.read(member)


def read_torch_file(path: Path) -> dict[str, Any]:
    """The content of a `.pth` or `.safetensors` file, read without running any code in it."""
    try:
        if _is_safetensors(path):
            with safe_open(path, "pt") as file:
                description = json.loads((file.metadata() or {}).get(METADATA_KEY, "{}"))
            checkpoint = {**description, "state_dict": safetensors.torch.load_file(path)}
        else:
            _verify_checksums(path)
            # IPOL's ckpt.pth keeps its arguments in a Namespace, which is plain data.
            with torch.serialization.safe_globals([argparse.Namespace]):
                checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # Damaged files fail in the unpickler with almost any type of error.
        raise InputError(f"{path} is damaged, or is not a checkpoint of plain tensors") from error
    if not isinstance(checkpoint, dict):
        raise InputError(f"{path} holds no named tensors")
    if not isinstance(version := checkpoint.get("format_version", 0), int) or version > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer ffdenoise (format {version!r})")
    return checkpoint


def load_network(model: Model) -> Network:
    path = locate(model)
    return build_network(read_torch_file(path), name=path)


def load_model(model: Model) -> Denoiser | Upscaler:
    """A shipped model or a checkpoint (ours or its authors') as a module in evaluation mode, on the CPU.

    `net(x, sigma)` takes an NCHW RGB or gray image of any size and a noise level, both on 0..1, and returns the
    unclamped clean estimate. It is differentiable in both. Blind models need no sigma and ignore one, and
    those for colour also take gray. LFDSR is `net(x, scale)`.
    """
    network = load_network(model)
    if network.predicts == "level":
        raise InputError(f"{model} estimates noise and does not remove it: use estimate_noise")
    return (Upscaler if network.predicts == "enlarged" else Denoiser)(network).eval()


def network_inside(model: nn.Module) -> Network | None:
    """The family's network, if `model` is one, bare or in the wrappers of `load_model`, parallelism or compilation."""
    if isinstance(model, Network):
        return model
    if type(model) in (Denoiser, Upscaler):
        return network_inside(model.get_submodule("network"))
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return network_inside(model.module)
    compiled = dict(model.named_children()).get("_orig_mod")
    return None if compiled is None else network_inside(compiled)


def save_model(model: nn.Module, path: str | os.PathLike[str]) -> None:
    """Write what `load_model` returned, or a network of any family, so that `load_model` gives it back.

    A `path` that ends in `.safetensors` gets that format, and any other gets torch's. An existing file is replaced.
    """
    network = network_inside(model) if isinstance(model, nn.Module) else None
    if network is None:
        raise InputError(
            f"a {type(model).__name__} cannot be saved: a checkpoint holds no code, so it needs a network of a family"
        )
    write_network(Path(path), network, describe(network, {}))
