"""Propose: every peak that a person might mark, at any width. Rules here may lose time, never a spot."""

import numpy as np
from numpy import float32, uint64

from ..compute.arrays import Array, Floats, Mask
from ..compute.kernels import inlined, kernel, subroutine
from ..compute.parallel import flat_indices, in_ranges
from .scale_space import DEPTH_SIGMA, LEAST, LEVELS, RATIO, SIGMAS, WIDTHS, ScaleSpace
from .signal import noise_variance

_FAVOUR_WIDE = RATIO**0.25  # of two levels that respond alike, the wider has the better position
_DOUBT = 0.8  # of the height that a peak needs; so a spike of noise does not replace the spot it is on
_ROUND = 0.4  # a wide peak that is more elongated than this may be two spots
_SAME_SPOT, _SAME_SPOT_PIXELS = 1.25, (2.2, 1.5, 1.5)  # widths, and at least pixels
_COVERED, _CENTRE = 1, 2

PEAK = np.dtype(
    [
        ("pixel", "i8", 3),
        ("level", "i8"),
        ("sign", "f8"),
        ("position", "f8", 3),
        ("width", "f8", 3),  # rough Gaussian SDs in z, y and x
        ("contrast", "f8"),  # the response at its level, which is positive for a dark peak too
        ("responses", "f4", LEVELS),  # the same at every level
        ("variance", "f8"),  # of the noise in the background round it
    ],
    align=True,
)
"""A peak's record. Intensities are in the units of `Signal`."""

Peaks = Array
"""An array of `PEAK`."""


@inlined
def response(blurs: Floats, level: int, z: int, y: int, x: int) -> float32:
    """A level's value at a pixel, or at the nearest one inside the frame."""
    depth, height, width = blurs.shape[1:]
    i, j, k = (
        uint64(min(max(z, 0), depth - 1)),
        uint64(min(max(y, 0), height - 1)),
        uint64(min(max(x, 0), width - 1)),
    )
    return float32(blurs[uint64(level), i, j, k] - blurs[uint64(level + 1), i, j, k])


@subroutine
def _is_peak(blurs: Floats, sign: float32, level: int, z: int, y: int, x: int) -> bool:
    """Of equal neighbours, the first counts."""
    (depth, height, width), top = blurs.shape[1:], sign * response(blurs, level, z, y, x)
    for i in range(max(z - 1, 0), min(z + 2, depth)):
        for j in range(max(y - 1, 0), min(y + 2, height)):
            for k in range(max(x - 1, 0), min(x + 2, width)):
                other = sign * response(blurs, level, i, j, k)
                if other > top or (other == top and ((i - z) * 3 + j - y) * 3 + k < x):
                    return False
    return True


