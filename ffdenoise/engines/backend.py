"""What tiling needs to know of a network, whichever library runs it."""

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


@dataclass(frozen=True, kw_only=True)
class TileLimits:
    """Both include the halo."""

    pixels: int
    width: int = 2**31


class Backend(Protocol):
    signature: Signature
    workers: int
    """How many tiles may run at once."""

    def tile_limits(self) -> TileLimits:
        """The largest tile to give it now."""

    def with_means_of(self, sample: np.ndarray, weight: np.ndarray) -> "Backend":
        """For a network that `pools`: one whose global means are, whatever it is given, those of the CxHxW `sample`.

        `weight` is 1xHxW, and its mean is 1.
        """

    def predict(self, image: np.ndarray, sigma: np.ndarray | None, *, coarse: bool = False) -> np.ndarray:
        """The network's output for a float32 CxHxW image whose sides are multiples, and a sigma that broadcasts to it.

        `coarse` says that the result will be rounded to 8 bits.
        """
