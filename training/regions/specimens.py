"""Made-up specimens: the light that they give off, and the objects that a person would mark."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_ubn_spots.compute.arrays import Floats, Labels
from napari_ubn_spots.compute.filters import blur
from napari_ubn_spots.compute.labels import grow

from ..camera import Rng, log_uniform
from .shapes import Form, Placed, bar, figure, oval, place, smooth_noise

_DEBRIS = [(0.05, (0.1, 2), 0.4, 8), (0.19, (0.2, 3), 0.18, 1.5), (0.7, (0.04, 0.4), 0.5, 0.5)]
"""The size beside a nucleus, the range of brightness, the blur beside the size, and the most for each."""
FIGURES = ("box", "polygon", "star", "ring", "rod", "fibre", "cross")


class Specimen(NamedTuple):
    """ZYX. A typical object's `light` is 1 above its background."""

    light: Floats
    labels: Labels
    depth_step: float
    radius: float


def canvas(rng: Rng, volume: bool, radius: float) -> tuple[tuple[int, ...], float]:
    if not volume:
        side = np.clip(radius * log_uniform(rng, 7, 36), 30, 280 if radius < 20 else 460)
        return (1, int(side), int(side * rng.uniform(0.85, 1.2))), 1.0
    step, side = (
        1.0 if rng.random() < 0.5 else log_uniform(rng, 1.3, 5),
        np.clip(radius * rng.uniform(5, 10), 28, 84),
    )
    return (int(np.clip(side * rng.uniform(0.4, 0.8) / step, 5, 44)), int(side), int(side)), step


def covering(shape: tuple[int, ...], step: float, radius: float, share: float) -> int:
    """How many objects cover a `share` of the canvas."""
    each = 4.2 * radius**3 / step if shape[0] > 1 else 3.14 * radius**2
    return int(np.clip(np.ceil(share * np.prod(shape) / each), 1, 260))


def soften(light: Floats, sigma: float, step: float, stretch: float = 1.0) -> Floats:
    return blur(light, (round(sigma * stretch / step, 1), round(sigma, 1), round(sigma, 1)))


def levels(rng: Rng, labels: Labels, spread: float) -> Floats:
    """An image with each object's own brightness, within a factor of `exp(spread)` of 1."""
    return np.append(0, np.exp(rng.uniform(-spread, spread, labels.max()))).astype(np.float32)[labels]


def _sizes(rng: Rng, volume: bool) -> tuple[tuple[int, ...], float, Floats]:
    """A canvas, its step in depth, and the radii of one population, of a mixture, or of a lone object."""
    radius = log_uniform(rng, 1.7, 14) if volume else log_uniform(rng, 1.4, 40)
    (shape, step), choice = canvas(rng, volume, radius), rng.random()
    step = min(step, max(radius / 2, 1))
    if choice < 0.6:
        count = covering(shape, step, radius, log_uniform(rng, 0.02, 1.0))
        return shape, step, radius * np.exp(rng.uniform(-1, 1, count) * log_uniform(rng, 0.03, 0.5))
    if not volume and rng.random() < 0.6:
        shape = (1, *rng.integers(280, 450, 2).tolist())
    if choice < 0.81:
        return shape, step, np.exp(rng.uniform(np.log(1.7), np.log(0.3 * shape[1]), rng.integers(3, 18)))
    return shape, step, np.array([min(shape[1:]) * 0.5 * rng.uniform(0.05, 1) ** 0.5])


