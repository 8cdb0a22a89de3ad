"""The contour lines of an image that follow its edges best.

The areas above each level nest in a tree. Every area is scored by the length and steepness of its
outline, and the non-overlapping areas with the greatest total score are chosen. This needs no
threshold and no size, and an area's score depends on nothing outside its outline.
"""

import numpy as np

from ..arrays import Array, Floats, Labels, Mask
from ..field.sweeps import link_flags
from ..parallel import inlined, kernel
from .coarse import Coarse
from .grid import find_root, neighbour_offsets

_NOISE_SLOPE = 0.085  # noise SDs a coarse pixel: the steepness of the guide's contours through pure noise
_WIDEST_EDGE = 6.0  # coarse pixels; an area that rises more gently than this is uneven light
_CLOUD = 1.5  # how much steeper than its inside the outline of a large area must be
_LARGE = 14.0  # coarse pixels across
_AREA, _MASS, _OUTLINE, _FALL, _INNER_LINKS, _INNER_FALL, _BORDER, _BEST = range(8)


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
def _is_background(sums: Floats, slot: int, lowest: float, most_border: float, most_area: float) -> bool:
    """Whether an area runs along most of the border, or fills the image without a clear step, as under
    a vignette."""
    steepness = (sums[slot, _FALL] / max(sums[slot, _OUTLINE], 0.1)) ** 2
    gentle = steepness < 0.25 * (sums[slot, _MASS] / sums[slot, _AREA] - lowest)
    return bool(sums[slot, _BORDER] >= most_border or (gentle and sums[slot, _AREA] > most_area))


@kernel
def _grow_tree(
    values: Floats,
    order: Array,
    flags: Array,
    offsets: Array,
    faces: Floats,
    limits: Floats,
) -> tuple[Labels, Mask]:
    """Add pixels brightest first. Returns, for each rank in that order, the next rank to join its area,
    and whether that area outscores all the areas inside it."""
    noise, large, most_border, most_area = limits[0], limits[1], limits[2], limits[3]
    lowest = values[order[len(order) - 1 - len(order) // 100]] if len(order) else 0.0
    roots, parents = np.full(len(values), -1, np.int32), np.empty(len(order), np.int32)
    slots, wins, used = np.empty(len(values), np.int32), np.zeros(len(order), np.bool_), 0
    peaks = min(len(order), len(values) // 2 + 1)
    sums, newest = np.empty((peaks, _BEST + 1)), np.empty(peaks, np.int32)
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
            inner_links, inner_fall = inner_links + faces[side], inner_fall + drop
            joined = find_root(roots, other)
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
        if score > sums[slot, _BEST] and not _is_background(sums, slot, lowest, most_border, most_area):
            wins[rank], sums[slot, _BEST] = True, score
    return parents, wins


@kernel
def _label_winners(order: Array, parents: Labels, wins: Mask, pixels: int) -> tuple[Labels, Labels]:
    """Label the outermost winning areas. Also returns the rank of each one's last pixel."""
    by_rank, by_pixel = np.zeros(len(order), np.int32), np.zeros(pixels, np.int32)
    ranks, count = np.empty(len(order), np.int32), 0
    for rank in range(len(order) - 1, -1, -1):
        by_rank[rank] = by_rank[parents[rank]]
        if wins[rank] and not by_rank[rank]:
            ranks[count], by_rank[rank], count = rank, count + 1, count + 1
        if by_rank[rank]:
            by_pixel[order[rank]] = by_rank[rank]
    return by_pixel, ranks[:count]


def _links(present: Mask) -> Array:
    """`link_flags`, where the edge of missing data is a border too."""
    flags = link_flags(present.shape)
    for axis in range(0 if present.all() else 3):
        lines, absent = flags.swapaxes(axis, 0), (~present).swapaxes(axis, 0).view(np.uint8)
        lines[1:] -= absent[:-1] << 2 * axis
        lines[:-1] -= absent[1:] << 2 * axis + 1
    return flags


def best_areas(guide: Floats, floor: Floats, coarse: Coarse, noise: float) -> tuple[Labels, Floats]:
    """The chosen areas of `guide` above `floor`, and the level of each label's outline."""
    flat, flags, faces = guide.reshape(-1), _links(coarse.present), np.repeat(1 / np.array(coarse.steps), 2)
    order = np.flatnonzero((guide > floor) & coarse.present)
    order = order[np.argsort(-flat[order])]
    unlinked = ~flags * coarse.present
    border = sum(face * np.count_nonzero(unlinked & 1 << side) for side, face in enumerate(faces) if face)
    large = np.prod([max(_LARGE / step, 1) for step in coarse.steps])
    limits = np.array([noise, large, border / 2, 0.4 * np.count_nonzero(coarse.present)])
    tree = _grow_tree(flat, order, flags.reshape(-1), neighbour_offsets(guide.shape), faces, limits)
    areas, ranks = _label_winners(order, *tree, flat.size)
    return areas.reshape(guide.shape), np.append(np.float32(np.inf), flat[order[ranks]])
