"""The layers of an analysis: the cells, their numbers and counts, and the pairs."""

from typing import Any

import numpy as np
import pandas as pd
from napari.layers import Layer

from ...analysis.cells import Measurements
from ...compute.arrays import Array
from ...image.layout import Layout
from ...review.spots import box_around, positions, zyx_of
from ..common import placement
from ..common.placement import Grid
from ..detect.layers import ROLE, can_take, label_colours, role_of, viewable
from ..detect.view import current_point, look_at, visible_box

CELLS, COUNTS, PAIRS = "cells", "counts", "pairs"
_MOST_WRITTEN = 600  # cells in view; more numbers could not be read
_LARGEST_OUTLINED = 2048  # pixels on a side
_SPARSE, _LIFT = 0.3, 1.3  # the share of the plane that cells cover, and a distance in their radii


class Marks:
    """Keeps these layers in step with the measurements. One that the user deletes returns with Run."""

    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self._grid: Grid | None = None
        self._cells = pd.DataFrame()
        self._written: Array | None = None
        self._added: set[str] = set()

    def layer(self, role: str) -> Any:
        return next((layer for layer in self._viewer.layers if role_of(layer) == role), None)

    def show(self, found: Measurements, grid: Grid, name: str, outline: bool, restore: bool) -> None:
        """`grid` is that of the first spot channel. With `outline`, the cells get a layer of their own."""
        self._grid, self._cells, self._written = grid, _cell_texts(found.cells), None
        wanted = {
            CELLS: self._outlines(found) if outline and found.labels is not None else None,
            PAIRS: self._pairs(found) if found.pairs is not None else None,
            COUNTS: self._counts() if found.labels is not None else None,
        }
        if restore:
            self._added.clear()
        for role, contents in wanted.items():
            layer = self.layer(role)
            if contents is None or (layer is not None and not can_take(layer, contents[0], len(grid.axes))):
                self._remove(role)
                layer = None
            if contents is None or (layer is None and role in self._added):
                continue
            data, options, kind = contents
            if layer is None:
                named = {"name": f"{name} {role}", "metadata": {ROLE: role}}
                layer = self._viewer.add_layer(Layer.create(data, options | named | self._placement, kind))
                if role == CELLS and (side := max(grid.layout.frame_shape[1:])) <= _LARGEST_OUTLINED:
                    layer.contour, layer.opacity = 1 + side // 700, 1.0  # a line that stays whole on a screen
            else:
                layer.data = data
                if role == PAIRS:
                    layer.features = options["features"]
                placement.apply(self._placement, layer)
            layer.editable = False
            self._added.add(role)
        self.write_counts()

    def clear(self) -> None:
        """Remove the layers, whose figures no longer hold."""
        self._grid = None
        for role in (CELLS, COUNTS, PAIRS):
            self._remove(role)

    def _remove(self, role: str) -> None:
        self._added.discard(role)
        if (layer := self.layer(role)) is not None:
            self._viewer.layers.remove(layer)

    def show_channel(self) -> None:
        """Move a channel slider to the spots."""
        if self._grid is not None and "C" in self._grid.axes:
            axis = self._grid.axes.index("C") - len(self._grid.axes)
            world = self._grid.to_world(np.zeros(len(self._grid.layout.result_axes)))
            self._viewer.dims.set_point(self._viewer.dims.ndim + axis, world[axis])

    def write_counts(self) -> None:
        """Write on the cells in view, whichever slice and channel that is."""
        layer, grid, cells = self.layer(COUNTS), self._grid, self._cells
        if layer is None or grid is None:
            return
        layout, points = grid.layout, _positions(cells, grid)
        here, in_volume = current_point(self._viewer, grid), self._viewer.dims.ndisplay == 3
        seen = np.ones(len(cells), bool)
        for at, axis in enumerate(layout.result_axes):
            if axis == "T":
                seen &= points[:, at] == here[at]
            elif axis == "Z" and not in_volume:
                if "z" in cells:
                    seen &= np.abs(points[:, at] - here[at]) <= _radius(cells) / layout.spacing[0]
                points[:, at] = here[at]
        if seen.sum() > _MOST_WRITTEN:
            for side, along in zip(
                visible_box(self._viewer, grid)[1:], zyx_of(points, layout).T[1:], strict=True
            ):
                seen &= (along >= side.start) & (along < side.stop)
        seen &= seen.sum() <= _MOST_WRITTEN
        points[seen, layout.result_axes.index("Y")] -= _lifts(cells[seen], layout)
        data = self._in_every_channel(points[seen])
        if self._written is None or not np.array_equal(data, self._written):
            self._written = layer.data = data
            layer.features = {"text": np.resize(cells["text"].to_numpy(str)[seen], len(data))}
            layer.text.string, layer.editable = "{text}", False
            layer.refresh_text()

    def go_to(self, row: pd.DataFrame) -> None:
        """Centre the view on a cell or a pair."""
        if (grid := self._grid) is None:
            return
        layout, point = grid.layout, _positions(_midpoints(row), grid)
        if "Z" in layout.result_axes and not {"z", "z_a"} & set(row):
            depth = layout.result_axes.index("Z")
            point[0, depth] = current_point(self._viewer, grid)[depth]
        reach = 1.5 * _radius(row)[0] / layout.spacing[2] if "physical_size" in row else 6
        spatial = np.array([axis in "ZYX" for axis in layout.result_axes])
        look_at(self._viewer, grid, point[0], box_around(point, spatial * reach, layout.result_shape))

    @property
    def _placement(self) -> placement.Placement:
        """That of the image's layer, and not of one channel of it."""
        assert self._grid is not None
        return placement.shifted(self._grid.placement, -self._grid.origin)

    def _in_every_channel(self, points: Array) -> Array:
        assert self._grid is not None
        copies = np.tile(self._grid.from_result(points), (self._grid.layout.length("C"), 1))
        if "C" in self._grid.axes:
            copies[:, self._grid.axes.index("C")] = np.arange(len(copies)) // max(len(points), 1)
        return copies

    def _outlines(self, found: Measurements) -> tuple[Any, dict[str, Any], str]:
        assert self._grid is not None
        shape = self._grid.layout.shape[: len(self._grid.axes)]
        data = np.broadcast_to(self._grid.expand(found.labels), shape)
        return viewable([data], False), {"colormap": label_colours(), "opacity": 0.3}, "labels"

    def _counts(self) -> tuple[Any, dict[str, Any], str]:
        assert self._grid is not None
        unseen = {"size": 1, "face_color": "transparent", "border_color": "transparent"}
        text = {"string": "{text}", "color": "white", "size": 10}
        options = unseen | {
            "features": {"text": np.empty(0, str)},
            "text": text,
            "ndim": len(self._grid.axes),
        }
        return np.empty((0, len(self._grid.axes))), options, "points"

    def _pairs(self, found: Measurements) -> tuple[Any, dict[str, Any], str]:
        assert self._grid is not None and found.pairs is not None
        likely = found.pairs.table.query("probability >= 0.5")
        points = _positions(_midpoints(likely), self._grid)
        if "Z" in self._grid.layout.result_axes:
            depth = self._grid.layout.result_axes.index("Z")
            points[:, depth] = points[:, depth].round()
        data = self._in_every_channel(points)
        features = likely.iloc[np.resize(np.arange(len(likely)), len(data))].reset_index(drop=True)
        look = {"symbol": "square", "size": 13, "face_color": "transparent", "border_color": "white"}
        return data, look | {"border_width": 0.07, "features": features, "ndim": data.shape[1]}, "points"


