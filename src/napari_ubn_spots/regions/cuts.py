"""Cutting a set of pixels into the basins of a landscape, and joining them again neck by neck.

Each step of the joining is a reading: the single basins, pairs across the shallowest saddles, and so on
up to the whole.
"""

import numpy as np
from numpy import float32, float64, int64, uint64

from ..compute.arrays import Array, Floats, Labels, Triple
from ..compute.kernels import kernel
from ..compute.labels import depth_in_box, find_root

_NO_NECK = 0.97  # a saddle above this share of the lower peak parts nothing
_MOST_BASINS = 4  # in a reading, unless it is the whole
_DEEPEST_NECK = 0.35  # likewise
_SMALLEST_CUT = 20  # pixels
Stretch = tuple[int64, int64, float, float]
"""Where a reading starts and stops among the pixels; then the saddle that joined it, and the saddle that
joins it to a neighbour, each as a share of the lower peak."""


@kernel
def _basins(
    pixels: Labels, heights: Floats, places: Labels, flags: Array, offsets: Array
) -> tuple[Labels, Floats]:
    """The basin that each pixel climbs to, and the height of each basin's peak."""
    uphill, basins = np.empty(len(pixels), np.int32), np.empty(len(pixels), np.int32)
    tops, count = np.empty(len(pixels), float32), 0
    for i in range(len(pixels)):
        best, links = i, flags[uint64(pixels[i])]
        for side in range(6):
            if links >> side & 1:
                other = places[uint64(pixels[i] + offsets[side])]
                if other >= 0 and heights[uint64(other)] > heights[uint64(best)]:
                    best = other
        uphill[i] = best
        if best == i:
            basins[i], tops[count], count = count, heights[i], count + 1
    for i in range(len(pixels)):
        basins[i] = basins[uint64(find_root(uphill, i))]
    return basins, tops[:count]


@kernel
def _saddles(
    pixels: Labels, heights: Floats, basins: Labels, places: Labels, flags: Array, offsets: Array
) -> list[tuple[float, int64, int64]]:
    """The negated height of each face between two basins, and those basins: the highest first."""
    saddles = [(0.0, int64(0), int64(0))][:0]
    for i in range(len(pixels)):
        for side in range(1, 6, 2):
            if flags[uint64(pixels[i])] >> side & 1:
                other = places[uint64(pixels[i] + offsets[side])]
                if other >= 0 and basins[uint64(other)] != basins[i]:
                    saddles.append(
                        (-float64(min(heights[i], heights[other])), int64(basins[i]), int64(basins[other]))
                    )
    saddles.sort()
    return saddles


@kernel
def cut(
    pixels: Labels, heights: Floats, places: Labels, flags: Array, offsets: Array, least: float, trim: float
) -> list[Stretch]:
    """The readings of `pixels`, which are put in an order that makes each a stretch of them.

    Basins whose peak is below `least` are dropped, and so are pixels below the share `trim` of their peak.
    `places` is a scratch image of -1.
    """
    for i in range(len(pixels)):
        places[uint64(pixels[i])] = i
    basins, tops = _basins(pixels, heights, places, flags, offsets)
    count, saddles = len(tops), _saddles(pixels, heights, basins, places, flags, offsets)
    parts, clumps = np.arange(count).astype(np.int32), np.arange(count).astype(np.int32)
    necks = [(0.0, int64(0), int64(0))][:0]
    for depth, first, second in saddles:
        one, other = find_root(clumps, int(first)), find_root(clumps, int(second))
        if one != other:
            clumps[one] = other
            high, low = find_root(parts, int(first)), find_root(parts, int(second))
            high, low = (high, low) if tops[high] >= tops[low] else (low, high)
            if -depth > _NO_NECK * tops[low]:
                parts[low] = high
            elif tops[low] >= least and -depth > trim * tops[high]:
                necks.append((depth / tops[low], int64(high), int64(low)))
    necks.sort()
    sizes, first_part = np.zeros(2 * count, np.int32), np.arange(2 * count).astype(np.int32)
    for i in range(len(pixels)):
        places[uint64(pixels[i])], part = -1, find_root(parts, basins[i])
        basins[i] = part if tops[part] >= least and heights[i] >= trim * tops[part] else -1
        sizes[part] += basins[i] >= 0
    # The tree of joins: nodes below `count` are single parts, and each later one has two children.
    parents, members = np.full(2 * count, -1, np.int32), np.ones(2 * count, np.int32)
    inner, outer, node = np.ones(2 * count), np.zeros(2 * count), count
    for depth, first, second in necks:
        members[node], inner[node] = 0, -depth
        for part in (int(first), int(second)):
            child = find_root(first_part, find_root(parts, part))
            parents[child] = first_part[child] = node
            sizes[node], members[node], outer[child] = (
                sizes[node] + sizes[child],
                members[node] + members[child],
                -depth,
            )
        node += 1
    free, filled, stretches = np.zeros(node, np.int32), 0, [(int64(0), int64(0), 0.0, 0.0)][:0]
    for at in range(node - 1, -1, -1):
        if parents[at] < 0:
            free[at], filled = filled, filled + sizes[at]
        else:
            free[at] = free[parents[at]]
            free[parents[at]] += sizes[at]
        is_whole = parents[at] < 0 and trim == 0
        if sizes[at] and (is_whole or (members[at] <= _MOST_BASINS and inner[at] > _DEEPEST_NECK)):
            stretches.append((int64(free[at]), int64(free[at] + sizes[at]), inner[at], outer[at]))
    for i, pixel in enumerate(pixels.copy()):
        if basins[i] >= 0:
            pixels[free[basins[i]]] = pixel
            free[basins[i]] += 1
    return stretches


