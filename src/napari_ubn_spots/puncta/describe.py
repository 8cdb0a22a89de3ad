"""Describe a peak and what lies round it, without units: against its contrast, the noise and texture."""

import math

import numpy as np
from numpy import float32, uint64

from ..compute.arrays import Floats, Mask
from ..compute.kernels import inlined, kernel, subroutine
from ..compute.parallel import in_ranges
from .propose import Peaks, curvature, response
from .scale_space import CALM, HIGH_TAIL, LEAST, LEVELS, LOW_TAIL, RESPONSE, SIGMAS, USUAL, WIDTHS, ScaleSpace

_DIRECTIONS = 12
_ANGLES = 2 * np.pi * np.arange(_DIRECTIONS) / _DIRECTIONS
_WAVES = np.array([np.cos(_ANGLES), np.sin(_ANGLES), np.cos(2 * _ANGLES), np.sin(2 * _ANGLES)], np.float32)
_RINGS = 1.3, 2.4, 4.0  # radii, in widths of the blurred spot
_TURNS = np.arange(40)
# Points that fill the area from 3.5 to 11 widths evenly, as a sunflower's seeds do.
_AROUND = np.sqrt(3.5**2 + (11**2 - 3.5**2) * _TURNS / 39) * np.array(
    [np.cos(2.4 * _TURNS), np.sin(2.4 * _TURNS)]
)
_DEPTHS = 1, 2, 4, 6
_MATCHED_DEPTHS = 0, 2, 4  # planes to each side, over which a faint spot's light is gathered

RING = ("mean", "least", "most", "sd", "slope", "oval", "ridge")
SURROUNDINGS = ("texture", "calm_texture", "highest_near", "lowest_near", "missing_near", "flat_near")
_ROUGHNESS = ("least", "calm", "low_tail", "high_tail", "finer_roughness", "coarser_roughness")
FEATURES = (
    *SURROUNDINGS,
    *(f"ring{ring}_{name}" for ring in range(len(_RINGS)) for name in RING),
    *(f"level{step:+}" for step in (-2, -1, 1, 2, 3)),
    *(f"depth{depth}_{name}" for depth in _DEPTHS for name in ("mean", "gap")),
    *(f"matched{centre}_{depth}" for centre in (0, 1) for depth in _MATCHED_DEPTHS),
    *("elongation", "sharpness", "in_one_pixel", "in_four_pixels", "clipped", "faulty", "background", "dip"),
    *("width", "depth", "level", "over_noise", "near_noise", "over_roughness", "near_roughness"),
    *("over_grey_step", "noise_growth", "room", "room_in_depth"),
    *_ROUGHNESS,
    *("is_stack", "image_photon_size", "image_correlation"),
    *(f"image_roughness{level}" for level in range(LEVELS)),
)
_RING, _LEVEL, _DEPTH, _MATCHED, _CORE, _SIZE, _SHARED = map(
    FEATURES.index, ("ring0_mean", "level-2", "depth1_mean", "matched0_0", "elongation", "width", "least")
)


@inlined
def _between(plane: Floats, y: float, x: float) -> float32:
    """Linear interpolation, with the edge's values beyond it."""
    height, width = plane.shape
    y, x = min(max(y, 0.0), height - 1.0), min(max(x, 0.0), width - 1.0)
    top, left = uint64(y), uint64(x)
    bottom, right = uint64(min(y + 1, height - 1.0)), uint64(min(x + 1, width - 1.0))
    down, across = float32(y - top), float32(x - left)
    upper = plane[top, left] + across * (plane[top, right] - plane[top, left])
    lower = plane[bottom, left] + across * (plane[bottom, right] - plane[bottom, left])
    return float32(upper + down * (lower - upper))


