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
from ..image.filters import blur, in_pixels
from ..image.pyramid import enlarge, fill_gaps, halve
from ..parallel import inlined, kernel
from .grid import find_root, grow, neighbour_offsets
from .runs import Runs
from .scene import Scene

_NOISE_SLOPE = 0.085  # noise SDs a coarse pixel: the steepness of the guide's contours through pure noise
_WIDEST_EDGE = 6.0  # coarse pixels; an area that rises more gently than this is uneven light
_CLOUD = 1.5  # how much steeper than its inside the outline of a large area must be
_LARGE = 14.0  # coarse pixels across
_FILLED_HOLE = (
    0.35  # share of the outline's height above which all of a hole must lie to be part of its object
)
_HIGHEST_OUTLINE = 0.7  # share of an area's mean height
_AREA, _MASS, _OUTLINE, _FALL, _INNER_LINKS, _INNER_FALL, _BORDER, _BEST = range(8)


@dataclass(frozen=True)
class Candidates:
    mask: Mask
    """Rough, and with touching objects still joined."""
    solid: Mask
    """Pixels deep inside an object, which stay in it even where its texture is dim."""
    background: Floats
    """On the coarse grid, without the trend."""


@inlined
def _score(sums: Floats, slot: int, level: float, noise: float, large: float) -> float:
    """Area times the outline's steepness beyond that of noise or texture, to the power 1.5.

    With that power a nucleus outscores both its nucleoli and its faint cytoplasm.
    """
    area, outline = sums[slot, _AREA], sums[slot, _OUTLINE]
    steepness = (sums[slot, _FALL] / max(outline, 0.1)) ** 2
    if steepness < 1.4 * _NOISE_SLOPE * noise or sums[slot, _MASS] / area - level > _WIDEST_EDGE * steepness:
        return 0.0
    # A small object is all edge, but a large one that is as steep inside is only a cloud in the texture.
    inside = (sums[slot, _INNER_FALL] / max(sums[slot, _INNER_LINKS], 0.1)) ** 2 * area / (area + large)
    excess = (steepness - max(_NOISE_SLOPE * noise, _CLOUD * inside)) / noise
    return area * excess * np.sqrt(excess) if excess > 0 and outline * excess**2 > 0.1 else 0.0


@inlined
def _is_background(sums: Floats, slot: int, pixels: int, lowest: float, most_border: float) -> bool:
    """Whether an area runs along most of the border, or fills the image without a clear step, as under
    a vignette."""
    steepness = (sums[slot, _FALL] / max(sums[slot, _OUTLINE], 0.1)) ** 2
    gentle = steepness < 0.25 * (sums[slot, _MASS] / sums[slot, _AREA] - lowest)
    return bool(sums[slot, _BORDER] >= most_border or (gentle and sums[slot, _AREA] > 0.4 * pixels))


