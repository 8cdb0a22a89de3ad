"""Splitting touching objects where their joint outline has a neck."""

import numpy as np
from numpy import uint64

from ..arrays import Array, Floats, Labels, Triple
from ..field.sweeps import link_flags
from ..image.filters import blur, in_pixels
from ..parallel import each_pixel, kernel
from .grid import faces_between, find_root, look_up, neighbour_offsets

_NECK = 0.94  # a neck is at most this share of the smaller part's thickness
_DEEP_NECK = 0.5  # and must be this narrow to cut an elongated object, or a bud from its body
_BUD = 0.35  # share of the larger part's thickness


@kernel
def _point_uphill(
    start: int, stop: int, heights: Floats, flags: Array, uphill: Labels, offsets: Array
) -> None:
    """Each pixel's highest neighbour, or itself at a peak. -1 outside the mask."""
    for pixel in range(start, stop):
        best, height = -1, heights[uint64(pixel)]
        if height > 0:
            best = pixel
            for side in range(6):
                other = pixel + offsets[side] if flags[uint64(pixel)] >> side & 1 else pixel
                higher = heights[uint64(other)] > height
                best, height = other if higher else best, heights[uint64(other)] if higher else height
        uphill[uint64(pixel)] = best


@kernel
def _number_basins(uphill: Labels, peaks: Array) -> tuple[Labels, Labels]:
    """Label each pixel by the one of `peaks` that it climbs to, and count each label's pixels."""
    basins, sizes = np.zeros(len(uphill), np.int32), np.zeros(len(peaks) + 1, np.int32)
    for index in range(len(peaks)):
        basins[peaks[index]] = index + 1
    for pixel in range(uint64(len(uphill))):
        if uphill[pixel] >= 0:
            basins[pixel] = basins[uint64(find_root(uphill, uphill[pixel]))]
            sizes[basins[pixel]] += 1
    return basins, sizes


@kernel
def _merge(
    tops: Floats, sizes: Labels, pairs: Labels, necks: Floats, dimensions: int, round_size: float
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


def split_touching(depth: Floats, steps: Triple) -> Labels:
    """Label the objects of a mask, given each pixel's `depth` inside it."""
    heights, uphill = blur(depth, in_pixels(1.2, steps)), np.empty(depth.size, np.int32)
    heights *= depth > 0
    heights = heights.reshape(-1)
    each_pixel(_point_uphill, (heights, link_flags(depth.shape), uphill), neighbour_offsets(depth.shape))
    peaks = np.flatnonzero(uphill == np.arange(depth.size, dtype=np.int32))
    basins, sizes = _number_basins(uphill, peaks)
    del uphill
    faces = faces_between(basins.reshape(depth.shape), nonzero=True)
    necks = np.minimum(heights[faces[:, 0]], heights[faces[:, 1]])
    order, used = np.argsort(-necks), [step for step in steps if np.isfinite(step)]
    ball = (4.19 if len(used) == 3 else 3.14) / float(np.prod(used))  # pixels in a ball of radius 1
    tops = np.append(np.float32(0), heights[peaks])
    roots = _merge(tops, sizes, basins[faces[order]], necks[order], max(len(used), 2), ball)
    return look_up(np.unique(roots, return_inverse=True)[1], basins).reshape(depth.shape)
