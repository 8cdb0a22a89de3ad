"""Splitting touching objects where their joint outline has a neck."""

import numpy as np
from numpy import uint64

from ..arrays import Array, Floats, Labels, Triple
from ..buffers import empty
from ..field.sweeps import link_flags
from ..image.filters import blur, in_pixels
from ..kernels import kernel
from ..parallel import each_pixel, flat_indices, pixelwise
from .grid import faces_between, find_root, look_up, neighbour_offsets
from .runs import Runs

_NECK = 0.94  # a neck is at most this share of the smaller part's thickness
_DEEP_NECK = 0.5  # and must be this narrow to cut an elongated object, or a bud from its body
_BUD = 0.35  # share of the larger part's thickness


@kernel
def _point_uphill(
    start: int, stop: int, heights: Floats, flags: Array, uphill: Labels, basins: Labels, offsets: Array
) -> None:
    """Each pixel's highest neighbour. Its basin is 0 outside the mask, -2 at a peak, and -1 on a slope."""
    for pixel in range(start, stop):
        best, height = pixel, heights[uint64(pixel)]
        if height > 0:
            for side in range(6):
                other = pixel + offsets[side] if flags[uint64(pixel)] >> side & 1 else pixel
                higher = heights[uint64(other)] > height
                best, height = other if higher else best, heights[uint64(other)] if higher else height
        uphill[uint64(pixel)], basins[uint64(pixel)] = best, -1 - (best == pixel) if height > 0 else 0


@kernel
def _climb(start: int, stop: int, uphill: Labels, basins: Labels) -> None:
    """Give each pixel whose basin is still -1 that of the peak that it climbs to.

    Threads may meet on a path, but write the same to it.
    """
    for pixel in range(uint64(start), uint64(stop)):
        top = step = uint64(pixel)
        while basins[top] < 0:
            top = uint64(uphill[top])
        while step != top:
            basins[step], step = basins[top], uint64(uphill[step])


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
    uphill, basins = empty(heights.shape, np.int32), empty(heights.shape, np.int32)
    each_pixel(
        _point_uphill, (heights, link_flags(heights.shape), uphill, basins), neighbour_offsets(heights.shape)
    )
    peaks = flat_indices(lambda basin: basin == -2, basins)
    basins.reshape(-1)[peaks] = np.arange(1, len(peaks) + 1)
    each_pixel(_climb, (uphill, basins))
    return basins, peaks


def split_touching(depth: Floats, steps: Triple) -> tuple[Labels, int]:
    """Label and count the objects of a mask, given each pixel's `depth` inside it."""
    heights = blur(depth, in_pixels(1.2, steps))
    pixelwise(lambda height, deep: height * (deep > 0), heights, depth, out=heights)
    basins, peaks = _basins(heights)
    faces, sizes = faces_between(basins), Runs(basins, len(peaks)).sizes.copy()
    necks = heights.take(faces).min(0)
    order, used = np.argsort(-necks), [step for step in steps if np.isfinite(step)]
    ball = (4.19 if len(used) == 3 else 3.14) / float(np.prod(used))  # pixels in a ball of radius 1
    tops = np.append(np.float32(0), heights.take(peaks))
    roots = _merge(tops, sizes, basins.take(faces.T[order]), necks[order], max(len(used), 2), ball)
    numbers = np.unique(roots, return_inverse=True)[1]
    return look_up(numbers, basins), int(numbers.max())
