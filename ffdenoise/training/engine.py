"""One optimisation step, made fast for the device it runs on."""

import copy

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils._triton import has_triton

from ffdenoise.networks import Network
from ffdenoise.noise.batches import Batch
from ffdenoise.training.objectives import build_objective
from ffdenoise.training.optimizers import build_optimizers, svd_orthogonalization
from ffdenoise.training.processes import Processes
from ffdenoise.training.recipe import Recipe


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


class Engine:
    """Losses pile up on the device and are read only when asked for, so that a step never waits for a GPU."""

    def __init__(self, network: Network, recipe: Recipe, processes: Processes) -> None:
        device, cuda = processes.device, processes.device.type == "cuda"
        self._recipe, self._processes = recipe, processes
        self._mixed = (cuda or recipe.bfloat16) and _has_bfloat16(device)
        self._network = self.network = network.requires_grad_()
        """What is validated and saved: the trained network, or its moving average."""
        self._objective = build_objective(network, recipe).to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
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
        if cuda:
            torch.backends.cudnn.benchmark = True
            if has_triton():
                self._objective.compile(dynamic=False)
        self._sums, self._steps = torch.zeros(2, device=device), 0
        self._finite = torch.ones((), dtype=torch.bool, device=device)
        name = torch.cuda.get_device_name(device) if cuda else f"{torch.get_num_threads()} CPU thread(s)"
        self.hardware = f"{processes.count} x {name}, {'bfloat16' if self._mixed else 'float32'}"

    def step(self, batch: Batch, rate: float) -> None:
        with torch.autocast(self._processes.device.type, torch.bfloat16, enabled=self._mixed):
            loss, errors = self._objective(batch)
        loss.backward()
        if self._recipe.clip_norm:
            nn.utils.clip_grad_norm_(self._parameters, self._recipe.clip_norm, foreach=True)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate
            optimizer.step()
            optimizer.zero_grad()
        if self._recipe.averaging:
            with torch.no_grad():
                averaged, trained = list(self.network.parameters()), list(self._network.parameters())
                torch._foreach_lerp_(averaged, trained, 1 - self._recipe.averaging)  # type: ignore[arg-type]
        self._sums += torch.stack([loss.detach(), -10 * (errors + 1e-10).log10().mean()])
        self._finite &= loss.isfinite()
        self._steps += 1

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
