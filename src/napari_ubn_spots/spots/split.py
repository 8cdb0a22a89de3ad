"""Splitting touching objects where their joint outline has a neck."""

import numpy as np

from ..arrays import Array, Floats, Labels, Triple
from ..field.sweeps import link_flags
from ..image.filters import blur, in_pixels
from ..parallel import kernel
from .grid import find_root, neighbour_offsets

_NECK = 0.94  # a neck is at most this share of the smaller part's thickness
_DEEP_NECK = 0.5  # and must be this narrow to cut an elongated object, or a bud from its body
_BUD = 0.35  # share of the larger part's thickness


@kernel
def _climb(heights: Floats, inside: Array, flags: Array, offsets: Array) -> tuple[Labels, Array]:
    """Each pixel's peak by steepest ascent, and the pairs of neighbours whose peaks differ."""
    peaks = np.empty(len(heights), np.int32)
    for pixel in inside:
        best = pixel
        for side in range(6):
            if flags[pixel] >> side & 1 and heights[pixel + offsets[side]] > heights[best]:
                best = pixel + offsets[side]
        peaks[pixel] = best
    pairs, count = np.empty((3 * len(inside), 2), np.int32), 0
    for pixel in inside:
        peak = find_root(peaks, pixel)
        peaks[pixel] = peak
        for side in range(0, 6, 2):
            other = pixel + offsets[side]
            if flags[pixel] >> side & 1 and heights[other] > 0 and peaks[other] != peak:
                pairs[count, 0], pairs[count, 1], count = pixel, other, count + 1
    return peaks, pairs[:count]


@kernel
def _merge(
    heights: Floats, inside: Array, peaks: Labels, pairs: Array, dimensions: int, round_size: float
) -> Labels:
    """Join the peaks across each pair, highest first, unless a neck parts them. Returns the labels."""
    sizes = np.zeros(len(heights), np.int32)
    for pixel in inside:
        sizes[peaks[pixel]] += 1
    for pair in range(len(pairs)):
        high, low = find_root(peaks, pairs[pair, 0]), find_root(peaks, pairs[pair, 1])
        if high == low:
            continue
        if heights[high] < heights[low]:
            high, low = low, high
        neck, thickness = min(heights[pairs[pair, 0]], heights[pairs[pair, 1]]), heights[low]
        # The pixel grid alone makes the thickness of a thin object vary.
        no_neck = neck > _NECK * thickness or thickness - neck < 0.3 + 1 / thickness
        bulk = max(
            sizes[high] / (heights[high] + 0.5) ** dimensions, sizes[low] / (thickness + 0.5) ** dimensions
        )
        belongs = bulk > 4 * round_size or thickness < _BUD * heights[high]
        if no_neck or (belongs and neck > _DEEP_NECK * thickness):
            peaks[low] = high
            sizes[high] += sizes[low]
    labels, count = np.zeros(len(heights), np.int32), 0
    for pixel in inside:
        peak = find_root(peaks, pixel)
        if labels[peak] == 0:
            count += 1
            labels[peak] = count
        labels[pixel] = labels[peak]
    return labels


def split_touching(depth: Floats, steps: Triple) -> Labels:
    """Label the objects of a mask, given each pixel's `depth` inside it."""
    mask = depth > 0
    heights = blur(depth, in_pixels(1.2, steps))
    heights *= mask
    heights, inside = heights.reshape(-1), np.flatnonzero(mask)
    peaks, pairs = _climb(heights, inside, link_flags(mask.shape).reshape(-1), neighbour_offsets(mask.shape))
    pairs = pairs[np.argsort(-np.minimum(heights[pairs[:, 0]], heights[pairs[:, 1]]))]
    used = [step for step in steps if np.isfinite(step)]
    ball = (4.19 if len(used) == 3 else 3.14) / float(np.prod(used))  # pixels in a ball of radius 1
    return _merge(heights, inside, peaks, pairs, max(len(used), 2), ball).reshape(mask.shape)