def _cell_texts(cells: pd.DataFrame) -> pd.DataFrame:
    """A row for each cell and frame, whose `text` is its number and each channel's count."""
    if cells.empty:
        return cells.assign(text="")
    keys = [name for name in ("t", "cell") if name in cells]
    first, *others = (rows for _, rows in cells.sort_values(keys).groupby("c"))
    text = "#" + first["cell"].astype(str) + ": " + first["count"].astype(str)
    for rows in others:
        text += " / " + rows["count"].astype(str).to_numpy()
    return first.assign(text=text)


def _lifts(cells: pd.DataFrame, layout: Layout) -> Array:
    """How far above its centre a cell's text goes: clear of its spots, unless cells lie close together."""
    radius = _radius(cells) / layout.spacing[1]
    is_sparse = np.pi * radius @ radius < _SPARSE * layout.length("Y") * layout.length("X")
    return np.asarray(is_sparse * np.minimum(_LIFT * radius, cells["y"].to_numpy(float)))


def _midpoints(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(
        **{axis: (rows[f"{axis}_a"] + rows[f"{axis}_b"]) / 2 for axis in "zyx" if f"{axis}_a" in rows}
    )


def _positions(rows: pd.DataFrame, grid: Grid) -> Array:
    return positions(rows.reindex(columns=list("tczyx"), fill_value=0), grid.layout)


def _radius(cells: pd.DataFrame) -> Array:
    """Of a disc or a ball of each cell's size, in the unit of the pixel size."""
    size = cells["physical_size"].to_numpy(float)
    return np.asarray(np.cbrt(size * 3 / (4 * np.pi)) if "z" in cells else np.sqrt(size / np.pi))
