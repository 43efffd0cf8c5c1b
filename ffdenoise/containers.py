"""Taking an array out of what users hold their images in, and putting the result back in the same."""

import sys
from typing import Any

import numpy as np

from ffdenoise.images.axes import guess_axes

PIL_AXES = {"LA": "YXC", "CMYK": "YXC", "YCbCr": "YXC", "LAB": "YXC", "HSV": "YXC"}
"""The modes whose channels are not RGB."""


def _is(value: Any, module: str, name: str) -> bool:
    """Without importing the module: if nobody has, the value cannot come from it."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def as_array(value: Any) -> Any:
    """A tensor as a NumPy array, and anything else as it is."""
    if not _is(value, "torch", "Tensor"):
        return value
    value = value.detach().cpu()
    return (value.float() if str(value.dtype) == "torch.bfloat16" else value).numpy()


def unwrap(image: Any, axes: str | None) -> tuple[np.ndarray, str]:
    """The array, perhaps masked, and its axes."""
    if _is(image, "PIL.Image", "Image"):
        if image.mode in ("P", "PA"):
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
        axes = axes or PIL_AXES.get(image.mode)
    array = np.asanyarray(as_array(image))
    if axes is None and _is(image, "torch", "Tensor") and array.ndim in (3, 4):
        axes = "N" * (array.ndim - 3) + ("SYX" if array.shape[-3] in (3, 4) else "CYX")
        axes = axes if array.ndim == 4 or array.shape[0] <= 4 else None
    return array, axes or guess_axes(array.shape)


def rewrap(result: np.ndarray, image: Any, axes: str, *, own_type: bool = True) -> Any:
    """A tensor goes back to its device, and a masked array keeps its mask. Anything else becomes an array."""
    if _is(image, "torch", "Tensor"):
        tensor = sys.modules["torch"].from_numpy(np.ascontiguousarray(result))
        return tensor.to(image.device, image.dtype if own_type else None)
    if _is(image, "PIL.Image", "Image") and image.mode == "LA" and result.shape[:2] == image.size[::-1]:
        result[..., 1] = np.asarray(image)[..., 1]
    if not isinstance(image, np.ma.MaskedArray):
        return result
    mask = np.ma.getmaskarray(image)
    for axis in (axes.upper().index(letter) for letter in "YX"):
        mask = mask.repeat(result.shape[axis] // mask.shape[axis], axis)
    return np.ma.masked_array(result, mask, fill_value=image.fill_value)
