"""Generated images for File > Open Sample."""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from scipy import ndimage
from skimage import draw

from .compute.arrays import Array

LayerData = tuple[Any, dict[str, Any], str]


def square() -> list[LayerData]:
    """The article's first scene: a square 3 noise SDs above its background, in 30 x 30 pixels."""
    inside = np.zeros((30, 30), bool)
    inside[10:20, 10:20] = True
    return [(_with_unit_noise(inside), {"name": "square"}, "image")]


def shapes() -> list[LayerData]:
    """In the manner of the article's second scene: flat shapes on 300 x 600 pixels."""
    inside = np.zeros((300, 600), bool)
    for y, x, radius in [(80, 85, 45), (215, 95, 22), (245, 200, 11), (65, 215, 7), (235, 520, 32)]:
        inside[draw.disk((y, x), radius)] = True
    angle, reach = np.arange(10) * np.pi / 5, np.tile([80, 32], 5)
    inside[draw.polygon(150 - reach * np.cos(angle), 345 + reach * np.sin(angle))] = True
    inside[draw.polygon([35, 35, 130], [470, 570, 520])] = True
    return [(_with_unit_noise(inside), {"name": "shapes"}, "image")]


def nuclei() -> list[LayerData]:
    """Textured nuclei from bright to barely visible, with a few specks, under uneven light."""
    rng, shape = np.random.default_rng(1), (440, 520)
    photons = np.zeros(shape)
    for centre in _scatter(rng, shape, count=46, apart=40, border=14):
        radii = rng.uniform([15, 10], [21, 14])
        photons[_ellipse(rng, centre, radii, shape)] = _log_uniform(rng, 6, 60)
    free = ~ndimage.binary_dilation(photons > 0, iterations=14)
    for centre in _scatter(rng, shape, count=60, apart=30, border=12):
        if free[tuple(centre.astype(int))]:
            photons[draw.disk(centre, rng.uniform(3, 5))] = rng.uniform(2, 5)
    photons = ndimage.gaussian_filter(photons * (1 + 0.12 * _texture(rng, shape, 2.5)), 1.2)
    image = _expose(rng, photons + 14 + 2 * _texture(rng, shape, 90))
    return [(image, {"name": "nuclei", **_calibrated(0.325, 0.325)}, "image")]


def volume() -> list[LayerData]:
    """Blobs in a stack whose voxels are twice as deep as wide."""
    rng, shape, depth = np.random.default_rng(2), (32, 128, 128), np.array([2, 1, 1])
    photons, voxels = np.zeros(shape), np.moveaxis(np.indices(shape), 0, -1) * depth
    for centre in _scatter(rng, tuple(depth * shape), count=18, apart=28, border=12):
        photons[(((voxels - centre) / rng.uniform(6, 11, 3)) ** 2).sum(-1) <= 1] = _log_uniform(rng, 10, 40)
    image = _expose(rng, ndimage.gaussian_filter(photons, 1 / depth) + 12)
    return [(image, {"name": "blobs", **_calibrated(0.5, 0.25, 0.25)}, "image")]


def puncta() -> list[LayerData]:
    """Points of light in glowing cells, as in RNA FISH, and the cells' labels. One cell is empty."""
    rng, shape, width = np.random.default_rng(3), (400, 480), 1.4
    cells = np.zeros(shape, np.int32)
    for label, centre in enumerate(_scatter(rng, shape, count=7, apart=135, border=65), 1):
        cells[_ellipse(rng, centre, rng.uniform([58, 40], [68, 52]), shape)] = label
    photons = 15 + ndimage.gaussian_filter((cells > 0) * (30 + 4 * _texture(rng, shape, 14)), 3)
    y, x = np.ogrid[: shape[0], : shape[1]]
    for label in range(2, cells.max() + 1):
        for point in rng.choice(np.argwhere(cells == label), rng.integers(12, 45)):
            row, column = point + rng.uniform(-0.5, 0.5, 2)
            along = np.exp(-((y - row) ** 2) / (2 * width**2)) * np.exp(-((x - column) ** 2) / (2 * width**2))
            photons += _log_uniform(rng, 12, 90) * along
    grid = _calibrated(0.1, 0.1)
    return [
        (cells, {"name": "cells", "visible": False, "opacity": 0.25, **grid}, "labels"),
        (
            _expose(rng, photons),
            {"name": "puncta", "metadata": {"ubn_spots_kind": "puncta"}, **grid},
            "image",
        ),
    ]


