"""Candidate spots: a rough mask, and the background beneath it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..compute.arrays import Floats, Labels, Mask
from ..compute.filters import blur, in_pixels
from ..compute.labels import grow, look_up
from ..compute.parallel import pixelwise
from ..compute.resampling import enlarge, fill_gaps, halve
from ..compute.runs import Runs
from .areas import best_areas
from .scene import Scene

_FILLED_HOLE = 0.35  # a hole is filled if all of it lies above this share of the outline's height
_HIGHEST_OUTLINE = 0.7  # share of an area's mean height


@dataclass(frozen=True)
class Candidates:
    mask: Mask
    """Rough, and with touching objects still joined."""
    solid: Mask
    """Pixels deep inside an object, which stay in it even where its texture is dim."""
    background: Floats
    """On the coarse grid, without the trend."""


def _background(scene: Scene, excluded: Labels) -> Floats:
    """The fit away from the `excluded` areas, continued beneath them. Pixels near one may be in its halo."""
    coarse = scene.coarse
    near = grow(excluded, 2, coarse.steps)
    weight = coarse.weigh_background(near, grow(near, 2, coarse.steps), 0.05)
    if not weight.max():  # a crowded image has no pixel far from a spot
        weight = coarse.clear_of(excluded)
    return blur(fill_gaps(scene.fit, weight), in_pixels(1.5, coarse.steps))


def _fill_holes(scene: Scene, guide: Floats, areas: Labels, levels: Floats) -> tuple[Labels, Floats]:
    """`areas` with the holes that are well above the background filled, and that background."""
    gaps = np.empty(areas.shape, np.int32)
    count = ndimage.label(areas == 0, output=gaps)
    enclosed = np.arange(count + 1) > 0
    for axis in np.flatnonzero(np.array(areas.shape) > 1):
        enclosed[gaps.take([0, -1], axis)] = False
    if enclosed.any():
        in_hole = enclosed[gaps]
        holes = Runs(np.where(in_hole, gaps, 0), count)
        # The pixel before a run of a hole belongs to the area round it.
        owners = np.zeros(count + 1, np.int32)
        owners[holes.labels] = areas.reshape(-1)[holes.bounds[0] - 1]
        outside = holes.mean(_background(scene, areas + in_hole))
        deepest = np.full(count + 1, np.inf, np.float32)
        np.minimum.at(deepest, gaps[in_hole], guide[in_hole])
        filled = enclosed & (deepest - outside > _FILLED_HOLE * (levels[owners] - outside))
        areas = pixelwise(np.add, areas, look_up(owners * filled, gaps))
    return areas, _background(scene, areas)


def find_candidates(scene: Scene) -> Candidates:
    factors, steps, shape = scene.coarse.factors, scene.coarse.steps, scene.guide.shape
    guide = halve(scene.guide, factors)
    areas, levels = best_areas(guide, scene.floor, scene.coarse, scene.frame.independent_sd)
    areas, background = _fill_holes(scene, guide, areas, levels)
    # Any level up a sharp edge scores alike, but one near the top would cut into the object's own noise.
    runs = Runs(areas, len(levels) - 1)
    top, bottom = runs.mean(guide), runs.mean(background)
    levels[1:] = np.minimum(levels, bottom + _HIGHEST_OUTLINE * (top - bottom))[1:]
    heights = look_up(levels, grow(areas, 1, steps))
    beside_gap = grow(pixelwise(lambda area: (area == 0).astype(np.int32), areas), 1, steps)
    np.putmask(heights, beside_gap == 0, -np.inf)
    heights, present = enlarge(heights, factors, shape), scene.frame.present
    mask = pixelwise(lambda value, height, there: (value > height) & there, scene.guide, heights, present)
    solid = pixelwise(lambda height, there: (height == -np.inf) & there, heights, present)
    return Candidates(mask, solid, background)
