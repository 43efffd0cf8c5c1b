"""What happens to a photo after the sensor: contrast, saturation, sharpening, resizing and JPEG, perhaps twice."""

from functools import cache

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ffdenoise.noise.synthesis.draws import Draws, blurred, in_8_bits, join_colour, luma, split_colour, zoomed

# The example tables of ITU-T T.81, annex K, which libjpeg scales by its quality.
_LUMA_STEPS = """16 11 10 16 24 40 51 61  12 12 14 19 26 58 60 55  14 13 16 24 40 57 69 56  14 17 22 29 51 87 80 62
    18 22 37 56 68 109 103 77  24 35 55 64 81 104 113 92  49 64 78 87 103 121 120 101  72 92 95 98 112 100 103 99"""
_CHROMA_STEPS = [[17, 18, 24, 47], [18, 21, 26, 66], [24, 26, 56, 99], [47, 66, 99, 99]]


@cache
def _tables(device: torch.device) -> Tensor:
    """The cosine transform of a flattened block, and below it the steps of luma and of chroma."""
    cosines = cv2.dct(np.eye(8), flags=cv2.DCT_ROWS)
    steps = np.array(_LUMA_STEPS.split(), float), np.pad(_CHROMA_STEPS, (0, 4), constant_values=99).ravel()
    return torch.tensor(np.vstack([np.kron(cosines, cosines), *steps]), dtype=torch.float32, device=device)


def _quantised(planes: Tensor, quality: Tensor, *, chroma: bool) -> Tensor:
    tables, (count, channels, side, _) = _tables(planes.device), planes.shape
    steps = (tables[64 + chroma] * torch.where(quality < 50, 50 / quality, 2 - quality / 50)).round().clamp(
        1, 255
    ) / 255
    blocks = (
        planes.reshape(count, channels, side // 8, 8, side // 8, 8).transpose(3, 4).reshape(count, channels, -1, 64)
    )
    blocks = (blocks @ tables[:64] / steps).round() * steps @ tables[:64].T
    return blocks.view(count, channels, side // 8, side // 8, 8, 8).transpose(3, 4).reshape(planes.shape)


def jpeg(images: Tensor, quality: Tensor, subsampled: Tensor, *, shift: int = 0) -> Tensor:
    """As saved and read again, with the grid of blocks starting `shift` pixels before the corner."""
    side = images.shape[-1]
    images = functional.pad(in_8_bits(images), (shift, -(side + shift) % 16) * 2, "replicate")
    result = _quantised(luma(images) - 128 / 255, quality, chroma=False) + 128 / 255
    if images.shape[1] == 3:
        chroma = split_colour(images)[1]
        half = _quantised(functional.avg_pool2d(chroma, 2), quality, chroma=True)
        half = functional.interpolate(half, scale_factor=2, mode="bilinear")
        result = join_colour(result, torch.where(subsampled, half, _quantised(chroma, quality, chroma=True)))
    return in_8_bits(result[..., shift : shift + side, shift : shift + side])


def _sharpened(pair: Tensor, amount: Tensor, draws: Draws) -> Tensor:
    gray = torch.cat([luma(part) for part in pair.chunk(2, 1)], 1)
    detail = gray - blurred(gray, draws.log_uniform(0.6, 2.2))
    return (pair + amount * detail.repeat_interleave(pair.shape[1] // 2, 1)).clamp(0, 1)


def processed(noisy: Tensor, scene: Tensor, draws: Draws, *, saved: float, edited: float, shift: int) -> list[Tensor]:
    """The 8-bit picture and its target. `saved` and `edited` are the chances of the camera's JPEG and of later work."""
    pair = torch.cat([noisy, scene], 1).clamp(0, 1)
    pair = _sharpened(pair, draws.sometimes(0.4 * saved, draws.uniform(0.2, 1.2)), draws)
    noisy, scene = pair.chunk(2, 1)
    quality = 99 - 30 * draws.uniform().square()
    noisy = draws.sometimes(saved, jpeg(noisy, quality, draws.chance(0.5), shift=shift), noisy)

    edit, parts = draws.chance(edited), []
    saturation, contrast = (edit * draws.sometimes(0.35, draws.uniform(0, most)) for most in (0.7, 0.9))
    for part in (noisy, scene):
        part = (part + saturation * (part - luma(part))).clamp(0, 1)
        parts.append(part.lerp(part.square() * (3 - 2 * part), contrast))
    zoom = torch.where(edit & draws.chance(0.7), draws.log_uniform(0.45, 2), 1.0)
    pair = zoomed(torch.cat(parts, 1), zoom, antialias=draws.sometimes(0.8, 1.0))
    noisy, scene = _sharpened(pair, edit * draws.sometimes(0.5, draws.uniform(0.3, 1.6)), draws).chunk(2, 1)
    again = jpeg(noisy, draws.uniform(45, 96), draws.chance(0.8), shift=shift * (shift % 2))
    return [torch.where(edit & draws.chance(0.75), again, in_8_bits(noisy)), scene]