def plain_objects(rng: Rng, volume: bool) -> Specimen:
    """Flat objects of any shape and size. All are marked, however dim or small."""
    shape, step, radii = _sizes(rng, volume)
    radius = float(np.median(radii))
    share_of_ovals = 0.7 if volume or len(radii) == 1 else 0.45
    kinds = ["oval"] if rng.random() < share_of_ovals or radius < 4 else [rng.choice(FIGURES)]
    kinds = [*FIGURES, *["oval"] * 7] if radius > 4 and rng.random() < 0.3 else kinds
    elongation = 1.0 if rng.random() < 0.3 else rng.uniform(1, 2.8)

    def form(size: float) -> Form:
        kind = rng.choice(kinds) if size > 4 else "oval"
        return oval(rng, size, volume, elongation, 0) if kind == "oval" else figure(rng, size, volume, kind)

    touch = kinds == ["oval"] and elongation < 1.8 and radius > 3 and rng.random() < 0.5
    forms, overlap, gap = map(form, np.sort(radii)[::-1]), rng.uniform(0, 0.1), rng.uniform(1, 5)
    labels = place(
        rng, shape, step, forms, overlap * touch, rng.uniform(0, 0.6) * touch, gap * (not touch)
    ).labels
    light = levels(rng, labels, 0 if rng.random() < 0.4 else rng.uniform(0, 1.6))
    if rng.random() < 0.5:  # small objects are only seen if they are bright
        light *= (radius**2 / np.bincount(labels.ravel()).clip(1) * 3).clip(0.3, 100)[labels] ** rng.uniform(
            0, 0.35
        )
    if rng.random() < 0.12 and labels.max() > 3:  # one object that outshines all
        light[labels == rng.integers(labels.max()) + 1] *= log_uniform(rng, 5, 3000)
    if rng.random() < 0.3 and (labels == 0).mean() > 0.6:  # objects of the other polarity
        is_dark = np.append(False, rng.random(labels.max()) < (1 if rng.random() < 0.25 else 0.5))[labels]
        light, labels = np.where(is_dark, -light, light), labels * ~is_dark
    if rng.random() < 0.15:
        light *= np.exp(rng.uniform(0.1, 0.4) * smooth_noise(rng, shape, rng.uniform(1, 3), step))
    sigma = 0 if rng.random() < 0.35 else log_uniform(rng, 0.4, max(1.1, min(0.15 * radii.min(), 12)))
    return Specimen(soften(light, sigma, step, log_uniform(rng, 1, 2.2)), labels, step, radius)


def bars(rng: Rng, volume: bool) -> Specimen:
    """A few flat, oblong objects. A filter for blobs peaks at both ends of each, as it would for a pair."""
    radius, length = log_uniform(rng, 2.5, 8 if volume else 22), log_uniform(rng, 1.2, 3.6)
    shape, step = canvas(rng, volume, radius * (1.3 if volume else 1))
    step, power = min(step, radius / 2), rng.choice([2.0, 3.0, 30.0], p=[0.2, 0.3, 0.5])
    count = covering(shape, step, radius, log_uniform(rng, 0.004, 0.12)) if rng.random() < 0.6 else 1
    forms = (bar(rng, radius * rng.lognormal(0, 0.12), volume, length, power) for _ in range(count))
    labels = place(rng, shape, step, forms, 0, gap=4).labels
    sigma = 0 if rng.random() < 0.5 else log_uniform(rng, 0.4, 1.5)
    return Specimen(soften(levels(rng, labels, rng.uniform(0, 0.5)), sigma, step), labels, step, radius)


def _chromatin(rng: Rng, placed: Placed, radius: float, step: float) -> Floats:
    """The stain within nuclei: grainy, patchy, with dark nucleoli, domed, or bright at the rim."""
    shape, distance = placed.labels.shape, placed.distance
    stain = np.exp(
        log_uniform(rng, 0.02, 0.35)
        * smooth_noise(rng, shape, max(radius * log_uniform(rng, 0.03, 0.3), 0.6), step)
    )
    if rng.random() < 0.4:
        patches = smooth_noise(rng, shape, max(radius * log_uniform(rng, 0.08, 0.4), 0.7), step)
        stain += log_uniform(rng, 0.5, 25) * np.clip(
            (patches - rng.uniform(-0.4, 1.3)) * log_uniform(rng, 0.5, 3), 0, 1.5
        )
    if rng.random() < 0.35:
        holes = smooth_noise(rng, shape, max(radius * rng.uniform(0.12, 0.25), 0.7), step) - rng.uniform(
            0.5, 1.5
        )
        stain *= 1 - rng.uniform(0.3, 0.9) * np.clip(3 * holes, 0, 1) * np.clip(6 * (0.85 - distance), 0, 1)
    if (profile := rng.random()) < 0.4:
        stain *= (1.02 - distance**2) ** rng.uniform(0.1, 0.6)
    elif profile < 0.52:
        stain *= 1 + log_uniform(rng, 0.3, 2.5) * distance ** rng.uniform(3, 8)
    stain **= 1 if rng.random() < 0.85 else 0.1
    return np.asarray(
        stain / np.median(stain[placed.labels > 0]) ** 0.7 / stain[placed.labels > 0].mean() ** 0.3
    )