@kernel
def _mark_peaks(
    start: int, stop: int, blurs: Floats, sign: float32, least: Floats, faintest: float32,
    gain: float32, floor: float32, marks: Array,
) -> None:  # fmt: skip
    """Set a level's bit in `marks` at each of its peaks."""
    height, width = blurs.shape[2:]
    line, high, one = (
        np.full(width + 2, -np.inf, np.float32),
        np.zeros(width // 8 * 8 + 8, np.bool_),
        uint64(1),
    )
    eights = high.view(np.uint64)
    for row in range(start, stop):
        z, y = row // height, row % height
        above, below = max(y - 1, 0), min(y + 1, height - 1)
        for level in range(LEVELS):
            centre, surround, square = blurs[level, z], blurs[level + 1, z], least[level] ** 2
            for x in range(uint64(width)):
                line[x + one] = sign * (centre[y, x] - surround[y, x])
            for x in range(uint64(width)):
                value = line[x + one]
                high[x] = (
                    (value * value > square * noise_variance(surround[y, x], gain, floor))
                    & (value > faintest)
                    & (value > line[x])
                    & (value >= line[x + one + one])
                    & (value >= sign * (centre[above, x] - surround[above, x]))
                    & (value >= sign * (centre[below, x] - surround[below, x]))
                )
            for eight in range(len(eights)):
                for x in range(8 * eight, 8 * eight + 8 * (eights[eight] > 0)):
                    if high[x] and _is_peak(blurs, sign, level, z, y, x):
                        marks[z, y, x] |= 1 << level


@subroutine
def curvature(blurs: Floats, level: int, z: int, y: int, x: int) -> tuple[float, float]:
    """How elongated a peak is, from 0 to 1 for a ridge, and how sharp it is for its level."""
    step, scale = max(int(0.8 * SIGMAS[level] + 0.5), 1), 1 / response(blurs, level, z, y, x)
    yy = 2 - scale * (response(blurs, level, z, y - step, x) + response(blurs, level, z, y + step, x))
    xx = 2 - scale * (response(blurs, level, z, y, x - step) + response(blurs, level, z, y, x + step))
    rising = response(blurs, level, z, y - step, x + step) + response(blurs, level, z, y + step, x - step)
    falling = response(blurs, level, z, y - step, x - step) + response(blurs, level, z, y + step, x + step)
    elongation = np.sqrt((yy - xx) ** 2 + (scale * (rising - falling)) ** 2 / 4) / max(yy + xx, 1e-3)
    return elongation, (yy + xx) * (SIGMAS[level] / step) ** 2


@subroutine
def _is_outdone(
    blurs: Floats, marks: Array, sign: float32, doubt: Floats, level: int, z: int, y: int, x: int
) -> bool:
    """Whether the same spot is a higher peak of the next level up or down, each less its `doubt`."""
    (depth, height, width), own = marks.shape, sign * response(blurs, level, z, y, x) - doubt[level]
    for other in (level - 1, level + 1):
        if 0 <= other < LEVELS:
            reach = max(int(0.5 * SIGMAS[max(level, other)] + 0.5), 1)
            needed = own * (_FAVOUR_WIDE if other < level else 1 / _FAVOUR_WIDE) + doubt[other]
            for i in range(max(z - 1, 0), min(z + 2, depth)):
                for j in range(max(y - reach, 0), min(y + reach + 1, height)):
                    for k in range(max(x - reach, 0), min(x + reach + 1, width)):
                        higher = (
                            marks[i, j, k] >> other & 1 and sign * response(blurs, other, i, j, k) > needed
                        )
                        if higher and (other < level or curvature(blurs, other, i, j, k)[0] < _ROUND):
                            return True
    return False


@inlined
def _vertex(before: float32, top: float32, after: float32) -> float:
    """Where a parabola through three values peaks, in steps from the middle one."""
    bend = max(float(2 * top - before - after), 1e-3 * float(top))
    return min(max(0.5 * float(after - before) / bend, -0.7), 0.7)


@kernel
def _list_peaks(
    start: int, stop: int, blurs: Floats, sign: float32, least: Floats, gain: float32, floor: float32,
    marks: Array, pixels: Array,
) -> Peaks:  # fmt: skip
    """The peaks among `pixels` that are not outdone."""
    (depth, height, width), peaks, count = marks.shape, np.empty(2 * (stop - start) + 8, PEAK), 0
    doubt = np.empty(LEVELS)
    for pixel in pixels[start:stop]:
        (z, y), x = divmod(pixel // width, height), pixel % width
        noise = np.sqrt(noise_variance(blurs[2, z, y, x], gain, floor))
        for level in range(LEVELS):
            doubt[level] = _DOUBT * noise * least[level]
        for level in range(LEVELS):
            if not marks[z, y, x] >> level & 1 or count == len(peaks):
                continue
            if _is_outdone(blurs, marks, sign, doubt, level, z, y, x):
                continue
            peak, top = peaks[count], sign * response(blurs, level, z, y, x)
            peak.pixel[0], peak.pixel[1], peak.pixel[2] = z, y, x
            peak.level, peak.sign, peak.contrast, peak.width[0] = level, sign, top, 1.0
            peak.variance = noise_variance(blurs[min(level + 3, LEVELS), z, y, x], gain, floor)
            for other in range(LEVELS):
                peak.responses[other] = sign * response(blurs, other, z, y, x)
            for axis in range(3):
                i, j, k = int(axis == 0), int(axis == 1), int(axis == 2)
                before = sign * response(blurs, level, z - i, y - j, x - k)
                after = sign * response(blurs, level, z + i, y + j, x + k)
                peak.position[axis] = peak.pixel[axis] + min(max(_vertex(before, top, after), -0.45), 0.45)
            if depth > 1:
                sides = sign * (response(blurs, level, z - 2, y, x) + response(blurs, level, z + 2, y, x))
                variance = -2 / np.log(min(max(float(sides / (2 * top)), 0.05), 0.92))
                peak.width[0] = np.sqrt(max(variance - DEPTH_SIGMA**2, 0.4))
            middle, seen = min(max(level, 1), LEVELS - 2), peak.responses
            best = middle + _vertex(seen[middle - 1], abs(seen[middle]), seen[middle + 1])
            peak.width[1] = peak.width[2] = WIDTHS[0] * RATIO ** min(max(best, level - 0.6), level + 0.6)
            count += 1
    return peaks[:count]


def propose(space: ScaleSpace, roughness: Floats, polarity: str, faintest: float = 0.0) -> Peaks:
    """The peaks of every level with more contrast than `faintest`, each spot at the level that suits it.

    `roughness` is the calibration's.
    """
    least, signal, parts = roughness[:, LEAST] * space.white, space.signal, []
    noise, rows = (signal.gain, signal.least_variance), len(signal.values) * signal.values.shape[1]
    for sign in np.array({"bright": [1], "dark": [-1], "both": [1, -1]}[polarity], float32):
        marks, levels = np.zeros(signal.values.shape, np.uint8), (space.blurs, sign, least)
        in_ranges(_mark_peaks, rows, 8 * marks.size, *levels, float32(faintest), *noise, marks)
        pixels = flat_indices(np.logical_and, marks, signal.present)
        parts += in_ranges(_list_peaks, len(pixels), 200 * len(pixels), *levels, *noise, marks, pixels)
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


@kernel
def _claim(peaks: Peaks, order: Array, taken: Array) -> Mask:
    """In `order`, whether each peak's centre is outside those kept so far, and theirs outside it."""
    kept, box, radius = np.zeros(len(peaks), np.bool_), np.empty((3, 2), np.int64), np.empty(3)
    for n in order:
        at = peaks[n].position
        pixel = int(at[0] + 0.5), int(at[1] + 0.5), int(at[2] + 0.5)
        for axis in range(3):
            radius[axis] = max(_SAME_SPOT * peaks[n].width[axis], _SAME_SPOT_PIXELS[axis])
            box[axis, 0] = max(int(np.ceil(at[axis] - radius[axis])), 0)
            box[axis, 1] = min(int(at[axis] + radius[axis]) + 1, taken.shape[axis])
        kept[n] = not taken[pixel]
        for painting in (False, True):
            for z in range(box[0, 0], box[0, 1] if kept[n] else 0):
                for y in range(box[1, 0], box[1, 1]):
                    across = ((z - at[0]) / radius[0]) ** 2 + ((y - at[1]) / radius[1]) ** 2
                    for x in range(box[2, 0], box[2, 1]):
                        if across + ((x - at[2]) / radius[2]) ** 2 < 1:
                            kept[n] &= taken[z, y, x] != _CENTRE
                            taken[z, y, x] |= _COVERED * painting
        if kept[n]:
            taken[pixel] = _CENTRE
    return kept


def best_readings(peaks: Peaks, log_odds: Floats, least: float, shape: tuple[int, ...]) -> Array:
    """The rows of the peaks above `least` that are not a likelier peak seen again, in order."""
    order = np.argsort(-log_odds.round(3), kind="stable")[: np.count_nonzero(log_odds > least)]
    return np.flatnonzero(_claim(peaks, order, np.zeros(shape, np.uint8)))
