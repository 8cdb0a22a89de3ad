"""Which sources lie near which."""

import numpy as np

from ..compute.arrays import Array, Floats
from ..compute.kernels import kernel
from .model import Sources

FAR = 9.0
"""Widths. No source is looked for beyond this."""
_CELL = 12  # pixels


@kernel
def neighbours(sources: Sources, others: Sources, count: int) -> tuple[Array, Floats]:
    """For each source the rows of the nearest `others`, and their distances in the two's mean widths.

    One in the very same place is the source itself. Where there are too few, the rest are row 0 at infinity.
    """
    rows, distances = np.zeros((len(sources), count), np.int64), np.full((len(sources), count), np.inf)
    cells, box = np.zeros(3, np.int64), np.empty((3, 2), np.int64)
    for other in others:
        for axis in range(3):
            cells[axis] = max(cells[axis], int(other.position[axis] / _CELL) + 1)
    # The others of each cell, as a chain from the last to the first.
    last, before = np.zeros(cells[0] * cells[1] * cells[2], np.int64), np.zeros(len(others), np.int64)
    for k in range(len(others)):
        cell = 0
        for axis in range(3):
            cell = cell * cells[axis] + int(others[k].position[axis] / _CELL)
        before[k], last[cell] = last[cell], k + 1
    for n in range(len(sources)):
        centre, usual = sources[n].position, sources[n].usual
        for axis in range(3):
            box[axis, 0] = max(int((centre[axis] - FAR * usual[axis]) / _CELL), 0)
            box[axis, 1] = min(int((centre[axis] + FAR * usual[axis]) / _CELL) + 1, cells[axis])
        for z in range(box[0, 0], box[0, 1]):
            for y in range(box[1, 0], box[1, 1]):
                for x in range(box[2, 0], box[2, 1]):
                    link = last[(z * cells[1] + y) * cells[2] + x]
                    while link:
                        k, link, own, mean = link - 1, before[link - 1], 0.0, 0.0
                        for axis in range(3):
                            step = others[k].position[axis] - centre[axis]
                            own += (step / usual[axis]) ** 2
                            mean += (2 * step / (usual[axis] + others[k].usual[axis])) ** 2
                        gap = np.sqrt(mean) if 0 < own < FAR**2 else np.inf
                        for rank in range(count if gap < distances[n, -1] else 0):
                            if gap < distances[n, rank]:
                                gap, distances[n, rank] = distances[n, rank], gap
                                k, rows[n, rank] = rows[n, rank], k
    return rows, distances