def debris(rng: Rng, labels: Labels, radius: float, step: float) -> Floats:
    """Light that no one would mark among nuclei: specks, crumbs, and blobs that are out of focus."""
    shape, light = labels.shape, np.zeros(labels.shape, np.float32)
    for size, brightness, softness, most in _DEBRIS:
        if rng.random() < 0.55 and radius * size > 0.7:
            count = int(np.clip(labels.max() * log_uniform(rng, 0.1, most), 1, 50))
            sizes = np.maximum(radius * size * np.exp(rng.uniform(-1, 0.6, count)), 0.7)
            crumbs = place(
                rng, shape, step, (oval(rng, one, shape[0] > 1, 3, 0.25) for one in sizes), 0.5, 0.3
            )
            sigma = max(radius * size * softness * rng.uniform(0.4, 1.5), 0.6)
            light += log_uniform(rng, *brightness) * soften(levels(rng, crumbs.labels, 0.8), sigma, step)
    return light


def surroundings(rng: Rng, labels: Labels, radius: float, step: float) -> Floats:
    """Cytoplasm, cloudy tissue or strands, behind the objects."""
    shape, light = labels.shape, np.zeros(labels.shape, np.float32)
    if rng.random() < 0.15:
        away = np.asarray(ndimage.distance_transform_edt(labels == 0, (step, 1.0, 1.0))) / radius
        cells = away * np.exp(0.5 * smooth_noise(rng, shape, radius, step)) < rng.uniform(0.4, 1.5)
        light += log_uniform(rng, 0.04, 0.35) * soften(
            cells.astype(np.float32), radius * log_uniform(rng, 0.05, 0.4), step
        )
    if rng.random() < 0.25:
        clouds = smooth_noise(rng, shape, max(radius * log_uniform(rng, 0.15, 3), 1), step)
        light += log_uniform(rng, 0.01, 0.12) * np.exp(0.6 * clouds)
    if rng.random() < 0.08:
        strands = smooth_noise(rng, shape, radius * log_uniform(rng, 1, 4), step)
        light += log_uniform(rng, 0.03, 0.25) * np.exp(-((strands / log_uniform(rng, 0.04, 0.2)) ** 2))
    return light


def _seams(labels: Labels, width: int, step: float) -> Labels:
    """1 where two objects meet, and up to `width` away."""
    rims = np.zeros(labels.shape, np.int32)
    for axis in range(3):
        lines = labels.swapaxes(axis, 0)
        rims.swapaxes(axis, 0)[1:] |= (lines[1:] != lines[:-1]) & (lines[1:] * lines[:-1] > 0)
    return grow(rims, width, (step if len(labels) > 1 else np.inf, 1.0, 1.0))


def _divided(rng: Rng, placed: Placed, step: float, share: float, skew: float = 0.2) -> Placed:
    """A `share` of the objects cut in two across their length, as if two were pressed together."""
    labels = placed.labels.copy()
    for label, box in enumerate(ndimage.find_objects(placed.labels), 1):
        if box and rng.random() < share and (own := placed.labels[box] == label).sum() > 60:
            offsets = np.argwhere(own) * [step, 1, 1]
            offsets -= offsets.mean(0)
            longest = np.linalg.eigh(offsets.T @ offsets)[1][:, -1]
            along = offsets @ (longest + rng.normal(0, skew, 3))
            labels[box][own] = np.where(
                along > along.std() * rng.normal(0, skew / 1.5), label, labels.max() + 1
            )
    return Placed(labels, placed.distance)