@kernel
def _grow_tree(
    values: Floats,
    order: Array,
    flags: Array,
    offsets: Array,
    faces: Floats,
    limits: tuple[float, float, float],
) -> tuple[Labels, Mask]:
    """Add pixels brightest first. Returns, for each rank in that order, the next rank to join its area,
    and whether that area outscores all the areas inside it."""
    noise, large, most_border = limits
    lowest = values[order[len(order) - 1 - len(order) // 100]] if len(order) else 0.0
    roots, parents = np.full(len(values), -1, np.int32), np.empty(len(values), np.int32)
    slots, wins, used = np.empty(len(values), np.int32), np.zeros(len(values), np.bool_), 0
    sums, newest = np.empty((len(values) // 2 + 1, _BEST + 1)), np.empty(len(values) // 2 + 1, np.int32)
    for rank in range(len(order)):
        pixel = order[rank]
        root, outline, fall, border, inner_links, inner_fall = -1, 0.0, 0.0, 0.0, 0.0, 0.0
        for side in range(6):
            if not flags[pixel] >> side & 1:
                border += faces[side]
                continue
            other = pixel + offsets[side]
            # Square roots keep a short steep stretch from speaking for the whole outline.
            drop = faces[side] * np.sqrt(abs(values[pixel] - values[other]))
            if roots[other] < 0:
                outline, fall = outline + faces[side], fall + drop
                continue
            inner_links, inner_fall, joined = (
                inner_links + faces[side],
                inner_fall + drop,
                find_root(roots, other),
            )
            if root < 0:
                root, parents[newest[slots[joined]]] = joined, rank
            elif joined != root:
                parents[newest[slots[joined]]] = rank
                if slots[joined] < slots[root]:  # the older area stays the root: it is mostly the larger
                    root, joined = joined, root
                roots[joined] = root
                for column in range(_BEST + 1):
                    sums[slots[root], column] += sums[slots[joined], column]
        if root < 0:
            root, slots[pixel], used = pixel, used, used + 1
            for column in range(_BEST + 1):
                sums[used - 1, column] = 0
        slot = slots[root]
        roots[pixel], parents[rank], newest[slot] = root, rank, rank
        sums[slot, _AREA] += 1
        sums[slot, _MASS] += values[pixel]
        sums[slot, _OUTLINE] += outline - inner_links
        sums[slot, _FALL] += fall - inner_fall
        sums[slot, _INNER_LINKS] += inner_links
        sums[slot, _INNER_FALL] += inner_fall
        sums[slot, _BORDER] += border
        score = _score(sums, slot, values[pixel], noise, large)
        if score > sums[slot, _BEST] and not _is_background(sums, slot, len(order), lowest, most_border):
            wins[rank], sums[slot, _BEST] = True, score
    return parents, wins


@kernel
def _label_winners(order: Array, parents: Labels, wins: Mask) -> tuple[Labels, Labels]:
    """Label the outermost winning areas. Also returns the rank of each one's last pixel."""
    by_rank, by_pixel = np.zeros(len(order), np.int32), np.zeros(len(parents), np.int32)
    ranks, count = np.empty(len(order), np.int32), 0
    for rank in range(len(order) - 1, -1, -1):
        by_rank[rank] = by_rank[parents[rank]]
        if wins[rank] and not by_rank[rank]:
            ranks[count], by_rank[rank], count = rank, count + 1, count + 1
        if by_rank[rank]:
            by_pixel[order[rank]] = by_rank[rank]
    return by_pixel, ranks[:count]


def _best_areas(guide: Floats, scene: Scene) -> tuple[Labels, Floats]:
    """The chosen areas of the coarse guide, and the level of each label's outline."""
    faces, present = np.repeat(1 / np.array(scene.coarse.steps), 2), scene.coarse.present
    flat, flags = guide.reshape(-1), link_flags(guide.shape)
    order = np.argsort(-flat)
    if not present.all():  # the edge of missing data is a border too
        order = order[present.reshape(-1)[order]]
        for axis in range(3):
            lines, absent = flags.swapaxes(axis, 0), (~present).swapaxes(axis, 0).view(np.uint8)
            lines[1:] -= absent[:-1] << 2 * axis
            lines[:-1] -= absent[1:] << 2 * axis + 1
    unlinked = ~flags * present
    most_border = float(
        sum(face * np.count_nonzero(unlinked & 1 << side) for side, face in enumerate(faces)) / 2
    )
    flags = flags.reshape(-1)
    large = float(np.prod([max(_LARGE / step, 1) for step in scene.coarse.steps]))
    tree = _grow_tree(
        flat,
        order,
        flags,
        neighbour_offsets(guide.shape),
        faces,
        (scene.frame.independent_sd, large, most_border),
    )
    areas, ranks = _label_winners(order, *tree)
    return areas.reshape(guide.shape), np.append(np.float32(np.inf), flat[order[ranks]])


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
        in_hole = enclosed[gaps]
        holes = Runs(np.where(in_hole, gaps, 0), count)
        # The pixel before a run of a hole belongs to the area round it.
        owners = np.zeros(count + 1, np.int32)
        owners[holes.labels] = areas.reshape(-1)[holes.bounds[0] - 1]
        outside = holes.mean(_background(scene, areas + in_hole))
        deepest = np.full(count + 1, np.inf, np.float32)
        np.minimum.at(deepest, gaps[in_hole], guide[in_hole])
        filled = enclosed & (deepest - outside > _FILLED_HOLE * (levels[owners] - outside))
        areas = areas + (owners * filled)[gaps]
    return areas, _background(scene, areas)


def find_candidates(scene: Scene) -> Candidates:
    factors, steps, shape = scene.coarse.factors, scene.coarse.steps, scene.guide.shape
    guide = halve(scene.guide, factors)
    areas, levels = _best_areas(guide, scene)
    areas, background = _fill_holes(scene, guide, areas, levels)
    # Any level up a sharp edge scores alike, but one near the top would cut into the object's own noise.
    runs = Runs(areas, len(levels) - 1)
    top, bottom = runs.mean(guide), runs.mean(background)
    levels[1:] = np.minimum(levels, bottom + _HIGHEST_OUTLINE * (top - bottom))[1:]
    solid = enlarge(grow((areas == 0).astype(np.int32), 1, steps) == 0, factors, shape) & scene.frame.present
    mask = scene.guide > enlarge(np.take(levels, grow(areas, 1, steps)), factors, shape)
    return Candidates(mask & scene.frame.present | solid, solid, background)
