"""For networks that expect pixels on 0..1: which values they see there.

The window follows the noise and the bulk of the picture, so that no bright object and no offset can move it.
"""

from dataclasses import dataclass

import numpy as np

from ffdenoise.inference.extent import Extent
from ffdenoise.inference.gaps import grown
from ffdenoise.inference.sampling import blocks
from ffdenoise.inference.tiling import interpolated
from ffdenoise.noise.profile import halved

FAINTEST, STRONGEST = 2 / 255, 75 / 255
"""The levels between which FFDNet does well."""
PLAIN = 35 / 255
"""How strong the noise is made to look where most of the picture is flat."""
SPREAD = 2.3
"""The window's width over that of the bulk. Too wide costs hundredths of a decibel, and too narrow costs tenths."""
MARGIN = 0.03
BLOCK, CUT_REACH = 8, 2


@dataclass(frozen=True, kw_only=True)
class Window:
    """The network sees (value - black) / width, in the image's units."""

    black: float
    width: float
    margin: float | None = None
    """How far beyond 0..1 it is shown values. None shows it all."""

    def holding(self, sigma: float) -> "Window":
        """Widened about its middle, if need be, until `sigma` lies in the trained range."""
        # Just past the range a network still does well, and better for seeing clipped values where it expects them.
        width = self.width if sigma <= 1.1 * STRONGEST * self.width else sigma / STRONGEST
        margin = None if self.margin is None else self.margin + 4.5 * sigma / width
        return Window(black=self.black - (width - self.width) / 2, width=width, margin=margin)

    def show(self, planes: np.ndarray, extent: Extent) -> np.ndarray:
        """From working units."""
        return planes * np.float32(extent.unit / self.width) + np.float32((extent.origin - self.black) / self.width)

    def confined(self, shown: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Areas that lie outside are shifted in, and what still sticks out is cut. Also returns what was not cut."""
        if self.margin is None or (shown.min() >= -self.margin and shown.max() <= 1 + self.margin):
            return shown, None
        height, width = shown.shape[2:]
        if not (height % BLOCK or width % BLOCK) and np.abs(halved(halved(halved(shown))) - 0.5).max() > 0.5:
            medians = np.median(blocks(shown, BLOCK), axis=-1)
            beyond = medians - medians.clip(0, 1)
            shifts = interpolated(beyond + beyond.clip(-0.4, 0.4), np.arange(width), BLOCK, axis=3)
            shown = shown - interpolated(shifts, np.arange(height), BLOCK, axis=2)
        cut = shown.clip(-self.margin, 1 + self.margin)
        # The flat top that cutting leaves misleads the network about its neighbours too.
        return cut, ~grown((cut != shown).any(axis=1), CUT_REACH, 2 * CUT_REACH)[:, None]


def fits_window(extent: Extent, sigma: float) -> bool:
    """Whether the bulk of the picture fits in, with the noise still strong enough for FFDNet."""
    return 1.3 * (extent.bulk[2] - extent.bulk[0]) * FAINTEST <= sigma


def window_around(extent: Extent, sigma: float, clipped: tuple[bool, bool] = (False, False)) -> Window:
    """A limit at which noise was cut off goes to its end of the window, where the networks know clipping."""
    (low, high), (dim, middle, bright) = extent.limits, extent.bulk
    width = max(SPREAD * (bright - dim), sigma / PLAIN) or high - low
    if sigma and width > sigma / FAINTEST:
        width = sigma / FAINTEST
        centre = float(np.clip(middle, dim + width / 3, max(bright - width / 3, dim + width / 3)))
    else:
        centre = (dim + bright) / 2
        if all(clipped):
            return Window(black=low, width=high - low, margin=MARGIN)
        if any(clipped):
            width = max(width, bright - low if clipped[0] else high - dim)
            centre = low + width / 2 if clipped[0] else high - width / 2
    return Window(black=centre - width / 2, width=width, margin=MARGIN)
