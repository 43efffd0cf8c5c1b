"""Recognising the authors' checkpoints, which are bare tensors, by their names and shapes."""

import re

import torch
from torch import Tensor

from ffdenoise.networks import FFDNet, Network, RIDNet, SCUNet
from ffdenoise.networks.ridnet import RELEASE

Tensors = dict[str, Tensor]
_IPOL = re.compile(r"intermediate_dncnn\.itermediate_dncnn\.(\d+\.\w+)")
_KAIR = re.compile(r"model\.(\d+\.\w+)")
_SCUNET_STAGES = ("m_down1", "m_down2", "m_down3", "m_body", "m_up3", "m_up2", "m_up1")
_RIDNET_NAMES = {
    "head.body.": "head.",
    "r1.body1.": "near.",
    "r1.body2.": "far.",
    "r1.body3.": "merge.",
    "r2.body.": "residual.",
    "r3.body.": "enhanced.",
    "ca.c1.body.0.": "gate.1.",
    "ca.c2.body.0.": "gate.3.",
}


def recognise(tensors: object) -> tuple[Network, Tensors] | None:
    """An empty network of the right kind and size, and the tensors in its layout; None if they fit no family."""
    if not isinstance(tensors, dict) or not all(
        isinstance(name, str) and torch.is_tensor(tensors[name]) for name in tensors
    ):
        return None
    tensors = {name.removeprefix("module."): tensor for name, tensor in tensors.items()}
    if (first := tensors.get("m_head.0.weight")) is not None and first.ndim == 4 and "m_tail.0.weight" in tensors:
        return _scunet(tensors)
    if (first := tensors.get("head.body.0.weight")) is not None and first.ndim == 4:
        return _ridnet(tensors)
    for pattern in (_IPOL, _KAIR):
        matches = [pattern.fullmatch(name) for name in tensors]
        renamed = {
            f"layers.{match[1]}": tensor for match, tensor in zip(matches, tensors.values(), strict=True) if match
        }
        if len(renamed) == len(tensors) and "layers.0.weight" in renamed:
            return _ffdnet(renamed, kair=pattern is _KAIR)
    return None


def _ffdnet(tensors: Tensors, *, kair: bool) -> tuple[Network, Tensors] | None:
    names = sorted((name for name in tensors if tensors[name].ndim == 4), key=lambda name: int(name.split(".")[1]))
    if not names:
        return None
    first, channels = tensors[names[0]], len(tensors[names[-1]]) // 4
    if channels == 0 or first.shape[1] != (4 * channels + 1 if kair else 5 * channels):
        return None
    if kair:
        # KAIR has one map, last. Sharing its weights among our C leading maps gives it their mean.
        tensors[names[0]] = torch.cat([first[:, -1:].expand(-1, channels, -1, -1) / channels, first[:, :-1]], dim=1)
    predicts = "image" if kair else "noise"
    return FFDNet(channels, batch_norm=not kair, predicts=predicts, width=len(first), depth=len(names)), tensors  # type: ignore[arg-type]


def _scunet(tensors: Tensors) -> tuple[Network, Tensors] | None:
    width, channels = tensors["m_head.0.weight"].shape[:2]
    blocks = [name.split(".")[0] for name in tensors if name.endswith(".conv1_1.weight")]
    depths = [blocks.count(stage) for stage in _SCUNET_STAGES]
    return (SCUNet(channels, width=width, depths=depths), tensors) if blocks else None


def _ridnet(tensors: Tensors) -> tuple[Network, Tensors]:
    """Bare tensors can only be the release's form: our own checkpoints say which they are."""
    width, channels = tensors["head.body.0.weight"].shape[:2]
    renamed = {}
    for name, tensor in tensors.items():
        for theirs, ours in _RIDNET_NAMES.items():
            name = name.replace(theirs, ours)
        renamed[re.sub(r"^b(\d+)\.", lambda block: f"blocks.{int(block[1]) - 1}.", name)] = tensor
    depth = sum(name.endswith("merge.0.weight") for name in renamed)
    return RIDNet(channels, width=width, depth=depth, **RELEASE), renamed
