"""Splitting a spot along a line, with no pixel lost."""

import numpy as np

from ..compute.arrays import Array, Mask

_DIRECTIONS = 60


def sides_of_cut(points: Array, start: Array, end: Array | None = None) -> Mask:
    """On which side of a line each of `points` lies. All are pairs of coordinates in the plane in view.

    The line runs through `start` and `end`. Without an `end`, it is the shortest cut through `start`.
    """
    offsets = points - start
    if end is None:
        angles = np.arange(_DIRECTIONS) * np.pi / _DIRECTIONS
        normals = np.column_stack([np.cos(angles), np.sin(angles)])
        lengths = [np.maximum(1.5 - np.abs(offsets @ normal), 0).sum() for normal in normals]
        normal = normals[np.argmin(lengths)]
    else:
        normal = (end - start)[::-1] * (1, -1)
    return np.asarray(offsets @ normal > 0)
