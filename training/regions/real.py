"""Real nuclei with their labels, and the same as other microscopes might have shown them."""

from functools import cache
from pathlib import Path

import numpy as np
import tifffile
from scipy import ndimage

from napari_ubn_spots.compute.arrays import Array, Floats, Labels
from napari_ubn_spots.compute.filters import blur

from ..camera import Rng, log_uniform
from .shapes import smooth_noise
from .specimens import Specimen, debris, surroundings

_HELD_OUT = 6  # every sixth image
CRUMB = 0.25
"""Of the median size. Labs differ on whether anything smaller is a nucleus."""
_STRICT_LABS = 0.7  # the share of the restaged images in which none is; the Science Bowl marks them all


def labelled_images(data: Path | None) -> tuple[list[Path], list[Path]]:
    """The images to fit to, and those that are held out to choose and check models on."""
    paths = sorted((data / "nuclei").glob("*_img.tif")) if data else []
    if data and not paths:
        raise FileNotFoundError(f"{data / 'nuclei'} holds no *_img.tif")
    return [path for at, path in enumerate(paths) if at % _HELD_OUT], paths[::_HELD_OUT]


def read(path: Path) -> tuple[Array, Labels]:
    """An image and its labels, ZYX."""
    labels = tifffile.imread(path.with_name(path.name.replace("_img", "_mask")))
    return tifffile.imread(path)[None], labels[None].astype(np.int32)


@cache
def _chances(paths: tuple[Path, ...]) -> Floats:
    shapes = [tifffile.imread(path).shape for path in paths]
    weights = np.array([shapes.count(shape) for shape in shapes]) ** -0.5
    return np.asarray(weights / weights.sum())


def draw(rng: Rng, paths: list[Path]) -> tuple[Array, Labels]:
    """An image and its labels. A shape stands for a microscope, and the rarer ones are drawn more often."""
    return read(paths[rng.choice(len(paths), p=_chances(tuple(paths)))])


def turned_crop(rng: Rng, image: Array, labels: Labels, side: int) -> tuple[Array, Labels]:
    """A part that holds an object, flipped or transposed."""
    centre = np.unravel_index(rng.choice(np.flatnonzero(labels)), labels.shape)
    low = np.clip(
        np.array(centre) - side * rng.uniform(0.2, 0.8, 3), 0, np.maximum(np.array(labels.shape) - side, 0)
    )
    box = tuple(slice(int(start), int(start) + side) for start in low)
    flips, order = (
        np.flatnonzero(rng.random(3) < 0.5).tolist(),
        (0, 2, 1) if rng.random() < 0.5 else (0, 1, 2),
    )
    first, second = (np.flip(one[box], tuple(flips)).transpose(order).copy() for one in (image, labels))
    return first, second


def restaged(rng: Rng, image: Array, labels: Labels) -> Specimen:
    """At 0.5 to 4 times the size, with another stain, focus and background."""
    sizes = np.bincount(labels.ravel())[1:]
    radius = float(np.sqrt(np.median(sizes[sizes > 0]) / np.pi))
    if rng.random() < _STRICT_LABS:
        is_crumb = np.append(False, sizes < CRUMB * np.pi * radius**2)
        is_crumb[labels[:, [0, -1]]] = is_crumb[labels[..., [0, -1]]] = False  # those may be cut off
        labels = labels * ~is_crumb[labels]
    zoom = log_uniform(rng, max(0.5, 3.3 / radius), max(min(4, 60 / radius), 3.4 / radius))
    image, labels = turned_crop(rng, image, labels, int((256 if radius * zoom < 22 else 420) / zoom))
    ground = np.median(image[labels == 0]) if not labels.all() else 0
    light = ((image - ground) / max(np.median(image[labels > 0]) - ground, 1)).astype(np.float32)
    light = ndimage.zoom(blur(light, (0.0, 0.6, 0.6))[0], zoom, order=1, mode="nearest", grid_mode=True)[None]
    labels = ndimage.zoom(labels[0], zoom, order=0, mode="nearest", grid_mode=True)[None]
    light, radius = np.maximum(light, -0.1), radius * zoom
    if rng.random() < 0.3:
        light = (light + 0.1) ** rng.uniform(0.7, 1.4)
    if rng.random() < 0.5:
        grain = smooth_noise(rng, light.shape, max(radius * log_uniform(rng, 0.03, 0.25), 0.7))
        light = light * np.exp(
            log_uniform(rng, 0.05, 0.5) * grain * blur((labels > 0) * np.float32(1), (0.0, 1.0, 1.0))
        )
    if rng.random() < 0.3 and radius > 6:
        light = light + debris(rng, labels, radius, 1.0)
    if rng.random() < 0.3:
        sigma = round(radius * log_uniform(rng, 0.03, 0.18), 1)
        light = blur(light, (0.0, sigma, sigma))
    return Specimen(light + surroundings(rng, labels, radius, 1.0), labels, 1.0, radius)
