"""The final outline of each candidate, pixel by pixel, at a share of its own contrast."""

from dataclasses import dataclass

import numpy as np
from numpy import float32, uint64

from ..compute.arrays import Array, Floats, Labels
from ..compute.filters import blur, in_pixels
from ..compute.kernels import kernel
from ..compute.parallel import each_pixel, in_ranges, pixelwise
from ..compute.resampling import fill_gaps, halve, interpolate
from ..compute.runs import Runs
from ..field.intervals import Posterior
from ..field.rims import side_log_odds
from ..image.frame import Frame
from .octaves import Octave
from .zones import Zones

_CORE = 3.0  # pixels; deeper than this, an edge's blur no longer dims an object
_HALO = 1.5  # pixels outside a reading that say nothing of the background
_BRIGHTEST = 1e15
_OUTSIDE = -30.0  # log likelihood ratio of pixels that can be in no spot
_STEEPEST_TAPER = 1.6  # contrasts by which an outline may lie higher at the top of its reading
_SIGN, _HEIGHT, _SLOPE, _PULL, _SOLID, _MIDDLE, _TAPER = range(7)


@dataclass(frozen=True)
class Levels:
    """What the candidates stand out from, and by how much. Arrays over them are indexed by label, from 0."""

    excess: Floats
    smooth: Floats
    """The frame's values over the background, and the same denoised."""
    sign: Floats
    contrast: Floats
    """Of each one's core, times its sign."""
    texture: Floats
    """The SD of `smooth` in the core."""
    rim: Floats
    """The mean of `smooth` on the reading's own outline, as a share of the contrast."""
    glow: Floats
    """The same in the band outside it: 0 for a sharp edge, and about 0.2 for a dome."""
    thickness: Floats
    size: Floats
    """Of the reading, in pixels."""
    darkest: Floats
    """The lowest `excess` in the reading, times its sign. A rolling ball leaves domes round dark pixels."""
    middle: Floats
    half_depth: Floats
    """Of the ellipsoid with the reading's moments, in planes."""
    sd: Floats
    jump: Floats
    """The posterior's SD and the height of its nearest edge: a row for the core, and one for the outline."""


@dataclass(frozen=True)
class Outlines:
    zones: Labels
    runs: Runs
    """Of the zones."""
    odds: Floats
    """The log odds that a pixel is in its zone's spot, if that spot is real."""


@kernel
def _background_weight(start: int, stop: int, depth: Floats, weight: Floats) -> None:
    """In a crowd, pixels near a spot count for a little, so that the background is never from far away."""
    for i in range(uint64(start), uint64(stop)):
        weight[i] = float32(1 if depth[i] < -100 else 0.05 if depth[i] < -_HALO else 1e-4 * (depth[i] < 0))


@kernel
def _sums(
    bounds: Array,
    labels: Array,
    plane: int,
    signs: Floats,
    images: tuple[Floats, ...],
    out: Floats,
) -> None:
    depth, excess, smooth, sd, jump = images
    for run in range(len(labels)):
        core = level = mean = square = rim = on_rim = band = in_band = deepest = size = float32(0)
        core_sd = rim_sd = core_jump = rim_jump = float32(0)
        sign, darkest, z = float32(signs[labels[run]]), float32(out[labels[run], 12]), bounds[0, run] // plane
        for i in range(uint64(bounds[0, run]), uint64(bounds[1, run])):
            weight, near = (
                min(max(depth[i], float32(0)), float32(_CORE)) ** 2,
                max(float32(1) - abs(depth[i]), float32(0)),
            )
            core, level, mean = core + weight, level + weight * excess[i], mean + weight * smooth[i]
            square, rim, on_rim = square + weight * smooth[i] ** 2, rim + near, on_rim + near * smooth[i]
            core_sd, rim_sd = core_sd + weight * sd[i], rim_sd + near * sd[i]
            core_jump, rim_jump = core_jump + weight * abs(jump[i]), rim_jump + near * abs(jump[i])
            outside = float32(depth[i] < -1)
            band, in_band, deepest = band + outside, in_band + outside * excess[i], max(deepest, depth[i])
            size, darkest = (
                size + float32(depth[i] > 0),
                min(darkest, sign * excess[i] if depth[i] > 0 else darkest),
            )
        row = out[labels[run]]
        for column, total in enumerate((core, level, mean, square, rim, on_rim, band, in_band)):
            row[column] += total
        row[8], row[9], row[10] = row[8] + size, row[9] + size * z, row[10] + float(size) * z * z
        row[11], row[12] = max(row[11], deepest), darkest
        for column, total in enumerate((core_sd, rim_sd, core_jump, rim_jump)):
            row[13 + column] += total


