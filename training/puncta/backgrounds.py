"""What lies behind the spots. Each function gives a ZYX image whose features are about 1 high."""

import numpy as np

from napari_ubn_spots.compute.arrays import Floats
from napari_ubn_spots.compute.filters import blur
from napari_ubn_spots.compute.resampling import interpolate

from ..camera import Rng, log_uniform
from .spots import Optics, Spots, alike, draw, places, room

Shape = tuple[int, ...]


def _soften(image: Floats, optics: Optics, factor: float = 1.0) -> Floats:
    return blur(image, (optics.depth, factor * optics.width, factor * optics.width))


def random_field(rng: Rng, shape: Shape, length: float, depth: float) -> Floats:
    """Gaussian, with SD 1, and smooth over `length` pixels and `depth` planes."""
    if length > 4 and min(shape[1:]) > 8:
        half = (shape[0], -(-shape[1] // 2), -(-shape[2] // 2))
        return interpolate(random_field(rng, half, length / 2, depth), shape)
    field = blur(rng.standard_normal(shape, np.float32), (min(depth, 6), length, length))
    return np.asarray((field - field.mean()) / (field.std() + 1e-9))


def cells(rng: Rng, shape: Shape, optics: Optics) -> Floats:
    """1 inside nuclei or tissue, and 0 outside."""
    radius = log_uniform(rng, 7, 30) * optics.width
    if rng.random() < 0.4:
        return np.asarray(random_field(rng, shape, 0.6 * radius, 6) > rng.uniform(-0.8, 0.8), np.float32)
    (z, y, x), inside = np.indices(shape, np.float32, sparse=True), np.zeros(shape, bool)
    for _ in range(min(1 + int(rng.uniform(0.03, 0.2) * shape[1] * shape[2] / radius**2), 40)):
        (down, across), angle = rng.uniform(0.05, 0.95, 2) * shape[1:], rng.uniform(0, np.pi)
        long, short = radius * rng.uniform(0.7, 1.4), radius * rng.uniform(0.5, 1)
        along = ((y - down) * np.cos(angle) + (x - across) * np.sin(angle)) / long
        aside = ((x - across) * np.cos(angle) - (y - down) * np.sin(angle)) / short
        inside |= along**2 + aside**2 < 1 - ((z - (shape[0] - 1) / 2) / (0.5 * shape[0])) ** 2
    return inside.astype(np.float32)


def one_cell(rng: Rng, shape: Shape, optics: Optics) -> Floats:
    """A nucleus in the middle of a crop. It has room for few spots, so little can be learned from them."""
    y, x = np.indices(shape[1:]) - np.reshape(shape[1:], (2, 1, 1)) / 2
    radii = np.hypot(y, x) * np.exp(0.15 * random_field(rng, shape, 8, 0))
    return np.asarray(radii < rng.uniform(10, 20) * optics.width, np.float32)


def bodies(rng: Rng, inside: Floats, optics: Optics) -> Floats:
    return _soften(inside, optics, log_uniform(rng, 0.8, 4))


def outlines(rng: Rng, inside: Floats, optics: Optics) -> Floats:
    soft = blur(inside, (0.0, 0.7, 0.7))
    lines = _soften(soft * (1 - soft), optics, rng.uniform(0.6, 1.3))
    return np.asarray(lines / (lines.max() + 1e-9))


def fibres(rng: Rng, shape: Shape, optics: Optics) -> Floats:
    image = np.zeros(shape, np.float32)
    for start in places(rng, int(log_uniform(rng, 2, 30)), np.ones(shape)):
        steps = int(optics.width * log_uniform(rng, 24, 300))
        angles = rng.uniform(0, 7) + np.cumsum(rng.normal(0, log_uniform(rng, 0.01, 0.08), steps))
        path = (
            start + 0.5 * np.cumsum([np.full(steps, rng.normal(0, 0.1)), np.sin(angles), np.cos(angles)], 1).T
        )
        path[:, 0] = path[:, 0].clip(0, shape[0] - 1)
        pixels = np.rint(path[((path >= 0) & (path <= np.subtract(shape, 1))).all(1)]).astype(int)
        np.add.at(image, tuple(pixels.T), rng.lognormal(0, 0.4))
    image = _soften(image, optics, rng.uniform(0.9, 1.8))
    return np.asarray(image / (image.max() + 1e-9))


def blobs(rng: Rng, shape: Shape, optics: Optics) -> Floats:
    """Lumps of autofluorescence or of light from out of focus, far wider than a spot."""
    count = int(1 + shape[1] * shape[2] * log_uniform(rng, 5e-5, 6e-4) / optics.width)
    widths = np.maximum(optics.width * rng.uniform(3, 7, count), rng.uniform(3.8, 9, count))
    lumps = Spots(
        places(rng, count, np.ones(shape)), rng.uniform(0.1, 1, count), widths, rng.uniform(1, 1.6, count)
    )
    return draw(lumps, optics, shape, rng)


def out_of_focus(rng: Rng, density: Floats, optics: Optics) -> Floats:
    """The spots of a thick specimen that lie above and below the plane: the wider, the dimmer."""
    count = min(int(room(density, optics) * log_uniform(rng, 0.004, 0.06)) + 3, 500)
    swell, haze = rng.uniform(2, 4.5, count), alike(rng, places(rng, count, density), optics.width, 0.4)
    haze.widths[:] *= swell
    haze.heights[:] *= (2 / swell) ** rng.uniform(1, 2)
    return draw(haze, optics, density.shape, rng)


def texture(rng: Rng, shape: Shape, optics: Optics) -> Floats:
    """Grain, clouds or patches of debris, on several scales."""
    finest, slope = optics.width * log_uniform(rng, 0.7, 3), rng.uniform(-0.7, 1)
    field = sum(
        2 ** (slope * k) * random_field(rng, shape, finest * 2**k, optics.depth * (1 + k)) for k in range(3)
    )
    field, choice = field / np.std(field), rng.random()
    if choice < 0.3:
        return _soften(np.maximum(field - rng.uniform(0, 1.5), 0) ** rng.uniform(0.4, 1), optics, 0.7)
    return np.asarray(np.exp(rng.uniform(0.15, 0.6) * field), np.float32)


def specks(rng: Rng, density: Floats, optics: Optics) -> Spots:
    """Stray probe and other small things, which grow ever more common towards the dim end.

    Few are more than 1 high.
    """
    count = min(int(room(density, optics) * log_uniform(rng, 0.008, 0.15)) + 3, 2500)
    spots = alike(
        rng, places(rng, count, density), optics.width * rng.uniform(0.8, 1.2), 0, rng.uniform(0, 0.3)
    )
    heights = (
        rng.gamma(rng.uniform(0.7, 2.5), 1, count)
        if rng.random() < 0.6
        else rng.lognormal(0, rng.uniform(0.4, 1), count)
    )
    spots.heights[:] = heights / np.quantile(heights, 0.98)
    return spots


def spot_response(image: Floats, optics: Optics) -> float:
    """The height of the spot that would be as prominent as the image's higher peaks."""
    middle = image[len(image) // 2][None]
    near, far = (blur(middle, (0.0, k * optics.width, k * optics.width)) for k in (0.8, 1.3))
    return float(np.quantile((near - far)[:, ::2, ::2], 0.998) / 0.238) + 1e-6