def nuclei(rng: Rng, volume: bool) -> Specimen:
    """One population of stained ovals, from sparse to tightly packed, among debris."""
    radius = log_uniform(rng, 4, 17) if volume else log_uniform(rng, 3.5, 55)
    shape, step = canvas(rng, volume, radius)
    step, is_packed = min(step, radius / 2), rng.random() < (0.5 if volume else 0.25)
    count = covering(shape, step, radius, rng.uniform(0.6, 1.8) if is_packed else log_uniform(rng, 0.03, 0.5))
    radii = radius * np.exp(rng.normal(0, rng.uniform(0.04, 0.25), count))
    elongation, wobble = log_uniform(rng, 1.1, 3), log_uniform(rng, 0.01, 0.12)
    flat = log_uniform(rng, max(0.25, 1.5 * step / radius), 1.4) if volume and rng.random() < 0.45 else 1.0
    forms = (oval(rng, size, volume, elongation, wobble * log_uniform(rng, 0.5, 1.6), flat) for size in radii)
    has_seams = rng.random() < 0.6
    overlap = rng.uniform(0.1, 0.4) if is_packed else rng.uniform(0, 0.5 if has_seams else 0.25)
    placed = place(rng, shape, step, forms, overlap, rng.uniform(0, 0.8))
    if is_divided := radius > 7 and rng.random() < 0.15:
        placed, has_seams = _divided(rng, placed, step, rng.uniform(0.15, 1)), True
    labels = placed.labels
    light: Floats = levels(rng, labels, log_uniform(rng, 0.03, 1.0)) * _chromatin(rng, placed, radius, step)
    if has_seams:  # a darker seam where two press together
        width = int(radius * rng.uniform(0.04 * is_divided, 0.12))
        light *= 1 - rng.uniform(0.5 if is_divided else 0.15, 0.95) * _seams(labels, width, step)
    if rng.random() < 0.5 and radius > 6:
        light += debris(rng, labels, radius, step)
    light += surroundings(rng, labels, radius, step)
    stretch = rng.uniform(1, 3.5)
    light = soften(light, log_uniform(rng, 0.5, max(0.9, 0.2 * radius)), step, stretch)
    if volume and rng.random() < 0.45:  # a widefield microscope's, which reaches far along the axis
        sigma = radius * log_uniform(rng, 0.1, 0.4)
        light += log_uniform(rng, 0.5, 4) * soften(light, sigma, step, radius * rng.uniform(0.7, 2.5) / sigma)
        light /= np.median(light[labels > 0]) - np.quantile(light, 0.1) + 0.1
    if rng.random() < (0.6 if volume else 0.35):  # haze from outside the focus
        light += log_uniform(rng, 0.1, 2 if volume else 0.7) * soften(
            light, radius * log_uniform(rng, 0.3, 1), step, stretch
        )
    if volume and rng.random() < 0.3:
        light *= np.linspace(1.2, rng.uniform(0.3, 1), shape[0], dtype=np.float32)[:, None, None]
    return Specimen(light, labels, step, radius)


def patchy_nuclei(rng: Rng, volume: bool) -> Specimen:
    """Nuclei whose stain lies mostly in a few bright patches, in loose colonies."""
    radius = log_uniform(rng, 9, 32)
    shape = (1, *[int(np.clip(radius * rng.uniform(13, 22), 160, 440))] * 2)
    radii = radius * np.exp(rng.normal(0, 0.15, covering(shape, 1, radius, log_uniform(rng, 0.04, 0.3))))
    elongation, wobble = log_uniform(rng, 1.1, 2), log_uniform(rng, 0.02, 0.08)
    forms = (oval(rng, size, volume, elongation, wobble) for size in radii)
    labels = place(rng, shape, 1, forms, rng.uniform(0, 0.1), rng.uniform(0, 0.8)).labels
    patches = smooth_noise(rng, shape, radius * log_uniform(rng, 0.1, 0.3)) - rng.uniform(-0.5, 0.9)
    stain = 1 + log_uniform(rng, 2, 16) * np.clip(patches * log_uniform(rng, 0.5, 2.5), 0, 1.5)
    light = levels(rng, labels, rng.uniform(0.1, 0.7)) * stain
    light = soften(light / light[labels > 0].mean(), log_uniform(rng, 0.7, 0.13 * radius), 1)
    return Specimen(light, labels, 1.0, radius)


