"""The chosen readings at full resolution, each with a band round it in which its outline may move."""

from dataclasses import dataclass

import numpy as np
from numpy import float32, uint64

from ..compute.arrays import Array, Floats, Labels, Triple
from ..compute.kernels import kernel
from ..compute.labels import depth_in_box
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


@kernel
def _paint(
    pixels: Labels,
    grid: Array,
    steps: Triple,
    unit: float,
    label: int,
    better: int,
    labels: Labels,
    depths: Floats,
) -> None:
    """Interpolate one reading's signed distance, and take the pixels that lie deeper in it than in another.

    `grid` is its octave's shape and factors, and `unit` that octave's step. Labels up to `better` keep all
    their pixels.
    """
    band, margin = max(_BAND, 2 * unit), np.empty(3, np.int64)
    for axis in range(3):
        margin[axis] = np.ceil(band / unit / steps[axis] + 0.5)
    box, corner, _ = boxed(pixels, (grid[0], grid[1], grid[2]), margin)
    inside, outside = depth_in_box(box, steps).reshape(-1), depth_in_box(float32(1) - box, steps).reshape(-1)
    for i in range(len(inside)):
        inside[i] = unit * (inside[i] - 0.5 if inside[i] else 0.5 - outside[i])
    signed = inside.reshape(box.shape)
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
        for j in range(lengths[1]):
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


def paint_zones(scored: Scored, chosen: Array, frame: Frame) -> Zones:
    labels, depth = np.zeros(frame.values.shape, np.int32), np.full(frame.values.shape, _FAR, np.float32)
    odds, grids = scored.odds[chosen], scored.grids
    better = (np.searchsorted(-odds, -odds - _CLEARLY_BETTER) * (odds < _DOUBTFUL)).tolist()
    for label, reading in enumerate(chosen.tolist(), 1):
        octave, (start, stop) = scored.octaves[scored.source[reading]], scored.bounds[reading]
        _paint(
            scored.pixels[start:stop],
            grids[reading],
            octave.steps,
            2.0**octave.number,
            label,
            better[label - 1],
            labels,
            depth,
        )
    if not frame.present.all():
        labels *= frame.present
    return Zones(labels, depth)
