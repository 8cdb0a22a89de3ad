"""One channel's spots as plain arrays, and the search among them for neighbours in other frames."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ...compute.arrays import Array
from ...image.layout import Layout
from ..positions import position_sd, space_axes

_LEAST_ERROR = 0.02  # pixels; no position is surer, whatever its interval says


def stretch(layout: Layout) -> Array:
    """The length of a step along each of `space_axes`, in pixels of x."""
    return np.asarray(np.array(layout.spacing)[-len(space_axes(layout)) :] / layout.spacing[2])


@dataclass(frozen=True)
class Spots:
    """Lengths are in pixels of x on every axis, so that a step in z counts for what it is."""

    t: Array
    position: Array
    error: Array
    """The variance of each coordinate."""
    frames: int
    volume: float

    @classmethod
    def of(cls, table: pd.DataFrame, layout: Layout, level: float) -> Self:
        axes, scale = space_axes(layout), stretch(layout)
        # The error of regions is found from the tracks themselves.
        sd = np.fmax(position_sd(table, layout, level), _LEAST_ERROR)
        sides = np.array(layout.frame_shape[-len(axes) :])
        return cls(
            table["t"].to_numpy(np.int64),
            table[axes].to_numpy(float) * scale,
            (np.minimum(sd, sides) * scale) ** 2,
            layout.length("T"),
            float(np.prod(sides * scale)),
        )

    @property
    def dims(self) -> int:
        return int(self.position.shape[1])


class Neighbours:
    """The nearest spots to any place in any frame, from one tree in which the frames lie far apart."""

    def __init__(self, t: Array, position: Array) -> None:
        self._reach = 2 * float(np.linalg.norm(np.ptp(position, axis=0))) + 100
        self._tree = KDTree(self._points(t, position), balanced_tree=False)

    def _points(self, t: Array, position: Array) -> Array:
        return np.column_stack([t * 2 * self._reach, position])

    def nearest(self, t: Array, position: Array, count: int, within: float = np.inf) -> tuple[Array, Array]:
        """Distances and rows, nearest first. A distance is infinite where the frame has no more."""
        distance, row = self._tree.query(
            self._points(t, position), count, distance_upper_bound=min(within, self._reach)
        )
        return np.reshape(distance, (len(t), count)), np.reshape(row, (len(t), count))


def sums_by(group: Array, values: Array, count: int) -> Array:
    """The sum of the rows of `values` in each of `count` groups."""
    return np.stack([np.bincount(group, column, count) for column in values.T], 1).astype(float)


def successive(track: Array, t: Array) -> tuple[Array, Array]:
    """The rows at the start and the end of each link, track by track in order of time. Track 0 is none."""
    order = np.lexsort((t, track))
    linked = (track[order[1:]] == track[order[:-1]]) & (track[order[1:]] > 0)
    return order[:-1][linked], order[1:][linked]