def measure_levels(
    frame: Frame, posterior: Posterior, smooth: Floats, coarse: Octave, zones: Zones, runs: Runs, sign: Floats
) -> Levels:
    """The background is the field away from the zones, continued beneath them.

    `smooth` is that of the octave below `coarse`, and is overwritten.
    """
    assert coarse.field
    weight = np.empty(frame.values.shape, np.float32)
    each_pixel(_background_weight, (zones.depth, weight))
    weight = halve(weight, coarse.factors) * coarse.present
    known = np.where(weight == 1, weight, np.minimum(weight, 0.05))
    background = blur(fill_gaps(coarse.field[0], known), in_pixels(1.5, coarse.steps))
    excess = interpolate(background, frame.values.shape)
    if coarse.sign < 0:
        excess, smooth = np.negative(excess, out=excess), np.negative(smooth, out=smooth)
    pixelwise(np.subtract, smooth, excess, out=smooth)
    pixelwise(np.subtract, frame.values, excess, out=excess)
    sums = np.zeros((len(sign), 17))
    flat = tuple(one.reshape(-1) for one in (zones.depth, excess, smooth, posterior.sd, posterior.jump))
    sums[:, 12] = _BRIGHTEST
    _sums(runs.bounds, runs.labels, excess[0].size, sign, flat, sums)
    level, mean, square = sums[:, 1:4].T / np.maximum(sums[:, 0], 1e-9)
    contrast = np.maximum(sign * level, 1e-3)
    rim, glow = (sign * sums[:, at + 1] / np.maximum(sums[:, at], 1e-9) / contrast for at in (4, 6))
    texture = np.sqrt(np.maximum(square - mean**2, 0))
    middle, z_square = sums[:, 9:11].T / np.maximum(sums[:, 8], 1)
    half_depth, darkest = np.sqrt(5 * (z_square - middle**2 + 1 / 12)), np.minimum(sums[:, 12], contrast)
    thickness = np.maximum(sums[:, 11], 1)
    sd, jump = ((sums[:, at : at + 2] + 1e-3).T / (sums[:, [0, 4]] + 1e-3).T for at in (13, 15))
    of_shape = thickness, sums[:, 8], darkest, middle, half_depth
    return Levels(excess, smooth, sign, contrast, texture, rim, glow, *of_shape, sd, jump)


def outline_rule(levels: Levels, share: Floats, taper: Floats, unit: Floats, correlation: float) -> Floats:
    """A row for each label that `draw_outlines` reads, for outlines at a `share` of the contrast.

    `taper`, from 0 to 1, raises them away from the middle plane. `unit` is the step of each reading's octave.
    """
    height, variance = (
        share * levels.contrast,
        levels.texture**2 * np.clip(1 - (3.5 / levels.thickness) ** 2, 0, 1),
    )
    # A spot's own texture makes its single pixels less telling, and its reading's shape more so.
    slope = np.minimum(2 * height, levels.contrast) / (correlation + 2 * variance)
    pull = (
        np.clip(3 * (np.sqrt(variance) / levels.contrast - 0.08), 0.1, 1) * levels.contrast / levels.thickness
    )
    solid, rise = (
        np.maximum(2.0, 1.2 * unit),
        _STEEPEST_TAPER * taper * levels.contrast / levels.half_depth**2,
    )
    return np.stack([levels.sign, height, slope, pull, solid, levels.middle, rise], 1).astype(np.float32)


@kernel
def _weigh_pixels(
    start: int,
    stop: int,
    bounds: Array,
    labels: Array,
    plane: int,
    rules: Floats,
    images: tuple[Floats, ...],
) -> None:
    """For the pixels of some runs, the starting side, and the log likelihood ratio for being inside."""
    depth, weight, excess, smooth, sides, evidence = images
    for run in range(start, stop):
        rule = rules[labels[run]]
        rise = rule[_TAPER] * float32(bounds[0, run] // plane - rule[_MIDDLE]) ** 2
        sign, height, slope, pull = rule[_SIGN], rule[_HEIGHT] + rise, rule[_SLOPE], rule[_PULL]
        solid = rule[_SOLID] if rise < 0.3 * height else float32(np.inf)
        first = float32(0.91) * height  # blurring has shrunk small spots, so the outline starts further out
        for i in range(uint64(bounds[0, run]), uint64(bounds[1, run])):
            above, is_solid = sign * excess[i] + pull * depth[i] - height, depth[i] > solid
            sides[i] = float32(1 if is_solid | (sign * smooth[i] + pull * depth[i] > first) else -1)
            evidence[i] = slope * (max(above, height) if is_solid else above) if weight[i] else float32(0)


def draw_outlines(
    frame: Frame, zones: Zones, runs: Runs, levels: Levels, rules: Floats, rounds: int
) -> Outlines:
    sides, evidence = (np.full_like(zones.depth, outside) for outside in (-1, _OUTSIDE))
    images = zones.depth, frame.weight, levels.excess, levels.smooth, sides, evidence
    given = runs.bounds, runs.labels, sides[0].size, rules, tuple(one.reshape(-1) for one in images)
    in_ranges(_weigh_pixels, len(runs.labels), 48 * len(runs.labels), *given)
    return Outlines(zones.labels, runs, side_log_odds(evidence, sides, frame.steps, rounds))
