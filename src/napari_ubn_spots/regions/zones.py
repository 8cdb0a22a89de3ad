"""The chosen readings at full resolution, each with a band round it in which its outline may move."""

from dataclasses import dataclass

import numpy as np
from numpy import float32, uint64

from ..compute.arrays import Array, Floats, Labels, Triple
from ..compute.kernels import inlined, kernel
from ..compute.labels import depth_in_box
from ..compute.parallel import in_ranges
from ..image.frame import Frame
from .choose import Scored
from .cuts import boxed

_BAND = 4.0  # pixels; on a coarse octave, two of its own
_FAR = -1e3
# A reading below the first log odds takes no pixel from the band of one that is better by the second.
_DOUBTFUL, _CLEARLY_BETTER = -1.0, 3.0


@dataclass(frozen=True)
class Zones:
    labels: Labels
    """From 1, in the order of the candidates."""
    depth: Floats
    """How far each pixel lies inside its zone's reading, in the finest steps. Negative in the band."""


@inlined
def _signed_distance(box: Floats, steps: Triple, unit: float, reach: float) -> Floats:
    """From the outline of the ones in `box`, which is overwritten."""
    inside, flat = depth_in_box(box, steps, 128.0), box.reshape(-1)
    for i in range(len(flat)):
        flat[i] = 1 - flat[i]
    outside, signed = depth_in_box(box, steps, reach + 2).reshape(-1), inside.reshape(-1)
    for i in range(len(signed)):
        signed[i] = unit * (signed[i] - 0.5 if signed[i] else 0.5 - outside[i])
    return inside


@inlined
def _paint(
    start: int,
    stop: int,
    pixels: Labels,
    grid: Array,
    scale: Floats,
    label: int,
    better: int,
    labels: Labels,
    depths: Floats,
) -> None:
    """Interpolate one reading's signed distance, and take the pixels that lie deeper in it than in another.

    Only the rows from `start` to `stop` are touched. `grid` is its octave's shape and factors, and `scale`
    that octave's steps and their unit. Labels up to `better` keep all their pixels.
    """
    steps, unit = (scale[0], scale[1], scale[2]), scale[3]
    band = max(_BAND, 2 * unit)
    reach = band / unit
    margin = int(reach / steps[0] + 1.499), int(reach / steps[1] + 1.499), int(reach / steps[2] + 1.499)
    box, corner, _ = boxed(pixels, (grid[0], grid[1], grid[2]), margin)
    if corner[1] * grid[4] >= stop or (corner[1] + box.shape[1]) * grid[4] <= start:
        return
    signed = _signed_distance(box, steps, unit, reach)
    longest = max(box.shape[0] * grid[3], box.shape[1] * grid[4], box.shape[2] * grid[5])
    lows, highs, shares = (
        np.empty((3, longest), uint64),
        np.empty((3, longest), uint64),
        np.empty((3, longest), float32),
    )
    lengths, line = np.empty(3, np.int64), np.empty(box.shape[2], float32)
    for axis in range(3):
        factor, last = grid[3 + axis], box.shape[axis] - 1
        corner[axis] *= factor
        lengths[axis] = min((last + 1) * factor, labels.shape[axis] - corner[axis])
        for i in range(lengths[axis]):
            place = min(max((i + 0.5) / factor - 0.5, 0), last)
            lows[axis, i], highs[axis, i], shares[axis, i] = int(place), min(int(place) + 1, last), place % 1
    for k in range(lengths[0]):
        for j in range(max(start - corner[1], 0), min(stop - corner[1], lengths[1])):
            z0, z1, y0, y1, z, y = (
                lows[0, k],
                highs[0, k],
                lows[1, j],
                highs[1, j],
                corner[0] + k,
                corner[1] + j,
            )
            for i in range(len(line)):
                near = signed[z0, y0, i] + shares[1, j] * (signed[z0, y1, i] - signed[z0, y0, i])
                far = signed[z1, y0, i] + shares[1, j] * (signed[z1, y1, i] - signed[z1, y0, i])
                line[i] = near + shares[0, k] * (far - near)
            for i in range(uint64(lengths[2])):
                depth, x = (
                    line[lows[2, i]] + shares[2, i] * (line[highs[2, i]] - line[lows[2, i]]),
                    uint64(corner[2]) + i,
                )
                if depth > max(-band, depths[z, y, x]) and not 0 < labels[z, y, x] <= better:
                    labels[z, y, x], depths[z, y, x] = label, depth


@kernel
def _paint_rows(
    start: int,
    stop: int,
    pixels: Labels,
    bounds: Array,
    grids: Array,
    scales: Floats,
    better: Array,
    labels: Labels,
    depths: Floats,
) -> None:
    for at in range(len(bounds)):
        own = pixels[bounds[at, 0] : bounds[at, 1]]
        _paint(start, stop, own, grids[at], scales[at], at + 1, better[at], labels, depths)


def paint_zones(scored: Scored, chosen: Array, frame: Frame) -> Zones:
    labels, depth = np.zeros(frame.values.shape, np.int32), np.full(frame.values.shape, _FAR, np.float32)
    odds, scales = scored.odds[chosen], np.array([(*one.steps, 2.0**one.number) for one in scored.octaves])
    better = np.searchsorted(-odds, -odds - _CLEARLY_BETTER) * (odds < _DOUBTFUL)
    readings = scored.pixels, scored.bounds[chosen], scored.grids[chosen], scales[scored.source[chosen]]
    in_ranges(_paint_rows, frame.values.shape[1], 8 * labels.size, *readings, better, labels, depth)
    if not frame.present.all():
        labels *= frame.present
    return Zones(labels, depth)
