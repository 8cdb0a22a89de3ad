"""Images of puncta whose positions and intensities are known, off any grid."""

from typing import NamedTuple

import numpy as np
from scenes import _ellipsoid_labels, _expose, _smooth_field
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import j1

GAIN = 2  # counts for each photon, as in `scenes`


class Scene(NamedTuple):
    image: np.ndarray
    signal: np.ndarray
    points: np.ndarray
    amplitudes: np.ndarray
    """In counts."""
    widths: np.ndarray

    @property
    def intensities(self):
        return self.amplitudes * (np.sqrt(2 * np.pi) * self.widths).prod(1)


def gaussian(square):
    return np.exp(-square / 2)


def airy(square):
    radius = 1.35 * np.sqrt(square) + 1e-9
    return (2 * j1(radius) / radius) ** 2


def halo(square):
    return (1 + square / 3.5) ** -2


def render(shape, points, amplitudes, widths, psf=gaussian):
    image, reach = np.zeros(shape), 5 if psf is gaussian else 12
    for point, amplitude, width in zip(points, amplitudes, widths, strict=True):
        starts, stops = np.maximum(point - reach * width, 0), np.minimum(point + reach * width + 2, shape)
        box = tuple(map(slice, starts.astype(int), stops.astype(int)))
        image[box] += amplitude * psf(
            sum(((g - p) / w) ** 2 for g, p, w in zip(np.ogrid[box], point, width, strict=True))
        )
    return image


def scatter(
    rng,
    shape=(384, 384),
    points=200,
    peak=6.0,
    width=1.4,
    background=None,
    psf=gaussian,
    spread=0.0,
    width_spread=0.0,
):
    """Spots at `points`, or at that many random places, `peak` photon-noise SDs above the `background`.

    `spread` and `width_spread` are the SDs of the logarithms of their peaks and widths.
    """
    photons = 30 + 120 * _smooth_field(shape, rng, 25) if background is None else background + np.zeros(shape)
    if np.isscalar(points):
        points = rng.uniform(0, np.subtract(shape, 1), (points, len(shape)))
    points = np.asarray(points, float)
    peaks = peak * rng.lognormal(0, spread, len(points)) * np.sqrt(photons[tuple(points.astype(int).T)])
    widths = rng.lognormal(0, width_spread, (len(points), 1)) * np.broadcast_to(width, points.shape)
    photons = photons + render(shape, points, peaks, widths, psf)
    return Scene(_expose(photons, rng), GAIN * photons + 100, points, GAIN * peaks, widths)


def cells(rng, shape=(384, 384), pitch=64, blur=1.4):
    """1 inside ellipses and 0 outside."""
    return ndimage.gaussian_filter((_ellipsoid_labels(shape, rng, pitch) > 0).astype(float), blur)


def outlines(rng, shape=(384, 384)):
    """Thin lines of height about 1 round ellipses."""
    inside = cells(rng, shape, blur=0) > 0
    return ndimage.gaussian_filter(3.5 * (inside & ~ndimage.binary_erosion(inside)), 1.3)


def blobs(rng, shape=(384, 384), count=40):
    """Round lumps of autofluorescence, in photons."""
    widths = rng.uniform(4, 9, (count, 1)) * np.ones(2)
    return render(shape, rng.uniform(0, shape, (count, 2)), rng.uniform(30, 400, count), widths)


def texture(rng, length, shape=(384, 384)):
    """A smooth random field of SD 1."""
    field = ndimage.gaussian_filter(rng.normal(size=shape), length)
    return field / field.std()


def pairs(rng, distance, side=384, pitch=24):
    """Points in pairs, `distance` pixels apart in random directions."""
    centres = (np.indices((side // pitch,) * 2).reshape(2, -1).T + 0.5) * pitch
    centres += rng.uniform(-2, 2, centres.shape)
    angles = rng.uniform(0, np.pi, len(centres))
    offsets = distance / 2 * np.column_stack([np.sin(angles), np.cos(angles)])
    return np.concatenate([centres + offsets, centres - offsets])


def positions(table, scene):
    return table[["z", "y", "x"][-scene.image.ndim :]].to_numpy()


def match(table, scene, radius=3):
    """The rows of `table` and the true points that they are, one to one within `radius` pixels."""
    distances = cdist(positions(table, scene), scene.points)
    rows, points = linear_sum_assignment(np.minimum(distances, radius) ** 2)
    near = distances[rows, points] < radius
    return rows[near], points[near]


SCENES = {
    "faint": lambda rng: scatter(rng, peak=2.5),
    "clear": lambda rng: scatter(rng, peak=6),
    "bright": lambda rng: scatter(rng, peak=60),
    "mixed brightness": lambda rng: scatter(rng, peak=12, spread=1),
    "mixed widths": lambda rng: scatter(rng, peak=10, spread=0.4, width_spread=0.2),
    "width 0.8": lambda rng: scatter(rng, peak=7, width=0.8),
    "width 3": lambda rng: scatter(rng, points=80, peak=2, width=3),
    "half a photon": lambda rng: scatter(rng, peak=8, background=0.5),
    "pairs 3 widths apart": lambda rng: scatter(rng, points=pairs(rng, 4.2), peak=15),
    "one in 60 pixels": lambda rng: scatter(rng, (256, 256), 1092, peak=12, width=1.2, spread=0.2),
    "cell edges": lambda rng: scatter(rng, background=50 + 100 * cells(rng)),
    "cell outlines": lambda rng: scatter(rng, background=50 + 50 * outlines(rng)),
    "blobs": lambda rng: scatter(rng, background=50 + blobs(rng)),
    "texture": lambda rng: scatter(rng, peak=8, background=100 * np.exp(0.2 * texture(rng, 4))),
    "3D faint": lambda rng: scatter(rng, (32, 128, 128), 100, peak=1.8, width=(2, 1.3, 1.3)),
    "3D, coarse z": lambda rng: scatter(rng, (16, 128, 128), 100, peak=5, width=(0.8, 1.6, 1.6)),
}
"""With Gaussian spots, so that intensities have a true value."""

OTHER_OPTICS = {
    "Airy rings": lambda rng: scatter(rng, points=100, peak=100, spread=1.3, psf=airy),
    "halos": lambda rng: scatter(rng, points=100, peak=60, spread=1.3, psf=halo),
}
