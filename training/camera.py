"""Cameras, and what is done to their images before an analyst sees them. Arrays are ZYX."""

import io

import numpy as np
from PIL import Image
from scipy import ndimage

from napari_ubn_spots.compute.arrays import Array, Floats
from napari_ubn_spots.compute.filters import blur

Rng = np.random.Generator


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _in_plane(image: Floats, sigma: float) -> Floats:
    return blur(image, (0.0, sigma, sigma))


def _expose(photons: Floats, rng: Rng) -> tuple[Floats, float]:
    """Counts above the offset in units of photons, and their noise SD at the background."""
    floor = float(np.quantile(photons[:, ::3, ::3], 0.2))
    image = rng.poisson(photons).astype(np.float32)
    if rng.random() < 0.15:  # a photomultiplier, whose pulses vary
        image = (rng.standard_gamma(3 * image) / 3).astype(np.float32)
    read = log_uniform(rng, 0.1, 2.5) if rng.random() < 0.8 else np.sqrt(floor + 1)
    image += read * rng.standard_normal(image.shape, np.float32)
    return image, float(np.sqrt(floor + read**2))


def _add_faults(image: Floats, noise: float, rng: Rng) -> Floats:
    y, x = np.arange(image.shape[1])[None, :, None], np.arange(image.shape[2])[None, None]
    if rng.random() < 0.06:
        image = image + noise * log_uniform(rng, 0.1, 0.8) * rng.normal(
            size=x.shape if rng.random() < 0.7 else y.shape
        )
    if rng.random() < 0.04:
        angle, frequency = rng.uniform(0, np.pi), log_uniform(rng, 0.3, 2)
        wave = np.sin(frequency * (y * np.cos(angle) + x * np.sin(angle)) + rng.uniform(0, 7))
        image = image + noise * log_uniform(rng, 0.2, 1.5) * wave
    if rng.random() < 0.15:
        hot = rng.random(image.shape[1:]) < log_uniform(rng, 1e-4, 2e-3)
        image = image + hot * rng.exponential(noise * log_uniform(rng, 5, 60), hot.shape)
        if rng.random() < 0.5:
            image = _register(image, rng)
    return image


def _register(image: Floats, rng: Rng) -> Floats:
    """A shift by up to half a pixel, with linear interpolation."""
    down, right = rng.uniform(0.05, 0.5, 2)
    image = (1 - down) * image + down * np.concatenate([image[:, :1], image[:, :-1]], 1)
    return np.asarray((1 - right) * image + right * np.concatenate([image[..., :1], image[..., :-1]], 2))


def deconvolve(image: Floats, width: float, rng: Rng) -> Floats:
    """Richardson and Lucy's iteration."""
    data = np.maximum(image, 0) + np.float32(1e-3)
    estimate = _in_plane(data, width)
    for _ in range(rng.integers(6, 35)):
        estimate *= _in_plane(data / _in_plane(estimate, width), width)
    return estimate


def _filter(image: Floats, width: float, rng: Rng) -> Floats:
    choice = rng.random()
    if choice < 0.1:
        return _in_plane(image, log_uniform(rng, 0.5, 2.5))
    if choice < 0.14:
        size = int(rng.choice([3, 3, 5])) if width > 1.2 and len(image) == 1 else 3
        return np.asarray(ndimage.median_filter(image, (1, size, size))) if width > 1 else image
    if choice < 0.2:
        return deconvolve(image, min(width * rng.uniform(0.7, 1.1), 2.5), rng) if width > 1.1 else image
    return _register(image, rng) if choice < 0.24 else image


def _subtract_background(image: Floats, noise: float, reach: float, rng: Rng) -> Floats:
    choice = rng.random()
    if choice < 0.07:
        return np.asarray(np.maximum(image - np.quantile(image, 0.4) - noise * rng.uniform(-1, 2.5), 0))
    if choice < 0.11:  # like a rolling ball
        return np.asarray(image - _in_plane(ndimage.grey_opening(image, (1, int(reach), int(reach))), 3))
    if choice < 0.14:
        return np.asarray(np.maximum(image - _in_plane(image, reach / 3) - noise * rng.uniform(0, 1.5), 0))
    return image


def _jpeg(plane: Array, quality: int) -> Array:
    file = io.BytesIO()
    Image.fromarray(plane).save(file, "JPEG", quality=quality)
    return np.array(Image.open(file))


def _store(image: Floats, noise: float, rng: Rng) -> Array:
    low, high = float(image.min()), float(image.max())
    if rng.random() < 0.12 and high > low + 30 * noise:
        high = max(float(np.quantile(image, 1 - log_uniform(rng, 3e-4, 1e-2))), low + 0.15 * (high - low))
        image = np.minimum(image, high)
    choice = rng.random()
    if choice < 0.25:
        step = max((high - low) / 255, noise * log_uniform(rng, 0.05, 0.9))
        stored = np.rint((image - low) / step).astype(np.uint8)
        return (
            np.stack([_jpeg(plane, int(rng.integers(60, 96))) for plane in stored])
            if choice < 0.07
            else stored
        )
    if choice < 0.35:
        return image.astype(np.float32)
    gain = min(log_uniform(rng, 1, 10), 6e4 / (high - low + 1))
    return np.asarray(np.rint((image - low) * gain + (100 if low else 0)), np.uint16)


def record(photons: Floats, rng: Rng, width: float = 1.5, reach: float = 40) -> Array:
    """The file that a random camera and random processing make of the expected `photons`.

    `width` is the SD of the optics' blur, and `reach` the size in pixels that background subtraction spares.
    """
    image, noise = _expose(np.maximum(photons, 0), rng)
    image = _filter(_add_faults(image, noise, rng).astype(np.float32), width, rng)
    return _store(_subtract_background(image, noise, reach, rng), noise, rng)


def enlarge(image: Array, factor: float, rng: Rng) -> Array:
    """Pixel `i` moves to `(i + 0.5) * factor - 0.5` in the plane, under a random kind of interpolation."""
    method = [Image.Resampling.NEAREST, Image.Resampling.BILINEAR, Image.Resampling.BICUBIC][rng.integers(3)]
    size = round(image.shape[2] * factor), round(image.shape[1] * factor)
    planes = np.array([Image.fromarray(plane.astype(np.float32)).resize(size, method) for plane in image])
    return planes if image.dtype.kind == "f" else np.rint(planes.clip(0, image.max())).astype(image.dtype)
