"""Images of puncta with the spots that a person would mark: simulated, or real and varied."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import tifffile
from scipy import ndimage

from napari_ubn_spots.compute.arrays import Array, Floats, Mask

from ..camera import Rng, deconvolve, enlarge, log_uniform, record
from . import backgrounds
from .marking import Eye, appearance, cut_among_specks, prominences_of
from .spots import Optics, Spots, alike, clusters, draw, lone_molecules, places, population, room

_MANY = 0.0035  # dim things to a squared width
_TOO_MANY_TO_CLICK = 0.015  # likewise
_TREATMENTS = {"any": 0.79, "starved": 0.06, "deconvolved": 0.05, "coarse": 0.06, "clipped": 0.04}
_VISIBLE = 6.0  # the ratio of signal to noise from which a person sees a spot
_BY_EYE, _KNOWN_TRUTH = 0.8, Eye()  # the share of the cluttered images that a person marks
_CLICK_ERROR = 2.3  # pixels; as a width, so that clicks are matched within about 3


@dataclass(frozen=True)
class Specimen:
    image: Array
    positions: Floats
    widths: Floats
    marked: Mask
    """Whether each of these point sources is a spot, and not a speck."""
    depth: float = 0.0
    visible: float = 1.0
    """The share of the spots that stand out of the noise."""
    eye: Eye = _KNOWN_TRUTH


class _Plan(NamedTuple):
    has_spots: bool
    is_clean: bool
    ratio: float
    are_lone: bool


def _real_background(rng: Rng, path: Path, shape: tuple[int, ...]) -> Floats:
    image = tifffile.imread(path).astype(np.float32)
    image = ndimage.zoom(ndimage.gaussian_filter(image, 0.8), rng.uniform(0.8, 2.5), order=1)
    image = np.pad(
        image,
        [(0, max(need - have, 0)) for need, have in zip(shape[1:], image.shape, strict=True)],
        "reflect",
    )
    top, left = (rng.integers(have - need + 1) for need, have in zip(shape[1:], image.shape, strict=True))
    image = image[None, top : top + shape[1], left : left + shape[2]]
    return np.asarray((image - image.min()) / (np.ptp(image) + 1e-6))


def _background(
    rng: Rng, inside: Floats, optics: Optics, has_spots: bool, nuclei: list[Path]
) -> tuple[Floats, float, Floats]:
    """In typical spots' heights; the height below which a spot is lost in it; and where it is rough."""
    shape, clutter = inside.shape, 0.0
    image = np.zeros(shape, np.float32)
    body = backgrounds.bodies(rng, inside, optics)
    where = body if rng.random() < 0.5 else np.exp(0.4 * backgrounds.random_field(rng, shape, 20, 6))
    if rng.random() < 0.55:
        image += log_uniform(rng, 0.1, 5 if has_spots else 20) * body
    if rng.random() < (0.18 if has_spots else 0.25):
        image += log_uniform(rng, 0.25, 2) * backgrounds.outlines(rng, inside, optics)
    if rng.random() < 0.15:
        image += log_uniform(rng, 0.2, 2.5) * backgrounds.fibres(rng, shape, optics)
    if rng.random() < 0.26:
        image += log_uniform(rng, 0.3, 8) * backgrounds.blobs(rng, shape, optics)
    if has_spots and len(image) == 1 and rng.random() < 0.3:
        image += log_uniform(rng, 0.15, 0.7) * backgrounds.out_of_focus(rng, where + 0.02, optics)
    for _ in range(rng.choice(3, p=[0.3, 0.55, 0.15])):
        real = nuclei and len(image) == 1 and rng.random() < 0.2
        layer = (
            _real_background(rng, nuclei[rng.integers(len(nuclei))], shape)
            if real
            else where * backgrounds.texture(rng, shape, optics)
        )
        height = log_uniform(rng, 0.04, 0.7)
        image += layer * min(height / backgrounds.spot_response(layer, optics), 12 / (layer.max() + 1e-9))
        clutter = max(clutter, height)
    return image, clutter, where + np.float32(0.02)


def _record(photons: Floats, rng: Rng, optics: Optics, treatment: str) -> Array:
    """As `record`, or in one of the ways that turn noise into specks."""
    if treatment == "any":
        return record(photons, rng, optics.width, 20 * optics.width)
    image: Array = rng.poisson(np.maximum(photons, 0)).astype(np.float32)
    level = np.quantile(photons, 0.5)
    noise, read = np.sqrt(level + 2.25), 1.5 * rng.standard_normal(photons.shape, np.float32)
    if treatment == "starved":  # single photons, spread by resampling
        width = rng.uniform(0.45, 0.9)
        pulses = ndimage.gaussian_filter(
            rng.standard_gamma(3 * image) / 3, (width * rng.integers(2), width, width)
        )
        image = log_uniform(rng, 20, 400) * (pulses + log_uniform(rng, 0.001, 0.06) * read + 0.5)
    elif treatment == "deconvolved":
        image = 2 * deconvolve(image + read, max(optics.width * rng.uniform(0.8, 1.15), 1), rng)
    elif treatment == "coarse":  # smoothed, and saved with so few grey levels that the noise is one of them
        width = rng.uniform(0.8, 2.6)
        step = noise * rng.uniform(0.3, 1.8) / width
        return np.asarray(
            np.rint(ndimage.gaussian_filter(image + read, (0, width, width)) / step + rng.random())
        )
    else:
        image = np.maximum(2 * (image + read - level - noise * rng.uniform(0.5, 2.6)), 0)
    return np.rint(image) if rng.random() < 0.6 else image


