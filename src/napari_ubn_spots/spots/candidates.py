"""Candidate spots: the contour lines of the image that follow its edges best.

The areas above each level nest in a tree. Every area is scored by the length and steepness of its
outline, and the non-overlapping areas with the greatest total score are chosen. This needs no
threshold and no size, and an area's score depends on nothing outside its outline.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..arrays import Array, Floats, Labels, Mask
from ..field.sweeps import link_flags
from ..image.filters import blur, enlarge, fill_gaps, halve, in_pixels
from ..parallel import kernel
from .grid import find_root, grow, neighbour_offsets
from .runs import Runs
from .scene import Scene

_NOISE_SLOPE = 0.085  # noise SDs a coarse pixel: the steepness of the guide's contours through pure noise
_WIDEST_EDGE = 6.0  # coarse pixels; an area that rises more gently than this is uneven light
_STEEPNESS_POWER = 1.6  # a nucleus outscores both its nucleoli and its faint cytoplasm
_FILLED_HOLE = 0.35  # share of the outline's height above which a hole is part of its object
_AREA, _MASS, _OUTLINE, _FALL, _BORDER, _BEST = range(6)


@dataclass(frozen=True)
class Candidates:
    mask: Mask
    """Rough, and with touching objects still joined."""
    solid: Mask
    """Pixels deep inside an object, which stay in it even where its texture is dim."""
    background: Floats
    """On the coarse grid, without the trend."""


@kernel
def _grow_tree(
    values: Floats,
    order: Array,
    flags: Array,
    offsets: Array,
    faces: Floats,
    noise: float,
    most_border: float,
) -> tuple[Labels, Mask]:
    """Add pixels brightest first. For each, the next pixel to join its area, and whether that area
    outscores all the areas inside it."""
    roots, parents = np.full(len(values), -1, np.int32), np.empty(len(values), np.int32)
    slots, wins, used = np.empty(len(values), np.int32), np.zeros(len(values), np.bool_), 0
    sums, newest = np.empty((len(values) // 2 + 1, 6)), np.empty(len(values) // 2 + 1, np.int32)
    for pixel in order:
        area, mass, root = 1.0, float(values[pixel]), -1
        outline = fall = border = best = 0.0
        for side in range(6):
            if not flags[pixel] >> side & 1:
                border += faces[side]
                continue
            other = pixel + offsets[side]
            # A link counts while one end is inside. Roots keep a short steep stretch from speaking for all.
            face = faces[side] if roots[other] < 0 else -faces[side]
            outline, fall = outline + face, fall + face * np.sqrt(abs(values[pixel] - values[other]))
            joined = root if roots[other] < 0 else find_root(roots, other)
            if joined != root:
                slot = slots[joined]
                area, mass = area + sums[slot, _AREA], mass + sums[slot, _MASS]
                outline, fall = outline + sums[slot, _OUTLINE], fall + sums[slot, _FALL]
                border, best = border + sums[slot, _BORDER], best + sums[slot, _BEST]
                parents[newest[slot]] = pixel
                if (
                    root < 0 or slot < slots[root]
                ):  # the older area stays the root, since it is mostly the larger
                    root, joined = joined, root
                if joined >= 0:
                    roots[joined] = root
        if root < 0:
            root, slots[pixel], used = pixel, used, used + 1
        roots[pixel], parents[pixel] = root, pixel
        if outline > 0.1 and fall * fall > 1.4 * _NOISE_SLOPE * noise * outline**2 and border < most_border:
            steepness = (fall / outline) ** 2
            excess = steepness / noise - _NOISE_SLOPE
            if outline * excess**2 > 0.1 and mass / area - values[pixel] < _WIDEST_EDGE * steepness:
                score = area * excess**_STEEPNESS_POWER
                wins[pixel], best = score > best, max(score, best)
        slot = slots[root]
        sums[slot, _AREA], sums[slot, _MASS], sums[slot, _OUTLINE] = area, mass, outline
        sums[slot, _FALL], sums[slot, _BORDER], sums[slot, _BEST], newest[slot] = fall, border, best, pixel
    return parents, wins


@kernel
def _label_winners(order: Array, parents: Labels, wins: Mask) -> Labels:
    """For each pixel, 1 plus the rank of the outermost winning area that holds it, or 0."""
    ranks = np.zeros(len(order), np.int32)
    for rank in range(len(order) - 1, -1, -1):
        pixel = order[rank]
        ranks[pixel] = ranks[parents[pixel]] or (rank + 1) * wins[pixel]
    return ranks


def _best_areas(guide: Floats, scene: Scene) -> tuple[Labels, Floats]:
    """The chosen areas of the coarse guide, and the level of each label's outline."""
    faces = np.repeat(1 / np.array(scene.coarse.steps), 2)
    # An area along most of the image's border is the background, round spots of the other polarity.
    most_border = float(faces @ (guide.size / np.repeat(guide.shape, 2))) / 2
    flat, flags = guide.reshape(-1), link_flags(guide.shape).reshape(-1)
    order = np.argsort(-flat)
    tree = _grow_tree(
        flat, order, flags, neighbour_offsets(guide.shape), faces, scene.frame.independent_sd, most_border
    )
    return _label_winners(order, *tree).reshape(guide.shape), np.append(np.float32(np.inf), flat[order])


def _background(scene: Scene, excluded: Labels) -> Floats:
    """The fit away from the `excluded` areas, continued beneath them. Pixels near one may be in its halo."""
    steps = scene.coarse.steps
    near = grow(excluded, 2, steps)
    for weight in (
        np.where(grow(near, 2, steps), (near == 0) * np.float32(0.05), np.float32(1)),
        excluded == 0,
    ):
        if (weight := weight * scene.coarse.present).any():  # a crowded image has no pixel far from a spot
            break
    return blur(fill_gaps(scene.fit, weight), in_pixels(1.5, steps))


def _fill_holes(scene: Scene, guide: Floats, areas: Labels, levels: Floats) -> tuple[Labels, Floats]:
    """`areas` with the holes that are well above the background filled, and that background."""
    gaps, count = ndimage.label(areas == 0)
    enclosed = np.arange(count + 1) > 0
    for axis in np.flatnonzero(np.array(areas.shape) > 1):
        enclosed[gaps.take([0, -1], axis)] = False
    if enclosed.any():
        holes = Runs(gaps * enclosed[gaps], count)
        # The pixel before a run of a hole belongs to the area round it.
        owners = np.zeros(count + 1, np.int32)
        owners[holes.labels] = areas.reshape(-1)[holes.bounds[0] - 1]
        outside = holes.mean(_background(scene, areas + enclosed[gaps]))
        filled = enclosed & (holes.mean(guide) - outside > _FILLED_HOLE * (levels[owners] - outside))
        areas = areas + (owners * filled)[gaps]
    return areas, _background(scene, areas)


def find_candidates(scene: Scene) -> Candidates:
    factors, steps, shape = scene.coarse.factors, scene.coarse.steps, scene.guide.shape
    guide = halve(scene.guide, factors)
    areas, levels = _best_areas(guide, scene)
    areas, background = _fill_holes(scene, guide, areas, levels)
    solid = enlarge(grow((areas == 0).astype(np.int32), 1, steps) == 0, factors, shape) & scene.frame.present
    mask = scene.guide > enlarge(np.take(levels, grow(areas, 1, steps)), factors, shape)
    return Candidates(mask & scene.frame.present | solid, solid, background)
