"""The `real` models: an estimator that measures the noise profile, and a U-Net that is told it.

Both see only differences between nearby values. The U-Net divides them by the noise level, and the estimator's first
half has no biases. So adding a constant to an image, or multiplying it by a factor, does the same to the result.
"""

import copy
import math
from collections.abc import Sequence
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from ffdenoise.networks.base import Config, Network, Tensors, count_numbered
from ffdenoise.networks.layers import ChannelMean, LocalMean
from ffdenoise.noise.pooling import decided, layer_sizes, pool
from ffdenoise.noise.profile import BANDS, CELL, Profile, cell_places, centres, levels, measure_cells, noise_maps

BASES = (3, 3, 5)
"""At each level, the side of the mean that its details are taken from."""
LINEAR_RANGE = 12
"""Features beyond this many deviations saturate, so that no bright object lies outside what training has seen."""
CODE = 64
ESTIMATOR_HALO = 64


class Details(nn.Module):
    """At a half, a quarter and an eighth of the size: the four sub-images, less their local mean."""

    def __init__(self) -> None:
        super().__init__()
        self.bases = nn.ModuleList(LocalMean(side) for side in BASES)

    def forward(self, image: Tensor) -> list[Tensor]:
        details = []
        for base in self.bases:
            smaller = functional.avg_pool2d(image, 2)
            details.append(functional.pixel_unshuffle(image - functional.interpolate(base(smaller), scale_factor=2), 2))
            image = smaller
        return details