def pairs(rng: Rng, volume: bool) -> Specimen:
    """Objects that mostly come in twos, as after division. A neck or a dark seam tells that they are two."""
    radius = log_uniform(rng, 4.5, 9 if volume else 26)
    shape, step = canvas(rng, volume, 1.5 * radius)
    step, share, has_neck = min(step, radius / 3), rng.uniform(0.3, 1.3), rng.random() < 0.6
    elongation, nearest = log_uniform(rng, 1, 1.6), rng.uniform(0.5, 0.8)

    def form() -> Form:
        size = radius * np.exp(rng.normal(0, 0.1))
        if not has_neck:
            return oval(rng, 1.3 * size, volume, 1.5 * elongation, 0.02)
        one, other = (oval(rng, size, volume, elongation, 0) for _ in range(2))
        way = rng.normal(size=3).astype(np.float32) * np.array([volume, 1, 1], np.float32)
        apart = way / np.linalg.norm(way) * size * rng.uniform(nearest, 1)
        return Form(
            one.reach + size, lambda at: np.minimum(one.distance(at - apart), other.distance(at + apart))
        )

    count = covering(shape, step, 1.4 * radius, log_uniform(rng, 0.06, 0.4))
    placed = place(rng, shape, step, (form() for _ in range(count)), 0, gap=3)
    light = levels(rng, placed.labels, log_uniform(rng, 0.01, 0.6))
    placed = _divided(rng, placed, step, 1 if has_neck else share, 0.03 if has_neck else 0.2)
    light *= levels(rng, placed.labels, log_uniform(rng, 0.01, 0.3))
    if rng.random() < 0.5:
        light *= _chromatin(rng, placed, radius, step)
    if not has_neck or rng.random() < 0.5:
        width = int(radius * rng.uniform(0, 0.13) + 0.3)
        light *= 1 - rng.uniform(0.15 if has_neck else 0.5, 0.95) * _seams(placed.labels, width, step)
    return Specimen(
        soften(light, log_uniform(rng, 0.5, max(0.1 * radius, 1.2)), step), placed.labels, step, radius
    )


def blank(rng: Rng, volume: bool) -> Specimen:
    shape, step = canvas(rng, volume, rng.uniform(7, 19.9))
    return Specimen(np.zeros(shape, np.float32), np.zeros(shape, np.int32), step, 14)


def unevenly_lit(rng: Rng, specimen: Specimen) -> Specimen:
    """Sometimes with a slope, hills, a vignette, unequal tiles, or a lit field round the objects."""
    light, labels, step, radius = specimen
    _, height, width = light.shape
    y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    if rng.random() < 0.3:
        length = max(radius * 4, 30) * log_uniform(rng, 1, 2.5)
        hills = smooth_noise(rng, (1, height, width), length) * min(max(height, width) / length / 4, 1)
        slope, vignette = rng.normal() * y + rng.normal() * x, -(y**2) - x**2
        light = (
            light + log_uniform(rng, 0.05, 2.5) * [hills, slope, vignette][rng.choice(3, p=[0.5, 0.2, 0.3])]
        )
        light = light - min(light.min(), 0)
    if rng.random() < (0.06 if labels.any() else 0.25):
        offsets = rng.random((2, 2)) * log_uniform(rng, 0.03, 0.5)
        light = light + offsets[(y > rng.uniform(-0.6, 0.6)) * 1, (x > rng.uniform(-0.6, 0.6)) * 1]
    if rng.random() < 0.12 and min(height, width) > 9 * radius:
        dents = 0.15 * smooth_noise(rng, (1, height, width), height / 8) * (rng.random() < 0.5)
        field = (np.hypot(y, x)[None] + dents < rng.uniform(0.65, 1.1)) & np.ones(light.shape, bool)
        inside = labels * ~np.isin(labels, labels[~field])
        if len(np.unique(inside)) > 4:
            cleared = soften(((labels > 0) & (inside == 0)).astype(np.float32), 2, step) > 0.02
            light = np.where(cleared & (inside == 0), np.median(light[labels == 0]), light)
            lit = soften(field.astype(np.float32), log_uniform(rng, 0.7, 5), step)
            light, labels = (light + log_uniform(rng, 0.2, 3)) * lit, inside
    return Specimen(np.asarray(light, np.float32), labels, step, radius)
