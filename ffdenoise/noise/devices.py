"""The noise that phones, cameras and microscopes leave in a picture.

Each function takes a clean picture and returns it noisy, for the caller to clip and round. Only the noise passes
through the device's filters, so the clean picture itself is the target.
"""

import math

import cv2
import numpy as np

from ffdenoise.noise.camera import Camera, demosaic, draw_camera, mosaic, sensor_noise
from ffdenoise.noise.pixels import LUMA, Picture, log_uniform, luma, mix_channels, normal, resize, with_channels

_YCBCR_TO_RGB = np.array([[1, 0, 1.402], [1, -0.344136, -0.714136], [1, 1.772, 0]])
_RGB_TO_YCBCR = np.linalg.inv(_YCBCR_TO_RGB)


def smooth_field(shape: tuple[int, ...], blur: float, rng: np.random.Generator) -> Picture:
    """An HxWxC field of unit variance: white noise under a Gaussian blur of `blur` pixels."""
    height, width, channels = shape
    # A smooth field is drawn coarsely and enlarged, which takes far fewer random numbers.
    stride = max(1, int(blur))
    rows, columns, radius = -(-height // stride), -(-width // stride), math.ceil(2.5 * blur / stride)
    kernel = cv2.getGaussianKernel(2 * radius + 1, blur / stride)
    kernel = kernel / np.linalg.norm(kernel)
    # The border is cut off, since reflection would raise the variance there.
    field = cv2.sepFilter2D(normal((rows + 2 * radius, columns + 2 * radius, channels), rng), -1, kernel, kernel)
    field = field[radius:-radius, radius:-radius].reshape(rows, columns, channels)
    if stride > 1:
        field = resize(field, rows * stride, columns * stride, interpolation=cv2.INTER_CUBIC)
    return field[:height, :width]


def _blur(picture: Picture, blur: float) -> Picture:
    return cv2.GaussianBlur(picture, (0, 0), blur).reshape(picture.shape)


def _demosaic_noise(noise: Picture, rng: np.random.Generator) -> Picture:
    """Malvar's filters, or OpenCV's edge-aware method, whose grain is softer and whose chroma is stronger."""
    if rng.random() < 0.65:
        return demosaic(noise)
    # OpenCV takes only unsigned integers.
    stored = (noise * 16384 + 32768.5).clip(0, 65535).astype(np.uint16)
    return (cv2.demosaicing(stored, cv2.COLOR_BayerRGGB2RGB_EA).astype(np.float32) - 32768) / 16384


def draw_device(rng: np.random.Generator) -> Camera:
    camera = draw_camera(rng)
    saturation = rng.uniform(1, 1.4)
    # Most of the measured curves are steep, so gamma alone and the three gentlest get a larger share.
    curves = (None, int(rng.integers(3)), camera.curve)
    return Camera((saturation * np.eye(3) + (1 - saturation) * LUMA) @ camera.matrix, curves[rng.integers(3)])


def _linear_noise(linear: Picture, camera: Camera, rng: np.random.Generator, *, shot: float, clip: bool) -> Picture:
    """Shot and read noise on a mosaic, after demosaicing, white balance and the colour matrix."""
    samples = mosaic(camera.to_raw(linear))
    # `shot` is one electron's share of white, and a sensor reads with an error of a few electrons.
    read = shot * log_uniform(0.7, 4, rng)
    noise = sensor_noise(samples, rng, shot=shot, read=read**2)
    if rng.random() < 0.15:
        noise += read * rng.uniform(0, 0.3) * normal((len(noise), 1), rng)
    if clip:
        noise = (samples + noise).clip(0, 1) - samples
    raw_noise = _demosaic_noise(noise, rng)
    if rng.random() < 0.25:
        raw_noise = _blur(raw_noise, rng.uniform(0.4, 0.9))
    if rng.random() < 0.2:
        deviation = math.sqrt(shot * float(samples.mean()) + read**2)
        raw_noise += deviation * rng.uniform(0.03, 0.2) * smooth_field(linear.shape, rng.uniform(2, 6), rng)
    return mix_channels(raw_noise, camera.matrix)


def phone_noise(clean: Picture, rng: np.random.Generator) -> Picture:
    """A small sensor's raw file, developed with no denoising. Most converters clip the raw values at black."""
    camera = draw_device(rng)
    linear = camera.to_linear(clean)
    shot = math.exp(rng.triangular(math.log(5e-5), math.log(3e-3), math.log(0.02)))
    return camera.to_display(linear + _linear_noise(linear, camera, rng, shot=shot, clip=rng.random() < 0.8))


def processed_noise(clean: Picture, rng: np.random.Generator) -> Picture:
    """A sensor's noise after a camera's own processing, which softens the luma and smears the chroma."""
    camera = draw_device(rng)
    linear = camera.to_linear(clean)
    noise = _linear_noise(linear, camera, rng, shot=log_uniform(1e-4, 4e-3, rng), clip=False)
    # The odd part has no mean. The blurs would hide the cause of a mean, and leave a colour shift to be learnt.
    noise = mix_channels(camera.to_display(linear + noise) - camera.to_display(linear - noise), _RGB_TO_YCBCR / 2)
    smeared = _blur(noise, log_uniform(0.8, 3.5, rng)) * rng.uniform(0.6, 1.4)
    smeared[..., :1] = _blur(noise[..., :1], rng.uniform(0.3, 0.9))
    return clean + mix_channels(smeared, _YCBCR_TO_RGB)


def _grain(shape: tuple[int, ...], rng: np.random.Generator) -> Picture:
    """Luma noise of about unit variance, at times sharpened, mottled or heavy-tailed as cameras leave it."""
    grain = smooth_field(shape, rng.uniform(0.3, 1.1), rng)
    if rng.random() < 0.3:
        # Noise reduction shrinks small values more than large ones.
        grain = grain * np.sqrt(np.abs(grain)) * 0.79
    style = rng.random()
    if style < 0.25:
        grain = 1.15 * (grain - rng.uniform(0.3, 0.8) * _blur(grain, 1.5))
    elif style < 0.5:
        grain = grain + rng.uniform(0.1, 0.4) * smooth_field(shape, rng.uniform(2, 4), rng)
    return grain


def correlated_noise(clean: Picture, rng: np.random.Generator) -> Picture:
    """Fine luma grain and coarse chroma blotches whose strength follows the brightness, as in a high-ISO JPEG."""
    height, width = clean.shape[:2]
    level = math.exp(rng.triangular(0, math.log(4.5), math.log(22))) / 255
    noise = np.empty_like(clean)
    noise[..., :1] = _grain((height, width, 1), rng)
    noise[..., 1:] = smooth_field((height, width, 2), rng.triangular(0.5, 2.2, 4), rng)
    chroma = log_uniform(0.2, 1, rng)
    matrix = level * _YCBCR_TO_RGB * (1, chroma * rng.uniform(0.8, 1.25), chroma * rng.uniform(0.8, 1.25))
    brightness = luma(clean)
    # The tone curve is flat at both ends, so noise peaks in the darker middle tones.
    strengths = (rng.uniform(0.3, 1.2), rng.uniform(0.9, 1.3), rng.uniform(0.7, 1.1), rng.uniform(0.2, 0.9))
    strength = np.interp(brightness, (0, 0.2, 0.5, 1), strengths).astype(np.float32)
    if rng.random() < 0.3:
        # A camera's noise reduction holds back near edges.
        detail = _blur(np.abs(brightness - _blur(brightness, 1.5)), 1.0)
        strength *= 1 + rng.uniform(0.2, 0.8) * detail / (detail + 0.02)
    return clean + mix_channels(noise, matrix) * with_channels(strength, 3)


def gray_camera_noise(clean: Picture, rng: np.random.Generator) -> Picture:
    """The luma of a colour camera's noise, on a gray picture."""
    device = (phone_noise, processed_noise, correlated_noise)[rng.integers(3)]
    return luma(device(with_channels(clean, 3), rng))


def photon_noise(clean: Picture, rng: np.random.Generator) -> Picture:
    """A scanning microscope's noise on a gray picture: few photons, an uneven gain, and read noise."""
    photons = log_uniform(6, 400, rng)
    counts = rng.poisson(clean * photons).astype(np.float32)
    # A photomultiplier's gain differs from photon to photon.
    gain_variance = rng.uniform(0, 0.4) if rng.random() < 0.5 else 0.0
    read = log_uniform(0.3, 6, rng) / 255
    noise = counts / photons - clean + sensor_noise(counts / photons, rng, shot=gain_variance / photons, read=read**2)
    if rng.random() < 0.35:
        # The detector's response outlasts a pixel, along the scan line.
        lag = rng.uniform(0.05, 0.35)
        noise = (1 - lag) * noise + lag * np.roll(noise, 1, axis=int(rng.random() < 0.8))
    return clean + noise


def shared_noise(clean: Picture, rng: np.random.Generator) -> Picture:
    """One field, white or slightly blurred, added to every channel."""
    shape = (*clean.shape[:2], 1)
    field = normal(shape, rng) if rng.random() < 0.6 else smooth_field(shape, rng.uniform(0.3, 1), rng)
    return clean + with_channels(log_uniform(3, 35, rng) / 255 * field, clean.shape[2])


def white_noise(clean: Picture, rng: np.random.Generator) -> Picture:
    return clean + log_uniform(2, 50, rng) / 255 * normal(clean.shape, rng)


def faint_noise(clean: Picture, rng: np.random.Generator) -> Picture:
    """No noise at all, or white noise of about one level."""
    return clean if rng.random() < 0.6 else clean + rng.uniform(0.3, 1.5) / 255 * normal(clean.shape, rng)
