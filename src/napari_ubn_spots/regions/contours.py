"""The contour lines of an image that might be outlines.

The areas above each level nest in a tree. Along each branch, an area is proposed if its outline is
steeper than those that follow it closely, so an object comes with tighter and looser outlines, and with
its union with each neighbour that it meets.
"""

import numpy as np
from numpy import uint64

from ..compute.arrays import Array, Floats, Labels
from ..compute.kernels import inlined, kernel
from ..compute.labels import find_root

_AREA, _OUTLINE, _FALL, _BORDER, _STEEPEST, _HELD_AREA, _HELD_STEEPNESS = range(7)
_GENTLEST = 0.03  # of the steepest outline within
# The loose contours round a whole crowd are costly, and add nothing to the tighter ones.
_GENTLEST_NETWORK = 0.45
_NETWORK = 5 * 20.0  # its outline, for a thickness of 1; a disc has 20, and a ball 14 times that


def brightest_first(values: Floats, pixels: Array) -> Labels:
    """`pixels` in order of falling value. Sorting keys is several times quicker than an argsort."""
    bits = (0 - values[pixels]).view(np.int32)  # unlike a minus sign, this makes no second kind of zero
    bits ^= bits >> 31 & 0x7FFFFFFF  # now in the order of the floats
    return np.sort(bits.astype(np.int64) << 32 | pixels).astype(np.int32)


@inlined
def _release(sums: Floats, slot: int, ends: Labels, areas: Labels, count: int) -> int:
    """Add to the `count` of `areas` the one that a branch has been holding as its steepest, if any."""
    areas[count, 0], areas[count, 1] = ends[slot, 0], sums[slot, _HELD_AREA]
    sums[slot, _HELD_AREA] = sums[slot, _HELD_STEEPNESS] = 0
    return count + 1 if areas[count, 1] else count


@kernel
def steep_areas(
    order: Labels, values: Floats, flags: Array, offsets: Array, faces: Floats, limits: Floats
) -> tuple[Labels, Array]:
    """The pixels of the proposed areas, one area after another, and where each starts.

    `faces` has the area of a pixel's face on each side. `limits` are the least steepness and area, the least
    and the greatest area for each face of the outline, and the growth from one proposal to the next.
    """
    steep, small, thin, thick, growth = limits[0], limits[1], limits[2], limits[3], limits[4]
    slots, following = np.full(len(values), -1, np.int32), np.empty(len(values), np.int32)
    # A branch's pixels are a linked list that only grows at its end, so an earlier area is a stretch of it.
    roots, ends = np.empty(len(order), np.int32), np.empty((len(order), 2), np.int32)
    sums, peaks = np.empty((len(order), _HELD_STEEPNESS + 1)), 0
    areas, count, is_volume = np.empty((len(order) + 1, 2), np.int32), int(np.int64(0)), faces[0] > 0
    for pixel in order:
        own, outline, fall, border = -1, 0.0, 0.0, 0.0
        for side in range(0 if is_volume else 2, 6):
            if not flags[uint64(pixel)] >> side & 1:
                border += faces[side]
                continue
            beside = uint64(pixel + offsets[side])
            face = faces[side] if slots[beside] < 0 else -faces[side]
            # Square roots keep a short steep stretch from speaking for the whole outline.
            outline, fall = outline + face, fall + face * np.sqrt(abs(values[uint64(pixel)] - values[beside]))
            other = own if slots[beside] < 0 else find_root(roots, slots[beside])
            if other == own:
                continue
            if own < 0 or sums[other, _AREA] > sums[own, _AREA]:
                own, other = other, own
            if other >= 0:
                count = _release(sums, other, ends, areas, count)
                roots[other], following[ends[own, 1]], ends[own, 1] = own, ends[other, 0], ends[other, 1]
                for column in range(_STEEPEST):
                    sums[own, column] += sums[other, column]
                sums[own, _STEEPEST] = max(sums[own, _STEEPEST], sums[other, _STEEPEST])
        if own < 0:
            own, peaks = peaks, peaks + 1
            roots[own], ends[own, 0], ends[own, 1] = own, pixel, pixel
            for column in range(_HELD_STEEPNESS + 1):
                sums[own, column] = 0
        following[ends[own, 1]] = ends[own, 1] = pixel
        slots[pixel] = own
        sums[own, _AREA] += 1
        sums[own, _OUTLINE] += outline
        sums[own, _FALL] += fall
        sums[own, _BORDER] += border
        area, outline = sums[own, _AREA], max(sums[own, _OUTLINE], 0.1)
        steepness, thickness = (sums[own, _FALL] / outline) ** 2, area / (outline + sums[own, _BORDER])
        sums[own, _STEEPEST] = max(sums[own, _STEEPEST], steepness)
        if area > growth * sums[own, _HELD_AREA]:
            count = _release(sums, own, ends, areas, count)
        gentlest = (
            _GENTLEST_NETWORK
            if outline > _NETWORK * thickness * (14 * thickness if is_volume else 1)
            else _GENTLEST
        )
        to_beat = max(steep, sums[own, _HELD_STEEPNESS], gentlest * sums[own, _STEEPEST])
        if area >= small and thin <= thickness <= thick and steepness > to_beat:
            sums[own, _HELD_AREA], sums[own, _HELD_STEEPNESS] = area, steepness
    for slot in range(peaks):
        count = _release(sums, slot, ends, areas, count)
    starts = np.zeros(count + 1, np.int64)
    for number in range(count):
        starts[number + 1] = starts[number] + areas[number, 1]
    pixels = np.empty(starts[-1], np.int32)
    for number in range(count):
        pixel = areas[number, 0]
        for at in range(starts[number], starts[number + 1]):
            pixels[at], pixel = pixel, following[uint64(pixel)]
    return pixels, starts
