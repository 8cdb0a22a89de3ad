"""Splitting touching objects where their joint outline has a neck."""

import numpy as np
from numpy import uint64

from ..compute.arrays import Array, Floats, Labels, Triple
from ..compute.filters import blur, in_pixels
from ..compute.kernels import kernel
from ..compute.labels import faces_between, find_root, look_up, neighbour_offsets
from ..compute.parallel import each_pixel, flat_indices, in_ranges, pixelwise
from ..compute.runs import Runs

_NECK = 0.94  # a neck is at most this share of the smaller part's thickness
_DEEP_NECK = 0.5  # and must be this narrow to cut an elongated object, or a bud from its body
_BUD = 0.35  # share of the larger part's thickness


@kernel
def _point_uphill(
    start: int, stop: int, heights: Floats, offsets: Labels, uphill: Labels, basins: Labels
) -> None:
    """In some rows, the flat offset of each pixel's highest neighbour.

    Its basin is 0 outside the mask, -2 at a peak, and -1 on a slope.
    """
    (depth, height, width), flat = heights.shape, heights.reshape(-1)
    top = np.empty(width, np.float32)
    for row in range(start, stop):
        (z, y), first = divmod(row, height), uint64(row * width)
        for x in range(uint64(width)):
            top[x], uphill[first + x] = flat[first + x], 0
        linked = z > 0, z < depth - 1, y > 0, y < height - 1, True, True
        for side in range(6):
            offset, beside = offsets[side], uint64(row * width + offsets[side] + (side == 4))
            skip = uint64(side == 4)
            for x in range(uint64(linked[side] * (width - (side >= 4)))):
                value, best, way = flat[beside + x], top[skip + x], uphill[first + skip + x]
                top[skip + x], uphill[first + skip + x] = (
                    value if value > best else best,
                    offset if value > best else way,
                )
        for x in range(uint64(width)):
            basins[first + x] = (-1 - (uphill[first + x] == 0)) * (flat[first + x] > 0)


@kernel
def _climb(start: int, stop: int, uphill: Labels, basins: Labels) -> None:
    """Give each pixel whose basin is still -1 that of the peak that it climbs to.

    Threads may meet on a path, but write the same to it.
    """
    for pixel in range(start, stop):
        top = step = pixel
        while basins[uint64(top)] < 0:
            top += uphill[uint64(top)]
        while step != top:
            basins[uint64(step)], step = basins[uint64(top)], step + uphill[uint64(step)]


@kernel
def _merge(
    tops: Floats, sizes: Floats, pairs: Labels, necks: Floats, dimensions: int, round_size: float
) -> Labels:
    """Join the basins of each pair in turn, unless a neck parts them. Returns each basin's root."""
    roots = np.arange(len(tops)).astype(np.int32)
    for pair in range(len(pairs)):
        high, low = find_root(roots, pairs[pair, 0]), find_root(roots, pairs[pair, 1])
        if high == low:
            continue
        if tops[high] < tops[low]:
            high, low = low, high
        neck, thickness = necks[pair], tops[low]
        # The pixel grid alone makes the thickness of a thin object vary.
        no_neck = neck > _NECK * thickness or thickness - neck < 0.3 + 1 / thickness
        bulk = max(
            sizes[high] / (tops[high] + 0.5) ** dimensions, sizes[low] / (thickness + 0.5) ** dimensions
        )
        belongs = bulk > 4 * round_size or thickness < _BUD * tops[high]
        if no_neck or (belongs and neck > _DEEP_NECK * thickness):
            roots[low] = high
            sizes[high] += sizes[low]
    for basin in range(len(roots)):
        roots[basin] = find_root(roots, basin)
    return roots


def _basins(heights: Floats) -> tuple[Labels, Array]:
    """Each pixel labelled by the peak that it climbs to, and the flat index of each label's peak."""
    uphill, basins = np.empty((heights.size,), np.int32), np.empty((heights.size,), np.int32)
    offsets = neighbour_offsets(heights.shape).astype(np.int32)
    in_ranges(
        _point_uphill, len(heights) * heights.shape[1], 4 * heights.size, heights, offsets, uphill, basins
    )
    peaks = flat_indices(lambda basin: basin == -2, basins)
    basins[peaks] = np.arange(1, len(peaks) + 1)
    each_pixel(_climb, (uphill, basins))
    return basins.reshape(heights.shape), peaks


def split_touching(depth: Floats, steps: Triple) -> tuple[Labels, int]:
    """Label and count the objects of a mask, given each pixel's `depth` inside it."""
    heights = blur(depth, in_pixels(1.2, steps))
    pixelwise(lambda height, deep: height * (deep > 0), heights, depth, out=heights)
    basins, peaks = _basins(heights)
    faces, sizes = faces_between(basins), Runs(basins, len(peaks)).sizes
    necks = heights.take(faces).min(0)
    order, used = np.argsort(-necks), [step for step in steps if np.isfinite(step)]
    ball = (4.19 if len(used) == 3 else 3.14) / float(np.prod(used))  # pixels in a ball of radius 1
    tops = np.append(np.float32(0), heights.take(peaks))
    roots = _merge(tops, sizes, basins.take(faces.T[order]), necks[order], max(len(used), 2), ball)
    numbers = np.unique(roots, return_inverse=True)[1]
    return look_up(numbers, basins), int(numbers.max())
