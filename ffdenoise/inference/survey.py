"""The noise of a whole array, whatever its channels: what `estimate` reports."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ffdenoise.inference.describing import Curves, curves, describe
from ffdenoise.inference.layout import Layout, Part, arrange
from ffdenoise.inference.measuring import Noise
from ffdenoise.inference.pipeline import find_parts, summarise
from ffdenoise.inference.plan import Request, find_noise
from ffdenoise.inference.tiling import Tile, as_planes, padded_sides
from ffdenoise.inference.units import check_units

MAP_ROWS = 256


@dataclass(frozen=True, eq=False)
class Survey:
    layout: Layout
    whole: Part
    findings: list[tuple[Part, Noise]]

    @property
    def level(self) -> float:
        """The root mean square over the parts that hold anything."""
        levels = np.array([noise.typical * noise.total for _, noise in self.findings])
        if not levels.any():
            return 0.0
        sizes = [len(noise.frames) * part.out[0].size for part, noise in self.findings]
        return float(levels.max() * np.sqrt(np.average((levels / levels.max()) ** 2, weights=sizes)))

    def curves(self) -> list[Curves]:
        return [curves(noise) for _, noise in self.findings if noise.profile is not None]

    def noise_map(self) -> np.ndarray:
        """float32, in the image's shape and units, without alpha."""
        levels = self.layout.from_frames(self.frame_maps())
        return levels.take(range(3), self.layout.axes.index("S")) if self.layout.size("S") == 4 else levels

    def frame_maps(self) -> np.ndarray:
        """(frames, H, W, C)."""
        self.whole.out[:] = 0
        for part, noise in self.findings:
            shape = part.values.shape
            for frames in noise.frames[:, None] if noise.profile is not None else ():
                for top in range(0, shape[1], MAP_ROWS):
                    tile = Tile(frames, slice(top, min(top + MAP_ROWS, shape[1])), slice(0, shape[2]))
                    outer = tile.around(2, 2, shape)
                    planes = noise.extent.working(
                        outer.take(part.values), None if part.gaps is None else outer.take(part.gaps)
                    )
                    level = noise.levels(as_planes(planes, padded_sides(planes, 2), mirrors=True), outer, shape)
                    tile.put(
                        part.out,
                        tile.within(outer, level.repeat(2, 2).repeat(2, 3)) * (noise.extent.unit * noise.total),
                    )
        return self.whole.out

    def __str__(self) -> str:
        return summarise([describe(noise) for _, noise in self.findings] or ["no noise found"])


def survey(image: Any, *, data_range: float | None = None, axes: str | None = None, device: object = None) -> Survey:
    """Measure an array in the parts that denoising would take it in."""
    image = np.asanyarray(image)
    layout, request = Layout.of(image, axes), Request(data_range=data_range, device=device)
    whole = arrange(image, layout, None, dtype=np.float32, copied=False)
    parts = find_parts(whole, layout, request)
    check_units(parts, data_range)
    return Survey(
        layout, whole, [(part, noise) for part, extent in parts for noise in find_noise(part, extent, request)]
    )