def foci() -> list[LayerData]:
    """Nuclei and their DNA damage foci, as two channels."""
    return _channels(foci_image(), {"nuclei": "blue", "foci": "green"}, 0.2)


def two_colours() -> list[LayerData]:
    """Two kinds of RNA in cells. Four in ten of the first have a partner."""
    image, cells = two_colours_image()
    outlines = {"name": "cells", "opacity": 0.15, **_calibrated(0.1, 0.1)}
    return [*_channels(image, {"RNA 1": "green", "RNA 2": "magenta"}, 0.1), (cells, outlines, "labels")]


def vesicles() -> list[LayerData]:
    """Tethered, diffusing and motor-driven vesicles that bleach and blink, on a stage that drifts."""
    rng, frames, side, width = np.random.default_rng(6), 60, 200, 1.4
    step, speed = np.repeat([[0.1, 0], [1.2, 0], [0.3, 1.8]], [10, 22, 8], axis=0).T
    angle = rng.uniform(0, 2 * np.pi, len(step)) + rng.normal(0, 0.06, (frames, len(step))).cumsum(0)
    moves = step[:, None] * rng.normal(size=(frames, len(step), 2)) + (0.12, -0.2)
    moves += speed[:, None] * np.stack([np.sin(angle), np.cos(angle)], -1)
    paths = rng.uniform(15, side - 15, (len(step), 2)) + moves.cumsum(0)
    peak = rng.uniform(30, 90, len(step)) * np.exp(-np.arange(frames)[:, None] / 80)
    peak *= rng.random(peak.shape) > 0.03
    y, x = (np.exp(-((np.arange(side) - paths[..., [axis]]) ** 2) / (2 * width**2)) for axis in (0, 1))
    movie = 100 + rng.poisson(20 + (y * peak[..., None]).swapaxes(1, 2) @ x)
    grid = {"scale": (0.2, 0.1, 0.1), "units": ("s", "µm", "µm"), "axis_labels": ("t", "y", "x")}
    options = {"name": "vesicles", "metadata": {"ubn_spots_kind": "puncta"}, **grid}
    return [(movie.astype(np.uint16), options, "image")]


def foci_image(mean: float = 6.0, seed: int = 4) -> Array:
    """A CYX image of twelve nuclei, and of their foci, which number `mean` on average."""
    rng, shape = np.random.default_rng(seed), (270, 340)
    inside, points = np.zeros(shape), [np.empty((0, 2))]
    for centre in _scatter(rng, shape, count=12, apart=64, border=16):
        inside[_ellipse(rng, centre, rng.uniform([26, 22], [30, 25]), shape)] = rng.uniform(0.8, 1.2)
        count = rng.poisson(mean * rng.gamma(6, 1 / 6))
        points.append(centre - 15 + _scatter(rng, (30, 30), count, apart=5.5, border=0))
    body = ndimage.gaussian_filter(inside, 1.3)
    stain = 10 + 70 * body * (1 + 0.06 * _texture(rng, shape, 3))
    return _expose(rng, np.array([stain, 10 + 20 * body + _light(rng, shape, np.concatenate(points))]))


