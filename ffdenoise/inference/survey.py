"""The noise of a whole image, whatever its bands: what `estimate` reports."""

from dataclasses import dataclass

import numpy as np

from ffdenoise.images.pixels import bands, is_gray
from ffdenoise.inference.estimation import Analysis
from ffdenoise.inference.parts import Part, split


@dataclass(frozen=True)
class Survey:
    shape: tuple[int, ...]
    findings: list[tuple[Part, Analysis]]

    @property
    def level(self) -> float:
        return float(np.sqrt(np.mean([analysis.level**2 for _, analysis in self.findings])))

    def noise_map(self) -> np.ndarray:
        """HxWxC, in the image's units."""
        height, width, channels = self.shape
        result = np.empty((height, width, self.findings[-1][0].channels.stop), np.float32)
        for part, analysis in self.findings:
            sigma = analysis.sigma(part.image, part.scaling)
            for rows in bands(part.image):
                window = slice(rows.start, min(rows.stop, height)), slice(0, width)
                result[rows, :, part.channels] = sigma(window) if callable(sigma) else sigma
        return result if result.shape[2] == channels else result.repeat(channels, axis=2)

    def __str__(self) -> str:
        return "; ".join(str(analysis) for _, analysis in self.findings)


def survey(image: np.ndarray, *, data_range: float | None = None, device: object = None) -> Survey:
    """Analyse an HxWxC image in the parts that denoising would take it in."""
    values = image[..., :1] if is_gray(image) else image
    parts = split(values, data_range=data_range, colour=values.shape[2] == 3)
    return Survey(image.shape, [(part, part.analyse(device)) for part in parts])
