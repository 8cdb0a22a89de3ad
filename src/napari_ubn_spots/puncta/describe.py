"""Describe a peak and what lies round it, without units: against its contrast, the noise and texture."""

import numpy as np
from numpy import float32, uint64

from ..compute.arrays import Array, Columns, Floats, Mask
from ..compute.kernels import inlined, kernel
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
_NAMES = (
    *SURROUNDINGS,
    *(f"ring{ring}_{name}" for ring in range(len(_RINGS)) for name in RING),
    *(f"level{step:+}" for step in (-2, -1, 1, 2, 3)),
    *(f"depth{depth}_{name}" for depth in _DEPTHS for name in ("mean", "gap")),
    *(f"matched{centre}_{depth}" for centre in (0, 1) for depth in _MATCHED_DEPTHS),
    *("elongation", "sharpness", "in_one_pixel", "in_four_pixels", "clipped", "faulty", "background", "dip"),
)
_FIRST_RING, _FIRST_LEVEL, _FIRST_DEPTH, _FIRST_MATCHED, _FIRST_CORE = map(
    _NAMES.index, ("ring0_mean", "level-2", "depth1_mean", "matched0_0", "elongation")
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


@kernel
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


@kernel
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
        sizes, roots = sizes + abs(value), roots + np.sqrt(np.sqrt(abs(value)))
        highest, lowest = max(highest, value), max(lowest, -value)
    count = max(_AROUND.shape[1] - missing - flat, 1)
    out[0], out[1], out[2], out[3] = 1.253 * sizes / count, 1.52 * (roots / count) ** 4, highest, lowest
    out[4], out[5] = missing / _AROUND.shape[1], flat / _AROUND.shape[1]


@kernel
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


@kernel
def _describe(
    start: int, stop: int, blurs: Floats, values: Floats, usable: Mask, present: Mask, ceiling: float,
    pixels: Array, levels: Array, positions: Floats, widths: Floats, contrasts: Floats, rows: Floats,
) -> None:  # fmt: skip
    ring = np.empty(_DIRECTIONS, np.float32)
    for n in range(start, stop):
        (z, y, x), level, row, scale = pixels[n], levels[n], rows[n], 1 / contrasts[n]
        plane, down, across = blurs[level, z], positions[n, 1], positions[n, 2]
        describe_surroundings(plane, blurs[level + 1, z], present[z], down, across, WIDTHS[level], scale, row)
        blurred = np.sqrt(widths[n] ** 2 + SIGMAS[level] ** 2)
        for k, radius in enumerate(_RINGS):
            out = row[_FIRST_RING + k * len(RING) :]
            describe_ring(plane, down, across, radius * blurred, scale * RESPONSE, ring, out)
        for k, step in enumerate((-2, -1, 1, 2, 3)):
            other = level + step
            finest = values[z, y, x] - blurs[0, z, y, x]
            value = response(blurs, min(other, LEVELS - 1), z, y, x) if other >= 0 else finest
            row[_FIRST_LEVEL + k] = scale * value
        for k, depth in enumerate(_DEPTHS):
            above, below = (
                scale * response(blurs, level, z - depth, y, x),
                scale * response(blurs, level, z + depth, y, x),
            )
            row[_FIRST_DEPTH + 2 * k], row[_FIRST_DEPTH + 2 * k + 1] = (above + below) / 2, abs(above - below)
        for centre in range(2):  # a wide surround passes less noise, where the background allows it
            near, far = blurs[level + centre, :, y, x], blurs[min(level + centre + 3, LEVELS), :, y, x]
            for k, depth in enumerate(_MATCHED_DEPTHS):
                first, last, total = max(z - depth, 0), min(z + depth + 1, len(near)), 0.0
                for i in range(first, last):
                    total += near[i] - far[i]
                row[_FIRST_MATCHED + centre * len(_MATCHED_DEPTHS) + k] = (
                    scale * total / np.sqrt(last - first)
                )
        core = row[_FIRST_CORE:]
        core[0], core[1] = curvature(blurs, level, z, y, x)
        _describe_pixels(values[z], usable[z], y, x, np.sign(scale), ceiling, core[2:])
        core[6] = scale * RESPONSE * blurs[min(level + 3, LEVELS), z, y, x]
        core[7] = scale * RESPONSE * (blurs[level + 1, z, y, x] - blurs[LEVELS, z, y, x])


def describe(space: ScaleSpace, peaks: Peaks, roughness: Floats) -> Columns:
    """The features that need no knowledge of the image's spots. `roughness` is the calibration's."""
    signal, rows = space.signal, np.empty((len(peaks), len(_NAMES)), np.float32)
    images = space.blurs, signal.values, signal.usable, signal.present, signal.ceiling
    places = peaks.pixel, peaks.level, np.ascontiguousarray(peaks.position), peaks.width[:, 2].copy()
    in_ranges(_describe, len(rows), 2000 * len(rows), *images, *places, peaks.sign * peaks.contrast, rows)
    level, shape = peaks.level, np.array(signal.values.shape)
    variance = np.maximum(1 + signal.gain * space.blurs[level + 1, *peaks.pixel.T], signal.least_variance)
    height, logs = np.log(peaks.contrast / space.white[level]) - np.log(variance) / 2, np.log(roughness)
    usual, room = logs[level, USUAL], np.minimum(peaks.position, shape - 1 - peaks.position)
    rows[:, _FIRST_MATCHED:_FIRST_CORE] *= np.exp(np.minimum(height, 3))[:, None] / 20  # against the noise
    rows[:, :4] = np.log(rows[:, :4] + np.float32(0.01))
    rows[:, 4:] = np.arcsinh(2 * rows[:, 4:])
    features: Columns = dict(zip(_NAMES, rows.T, strict=True))
    features["background"][peaks.sign < 0] = np.nan  # a dark spot's has no floor to be measured from
    features |= {f"image_roughness{k}": np.full(len(peaks), value) for k, value in enumerate(logs[:, USUAL])}
    return features | {
        "width": np.log(peaks.width[:, 2]),
        "depth": np.log(peaks.width[:, 0]),
        "level": level,
        "over_noise": np.minimum(height, 6),
        "near_noise": np.minimum(np.exp(height), 9),
        "over_roughness": np.minimum(height - usual, 6),
        "near_roughness": np.minimum(np.exp(height - usual), 9),
        "over_grey_step": np.log(peaks.contrast / (signal.grey_step + peaks.contrast / 20)),
        "noise_growth": np.log(variance),
        "least": logs[level, LEAST] - usual,
        "calm": logs[level, CALM] - usual,
        "low_tail": np.where(peaks.sign > 0, logs[level, LOW_TAIL], logs[level, HIGH_TAIL]) - usual,
        "high_tail": np.where(peaks.sign > 0, logs[level, HIGH_TAIL], logs[level, LOW_TAIL]) - usual,
        "finer_roughness": logs[np.maximum(level - 1, 0), USUAL] - usual,
        "coarser_roughness": logs[np.minimum(level + 1, LEVELS - 1), USUAL] - usual,
        "image_photon_size": np.full(len(peaks), np.arcsinh(3 * signal.gain)),
        "image_correlation": np.full(len(peaks), np.log(signal.correlation)),
        "is_stack": np.full(len(peaks), float(shape[0] > 1)),
        "room": np.minimum(room[:, 1:].min(1) / peaks.width[:, 2], 4),
        "room_in_depth": np.minimum(room[:, 0], 3),
    }
