"""Real pairs as a network that expects 0..1 will see such images once it is trained."""

from functools import cache
from pathlib import Path

import numpy as np

from ffdenoise.data.database import Database
from ffdenoise.inference.extent import find_extent
from ffdenoise.inference.layout import Layout, arrange
from ffdenoise.inference.measuring import given_noise
from ffdenoise.inference.plan import choose_window
from ffdenoise.inference.window import Window


class WindowedPairs(Database):
    """Each pair goes through the window that denoising would choose for its noisy half.

    Dividing by the type's maximum instead would train on a dim 16-bit image as a nearly black one.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._window = cache(self._find_window)

    def _find_window(self, image: int) -> Window:
        clean, noisy = np.split(super().read(image), 2, axis=2)
        sigma = np.sqrt(np.mean(np.square(noisy.astype(float) - clean)))
        part = arrange(noisy, Layout.of(noisy, None), sigma, copied=False)
        if extent := find_extent(part):
            return choose_window(part, given_noise(part, extent), None)
        return Window(black=float(noisy.flat[0]), width=1)

    def read(self, image: int, rows: slice = slice(None), columns: slice = slice(None)) -> np.ndarray:
        window = self._window(image)
        return ((super().read(image, rows, columns).astype(np.float32) - window.black) / window.width).clip(-2, 3)
