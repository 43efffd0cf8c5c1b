"""Muon, and the reference's SVD orthogonalisation. Both act on convolutions of one shape as a single batch."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ffdenoise.training.recipe import Recipe

JOINT_ROWS = 128


def _by_shape(weights: Iterable[Tensor]) -> list[list[Tensor]]:
    groups = defaultdict(list)
    for weight in weights:
        groups[weight.shape].append(weight)
    return list(groups.values())


def _as_matrices(weights: Iterable[Tensor]) -> Tensor:
    """One filter a row, in channels-last order, which is how training stores them."""
    return torch.stack([weight.movedim(1, -1).flatten(1) for weight in weights])


def _as_filters(matrices: Tensor, like: Tensor) -> list[Tensor]:
    return list(matrices.reshape(-1, *like.movedim(1, -1).shape).movedim(-1, 2))


@torch.no_grad()
def svd_orthogonalization(module: nn.Module) -> None:
    """Set every singular value of every convolution in `module` to 1, in place and on its own device."""
    for weights in _by_shape(layer.weight for layer in module.modules() if isinstance(layer, nn.Conv2d)):
        left, _, right = torch.linalg.svd(_as_matrices(weights), full_matrices=False)
        torch._foreach_copy_(weights, _as_filters(left @ right, weights[0]))


def _newton_schulz(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Push all singular values towards 1 with five steps of Jordan et al.'s quintic iteration."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = (x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(dtype)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return (x.mT if tall else x).float()


def _orthogonalized(stacks: list[Tensor], dtype: torch.dtype) -> list[Tensor]:
    """On a GPU, small matrices of all shapes go through the iteration together, since padding with zeros is free."""
    small = [n for n, stack in enumerate(stacks) if stack.is_cuda and min(stack.shape[1:]) <= JOINT_ROWS]
    found = {}
    if len(small) > 1:
        wide = [stacks[n].mT if stacks[n].shape[1] > stacks[n].shape[2] else stacks[n] for n in small]
        rows, columns = (-(-max(stack.shape[axis] for stack in wide) // 8) * 8 for axis in (1, 2))
        padded = [functional.pad(stack, (0, columns - stack.shape[2], 0, rows - stack.shape[1])) for stack in wide]
        parts = _newton_schulz(torch.cat(padded), dtype).split([len(stack) for stack in wide])
        for n, stack, part in zip(small, wide, parts, strict=True):
            part = part[:, : stack.shape[1], : stack.shape[2]]
            found[n] = part if stack is stacks[n] else part.mT
    return [found[n] if n in found else _newton_schulz(stack, dtype) for n, stack in enumerate(stacks)]


class Muon(torch.optim.Optimizer):
    """Orthogonalised Nesterov momentum for weight matrices, scaled to the size of an Adam update.

    `torch.optim.Muon` takes only matrices, and always works in bfloat16, which most processors only emulate.
    """

    def __init__(self, weights: Iterable[Tensor], *, weight_decay: float, dtype: torch.dtype) -> None:
        groups = [{"params": group} for group in _by_shape(weights)]
        super().__init__(groups, {"lr": 0.0, "momentum": 0.95, "weight_decay": weight_decay})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        directions = []
        for group in self.param_groups:
            weights, state = group["params"], self.state[group["params"][0]]
            gradient = _as_matrices(weight.grad for weight in weights)
            if not state:
                state["momentum"] = torch.zeros_like(gradient)
            momentum = state["momentum"].lerp_(gradient, 1 - group["momentum"])
            directions.append(gradient.lerp_(momentum, group["momentum"]))
        for group, update in zip(self.param_groups, _orthogonalized(directions, self._dtype), strict=True):
            weights = group["params"]
            change = update.mul(0.2 * max(update.shape[1:]) ** 0.5).add_(
                _as_matrices(weights), alpha=group["weight_decay"]
            )
            torch._foreach_sub_(weights, _as_filters(change.mul_(group["lr"]), weights[0]))


def _is_matrix(parameter: Tensor) -> bool:
    """A convolution's weight, or that of a linear layer large enough to gain from being orthogonalised."""
    return parameter.ndim == 4 or (parameter.ndim == 2 and min(parameter.shape) >= 16)


def build_optimizers(
    parameters: Sequence[Tensor], recipe: Recipe, *, dtype: torch.dtype
) -> list[torch.optim.Optimizer]:
    if recipe.optimizer == "adam":
        return [torch.optim.AdamW(parameters, weight_decay=recipe.weight_decay, fused=True)]
    muon = Muon(filter(_is_matrix, parameters), weight_decay=recipe.weight_decay, dtype=dtype)
    others = [parameter for parameter in parameters if not _is_matrix(parameter)]
    return [muon, *([torch.optim.Adam(others, betas=(0.9, 0.99), fused=True)] if others else [])]