def _convolution(inputs: int, outputs: int, size: int = 3, *, gain: float = 1, bias: bool = True) -> nn.Conv2d:
    """A size of 2 halves the map."""
    layer = nn.Conv2d(inputs, outputs, size, 2 if size == 2 else 1, size // 3, bias=bias)
    with torch.no_grad():
        nn.init.kaiming_normal_(layer.weight).mul_(gain)
        if layer.bias is not None:
            layer.bias.zero_()
    return layer


class ToldBlock(nn.Module):
    """A residual block whose thresholds follow the noise's spectrum."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = _convolution(width, width), _convolution(width, width, gain=0.1)
        self.threshold = _convolution(CODE, width, 1, gain=0.3)

    def forward(self, features: Tensor, code: Tensor) -> Tensor:
        return features + self.second(torch.relu(self.first(features) + self.threshold(code)))


class Remover(nn.Module):
    """Predicts the noise from an image, its `noise_maps` and its spectrum, (N, bands, 1, 1)."""

    def __init__(self, channels: int, bands: int, widths: Sequence[int], blocks: Sequence[int]) -> None:
        super().__init__()
        self._others = 1 if channels == 1 else 2 * channels
        self.details, self.surround = Details(), LocalMean(3)
        self.code = nn.Sequential(_convolution(bands, CODE, 1), nn.ReLU(), _convolution(CODE, CODE, 1), nn.ReLU())
        self.stems = nn.ModuleList(_convolution(4 * channels + 1 + self._others, width) for width in widths)
        self.downs = nn.ModuleList(_convolution(widths[n], widths[n + 1], 2, gain=0.7) for n in (0, 1))
        self.ups = nn.ModuleList(_convolution(widths[n + 1], 4 * widths[n], 1, gain=0.3) for n in (0, 1))
        self.before, self.after = (
            nn.ModuleList(nn.ModuleList(ToldBlock(widths[n]) for _ in range(blocks[n])) for n in range(count))
            for count in (3, 2)
        )
        self.tail = _convolution(widths[0], 4 * channels, gain=0)

    def forward(self, image: Tensor, maps: Tensor, spectrum: Tensor) -> Tensor:
        code, told = self.code(spectrum), maps
        skips: list[Tensor] = []
        for number, details in enumerate(self.details(image)):
            told = functional.avg_pool2d(told, 2) if number else told
            level, others = torch.narrow(told, 1, 0, 1), torch.narrow(told, 1, 1, self._others)
            # How the level changes nearby lets the network undo the division where that is uneven.
            inputs = [details / (level * LINEAR_RANGE), (level / self.surround(level) - 1) * 0.25, others * 0.25]
            features = torch.tanh(self.stems[number](torch.cat(inputs, 1))) * (LINEAR_RANGE / 4)
            features = features + self.downs[number - 1](skips[-1]) if number else features
            for block in self.before[number]:  # type: ignore[attr-defined]
                features = block(features, code)
            skips.append(features)
        for number in (1, 0):
            features = skips[number] + functional.pixel_shuffle(self.ups[number](features), 2)
            for block in self.after[number]:  # type: ignore[attr-defined]
                features = block(features, code)
        return functional.pixel_shuffle(self.tail(features) * torch.narrow(maps, 1, 0, 1), 2)


class Estimator(nn.Module):
    """BFFDNet's heir. `forward` gives each cell's log scale and features, which `noise.pooling` makes a profile of."""

    def __init__(self, channels: int, bands: int, width: int, hidden: int) -> None:
        super().__init__()
        self.details, self.mean, self.surround = Details(), ChannelMean(), LocalMean(3)
        self.stems = nn.ModuleList(_convolution(4 * channels, width, bias=False) for _ in BASES)
        self.downs = nn.ModuleList(_convolution(width, width, 2, bias=False) for _ in BASES[1:])
        self.filters = nn.ModuleList(_convolution(width, width, bias=False) for _ in BASES)
        self.head = nn.Sequential(
            _convolution(3 * width + 1, 2 * hidden, 1, gain=0.5),
            nn.ReLU(),
            _convolution(2 * hidden, hidden),
            nn.ReLU(),
            _convolution(hidden, hidden, gain=0.5),
        )
        sizes = layer_sizes(channels, hidden, bands)
        self.pooling = nn.ModuleDict({name: nn.Linear(*size) for name, size in sizes.items()})

    def forward(self, image: Tensor) -> Tensor:
        maps: list[Tensor] = []
        for number, details in enumerate(self.details(image)):
            features = self.stems[number](details)
            features = features + self.downs[number - 1](maps[-1]) if number else features
            maps.append(torch.relu(self.filters[number](torch.relu(features))))
        # Logarithms need more than mixed precision.
        fine, middle, coarse = (features.type_as(image) for features in maps)
        sizes = [functional.avg_pool2d(fine, 4), functional.avg_pool2d(middle, 2), coarse]
        scale = self.mean(sizes[0]) + 1e-4
        anchor = torch.log(scale)
        ratios = torch.log(torch.cat(sizes, 1) / scale + 0.02)
        return torch.cat([anchor, self.head(torch.cat([ratios, anchor - self.surround(anchor)], 1))], 1)

    def measure(self, image: Tensor) -> tuple[Profile, list[Tensor], Tensor]:
        """What `pool` returns, and which cells were live."""
        cells = measure_cells(image)
        seen = self((image - cells.darkest[..., None]) / cells.unit[..., None])
        with torch.autocast(image.device.type, enabled=False):
            places = cell_places(*(centres(side, image) for side in seen.shape[2:]))
            return *pool(seen.flatten(2).mT, cells, places, dict(self.pooling.named_parameters())), cells.live


class ProfiledNet(Network):
    """Called on an image alone, it measures the profile itself. Its views are the two halves that engines run."""

    family = "profiled"
    multiple = CELL
    mirrors = True
    profiled = True
    views = ("remover", "estimator")

    def __init__(
        self,
        num_input_channels: int,
        *,
        predicts: Literal["noise"] = "noise",
        widths: Sequence[int] = (64, 96, 128),
        blocks: Sequence[int] = (1, 2, 3),
        estimator: Sequence[int] = (48, 64),
    ) -> None:
        options = {"widths": list(widths), "blocks": list(blocks), "estimator": list(estimator)}
        super().__init__(num_input_channels, predicts=predicts, **options)
        bands = BANDS if self.channels == 1 else 2 * BANDS
        self.remover = Remover(self.channels, bands, widths, blocks)
        self.estimator = Estimator(self.channels, bands, *estimator)
        reach = 2 * (2 * blocks[0] + 1) + 4 * 2 * blocks[1] + 8 * (2 * blocks[2] + 1 + BASES[2] // 2)
        self.halo = math.ceil((reach + 4 * 2 * blocks[1] + 2 * 2 * blocks[0]) / CELL) * CELL
        self._part = "remover"

    @classmethod
    def recognise(cls, tensors: Tensors) -> tuple[Config, Tensors] | None:
        config = {
            "num_input_channels": len(tensors["remover.tail.weight"]) // 4,
            "widths": [len(tensors[f"remover.stems.{number}.weight"]) for number in range(3)],
            "blocks": [count_numbered(tensors, f"remover.before.{number}.") for number in range(3)],
            "estimator": [len(tensors[f"estimator.{name}.weight"]) for name in ("stems.0", "head.4")],
        }
        return config, tensors

    def view(self, name: str) -> Self:
        viewed = copy.copy(super().view(name))
        viewed._part = name
        if name == "estimator":
            viewed.predicts, viewed.halo = "level", ESTIMATOR_HALO
        return viewed

    def stage(self) -> nn.Module:
        return self.get_submodule(self._part)

    def core(self, image: Tensor, sigma: Any) -> Tensor:
        profile, _, live = self.estimator.measure(image)
        profile = decided(profile)
        level = levels(profile, image, *(centres(side // 2, image) for side in image.shape[2:]))
        noise = self.remover(image, noise_maps(profile, image, level), profile.spectrum[..., None, None])
        return noise * live.amax(2)[..., None, None]