def two_colours_image(bound: float = 0.4, seed: int = 5) -> tuple[Array, Array]:
    """A CYX image of puncta, and their cells. The share `bound` of the first channel's have a partner.

    The second channel is shifted by 1 pixel in y and -0.5 in x.
    """
    rng, shape = np.random.default_rng(seed), (300, 360)
    cells = np.zeros(shape, np.int32)
    for label, centre in enumerate(_scatter(rng, shape, count=4, apart=135, border=68), 1):
        cells[_ellipse(rng, centre, rng.uniform([58, 48], [66, 56]), shape)] = label
    room = np.argwhere(ndimage.binary_erosion(cells > 0, iterations=3))
    first, second = rng.choice(room, (2, 160)) + rng.uniform(-0.5, 0.5, (2, 160, 2))
    paired = round(bound * len(first))
    second[:paired] = first[:paired] + rng.normal(0, 0.3, (paired, 2))
    glow = 15 + ndimage.gaussian_filter(12.0 * (cells > 0), 3)
    lights = [_light(rng, shape, points) for points in (first, second + np.array([1, -0.5]))]
    return _expose(rng, glow + np.array(lights)), cells


def write_experiment(folder: str | Path) -> Path:
    """Write images of foci in nuclei as `folder/condition/replicate/image.tif`, and return `folder`.

    There are three days with two images of each condition, and the treated have twice the control's foci.
    """
    grid: dict[str, Any] = {"resolution": (5, 5), "metadata": {"axes": "CYX", "unit": "um"}}
    conditions, days = {"control": 4, "treated": 8}, {"day1": 1.0, "day2": 0.8, "day3": 1.2}
    for seed, (condition, day, field) in enumerate(product(conditions, days, (1, 2))):
        path = Path(folder, condition, day, f"field{field}.tif")
        path.parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(path, foci_image(conditions[condition] * days[day], seed), imagej=True, **grid)
    return Path(folder)


def _channels(image: Array, colours: dict[str, str], micrometres: float) -> list[LayerData]:
    shown = {"blending": "additive", **_calibrated(micrometres, micrometres)}
    return [
        (channel, {"name": name, "colormap": colour, **shown}, "image")
        for channel, (name, colour) in zip(image, colours.items(), strict=True)
    ]


def _light(rng: np.random.Generator, shape: tuple[int, int], points: Array) -> Array:
    """The photons of Gaussian points of light, 1.3 pixels wide."""
    y, x = (
        np.exp(-((np.arange(n) - at[:, None]) ** 2) / 3.38) for n, at in zip(shape, points.T, strict=True)
    )
    return np.asarray((y.T * rng.uniform(70, 140, len(points))) @ x)


def _ellipse(rng: np.random.Generator, centre: Array, radii: Array, shape: tuple[int, int]) -> Any:
    return draw.ellipse(centre[0], centre[1], radii[0], radii[1], shape, rng.uniform(0, np.pi))


def _with_unit_noise(inside: Array) -> Array:
    return np.asarray(3.0 * inside + np.random.default_rng(0).normal(size=inside.shape), np.float32)


def _expose(rng: np.random.Generator, photons: Array) -> Array:
    """What a camera records: photon noise, gain, read noise and an offset."""
    return np.asarray(2 * rng.poisson(photons) + rng.normal(100, 3, photons.shape).round(), np.uint16)


def _texture(rng: np.random.Generator, shape: tuple[int, ...], length: float) -> Array:
    field = ndimage.gaussian_filter(rng.normal(size=shape), length)
    return np.asarray((field - field.mean()) / field.std())


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _scatter(
    rng: np.random.Generator, shape: tuple[int, ...], count: int, apart: float, border: int
) -> Array:
    """Up to `count` random points, no two closer than `apart`."""
    points = np.empty((0, len(shape)))
    for point in rng.uniform(border, np.array(shape) - border, (2000, len(shape))):
        if len(points) < count and (np.linalg.norm(points - point, axis=1) >= apart).all():
            points = np.vstack([points, point])
    return points


def _calibrated(*micrometres: float) -> dict[str, Any]:
    axes = len(micrometres)
    return {"scale": micrometres, "units": ("µm",) * axes, "axis_labels": ("z", "y", "x")[-axes:]}
