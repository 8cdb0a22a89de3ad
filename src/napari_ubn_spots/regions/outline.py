"""The final outline of each candidate, pixel by pixel, at a share of its own contrast."""

from dataclasses import dataclass

import numpy as np
from numpy import float32, uint64

from ..compute.arrays import Array, Floats, Labels
from ..compute.filters import blur, in_pixels
from ..compute.kernels import kernel
from ..compute.parallel import each_pixel, pixelwise
from ..compute.resampling import fill_gaps, halve, interpolate
from ..compute.runs import Runs
from ..field.rims import side_log_odds
from ..image.frame import Frame
from .octaves import Octave
from .zones import Zones

_CORE = 3.0  # pixels; deeper than this, an edge's blur no longer dims an object
_HALO = 1.5  # pixels outside a reading that say nothing of the background
_OUTSIDE = -30.0  # log likelihood ratio of pixels that can be in no spot
_SIGN, _HEIGHT, _SLOPE, _PULL, _SOLID = range(5)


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
def _sums(bounds: Array, labels: Array, depth: Floats, excess: Floats, smooth: Floats, out: Floats) -> None:
    for run in range(len(labels)):
        core = level = mean = square = rim = on_rim = band = in_band = deepest = float32(0)
        for i in range(uint64(bounds[0, run]), uint64(bounds[1, run])):
            weight, near = (
                min(max(depth[i], float32(0)), float32(_CORE)) ** 2,
                max(float32(1) - abs(depth[i]), float32(0)),
            )
            core, level, mean = core + weight, level + weight * excess[i], mean + weight * smooth[i]
            square, rim, on_rim = square + weight * smooth[i] ** 2, rim + near, on_rim + near * smooth[i]
            outside = float32(depth[i] < -1)
            band, in_band, deepest = band + outside, in_band + outside * excess[i], max(deepest, depth[i])
        row = out[labels[run]]
        for column, total in enumerate((core, level, mean, square, rim, on_rim, band, in_band)):
            row[column] += total
        row[8] = max(row[8], deepest)


def measure_levels(frame: Frame, octaves: list[Octave], zones: Zones, runs: Runs, sign: Floats) -> Levels:
    """The background is the field away from the zones, continued beneath them."""
    finest, coarse = octaves[:2]
    weight = np.empty(frame.values.shape, np.float32)
    each_pixel(_background_weight, (zones.depth, weight))
    weight = halve(weight, coarse.factors) * coarse.present
    known = np.where(weight == 1, weight, np.minimum(weight, 0.05))
    background = blur(fill_gaps(coarse.median, known), in_pixels(1.5, coarse.steps))
    smooth = interpolate(background, frame.values.shape)
    excess = pixelwise(np.subtract, finest.values, smooth)
    pixelwise(np.subtract, finest.smooth, smooth, out=smooth)
    if finest.sign < 0:
        excess, smooth = np.negative(excess, out=excess), np.negative(smooth, out=smooth)
    sums = np.zeros((len(sign), 9))
    _sums(runs.bounds, runs.labels, zones.depth.reshape(-1), excess.reshape(-1), smooth.reshape(-1), sums)
    level, mean, square = sums[:, 1:4].T / np.maximum(sums[:, 0], 1e-9)
    contrast = np.maximum(sign * level, 1e-3)
    rim, glow = (sign * sums[:, at + 1] / np.maximum(sums[:, at], 1e-9) / contrast for at in (4, 6))
    texture = np.sqrt(np.maximum(square - mean**2, 0))
    return Levels(excess, smooth, sign, contrast, texture, rim, glow, np.maximum(sums[:, 8], 1))


def outline_rule(levels: Levels, share: Floats, unit: Floats, correlation: float) -> Floats:
    """A row for each label that `draw_outlines` reads, for outlines at a `share` of the contrast.

    `unit` is the step of each reading's octave.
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
    return np.stack([levels.sign, height, slope, pull, np.maximum(2.0, 1.2 * unit)], 1).astype(np.float32)


@kernel
def _weigh_pixels(
    start: int,
    stop: int,
    zones: Labels,
    depth: Floats,
    weight: Floats,
    excess: Floats,
    smooth: Floats,
    sides: Floats,
    evidence: Floats,
    rules: Floats,
) -> None:
    """Each pixel's starting side, and its log likelihood ratio for being inside."""
    for i in range(uint64(start), uint64(stop)):
        zone = uint64(zones[i])
        if zone == 0:
            sides[i], evidence[i] = -1, _OUTSIDE
            continue
        sign, height, is_solid = rules[zone, _SIGN], rules[zone, _HEIGHT], depth[i] > rules[zone, _SOLID]
        above = sign * excess[i] + rules[zone, _PULL] * depth[i] - height
        # Blurring has shrunk small spots, so the outline starts a little further out.
        sides[i] = 1 if is_solid or sign * smooth[i] + rules[zone, _PULL] * depth[i] > 0.91 * height else -1
        evidence[i] = rules[zone, _SLOPE] * (max(above, height) if is_solid else above) if weight[i] else 0


def draw_outlines(frame: Frame, zones: Zones, runs: Runs, levels: Levels, rules: Floats) -> Outlines:
    sides, evidence = np.empty_like(zones.depth), np.empty_like(zones.depth)
    given = zones.labels, zones.depth, frame.weight, levels.excess, levels.smooth
    each_pixel(_weigh_pixels, (*given, sides, evidence), rules)
    return Outlines(zones.labels, runs, side_log_odds(evidence, sides, frame.steps, rounds=3))
