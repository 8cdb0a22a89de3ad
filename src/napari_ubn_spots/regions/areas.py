"""Growing the tree of areas in slabs, and labelling the areas that it chooses.

Each slab grows its own part of the tree, on one core and in its cache. It puts off the pixels whose area
has reached a seam, and those are added last, in one pass over all the slabs. The outcome is that of a
single pass over the whole image.
"""

import math
from itertools import pairwise

import numpy as np

from ..compute.arrays import Array, Floats, Labels, Mask
from ..compute.coarse import Coarse
from ..compute.labels import look_up, neighbour_offsets
from ..compute.parallel import parallel_map
from ..field.sweeps import link_flags
from .tree import PIXEL, PUT_OFF, add_pixels, brightest_first, find_winners, new_tree, tree_limits

_SLAB_PIXELS, _THINNEST_SLAB = 2**17, 16


def _links(present: Mask, faces: Floats) -> tuple[Array, float]:
    """Flat `link_flags`, where the edge of missing data is a border too, and the length of all borders."""
    flags = link_flags(present.shape)
    if not present.all():
        for axis in np.flatnonzero(faces[::2]).tolist():
            lines, absent = flags.swapaxes(axis, 0), (~present).swapaxes(axis, 0).view(np.uint8)
            lines[1:] -= absent[:-1] * np.uint8(1 << 2 * axis)
            lines[:-1] -= absent[1:] * np.uint8(2 << 2 * axis)
    unlinked = ~flags * present
    border = sum(face * np.count_nonzero(unlinked & 1 << side) for side, face in enumerate(faces) if face)
    return flags.reshape(-1), float(border)


def _slabs(shape: tuple[int, ...]) -> tuple[list[slice], int]:
    """The flat ranges of the slabs, and the pixels in the plane or row that lies along a seam."""
    size, layers = math.prod(shape), shape[0] if shape[0] > 1 else shape[1]
    count, layer = max(min(size // _SLAB_PIXELS, layers // _THINNEST_SLAB), 1), size // layers
    cuts = (layers * slab // count * layer for slab in range(count + 1))
    return [slice(*span) for span in pairwise(cuts)], layer


def _most_peaks(values: Floats, above: Mask, width: int) -> int:
    """A bound on the peaks among flat `values` that are `above` the floor: each is one in its row too."""
    rises, level = values[1:] > values[:-1], above[1:] & above[:-1]
    beaten = (level & ~rises)[:-1] | (level & rises)[1:]
    return int(np.count_nonzero(above[1:-1] & ~beaten)) + 2 * len(values) // width


def _choose(guide: Floats, floor: Floats, coarse: Coarse, noise: float) -> tuple[Labels, Array]:
    """For each pixel, 1 more than the last pixel of the chosen area that it is in. Also those last pixels."""
    values, (slabs, layer) = guide.reshape(-1), _slabs(guide.shape)
    faces = np.repeat(1 / np.array(coarse.steps), 2)
    flags, border = _links(coarse.present, faces)

    def sort(slab: slice) -> tuple[Array, int]:
        above = (values[slab] > floor.reshape(-1)[slab]) & coarse.present.reshape(-1)[slab]
        order = brightest_first(values, slab.start + np.flatnonzero(above))
        return order, _most_peaks(values[slab], above, guide.shape[2])

    orders, peaks = map(list, zip(*parallel_map(sort, slabs), strict=True))
    sample = values[np.concatenate([order[::-16] for order in orders]) & PIXEL]
    image = values, flags, neighbour_offsets(guide.shape), faces, tree_limits(sample, border, coarse, noise)
    slots = np.cumsum([0, *peaks, (len(slabs) - 1) * layer])  # a peak is put off only if it is at a seam
    tree = new_tree(guide.size, slots[-1])

    def grow(index: int) -> Array:
        order, start, stop = orders[index], slabs[index].start, slabs[index].stop
        inner = np.array([start + layer * (start > 0), stop - layer * (stop < guide.size)])
        add_pixels(tree, order, slots[index], inner, *image)
        put_off = tree.roots[order & PIXEL] == PUT_OFF
        orders[index] = order[~put_off]
        return np.asarray(order[put_off])

    last = np.concatenate(parallel_map(grow, range(len(slabs))))
    last.sort()
    add_pixels(tree, last, slots[-2], np.empty(0, int), *image)
    owners = np.full((guide.size,), 0, np.int32)
    find_winners(last, tree.parents, tree.wins, owners)
    parallel_map(lambda order: find_winners(order, tree.parents, tree.wins, owners), orders)
    return owners.reshape(guide.shape), brightest_first(values, np.flatnonzero(tree.wins))[::-1] & PIXEL


def best_areas(guide: Floats, floor: Floats, coarse: Coarse, noise: float) -> tuple[Labels, Floats]:
    """The chosen areas of `guide` above `floor`, and the level of each label's outline."""
    owners, winners = _choose(guide, floor, coarse, noise)
    labels = np.zeros(guide.size + 1, np.int32)
    labels[winners + 1] = np.arange(1, len(winners) + 1)
    return look_up(labels, owners), np.append(np.float32(np.inf), guide.take(winners))
