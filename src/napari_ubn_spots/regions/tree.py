"""The contour lines of an image that follow its edges best.

The areas above each level nest in a tree. Every area is scored by the length and steepness of its
outline, and the non-overlapping areas with the greatest total score are chosen. This needs no
threshold and no size, and an area's score depends on nothing outside its outline.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import uint64

from ..compute.arrays import Array, Floats, Labels, Mask
from ..compute.coarse import Coarse
from ..compute.kernels import inlined, kernel
from ..compute.labels import find_root

_NOISE_SLOPE = 0.085  # noise SDs a coarse pixel: the steepness of the guide's contours through pure noise
_WIDEST_EDGE = 6.0  # coarse pixels; an area that rises more gently than this is uneven light
_CLOUD = 1.5  # how much steeper than its inside the outline of a large area must be
_LARGE = 14.0  # coarse pixels across
_AREA, _MASS, _OUTLINE, _FALL, _INNER_LINKS, _INNER_FALL, _BORDER, _BEST = range(8)
_UNSEEN, PUT_OFF = -1, -2
PIXEL = 2**32 - 1
"""The part of a key from `brightest_first` that is the pixel's flat index."""


class Tree(NamedTuple):
    """The first four have an entry for each pixel, and the others a slot for each peak."""

    roots: Labels
    """A pixel on the way to the root of its area, or `_UNSEEN` or `PUT_OFF`."""
    slots: Labels
    """For a root, its area's slot."""
    parents: Labels
    """The next pixel to join the area."""
    wins: Mask
    """Whether the area that this pixel completes outscores all the areas inside it."""
    sums: Floats
    newest: Labels
    waiting: Mask
    """Whether the area's next pixel has been put off."""


def new_tree(pixels: int, peaks: int) -> Tree:
    return Tree(
        roots=np.full((pixels,), _UNSEEN, np.int32),
        slots=np.empty((pixels,), np.int32),
        parents=np.empty((pixels,), np.int32),
        wins=np.zeros(pixels, bool),
        sums=np.empty((peaks, _BEST + 1)),
        newest=np.empty(peaks, np.int32),
        waiting=np.empty(peaks, bool),
    )


def tree_limits(heights: Floats, border: float, coarse: Coarse, noise: float) -> Floats:
    """What the scores need to know of the whole image. `heights` are a sample of the pixels to add."""
    large = math.prod(max(_LARGE / step, 1) for step in coarse.steps)
    lowest = np.sort(heights)[len(heights) // 100] if len(heights) else 0.0
    return np.array([noise, large, border / 2, 0.4 * np.count_nonzero(coarse.present), lowest])


def brightest_first(values: Floats, pixels: Array) -> Array:
    """Sorted keys for `pixels`. Sorting keys is several times quicker than an argsort, and settles ties."""
    bits = (0 - values[pixels]).view(np.int32)  # unlike a minus sign, this makes no second kind of zero
    bits ^= bits >> 31 & 0x7FFFFFFF  # now in the order of the floats
    return np.sort(bits.astype(np.int64) << 32 | pixels)


@inlined
def _score(sums: Floats, slot: uint64, level: float, noise: float, large: float) -> float:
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
def _is_background(sums: Floats, slot: uint64, lowest: float, most_border: float, most_area: float) -> bool:
    """Whether an area runs along most of the border, or fills the image without a clear step, as under
    a vignette."""
    steepness = (sums[slot, _FALL] / max(sums[slot, _OUTLINE], 0.1)) ** 2
    gentle = steepness < 0.25 * (sums[slot, _MASS] / sums[slot, _AREA] - lowest)
    return bool(sums[slot, _BORDER] >= most_border or (gentle and sums[slot, _AREA] > most_area))


@kernel
def add_pixels(
    tree: Tree,
    order: Array,
    slot: int,
    inner: Array,
    values: Floats,
    flags: Array,
    offsets: Array,
    faces: Floats,
    limits: Floats,
) -> None:
    """Add the pixels of `order`, brightest first, with new peaks in the slots from `slot` on.

    Unless `inner` is empty, pixels outside that range are put off, and so are all that would join them.
    """
    roots, slots, parents, wins, sums, newest, waiting = tree
    noise, large, most_border, most_area, lowest = limits[0], limits[1], limits[2], limits[3], limits[4]
    beside = np.empty(6, np.int32)
    for key in order:
        pixel, count = np.int64(key & PIXEL), 0
        links, waits = flags[uint64(pixel)], len(inner) > 0 and not inner[0] <= pixel < inner[1]
        for side in range(6):
            if links >> side & 1:
                other = roots[uint64(pixel + offsets[side])]
                beside[uint64(count)], count, waits = other, count + (other >= 0), waits | (other == PUT_OFF)
        for k in range(uint64(count)):
            beside[k] = find_root(roots, beside[k])
        if len(inner):
            for k in range(uint64(count)):
                waits |= waiting[uint64(slots[uint64(beside[k])])]
            if waits:
                roots[pixel] = PUT_OFF
                for k in range(uint64(count)):
                    waiting[uint64(slots[uint64(beside[k])])] = True
                continue
        outline, fall, border, inner_links, inner_fall = 0.0, 0.0, 0.0, 0.0, 0.0
        for side in range(6):
            if links >> side & 1:
                other = uint64(pixel + offsets[side])
                # Square roots keep a short steep stretch from speaking for the whole outline.
                drop, within = (
                    np.sqrt(abs(values[uint64(pixel)] - values[other])),
                    faces[side] * (roots[other] >= 0),
                )
                outline, fall = outline + faces[side], fall + faces[side] * drop
                inner_links, inner_fall = inner_links + within, inner_fall + within * drop
            else:
                border += faces[side]
        if count == 0:
            beside[0], slots[pixel], newest[slot], waiting[slot] = pixel, slot, pixel, False
            for column in range(_BEST + 1):
                sums[slot, column] = 0
            slot += 1
        root = beside[0]
        for k in range(1, count):
            joined = beside[k]
            if joined != root and roots[joined] == joined:
                if sums[slots[joined], _AREA] > sums[slots[root], _AREA]:
                    root, joined = joined, root
                roots[joined], parents[newest[slots[joined]]] = root, pixel
                for column in range(_BEST + 1):
                    sums[slots[root], column] += sums[slots[joined], column]
        own = uint64(slots[root])
        parents[newest[own]] = parents[pixel] = newest[own] = pixel
        roots[pixel] = root
        sums[own, _AREA] += 1
        sums[own, _MASS] += values[pixel]
        sums[own, _OUTLINE] += outline - 2 * inner_links
        sums[own, _FALL] += fall - 2 * inner_fall
        sums[own, _INNER_LINKS] += inner_links
        sums[own, _INNER_FALL] += inner_fall
        sums[own, _BORDER] += border
        score = _score(sums, own, values[pixel], noise, large)
        if score > sums[own, _BEST] and not _is_background(sums, own, lowest, most_border, most_area):
            wins[pixel], sums[own, _BEST] = True, score


@kernel
def find_winners(order: Array, parents: Labels, wins: Mask, owners: Labels) -> None:
    """Set `owners` to 1 more than the last pixel of the outermost winning area, and clear the other wins."""
    for key in order[::-1]:
        pixel = key & PIXEL
        outer = owners[parents[pixel]]
        wins[pixel] &= outer == 0
        owners[pixel] = pixel + 1 if wins[pixel] else outer