@subroutine
def describe_ring(
    plane: Floats, y: float, x: float, radius: float, scale: float, ring: Floats, out: Floats
) -> None:
    """The measures named in `RING`, of a circle's values less the centre's, times `scale`."""
    centre = _between(plane, y, x)
    total = squares = cosine = sine = cosine2 = sine2 = float32(0)
    least, most, ridge = float32(np.inf), float32(-np.inf), float32(-np.inf)
    for k in range(_DIRECTIONS):
        value = float32(scale) * (
            _between(plane, y + radius * _WAVES[1, k], x + radius * _WAVES[0, k]) - centre
        )
        ring[k], total, squares = value, total + value, squares + value * value
        least, most = min(least, value), max(most, value)
        cosine, sine = cosine + value * _WAVES[0, k], sine + value * _WAVES[1, k]
        cosine2, sine2 = cosine2 + value * _WAVES[2, k], sine2 + value * _WAVES[3, k]
    for k in range(_DIRECTIONS // 2):  # a line goes on to both sides
        ridge = max(ridge, min(ring[k], ring[k + _DIRECTIONS // 2]))
    mean = total / _DIRECTIONS
    out[0], out[1], out[2], out[3] = (
        mean,
        least,
        most,
        np.sqrt(max(float(squares / _DIRECTIONS - mean**2), 0.0)),
    )
    out[4], out[5] = np.sqrt(cosine**2 + sine**2) / 3, np.sqrt(cosine2**2 + sine2**2) / 3
    out[6] = ridge


@subroutine
def describe_surroundings(
    centre: Floats,
    surround: Floats,
    present: Mask,
    y: float,
    x: float,
    width: float,
    scale: float,
    out: Floats,
) -> None:
    """The measures named in `SURROUNDINGS`, of the difference of two planes times `scale`."""
    sizes = roots = highest = lowest = 0.0
    missing = flat = 0
    for k in range(_AROUND.shape[1]):
        i, j = int(y + width * _AROUND[1, k] + 100.5) - 100, int(x + width * _AROUND[0, k] + 100.5) - 100
        if not (0 <= i < present.shape[0] and 0 <= j < present.shape[1] and present[uint64(i), uint64(j)]):
            missing += 1
            continue
        value = scale * (centre[uint64(i), uint64(j)] - surround[uint64(i), uint64(j)])
        if abs(value) < 1e-4 * abs(scale):
            flat += 1
            continue
        sizes, roots = sizes + abs(value), roots + np.sqrt(np.sqrt(float32(abs(value))))
        highest, lowest = max(highest, value), max(lowest, -value)
    count = max(_AROUND.shape[1] - missing - flat, 1)
    out[0], out[1], out[2], out[3] = 1.253 * sizes / count, 1.52 * (roots / count) ** 4, highest, lowest
    out[4], out[5] = missing / _AROUND.shape[1], flat / _AROUND.shape[1]


@subroutine
def _describe_pixels(
    values: Floats, usable: Mask, y: int, x: int, sign: float, ceiling: float, out: Floats
) -> None:
    """The share of a patch's light in its middle pixel and best 2 x 2, and its clipped and faulty pixels."""
    height, width = values.shape
    total = rim = clipped = faulty = 0.0
    first = second = third = fourth = 0.0
    for i in range(-2, 3):
        for j in range(-2, 3):
            at = uint64(min(max(y + i, 0), height - 1)), uint64(min(max(x + j, 0), width - 1))
            value = sign * (values[at] - values[y, x])
            clipped, faulty = clipped + (values[at] >= ceiling), faulty + (not usable[at])
            if max(abs(i), abs(j)) == 2:
                rim += value / 16
            else:
                total += value
                first, second = first + value * (i <= 0 and j <= 0), second + value * (i <= 0 and j >= 0)
                third, fourth = third + value * (i >= 0 and j <= 0), fourth + value * (i >= 0 and j >= 0)
    light = max(total - 9 * rim, 1e-6)
    out[0], out[1] = (
        min(max(-rim / light, -1), 2),
        min(max((max(first, second, third, fourth) - 4 * rim) / light, -1), 2),
    )
    out[2], out[3] = clipped / 8, faulty / 8


@subroutine
def _describe_shape(blurs: Floats, values: Floats, peaks: Peaks, n: int, ring: Floats, row: Floats) -> None:
    """The profile of peak n across the plane, the levels and the depth, against its contrast."""
    peak = peaks[n]
    z, y, x, level = peak.pixel[0], peak.pixel[1], peak.pixel[2], peak.level
    scale, blurred = peak.sign / peak.contrast, np.sqrt(peak.width[2] ** 2 + SIGMAS[level] ** 2)
    for k, radius in enumerate(_RINGS):
        place, out = peak.position, row[_RING + k * len(RING) :]
        describe_ring(blurs[level, z], place[1], place[2], radius * blurred, scale * RESPONSE, ring, out)
    for k, step in enumerate((-2, -1, 1, 2, 3)):
        finest = peak.sign * (values[z, y, x] - blurs[0, z, y, x])
        value = peak.responses[min(level + step, LEVELS - 1)] if level + step >= 0 else finest
        row[_LEVEL + k] = value / peak.contrast
    for k, depth in enumerate(_DEPTHS):
        above = scale * response(blurs, level, z - depth, y, x)
        below = scale * response(blurs, level, z + depth, y, x)
        row[_DEPTH + 2 * k], row[_DEPTH + 2 * k + 1] = (above + below) / 2, abs(above - below)
    for centre in range(2):  # a wide surround passes less noise, where the background allows it
        near, far = level + centre, min(level + centre + 3, LEVELS)
        for k, depth in enumerate(_MATCHED_DEPTHS):
            first, last, total = max(z - depth, 0), min(z + depth + 1, len(values)), 0.0
            for i in range(first, last):
                total += blurs[near, i, y, x] - blurs[far, i, y, x]
            row[_MATCHED + centre * len(_MATCHED_DEPTHS) + k] = scale * total / np.sqrt(last - first)
    row[_CORE], row[_CORE + 1] = curvature(blurs, level, z, y, x)
    # A dark spot's background has no floor to be measured from.
    row[_CORE + 6] = scale * RESPONSE * blurs[min(level + 3, LEVELS), z, y, x] if scale > 0 else np.nan
    row[_CORE + 7] = scale * RESPONSE * (blurs[level + 1, z, y, x] - blurs[LEVELS, z, y, x])


@kernel
def _describe(
    start: int, stop: int, blurs: Floats, values: Floats, usable: Mask, present: Mask, sensor: Floats,
    white: Floats, usual: Floats, peaks: Peaks, rows: Floats,
) -> None:  # fmt: skip
    (depth, height, width), ring = values.shape, np.empty(_DIRECTIONS, np.float32)
    gain, least_variance, ceiling, grey_step = sensor[0], sensor[1], sensor[2], sensor[3]
    for n in range(start, stop):
        peak, row = peaks[n], rows[n]
        z, y, x, level = peak.pixel[0], peak.pixel[1], peak.pixel[2], peak.level
        deep, down, across, scale = (
            peak.position[0],
            peak.position[1],
            peak.position[2],
            peak.sign / peak.contrast,
        )
        plane, surround = blurs[level, z], blurs[level + 1, z]
        describe_surroundings(plane, surround, present[z], down, across, WIDTHS[level], scale, row)
        _describe_shape(blurs, values, peaks, n, ring, row)
        _describe_pixels(values[z], usable[z], y, x, peak.sign, ceiling, row[_CORE + 2 :])
        variance = max(1 + gain * surround[y, x], least_variance)
        over_noise = peak.contrast / (white[level] * np.sqrt(variance))
        for k in range(_MATCHED, _CORE):
            row[k] *= min(over_noise, 20.0) / 20
        for k in range(4):
            row[k] = np.log(row[k] + float32(0.01))
        for k in range(uint64(4), uint64(_SIZE)):  # a root beyond 1, so that no rare value dominates
            row[k] /= np.sqrt(float32(1) + abs(row[k]))
        over_roughness, size = over_noise / usual[level], row[_SIZE:]
        size[0], size[1], size[2] = np.log(peak.width[2]), np.log(peak.width[0]), level
        size[3], size[4] = min(np.log(over_noise), 6.0), min(over_noise, 9.0)
        size[5], size[6] = min(np.log(over_roughness), 6.0), min(over_roughness, 9.0)
        size[7], size[8] = np.log(peak.contrast / (grey_step + peak.contrast / 20)), np.log(variance)
        size[9] = min(min(down, across, height - 1 - down, width - 1 - across) / peak.width[2], 4.0)
        size[10] = min(deep, depth - 1 - deep, 3.0)


def _shared(space: ScaleSpace, roughness: Floats) -> Floats:
    """The features that all bright peaks of a level share, and then those of dark ones."""
    signal, logs = space.signal, np.log(roughness)
    usual, table = logs[:, USUAL], np.empty((2, LEVELS, len(FEATURES) - _SHARED), np.float32)
    table[0, :, :4], table[1, :, :4] = (
        logs[:, [LEAST, CALM, *tails]] for tails in ((LOW_TAIL, HIGH_TAIL), (HIGH_TAIL, LOW_TAIL))
    )
    table[..., 4], table[..., 5] = usual[[0, *range(LEVELS - 1)]], usual[[*range(1, LEVELS), -1]]
    table[..., : len(_ROUGHNESS)] -= usual[:, None]
    sensor = len(signal.values) > 1, math.asinh(3 * signal.gain), math.log(signal.correlation)
    table[..., len(_ROUGHNESS) :] = *sensor, *usual
    return table.reshape(2 * LEVELS, -1)


def describe(space: ScaleSpace, peaks: Peaks, roughness: Floats) -> Floats:
    """A row of `FEATURES`, which need no knowledge of the image's spots. `roughness` is the calibration's."""
    signal, rows = space.signal, np.empty((len(peaks), len(FEATURES)), np.float32)
    images = space.blurs, signal.values, signal.usable, signal.present
    sensor = np.array([signal.gain, signal.least_variance, signal.ceiling, signal.grey_step], float)
    levels = space.white, roughness[:, USUAL].copy()
    in_ranges(_describe, len(rows), 2000 * len(rows), *images, sensor, *levels, peaks, rows)
    rows[:, _SHARED:] = _shared(space, roughness)[peaks["level"] + LEVELS * (peaks["sign"] < 0)]
    return rows
