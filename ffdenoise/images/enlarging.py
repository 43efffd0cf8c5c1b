"""The form of a picture at a multiple of its size, ready to take enlarged planes."""

from dataclasses import replace

import numpy as np

from ffdenoise.images.exif import enlarged_exif
from ffdenoise.images.picture import Frame, Picture
from ffdenoise.images.pixels import cast, repeated


def enlarge_alpha(alpha: np.ndarray, scale: int) -> np.ndarray:
    """HxWxA, bilinearly: that never overshoots, so opaque and clear areas stay exactly so."""
    import cv2

    values = alpha.astype(np.result_type(alpha.dtype, np.float32))
    resized = cv2.resize(values, None, fx=scale, fy=scale, interpolation=cv2.INTER_LINEAR)
    return cast(np.atleast_3d(resized), alpha.dtype)


def enlarged(picture: Picture, scale: int) -> Picture:
    """Pixels are repeated and alpha is resized. The resolution rises too, so that the size in the world stays."""
    if scale == 1:
        return picture

    def enlarge(frame: Frame) -> Frame:
        alpha = None if frame.alpha is None else enlarge_alpha(frame.alpha, scale)
        return replace(frame, pixels=repeated(frame.pixels, scale), alpha=alpha)

    old = picture.metadata
    dpi = old.dpi and (old.dpi[0] * scale, old.dpi[1] * scale)
    metadata, native = replace(old, exif=enlarged_exif(old.exif, scale), dpi=dpi), picture.native
    native = native.enlarged(picture, metadata, scale) if hasattr(native, "enlarged") else native
    return replace(picture, frames=list(map(enlarge, picture.frames)), metadata=metadata, native=native, edited=True)
