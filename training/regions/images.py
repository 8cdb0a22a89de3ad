"""The labelled images that the scorers are fitted to: one for each seed."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_ubn_spots.compute.arrays import Array, Labels
from napari_ubn_spots.image.frame import Pixels

from ..camera import Rng, enlarge, log_uniform, record
from . import real, specimens
from .shapes import smooth_noise
from .specimens import Specimen

_MIX = {
    "real": 0.17,
    "restaged": 0.14,
    "nuclei": 0.18,
    "plain": 0.19,
    "blank": 0.09,
    "nuclei_3d": 0.17,
    "plain_3d": 0.05,
    "blank_3d": 0.01,
}
_MAKERS = {"nuclei": specimens.nuclei, "plain": specimens.plain_objects, "blank": specimens.blank}


class Example(NamedTuple):
    pixels: Pixels
    labels: Labels

    family: str


def _retouched(rng: Rng, image: Array, radius: float) -> Array:
    """After a rolling ball, which leaves a scalloped floor, or a box filter, or with faint bands."""
    image, choice = image.astype(np.float32), rng.random()
    noise = np.abs(np.diff(image)).mean() + 1e-6
    if choice < 0.6:
        reach = int(max(2.2 * radius, log_uniform(rng, 12, 50)) / 4)
        squares = np.square(np.indices((2 * reach + 1,) * 2) / (reach + 0.5) - 1).sum(0)
        ball = np.sqrt(1 - squares.clip(max=1)) * noise * log_uniform(rng, 0.7, 6)
        floor = ndimage.minimum_filter(image[0], 4)[2::4, 2::4]  # on a coarser grid, as ImageJ does it
        for sweep in (ndimage.grey_erosion, ndimage.grey_dilation)[: 1 + (rng.random() < 0.3)]:
            floor = sweep(floor, footprint=squares < 1, structure=ball)
        zoom = np.divide(image.shape[1:], floor.shape)
        return np.asarray(image - ndimage.zoom(floor, zoom, order=1, mode="nearest", grid_mode=True))
    if choice < 0.8:
        return np.asarray(ndimage.uniform_filter(image, (1, *[int(rng.integers(2, 6))] * 2)))
    shape = (1, 1, image.shape[2]) if rng.random() < 0.5 else (1, image.shape[1], 1)
    return np.asarray(
        image + noise * log_uniform(rng, 0.05, 0.4) * smooth_noise(rng, shape, log_uniform(rng, 1, 15))
    )


def _photograph(rng: Rng, specimen: Specimen, is_plain: bool) -> Array:
    """At a contrast from the limit of detection upwards, by a camera or with white noise."""
    light, labels, step, radius = specimen
    pixels = np.pi * radius**2 if len(light) == 1 else 4.2 * radius**3 / step
    faintest = max((7 if is_plain else 14) / np.sqrt(pixels), 0.5 + 2 * np.mean(labels > 0) ** 2)
    contrast = log_uniform(rng, faintest, 4 * faintest + 3 if rng.random() < 0.45 else 100)
    if is_plain and labels.any() and rng.random() < 0.04:  # a mask, or a drawing
        return np.asarray(np.rint(light * rng.choice([1, 3, 255])))
    if rng.random() < (0.4 if is_plain else 0.2):
        return np.asarray(light * contrast + rng.standard_normal(light.shape, np.float32))
    background = log_uniform(rng, 0.5, 300)
    height = contrast * np.sqrt(background + 2) + contrast**2 * rng.uniform(0, 0.3)
    photons = background + height * (light - min(light.min(), 0))
    return record(photons.clip(max=1e6), rng, rng.uniform(1, 2), max(8 * radius, 40))


def example(seed: tuple[int, ...], paths: list[Path]) -> Example:
    """`paths` are the real images to draw from. Without any, all examples are simulated."""
    rng = np.random.default_rng(seed)
    family = str(rng.choice(list(_MIX), p=list(_MIX.values())))
    family = family if paths or family not in ("real", "restaged") else "nuclei"
    step = 1.0
    if family in ("real", "restaged"):
        image, labels = real.read(paths[rng.integers(len(paths))])
    if family == "real":
        image, labels = real.turned_crop(rng, image, labels, 360)
        if rng.random() < 0.25 and not labels.all():
            contrast = np.median(image[labels > 0]) - np.median(image[labels == 0])
            image = image + rng.normal(0, abs(contrast) / log_uniform(rng, 0.8, 8), image.shape)
    else:
        if family == "restaged":
            specimen = real.restaged(rng, image, labels)
        else:
            specimen = _MAKERS[family.removesuffix("_3d")](rng, family.endswith("_3d"))
        specimen = specimens.unevenly_lit(rng, specimen)
        image, labels = _photograph(rng, specimen, family.startswith(("plain", "blank"))), specimen.labels
        if len(image) == 1 and specimen.radius < 31 and rng.random() < (0.45 if family == "blank" else 0.06):
            image = _retouched(rng, image, specimen.radius * (family != "blank"))
        step = specimen.depth_step if rng.random() < 0.55 else 1.0  # many stacks come without their spacing
        if len(image) == 1 and image.size < 50_000 and rng.random() < 0.1:
            image = enlarge(image, rng.choice([1.5, 2, 3, 4][: 2 + 2 * (image.size < 20_000)]), rng)
            labels = ndimage.zoom(
                labels, np.divide(image.shape, labels.shape), order=0, mode="nearest", grid_mode=True
            )
    mask = None
    if rng.random() < 0.04:
        y, x = np.ogrid[-1 : 1 : image.shape[1] * 1j, -1 : 1 : image.shape[2] * 1j]
        mask = np.broadcast_to(np.hypot(y, x) < rng.uniform(0.7, 1.2), image.shape)
        labels = labels * mask
    return Example(Pixels(image, (step, 1.0, 1.0), mask), labels.astype(np.int32), family)