@kernel
def boxed(pixels: Labels, shape: tuple[int, ...], margin: Array) -> tuple[Floats, Array, Labels]:
    """A box with 1 in `pixels` and 0 in a margin round them, its corner, and their flat places in it."""
    points, low, high = np.empty((len(pixels), 3), np.int32), np.full(3, 2**30), np.zeros(3, np.int64)
    for i in range(len(pixels)):
        row, points[i, 2] = divmod(uint64(pixels[i]), uint64(shape[2]))
        points[i, 0], points[i, 1] = divmod(row, uint64(shape[1]))
        for axis in range(3):
            low[axis], high[axis] = min(low[axis], points[i, axis]), max(high[axis], points[i, axis])
    for axis in range(3):
        low[axis] = max(low[axis] - margin[axis], 0)
        high[axis] = min(high[axis] + margin[axis] + 1, shape[axis]) - low[axis]
    box, within = np.zeros(high[0] * high[1] * high[2], float32), np.empty(len(pixels), np.int32)
    for i in range(len(pixels)):
        within[i] = (
            ((points[i, 0] - low[0]) * high[1] + points[i, 1] - low[1]) * high[2] + points[i, 2] - low[2]
        )
        box[within[i]] = 1
    return box.reshape(high[0], high[1], high[2]), low, within


@kernel
def cut_at_necks(
    pixels: Labels, starts: Array, values: Floats, steps: Triple, flags: Array, offsets: Array
) -> list[Stretch]:
    """The readings of several areas, each cut where it is narrow or, less so, dark."""
    places, flat = np.full(values.size, -1, np.int32), values.reshape(-1)
    stretches, margin = [(int64(0), int64(0), 0.0, 0.0)][:0], np.ones(3, np.int64)
    for number in range(len(starts) - 1):
        own = pixels[starts[number] : starts[number + 1]]
        if len(own) < _SMALLEST_CUT:
            stretches.append((int64(starts[number]), int64(starts[number + 1]), 1.0, 0.0))
            continue
        box, _, within = boxed(own, values.shape, margin)
        depth, heights = depth_in_box(box, steps).reshape(-1), np.empty(len(own), float32)
        strides, low, high = (box.shape[1] * box.shape[2], box.shape[2], 1), np.inf, -np.inf
        for pixel in own:
            low, high = min(low, flat[pixel]), max(high, flat[pixel])
        for i in range(len(own)):
            total, weights = 1.0 * depth[within[i]], 1.0
            for side in range(6):
                if flags[own[i]] >> side & 1:
                    weight = 1 / steps[side // 2] ** 2
                    total += weight * depth[within[i] + (side % 2 * 2 - 1) * strides[side // 2]]
                    weights += weight
            heights[i] = total / weights * (1 + 0.15 * (flat[own[i]] - low) / (high - low + 1e-9))
        for start, stop, inner, outer in cut(own, heights, places, flags, offsets, 0.0, 0.0):
            stretches.append((int64(starts[number] + start), int64(starts[number] + stop), inner, outer))
    return stretches