def _signal_to_noise(rng: Rng, optics: Optics, is_clean: bool, has_spots: bool) -> float:
    """That of a matched filter, for the typical spot."""
    if is_clean and rng.random() < (0.65 if optics.depth else 0.4):
        return log_uniform(rng, 4.2, 11)
    if not has_spots and rng.random() < 0.5:  # structures that barely show
        return log_uniform(rng, 2, 12)
    return log_uniform(rng, 8, 25) if rng.random() < 0.5 else log_uniform(rng, 20, 400)


def _shape(rng: Rng, optics: Optics, is_large: bool) -> tuple[int, int, int]:
    """Small images are quick. But in a large one, noise has more chances to look like a faint spot."""
    side = int(np.clip(rng.uniform(55, 150) * optics.width, 64, 300))
    if optics.depth:
        side = min(side // 2 + 16, 88) + 40 * is_large
        return int(rng.integers(5, 14) + 4 * optics.depth) + 10 * is_large, side, side
    return 1, side + 170 * is_large, side + 170 * is_large


def _scene(
    rng: Rng, optics: Optics, inside: Floats, density: Floats, nuclei: list[Path], plan: _Plan
) -> tuple[Spots, Floats, Floats, Floats]:
    """The sources that can be seen, and their heights over those that a person would just mark; the spots'
    light and the background, in typical heights."""
    shape, (has_spots, is_clean, ratio, are_lone) = inside.shape, plan
    spots = (lone_molecules if are_lone else population)(rng, optics, density)
    spots = spots.take(slice(None if has_spots else 0))
    light, sources, margins = draw(spots, optics, shape, rng), spots, np.full(len(spots.heights), np.inf)
    background: Floats = np.zeros(shape, np.float32)
    clutter, rough = 0.0, np.ones_like(background)
    if not is_clean:
        background, clutter, rough = _background(rng, inside, optics, len(spots.heights) > 3, nuclei)
        margins[spots.heights < 0.4 * clutter] = 0
    elif ratio > 8 and rng.random() < 0.3:  # membranes or fibres as bright as the spots, and no row of them
        is_round = rng.random() < 0.65
        lines = (
            backgrounds.outlines(rng, inside, optics) if is_round else backgrounds.fibres(rng, shape, optics)
        )
        background += log_uniform(rng, 0.6, 2.2) * lines
    if len(spots.heights) and rng.random() < (0.15 if is_clean else 0.65 if clutter else 0.5):
        specks, least, cut = (
            backgrounds.specks(rng, rough * density, optics),
            max(0.4 * clutter, 3.5 / ratio),
            None,
        )
        if not is_clean and rng.random() < 0.75:
            specks.heights[:] *= log_uniform(rng, 0.06, 0.3) if rng.random() < 0.4 else rng.uniform(0.3, 0.9)
            sources = (spots + specks).take((spots + specks).heights > least)
            prominences = prominences_of(rng, sources, background)
            cut = cut_among_specks(rng, prominences, _MANY * room(density, optics))
        if cut is None:  # a few specks, well below any of the spots
            specks.heights[:] *= (
                rng.uniform(0.15, 0.5) * np.quantile(spots.heights, 0.05) / specks.heights.max()
            )
            specks = specks.take(slice(int(len(spots.heights) * log_uniform(rng, 0.1, 4)) + 3))
            sources = spots + specks.take(specks.heights > least)
            margins = np.pad(margins, (0, len(sources.heights) - len(margins)))
        else:
            margins = np.minimum(prominences / cut, sources.heights / (0.85 * clutter + 1e-9))
        light += draw(specks, optics, shape, rng)
    if (count := np.count_nonzero(margins > 1)) > 10 and rng.random() < 0.15:
        molecules, wholes = clusters(rng, optics, density, int(min(1 + 0.08 * rng.random() * count, 8)))
        apart = (
            np.linalg.norm(sources.positions[:, None] - wholes.positions, axis=2) > 1.5 * wholes.widths
        ).all(1)
        light += draw(molecules, optics, shape, rng)
        sources, margins = sources.take(apart) + wholes, np.append(margins[apart], np.inf * wholes.heights)
    return sources, margins, light, background


def simulate(rng: Rng, nuclei: list[Path], are_lone: bool = False) -> Specimen:
    """`nuclei` are real images, which serve as some of the backgrounds.

    Spots that `are_lone` are molecules on a clean background that can barely be detected.
    """
    optics = Optics.random(rng, is_stack=rng.random() < (0.5 if are_lone else 0.25))
    has_spots, is_clean = rng.random() < 0.82 or are_lone, rng.random() < 0.35 or are_lone
    ratio = rng.uniform(4.2, 9) if are_lone else _signal_to_noise(rng, optics, is_clean, has_spots)
    shape = _shape(rng, optics, is_large=rng.random() < (0.8 if are_lone else 0.4 if ratio < 10 else 0.04))
    inside = backgrounds.cells(rng, shape, optics)
    if is_one_cell := optics.width < 2 and not optics.depth and rng.random() < 0.15:
        shape, is_clean = (1, 72, 72), is_clean and rng.random() < 0.3
        inside = backgrounds.one_cell(rng, shape, optics)
    confined = (is_one_cell or rng.random() < 0.4) and inside.mean() > 0.03
    density = inside + np.float32(rng.choice([0, 0.03])) if confined else np.ones(shape, np.float32)
    plan = _Plan(has_spots, is_clean, ratio, are_lone)
    spots, margins, light, background = _scene(rng, optics, inside, density, nuclei, plan)

    treatment = str(rng.choice(list(_TREATMENTS), p=list(_TREATMENTS.values())))
    floor = log_uniform(rng, 0.05, 5) if rng.random() < 0.12 else log_uniform(rng, 5, 1500)
    if treatment == "starved":
        floor, ratio = (
            log_uniform(rng, 0.03, 0.8),
            max(ratio, 10) if len(spots.heights) else rng.uniform(0, 3),
        )
    elif treatment == "deconvolved":
        floor, ratio = max(floor, 3), log_uniform(rng, 10, 60)
    elif treatment == "coarse" and len(spots.heights):
        ratio = max(ratio, 16)
    base = floor * np.exp(
        rng.uniform(0, 0.5) * backgrounds.random_field(rng, shape, log_uniform(rng, 16, 64), 6)
    )
    if optics.depth and rng.random() < 0.5:
        base *= 1 + log_uniform(rng, 0.5, 6) * np.exp(-(np.linspace(-2, 2, shape[0]) ** 2))[:, None, None]
    # The height in photons that gives that ratio, under the spot's own noise and the background's.
    pixels = np.pi * optics.width**2 * max(np.sqrt(np.pi) * optics.depth, 1)
    growth = ratio**2 / pixels * (0.4 + float(np.average(background, weights=density)))
    height = growth / 2 + np.sqrt(growth**2 / 4 + ratio**2 / pixels * (base.mean() + 1))
    photons = base + height * (light + background)
    if rng.random() < 0.04:  # dust, whose rim is a peak to the filter
        dust = alike(rng, places(rng, 30, density), optics.width, 0.3, 0.2)
        photons -= np.minimum(height, 0.7 * base) * draw(dust, optics, shape, rng).clip(0, 1)
    image, positions, widths = _record(photons, rng, optics, treatment), spots.positions, spots.widths
    looks = appearance(rng, image, base + height * background, spots, margins, optics.width)
    seen, marked = np.ones(len(widths), bool), margins * looks > 1
    if confined and image.min() >= 0 and rng.random() < (0.7 if is_one_cell else 0.25):
        wider = ndimage.maximum_filter(inside, (1, 3, 3)) > 0
        seen = wider[*np.rint(positions).astype(int).clip(0, np.subtract(shape, 1)).T]
        image = image * (wider if rng.random() < 0.4 else inside > 0)
    if optics.width < 2.2 and not optics.depth and rng.random() < 0.07:
        factor, seen = int(rng.choice([2, 3, 3, 4])), seen & (positions[:, 1:] < 103.5).all(1)
        image, widths = enlarge(image[:, :104, :104], factor, rng), factor * widths
        positions = (positions + 0.5) * [1, factor, factor] - 0.5
    can_be_clicked = not is_clean and marked.sum() < _TOO_MANY_TO_CLICK * room(density, optics)
    eye = Eye.random(rng) if can_be_clicked and rng.random() < _BY_EYE else _KNOWN_TRUTH
    least = max(_VISIBLE, eye.least_evidence)
    visible = np.mean(spots.heights[marked] * ratio > least) if marked.any() else 0
    return Specimen(image, positions[seen], widths[seen], marked[seen], optics.depth, float(visible), eye)


def vary(rng: Rng, path: Path) -> Specimen:
    """A real image with its clicked points, at another size, and perhaps through another camera."""
    image = tifffile.imread(path)
    points = pd.read_csv(path.with_name(path.name.replace("img.tif", "points.csv")))[["y", "x"]].to_numpy(
        float
    )
    factor = 1.0
    if rng.random() < 0.5:
        smaller = ndimage.zoom(
            image.astype(np.float32), rng.uniform(0.55, 1), order=1, grid_mode=True, mode="nearest"
        )
        factor, photons = len(smaller) / len(image), (smaller - smaller.min()) * log_uniform(rng, 0.1, 2)
        image = record(photons[None] + log_uniform(rng, 2, 200), rng, 2 * factor)[0]
    positions = np.column_stack([np.zeros(len(points)), (points + 0.5) * factor - 0.5])
    return Specimen(
        image[None], positions, np.full(len(points), _CLICK_ERROR * factor), np.ones(len(points), bool)
    )
