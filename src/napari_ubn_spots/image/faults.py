"""Pixels that say nothing of the specimen: padding, markers, hot or dead pixels, and faulty edge rows."""

from itertools import product

import numpy as np
from scipy import ndimage

from ..compute.arrays import Array, Floats, Mask, quantile
from ..compute.filters import blur
from ..compute.kernels import kernel, subroutine
from ..compute.parallel import flat_indices, in_ranges

_SPIKE = 4.5  # noise SDs beyond all neighbours but one
_STEEP = np.float32(2 * _SPIKE)
_MARKER = 1e4  # times the range of the other values; no optics put so much light into so few values
_MOST_MARKERS = 8  # different values


def valid_range(values: Floats) -> tuple[float, float] | None:
    """Beyond this, a value such as 1e12 or -9999 can only stand for missing data. NaN is ignored."""
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) < 4 * _MOST_MARKERS:
        return None
    low, high = distinct[[_MOST_MARKERS, -1 - _MOST_MARKERS]].tolist()
    return -10 * high if low >= 0 else low - _MARKER * (high - low), high + _MARKER * (high - low)


def mark_drawn_border(raw: Array, values: Floats, present: Mask) -> None:
    """Clear in `present` the outer rows and columns of one bright value, beside pixels that are noisy."""
    for axis, step in product((1, 2), (1, -1)):
        lines, flags = raw.swapaxes(axis, 0)[::step], present.swapaxes(axis, 0)[::step]
        if lines[0].size < 32 or not values.swapaxes(axis, 0)[::step][0, 0, 0] > 3:
            continue
        drawn = next((count for count, line in enumerate(lines) if (line != lines[0, 0, 0]).any()), 0)
        beside = lines[drawn].ravel()
        if drawn and np.count_nonzero(beside[1:] != beside[:-1]) > 0.3 * len(beside):
            flags[:drawn] = False


def zeros_look_like_padding(zeros: Mask) -> bool:
    """Whether the areas of zeros have straight edges, unlike a background cut away round objects."""
    if not zeros.any():
        return True
    share = blur(zeros.astype(np.float32), (0.0, 4.0, 4.0))
    # Half of the surroundings of a straight edge are zeros. Round a curve, more or fewer are.
    at_edges = np.concatenate(
        [
            (share[:, 1:] + share[:, :-1])[zeros[:, 1:] != zeros[:, :-1]],
            (share[..., 1:] + share[..., :-1])[zeros[..., 1:] != zeros[..., :-1]],
        ]
    )
    solid = at_edges[at_edges > 0.2]  # not single dead pixels
    return len(solid) == 0 or bool(abs(quantile(solid, 0.5) / 2 - 0.5) < 0.008)


def zeros_are_cut_out(planes: Floats, level: float) -> bool:
    """Whether values step from zero to near their usual `level`. A clipped background rises slowly."""
    beside = planes[..., 1:][(planes[..., :-1] == 0) & (planes[..., 1:] > 0)]
    return len(beside) > 0 and quantile(beside, 0.25) > 0.5 * level


def find_padding(zeros: Mask) -> Mask:
    """Zeros joined to the border, with the pixels beside them, which interpolation may have dimmed."""
    border = np.ones(zeros.shape, bool)
    border[tuple(slice(1, -1) if length > 1 else slice(None) for length in zeros.shape)] = False
    padding: Mask = zeros & border
    if padding.any():
        areas, count = ndimage.label(zeros)
        joined = np.bincount(areas[padding], minlength=count + 1) > 0
        padding = ndimage.maximum_filter(joined[areas], (1, 3, 3))
    return padding


@subroutine
def _is_spike(values: Floats, z: int, y: int, x: int, sign: float) -> bool:
    """Whether a pixel stands far above its neighbours, which do not rise towards it as optics require."""
    height, width = values.shape[1:]
    first = second = -np.inf
    near, nearest, far, near_count, far_count = 0.0, -np.inf, 0.0, 0, 0
    for row in range(max(y - 2, 0), min(y + 3, height)):
        for column in range(max(x - 2, 0), min(x + 3, width)):
            value, distance = sign * values[z, row, column], (row - y) ** 2 + (column - x) ** 2
            if distance == 1:
                near, nearest, near_count = near + value, max(nearest, value), near_count + 1
            if 0 < distance <= 2:
                first, second = max(first, value), max(second, min(first, value))
            elif distance:
                far, far_count = far + value, far_count + 1
    if near_count < 2 or far_count == 0:
        return False
    centre, floor = sign * values[z, y, x], far / far_count
    return bool(
        centre - second > _SPIKE and (near - nearest) / (near_count - 1) - floor < 0.2 * (centre - floor)
    )


@kernel
def _mark_spikes(start: int, stop: int, values: Floats, usable: Mask) -> None:
    height, width = values.shape[1:]
    for row in range(start, stop):
        z, y = row // height, row % height
        above, below = abs(y - 1) % height, y + 1 if y + 1 < height else max(y - 1, 0)
        steep = 0
        for x in range(np.uint64(width)):  # vectorised, and most rows need no more
            steep += (
                abs(values[z, y, x] + values[z, y, x] - values[z, above, x] - values[z, below, x]) > _STEEP
            )
        for x in range(width if steep else 0):
            rise = values[z, y, x] + values[z, y, x] - values[z, above, x] - values[z, below, x]
            if abs(rise) > _STEEP and _is_spike(values, z, y, x, 1.0 if rise > 0 else -1.0):
                usable[z, y, x] = False


def _mark_edge_rows(values: Floats, usable: Mask) -> None:
    """Mark up to two outermost rows or columns that jump away from the rest along most of their length."""
    for axis in (1, 2):
        lines, flags = values.swapaxes(axis, 0), usable.swapaxes(axis, 0)
        if len(lines) < 8 or lines[0].size < 16:
            continue
        ends = np.concatenate([lines[:5], lines[:-6:-1]]).reshape(2, 5, -1)
        jumps = np.abs(np.sort(ends[:, 1:] - ends[:, :-1])[..., ends.shape[2] // 2])
        least = max(0.5, 9 / ends.shape[2] ** 0.5)  # five standard errors of such a median
        for side, jump in zip((flags, flags[::-1]), jumps.tolist(), strict=True):
            for rows in (1, 2):
                if jump[rows - 1] > max(least, 4 * max(jump[rows:])):
                    side[:rows] = False


@kernel
def _patch(values: Floats, usable: Mask, faulty: Array) -> None:
    """Give each of the `faulty` flat indices the mean of the usable pixels round it, nearer ones foremost."""
    height, width = values.shape[1:]
    for pixel in faulty:
        (z, y), x = divmod(pixel // width, height), pixel % width
        total = weight = 0.0
        for row in range(max(y - 2, 0), min(y + 3, height)):
            for column in range(max(x - 2, 0), min(x + 3, width)):
                share = usable[z, row, column] / (1 + (row - y) ** 2 + (column - x) ** 2)
                total, weight = total + share * values[z, row, column], weight + share
        if weight:
            values[z, y, x] = total / weight


def mend_faults(values: Floats, present: Mask) -> Mask:
    """Fill in the standardised `values` where the sensor is at fault. Returns the other present pixels."""
    usable = present.copy()
    in_ranges(_mark_spikes, values.shape[0] * values.shape[1], 4 * values.size, values, usable)
    _mark_edge_rows(values, usable)
    _patch(values, usable, flat_indices(np.not_equal, usable, present))
    return usable
