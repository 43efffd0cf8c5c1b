"""One optimisation step, made fast for the device it runs on."""

import copy
import importlib.util
import os
import shutil
import sysconfig
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from ffdenoise.engines.devices import memory_format
from ffdenoise.networks import Network
from ffdenoise.training.objectives import build_objective
from ffdenoise.training.optimizers import build_optimizers, svd_orthogonalization
from ffdenoise.training.processes import Processes
from ffdenoise.training.recipe import Recipe
from ffdenoise.training.replay import Replay


def uses_bfloat16(network: Network, recipe: Recipe, device: torch.device) -> bool:
    """Never for a network that predicts the image: bfloat16 would round its output to about 8 bits."""
    if recipe.float32 or network.predicts == "image":
        return False
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    features = Path("/proc/cpuinfo")
    return device.type == "cpu" and recipe.bfloat16 and features.exists() and "avx512_bf16" in features.read_text()


def has_triton() -> bool:
    """Triton builds a launcher in C at its first use, so it needs a compiler and Python's headers."""
    compiler = any(map(shutil.which, [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]))
    headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    return compiler and headers and importlib.util.find_spec("triton") is not None


class Engine:
    """Losses pile up on the device and are read only when asked for, so that a step never waits for a GPU."""

    def __init__(self, network: Network, recipe: Recipe, processes: Processes) -> None:
        device, cuda = processes.device, processes.device.type == "cuda"
        self._recipe, self._device = recipe, device
        self._mixed = uses_bfloat16(network, recipe, device)
        self._network = self.network = network.requires_grad_()
        """What is validated and saved: the trained network, or its moving average."""
        self._objective = build_objective(network, recipe).to(device, memory_format=memory_format(device)).train()  # type: ignore[call-overload]
        self._parameters = [parameter for parameter in self._objective.parameters() if parameter.requires_grad]
        dtype = torch.bfloat16 if self._mixed else torch.float32
        self.optimizers = build_optimizers(self._parameters, recipe, dtype=dtype)
        self.extras = nn.ModuleDict()
        """What else resuming needs."""
        if recipe.adversarial:
            self.extras["discriminator"] = self._objective.get_submodule("adversary.discriminator")
        if recipe.averaging:
            self.extras["trained"], self.network = network, copy.deepcopy(network)
        if processes.count > 1:
            self._objective = DistributedDataParallel(self._objective)
        if cuda and has_triton() and torch.cuda.get_device_capability(device)[0] >= 7:
            # Left to itself, the compiler drops channels-last for networks that end in a thin layer.
            self._objective.compile(dynamic=False, options={"force_layout_optimization": True})
        # A recorded step reads its rate from the device. Another package's network might not bear being recorded.
        own = type(network).__module__.startswith("ffdenoise.")
        self._replay = Replay(self._update, device) if cuda and own and processes.count == 1 else None
        self._rate = torch.zeros((), device=device)
        self._sums, self._steps = torch.zeros(2, device=device), 0
        self._finite = torch.ones((), dtype=torch.bool, device=device)
        name = f"{torch.get_num_threads()} CPU thread(s)" if device.type == "cpu" else device.type
        name = torch.cuda.get_device_name(device) if cuda else name
        self.hardware = f"{processes.count} x {name}, {'bfloat16' if self._mixed else 'float32'}"

    def step(self, batch: tuple[Tensor, ...], rate: float) -> None:
        settings = {"lr": self._rate.fill_(rate) if self._replay else rate, "capturable": bool(self._replay)}
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group.update(settings)
        # Every step has the same shapes, so timing cuDNN's kernels pays. The caller's setting is put back.
        theirs, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
        try:
            (self._replay or self._update)(batch)
        finally:
            torch.backends.cudnn.benchmark = theirs
        self._steps += 1

    def _precision(self) -> AbstractContextManager[Any]:
        return torch.autocast(self._device.type, torch.bfloat16, cache_enabled=False) if self._mixed else nullcontext()

    def _update(self, batch: tuple[Tensor, ...]) -> None:
        with self._precision():
            loss, errors = self._objective(batch)
        loss.backward()
        if self._recipe.clip_norm:
            nn.utils.clip_grad_norm_(self._parameters, self._recipe.clip_norm)
        for optimizer in self.optimizers:
            optimizer.step()
            optimizer.zero_grad()
        if self._recipe.averaging:
            with torch.no_grad():
                for averaged, trained in zip(self.network.parameters(), self._network.parameters(), strict=True):
                    averaged.lerp_(trained, 1 - self._recipe.averaging)
        self._sums += torch.stack([loss.detach(), -10 * (errors + 1e-10).log10().mean()])
        self._finite &= loss.isfinite()

    def orthogonalize(self) -> None:
        svd_orthogonalization(self._network)

    def take_means(self) -> list[float]:
        """The loss and the PSNR since the last call."""
        means, self._steps = (self._sums / self._steps).tolist(), 0
        self._sums.zero_()
        return means

    def is_finite(self) -> bool:
        """Whether every loss so far and every weight is finite."""
        values = [self._finite, *(tensor.isfinite().all() for tensor in self.network.state_dict().values())]
        return bool(torch.stack(values).all())
