"""What a fit adds to the viewer: a feature that colours the points, and the line over the image."""

import weakref
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from napari.utils import Colormap

from ...compute.arrays import Floats
from ...files.names import free_name
from ...outliers.plot import LINE_COLOR, PROBABILITY_COLORS, line_grid
from ...outliers.result import OutlierFit
from .columns import Snapshot, numeric_features

_KEY = "ubn_spots_outliers"


@dataclass
class _Written:
    """What was last put on a Points layer. It is replaced only while the user has not changed it."""

    feature: str = ""
    snapshot: Snapshot | None = None
    probabilities: Floats = field(default_factory=lambda: np.empty(0))
    """One for each row of the snapshot."""
    line_layer: "weakref.ref[Any] | None" = None
    shapes: list[Floats] | None = None

    def __deepcopy__(self, memo: object) -> "_Written":
        return replace(self, line_layer=None)  # a duplicate of the points has no line yet


def _written(layer: Any) -> _Written:
    written: _Written = layer.metadata.get(_KEY, _Written())
    return written


def own_feature(layer: Any) -> str | None:
    """The name of the feature that a fit wrote, unless the user has put values of their own there."""
    written = _written(layer)
    if written.snapshot is None or written.feature not in numeric_features(layer):
        return None
    rows = written.snapshot.rows_of(layer)
    values = layer.features[written.feature].to_numpy(float, na_value=np.nan)
    known = (rows >= 0) & ~np.isnan(values)
    return written.feature if np.array_equal(values[known], written.probabilities[rows[known]]) else None


def write_probabilities(layer: Any, snapshot: Snapshot, fit: OutlierFit) -> str:
    """Give each point its probability, or NaN if it is new or changed. Returns the feature's name."""
    name = own_feature(layer) or free_name("outlier_probability", layer.features.columns.__contains__)
    written = layer.metadata[_KEY] = _written(layer)
    written.feature, written.snapshot, written.probabilities = name, snapshot, fit.outlier_probability
    rows = snapshot.rows_of(layer)
    probabilities = np.where(rows < 0, np.nan, fit.outlier_probability[rows])
    if name not in layer.features or not np.array_equal(layer.features[name], probabilities, equal_nan=True):
        defaults = layer.feature_defaults.assign(**{name: np.nan})
        layer.features = layer.features.assign(**{name: probabilities})
        layer.feature_defaults = defaults
    return name


def colour_by(layer: Any, feature: str) -> None:
    """Colour the points' faces, or their borders if they are rings, as detected puncta are."""
    part = "face" if layer.face_color[:, 3].any() else "border"
    colormap = Colormap(list(PROBABILITY_COLORS), name="outliers", nan_color="gray")
    style = {"colormap": colormap, "contrast_limits": (0, 1), "color": feature, "color_mode": "colormap"}
    for name, value in style.items():
        setattr(layer, f"{part}_{name}", value)


def draw_line(viewer: Any, points: Any, snapshot: Snapshot, fit: OutlierFit, world: pd.DataFrame) -> None:
    """Replace the last fit's line over the image. Only a line through two coordinates has a place there."""
    written = points.metadata[_KEY] = _written(points)
    shapes = _line_shapes(snapshot, fit, world) if snapshot.is_line_in_space else []
    line = written.line_layer() if written.line_layer else None
    if line is None or line not in viewer.layers or not _same_shapes(line.data, written.shapes or []):
        line = None
    elif not shapes or line.ndim != shapes[0].shape[1]:
        viewer.layers.remove(line)
        line = None
    if not shapes:
        return
    if line is None:
        selection, ndim = list(viewer.layers.selection), shapes[0].shape[1]
        axes = {"units": points.units[-ndim:], "axis_labels": points.axis_labels[-ndim:]}
        line = viewer.add_shapes(
            shapes, shape_type="path", name=f"{points.name} line", edge_color=LINE_COLOR, opacity=0.9, **axes
        )
        viewer.layers.selection = selection
    else:
        line.data = shapes
    length = float(np.linalg.norm(shapes[-1][0] - shapes[-1][-1]))
    line.edge_width = [length / 600, length / 600, length / 250]
    line.refresh()
    written.line_layer, written.shapes = weakref.ref(line), [shape.copy() for shape in line.data]


def _line_shapes(snapshot: Snapshot, fit: OutlierFit, world: pd.DataFrame) -> list[Floats]:
    """The edges of the predictive band, then the line, in world coordinates."""
    grid = line_grid(fit)
    band = fit.predictive_band(grid)
    ndim = world.shape[1]
    shapes = []
    for response in (band.lower, band.upper, band.mean):
        vertices = np.tile(world.median().to_numpy(), (len(grid), 1))
        vertices[:, list(snapshot.axes)] = np.column_stack([grid, response])
        # Without the leading axes that the fit ignores, the line shows on every plane and frame.
        shapes.append(vertices[:, min(*snapshot.axes, ndim - 2) :])
    return shapes


def _same_shapes(first: list[Floats], second: list[Floats]) -> bool:
    return len(first) == len(second) and all(map(np.array_equal, first, second))
