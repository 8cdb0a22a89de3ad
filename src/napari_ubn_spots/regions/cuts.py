"""Cutting a set of pixels into the basins of a landscape, and joining them again neck by neck.

Each step of the joining is a reading: the single basins, pairs across the shallowest saddles, and so on
up to the whole.
"""

import numpy as np
from numpy import float32, int64, uint64

from ..compute.arrays import Array, Floats, Labels, Mask, Triple
from ..compute.kernels import inlined, kernel, subroutine
from ..compute.labels import depth_in_box, find_root

_NO_NECK = 0.955  # a saddle above this share of the lower peak parts nothing
_MOST_BASINS = 4  # in a reading, unless it is the whole
_DEEPEST_NECK = 0.35  # likewise
THIN_MARGIN = 1, 1, 1
"""For `boxed`. Written out in a kernel, it would have a type of its own, and be compiled again."""
FEWEST_PIXELS = 4
"""In a reading. So a set of pixels has at most as many readings as pixels."""


@subroutine
def _ascending(values: Floats) -> Labels:
    """An argsort by Shell's method, which compiles in a tenth of the time that numba's own takes."""
    order, gap = np.empty(len(values), np.int32), len(values)
    for at in range(len(values)):
        order[at] = at
    while gap > 1:
        gap = max(gap * 4 // 11, 1)
        for end in range(gap, len(values)):
            moved, at = order[end], end
            while at >= gap and values[uint64(order[uint64(at - gap)])] > values[uint64(moved)]:
                order[uint64(at)], at = order[uint64(at - gap)], at - gap
            order[uint64(at)] = moved
    return order


@inlined
def _basins(
    pixels: Labels,
    heights: Floats,
    places: Labels,
    flags: Array,
    offsets: Array,
    basins: Labels,
    tops: Floats,
) -> int:
    """Fill in the basin that each pixel climbs to and the height of each one's peak, and count them."""
    uphill, count = np.empty(len(pixels), np.int32), 0
    for i in range(len(pixels)):
        best, height, links = i, heights[uint64(i)], flags[uint64(pixels[uint64(i)])]
        for side in range(0 if links & 3 else 2, 6):
            other = places[uint64(pixels[uint64(i)] + offsets[side] * (links >> side & 1))]
            other = other if other >= 0 else i
            best, height = (
                other if heights[uint64(other)] > height else best,
                max(heights[uint64(other)], height),
            )
        uphill[uint64(i)] = best
        if best == i:
            basins[i], tops[count], count = count, height, count + 1
    for i in range(len(pixels) if count > 1 else 0):
        basins[uint64(i)] = basins[uint64(find_root(uphill, i))]
    return count


@inlined
def _saddles(
    pixels: Labels, heights: Floats, basins: Labels, places: Labels, flags: Array, offsets: Array
) -> tuple[Floats, Labels]:
    """The negated heights of the faces between two basins, and those basins."""
    depths, pairs = np.empty(3 * len(pixels), float32), np.empty((3 * len(pixels), 2), np.int32)
    count = 0
    for i in range(uint64(len(pixels))):
        for side in range(1, 6, 2):
            other = places[uint64(pixels[i] + offsets[side] * (flags[uint64(pixels[i])] >> side & 1))]
            if other >= 0 and basins[uint64(other)] != basins[i]:
                depth, at = -min(heights[i], heights[uint64(other)]), count
                for known in range(max(count - 3, 0), count):  # only the highest counts, so spare the sort
                    if pairs[known, 0] == basins[i] and pairs[known, 1] == basins[uint64(other)]:
                        depth, at = min(depth, depths[known]), known
                depths[at], pairs[at, 0], pairs[at, 1] = depth, basins[i], basins[uint64(other)]
                count += at == count
    return depths[:count], pairs


@kernel
def cut(
    pixels: Labels,
    heights: Floats,
    places: Labels,
    flags: Array,
    offsets: Array,
    least: float,
    trim: float,
    out: Labels,
    necks: Floats,
) -> int:
    """Count the readings of `pixels`, which are put in an order that makes each a stretch of them.

    Their starts and stops go to the rows of `out`, and their saddles to `necks`: see `Readings`. Basins whose
    peak is below `least` are dropped, and so are pixels below the share `trim` of their peak. `places` is a
    scratch image of -1.
    """
    for i in range(len(pixels)):
        places[uint64(pixels[i])] = i
    basins, tops = np.zeros(len(pixels), np.int32), np.empty(len(pixels), float32)
    count = _basins(pixels, heights, places, flags, offsets, basins, tops)
    depths, pairs = _saddles(pixels[: len(pixels) * (count > 1)], heights, basins, places, flags, offsets)
    # The tree of joins: nodes below `count` are single parts, and each later one has two children.
    tree, shares = np.empty((9, 2 * count), np.int32), np.empty((3, 2 * count), float32)
    parts, clumps, joined, parents, members = tree[0], tree[1], tree[2], tree[3], tree[4]
    sizes, free, highs, lows, inner, outer, joins = (
        tree[5],
        tree[6],
        tree[7],
        tree[8],
        shares[0],
        shares[1],
        0,
    )
    for at in range(2 * count):
        parts[at] = clumps[at] = joined[at] = at
        parents[at], members[at], sizes[at], inner[at], outer[at] = -1, 1, 0, 1, 0
    for at in _ascending(depths):
        first, second = int64(pairs[at, 0]), int64(pairs[at, 1])
        one, other = find_root(clumps, first), find_root(clumps, second)
        if one != other:
            clumps[one] = other
            high, low = find_root(parts, first), find_root(parts, second)
            high, low = (high, low) if tops[high] >= tops[low] else (low, high)
            if -depths[at] > _NO_NECK * tops[low]:
                parts[low] = high
            elif tops[low] >= least and -depths[at] > trim * tops[high]:
                shares[2, joins], highs[joins], lows[joins], joins = (
                    depths[at] / tops[low],
                    high,
                    low,
                    joins + 1,
                )
    for i in range(uint64(len(pixels))):
        places[uint64(pixels[i])], part = -1, find_root(parts, int64(basins[i]))
        basins[i] = part if tops[part] >= least and heights[i] >= trim * tops[part] else -1
        sizes[part] += basins[i] >= 0
    node, filled, found = count, 0, 0
    for at in _ascending(shares[2, :joins]):
        members[node], inner[node] = 0, -shares[2, at]
        for end in (highs[at], lows[at]):
            child = find_root(joined, find_root(parts, int64(end)))
            parents[child] = joined[child] = node
            sizes[node] += sizes[child]
            members[node] += members[child]
            outer[child] = inner[node]
        node += 1
    for at in range(node - 1, -1, -1):
        if parents[at] < 0:
            free[at], filled = filled, filled + sizes[at]
        else:
            free[at] = free[parents[at]]
            free[parents[at]] += sizes[at]
        is_whole = parents[at] < 0 and trim == 0
        is_likely = is_whole or (members[at] <= _MOST_BASINS and inner[at] > _DEEPEST_NECK)
        if is_likely and sizes[at] >= FEWEST_PIXELS:
            out[found, 0], out[found, 1] = free[at], free[at] + sizes[at]
            necks[found, 0], necks[found, 1], found = inner[at], outer[at], found + 1
    for i, pixel in enumerate(pixels.copy()):
        if basins[i] >= 0:
            pixels[uint64(free[basins[i]])] = pixel
            free[basins[i]] += 1
    return found


@kernel
def slopes_of_peaks(
    band: Floats, sought: Mask, flags: Array, offsets: Array, peak: float, rim: float, places: Labels
) -> Labels:
    """The `sought` pixels above `peak`, and those above `rim` that lie downhill of them.

    They are marked in `places`, a scratch image of -1, which `cut` clears again.
    """
    pixels, count = np.empty(len(band), np.int32), 0
    for i in range(uint64(len(band))):
        if band[i] > peak and sought[i]:
            pixels[count], places[i], count = i, 0, count + 1
    done = 0
    while done < count:
        pixel, done = pixels[uint64(done)], done + 1
        for side in range(0 if flags[uint64(pixel)] & 3 else 2, 6):
            beside = uint64(pixel + offsets[side] * (flags[uint64(pixel)] >> side & 1))
            if places[beside] < 0 and rim < band[beside] <= band[uint64(pixel)] and sought[beside]:
                pixels[count], places[beside], count = beside, 0, count + 1
    return pixels[:count].copy()


@subroutine
def boxed(pixels: Labels, shape: tuple[int, ...], margin: tuple[int, ...]) -> tuple[Floats, Array, Labels]:
    """A box with 1 in `pixels` and 0 in a margin round them, its corner, and their flat places in it."""
    points, low, high = np.empty((len(pixels), 3), np.int32), np.empty(3, np.int64), np.empty(3, np.int64)
    for axis in range(3):
        low[axis], high[axis] = shape[axis], 0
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
    start: int,
    stop: int,
    pixels: Labels,
    starts: Array,
    values: Floats,
    steps: Triple,
    flags: Array,
    offsets: Array,
    smallest: int,
) -> tuple[Labels, Floats]:
    """The bounds and necks of some areas, each `cut` where it is narrow or, less so, dark.

    Those below `smallest` stay whole.
    """
    flat, found, places = values.reshape(-1), 0, np.full(values.size, -1, np.int32)
    most = starts[stop] - starts[start]
    out, necks = np.empty((most, 2), np.int32), np.empty((most, 2), float32)
    weights = float32(steps[0] ** -2), float32(steps[1] ** -2), float32(steps[2] ** -2)
    for number in range(start, stop):
        own, more = pixels[starts[number] : starts[number + 1]], 1
        out[found, 0], out[found, 1], necks[found, 0], necks[found, 1] = 0, len(own), 1, 0
        if len(own) >= smallest:
            box, _, within = boxed(own, values.shape, THIN_MARGIN)
            depth, heights = depth_in_box(box, steps, 128.0).reshape(-1), np.empty(len(own), float32)
            strides, low, high = (box.shape[1] * box.shape[2], box.shape[2], 1), np.inf, -np.inf
            for pixel in own:
                low, high = min(low, flat[uint64(pixel)]), max(high, flat[uint64(pixel)])
            for i in range(uint64(len(own))):
                total, links = depth[uint64(within[i])], flags[uint64(own[i])]
                for axis in range(3):
                    before = within[i] - strides[axis] * (links >> 2 * axis & 1)
                    after = within[i] + strides[axis] * (links >> 2 * axis + 1 & 1)
                    total += weights[axis] * (depth[uint64(before)] + depth[uint64(after)])
                heights[i] = total * (1 + 0.15 * (flat[uint64(own[i])] - low) / (high - low + 1e-9))
            more = cut(own, heights, places, flags, offsets, 0.0, 0.0, out[found:], necks[found:])
        for _ in range(more):
            out[found, 0], out[found, 1] = out[found, 0] + starts[number], out[found, 1] + starts[number]
            found += 1
    return out[:found], necks[:found]
