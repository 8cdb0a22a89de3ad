"""The labelled images that the scorers are fitted to: one for each seed."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage.restoration import rolling_ball

from napari_ubn_spots.compute.arrays import Array, Labels
from napari_ubn_spots.compute.filters import blur
from napari_ubn_spots.image.frame import Pixels

from ..camera import Rng, _jpeg, deconvolve, enlarge, log_uniform, record
from . import real, specimens, sprawling
from .shapes import smooth_noise
from .specimens import Specimen

_MIX = {
    "real": 0.18,
    "restaged": 0.095,
    "nuclei": 0.10,
    "patchy": 0.035,
    "pairs": 0.04,
    "plain": 0.135,
    "plain_bars": 0.03,
    "plain_faint": 0.045,
    "cells": 0.02,
    "organelles": 0.02,
    "vesicles": 0.01,
    "blank": 0.09,
    "nuclei_3d": 0.10,
    "pairs_3d": 0.005,
    "plain_3d": 0.04,
    "plain_bars_3d": 0.005,
    "organelles_3d": 0.02,
    "vesicles_3d": 0.015,
    "blank_3d": 0.015,
}
_MAKERS = {
    "nuclei": specimens.nuclei,
    "patchy": specimens.patchy_nuclei,
    "pairs": specimens.pairs,
    "plain": specimens.plain_objects,
    "plain_faint": specimens.plain_objects,
    "plain_bars": specimens.bars,
    "cells": sprawling.cells,
    "organelles": sprawling.organelles,
    "vesicles": sprawling.vesicles,
    "blank": specimens.blank,
}


class Example(NamedTuple):
    pixels: Pixels
    labels: Labels
    family: str


def _retouched(rng: Rng, image: Array, radius: float) -> Array:
    """After a rolling ball or a top hat, which leave domes, or a box filter, or with faint bands."""
    image, choice = image.astype(np.float32), rng.random()
    noise = np.abs(np.diff(image)).mean() + 1e-6
    if choice < 0.25 and radius < 14:
        unit, size = noise / log_uniform(rng, 3, 40), max(2 * radius, log_uniform(rng, 10, 30))
        return np.asarray(image / unit - rolling_ball(image[0] / unit, radius=size))
    if choice < 0.45:
        side, smoothing = int(max(3.5 * radius, log_uniform(rng, 13, 70))), rng.choice([0, 0, 0.7, 1.5])
        smooth = ndimage.gaussian_filter(image, (0, smoothing, smoothing))
        return np.asarray(
            (smooth if rng.random() < 0.5 else image) - ndimage.grey_opening(smooth, (1, side, side))
        )
    if choice < 0.7:
        reach = int(max(2.2 * radius, log_uniform(rng, 12, 50)) / 4)
        squares = np.square(np.indices((2 * reach + 1,) * 2) / (reach + 0.5) - 1).sum(0)
        ball = np.sqrt(1 - squares.clip(max=1)) * noise * log_uniform(rng, 0.7, 6)
        floor = ndimage.minimum_filter(image[0], 4)[2::4, 2::4]  # on a coarser grid, as ImageJ does it
        for sweep in (ndimage.grey_erosion, ndimage.grey_dilation)[: 1 + (rng.random() < 0.3)]:
            floor = sweep(floor, footprint=squares < 1, structure=ball)
        zoom = np.divide(image.shape[1:], floor.shape)
        return np.asarray(image - ndimage.zoom(floor, zoom, order=1, mode="nearest", grid_mode=True))
    if choice < 0.85:
        return np.asarray(ndimage.uniform_filter(image, (1, *[int(rng.integers(2, 6))] * 2)))
    shape = (1, 1, image.shape[2]) if rng.random() < 0.5 else (1, image.shape[1], 1)
    return np.asarray(
        image + noise * log_uniform(rng, 0.05, 0.4) * smooth_noise(rng, shape, log_uniform(rng, 1, 15))
    )


def _coarsely_saved(rng: Rng, image: Array) -> Array:
    """With its noise smoothed or compressed down to a few grey levels, where no noise model finds it."""
    image, is_compressed = image.astype(np.float32), rng.random() < 0.5
    noise = np.abs(np.diff(image)).mean() + 1e-6
    if is_compressed:
        step = max(noise / log_uniform(rng, 1, 7), np.ptp(image) / 255)
        return _jpeg(np.rint((image[0] - image.min()) / step).astype(np.uint8), int(rng.integers(35, 92)))[
            None
        ]
    sigma = log_uniform(rng, 1, 3.5)
    step = noise / (4 * sigma) * log_uniform(rng, 0.2, 6)
    return np.asarray(np.rint(ndimage.gaussian_filter(image, (0, sigma, sigma)) / step + rng.random()))


def _filtered(rng: Rng, image: Array) -> Array:
    """Deconvolved or denoised, which turns noise into grains that look like small objects."""
    image, choice = image.astype(np.float32), rng.random()
    if choice < 0.5:
        offset = image.min() - np.abs(np.diff(image)).mean() * rng.uniform(-0.5, 3)
        return deconvolve(image - offset, rng.uniform(1, 2.2), rng)
    if choice < 0.65 and len(image) == 1:
        return np.asarray(ndimage.median_filter(image, (1, *[rng.choice([3, 5])] * 2)))
    sigma = log_uniform(rng, 0.6, 2.5)
    return blur(image, (sigma * rng.choice([0, 0.5, 1]), sigma, sigma))


def _photograph(rng: Rng, specimen: Specimen, family: str) -> Array:
    """At a contrast from the limit of detection upwards, by a camera or with white noise."""
    (light, labels, step, radius), is_plain = specimen, family.startswith(("plain", "blank"))
    pixels = np.pi * radius**2 if len(light) == 1 else 4.2 * radius**3 / step
    faintest = max((7 if is_plain else 14) / np.sqrt(pixels), 0.5 + 2 * np.mean(labels > 0) ** 2)
    contrast = log_uniform(
        rng, faintest, 4 * faintest + 3 if rng.random() < (0.8 if family == "patchy" else 0.42) else 100
    )
    if family == "plain_faint":  # the case that the field was made for
        return np.asarray(
            light * faintest * log_uniform(rng, 1, 4) + rng.standard_normal(light.shape, np.float32)
        )
    if is_plain and labels.any() and rng.random() < 0.08:  # a mask, or a drawing
        drawn = labels > 0 if rng.random() < 0.5 else light
        return np.asarray(np.rint(drawn * rng.choice([1.0, 3.0, 255.0])))
    if rng.random() < (0.4 if is_plain else 0.2):
        image = light * contrast + rng.standard_normal(light.shape, np.float32)
        cut, is_clipped = rng.uniform(0, min(contrast / 3, 3)), rng.random() < 0.12
        return np.asarray(np.rint(10 * (image - cut).clip(0)) if is_clipped else image)
    background = log_uniform(rng, 0.5, 300) if rng.random() < 0.88 else log_uniform(rng, 0.04, 0.5)
    height = contrast * np.sqrt(background + 2) + contrast**2 * rng.uniform(0, 0.3)
    photons = background + height * (light - min(light.min(), 0))
    return record(photons.clip(max=1e6), rng, rng.uniform(1, 2), max(8 * radius, 40))


def example(
    seed: tuple[int, ...], paths: list[Path], family: str = "", is_retouched: bool = False
) -> Example:
    """`paths` are the real images to draw from. Without any, all examples are simulated."""
    rng = np.random.default_rng(seed)
    # Multiples of the golden ratio give each family its share, even of a few images.
    family = family or list(_MIX)[np.searchsorted(np.cumsum(list(_MIX.values())), seed[-1] * 0.618034 % 1)]
    family = family if paths or family not in ("real", "restaged") else "nuclei"
    step, row_step = 1.0, 1
    if family in ("real", "restaged"):
        image, labels = real.draw(rng, paths)
    if family == "real":
        # Crops are quick. But only a wide view shows tissue as one shape, which is not the typical object.
        side = rng.integers(600, 1300) if rng.random() < 0.25 else rng.integers(224, 380)
        image, labels = real.turned_crop(rng, image, labels, int(side))
        if rng.random() < 0.25 and not labels.all():
            contrast = np.median(image[labels > 0]) - np.median(image[labels == 0])
            image = image + rng.normal(0, abs(contrast) / log_uniform(rng, 0.8, 8), image.shape)
    else:
        if family == "restaged":
            specimen = real.restaged(rng, image, labels)
        else:
            specimen = _MAKERS[family.removesuffix("_3d")](rng, family.endswith("_3d"))
        specimen = specimen if family == "plain_faint" else specimens.unevenly_lit(rng, specimen)
        image, labels = _photograph(rng, specimen, family), specimen.labels
        choice = rng.random() * {"blank": 1.7, "blank_3d": 1.7, "plain_faint": 40}.get(family, 9)
        if (choice < 0.55 or is_retouched) and specimen.radius < 31 and len(image) == 1:
            image = _retouched(rng, image, specimen.radius * (family != "blank"))
        elif choice < 1 and specimen.radius > 6 and len(image) == 1:
            image = _coarsely_saved(rng, image)
        elif 0.8 < choice < 1.35 and specimen.radius > 5:
            image = _filtered(rng, image)
        step = specimen.depth_step if rng.random() < 0.55 else 1.0  # many stacks come without their spacing
        if len(image) == 1 and image.size < 50_000 and rng.random() < (0.25 if family == "blank" else 0.1):
            image = enlarge(image, rng.choice([1.5, 2, 3, 4][: 2 + 2 * (image.size < 20_000)]), rng)
            labels = ndimage.zoom(
                labels, np.divide(image.shape, labels.shape), order=0, mode="nearest", grid_mode=True
            )
        elif len(image) == 1 and specimen.radius > 4 and rng.random() < (0.2 if "bars" in family else 0.02):
            image, labels, row_step = image[:, ::2], labels[:, ::2], 2  # pixels that are not square
    mask = None
    if rng.random() < 0.04:
        y, x = np.ogrid[-1 : 1 : image.shape[1] * 1j, -1 : 1 : image.shape[2] * 1j]
        mask = np.broadcast_to(np.hypot(y, x) < rng.uniform(0.7, 1.2), image.shape)
        labels = labels * mask
    return Example(Pixels(image, (step, row_step, 1.0), mask), labels.astype(np.int32), family)
