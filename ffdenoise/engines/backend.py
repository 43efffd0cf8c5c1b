"""What tiling needs to know of a network, whichever library runs it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Signature:
    channels: int
    conditioned: bool
    predicts: str
    multiple: int
    halo: int
    scale: int = 1
    mirrors: bool = False
    blends: bool = False
    pools: bool = False
    profiled: bool = False


@dataclass(frozen=True, kw_only=True)
class TileLimits:
    """Both include the halo."""

    pixels: int
    width: int = 2**31
    batches: bool = False
    """Whether several small frames should fill one tile."""


class Backend(Protocol):
    signature: Signature
    workers: int
    """How many tiles may run at once."""

    @property
    def tensors(self) -> Mapping[str, np.ndarray]:
        """The network's weights, by their names in its state_dict."""

    def tile_limits(self) -> TileLimits:
        """The largest tile to give it now."""

    def with_means_of(self, sample: np.ndarray, weight: np.ndarray) -> "Backend":
        """For a network that `pools`: one whose global means are, whatever it is given, those of the CxHxW `sample`.

        `weight` is 1xHxW, and its mean is 1.
        """

    def predict(self, image: np.ndarray, *told: np.ndarray, coarse: bool = False) -> np.ndarray:
        """The output of the network's `stage` for float32 NCHW images whose sides are multiples.

        A conditioned network is `told` a sigma that broadcasts to them; a profiled one, its maps and its spectrum.
        `coarse` says that the result will be rounded to 8 bits.
        """
