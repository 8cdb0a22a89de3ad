"""Where a result's spots are: their pixels, their positions and their boxes."""

from typing import Any

import numpy as np
import pandas as pd

from ..compute.arrays import Array, Box, Floats, Labels
from ..image.layout import FrameIndex, Layout
from ..result import SpotResult


class SpotPixels:
    """The pixels that lie in candidates. Working on these alone keeps a slider quick on a large image."""

    def __init__(self, candidates: Labels) -> None:
        self.candidates = candidates
        self.flat = np.flatnonzero(candidates != 0)
        self.owner: Labels = candidates.take(self.flat)

    def of(self, labels: Any) -> Array:
        """The flat indices of the pixels of `labels`."""
        return np.asarray(self.flat[np.isin(self.owner, labels, kind="table")])


def positions(table: pd.DataFrame, layout: Layout, axes: str | None = None) -> Floats:
    """Each row's coordinates in an array with `axes`, by default those of the result's images."""
    axes = layout.result_axes if axes is None else axes
    columns = np.zeros((len(table), len(axes)))
    for position, axis in enumerate(axes):
        if axis in layout.result_axes and axis.lower() in layout.coordinates:
            columns[:, position] = table[axis.lower()]
    return columns


def frame_at(point: Any, layout: Layout) -> FrameIndex:
    """The frame in which a point of the result's images lies."""
    along = dict(zip(layout.result_axes, point, strict=True))
    return FrameIndex(round(along.get("T", 0)), round(along.get("C", layout.frames[0].c)))


def zyx_of(points: Array, layout: Layout) -> Array:
    """Points of the result's images, one a row, as z, y and x within their frames."""
    axes = layout.result_axes
    return np.stack([points[:, axes.index(a)] if a in axes else 0 * points[:, 0] for a in "ZYX"], axis=1)


def box_around(points: Array, margin: Any, shape: tuple[int, ...]) -> Box:
    """The part of an array of `shape` that holds `points`, one a row, and a `margin` on each axis."""
    starts = np.maximum(np.floor(points.min(axis=0) - margin), 0)
    stops = np.minimum(np.ceil(points.max(axis=0) + margin) + 1, shape)
    return tuple(slice(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True))


def corner(box: Box) -> Array:
    return np.array([side.start for side in box])


def spot_box(result: SpotResult, row: pd.DataFrame, margin: int) -> tuple[Box, Array]:
    """A box of the result's images that holds one spot and a margin, and the spot's pixels in it."""
    shape, centre = result.layout.result_shape, positions(row, result.layout)
    spatial = np.array([axis in "ZYX" for axis in result.layout.result_axes])
    reach = np.sqrt(row["size"].iloc[0]) + 2 * margin
    while True:
        box = box_around(centre, spatial * reach, shape)
        inside = np.asarray(result.candidates[box]) == row["label"].iloc[0]
        pixels = np.argwhere(inside) + corner(box)
        tight = box_around(np.vstack([pixels, centre]), spatial * margin, shape)
        if all(a.start <= b.start and b.stop <= a.stop for a, b in zip(box, tight, strict=True)):
            return tight, np.asarray(result.candidates[tight]) == row["label"].iloc[0]
        reach *= 2
