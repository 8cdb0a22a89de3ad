"""A Points layer as a table of numbers: its world coordinates and its numeric features."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ...compute.arrays import Array
from ..common.placement import placement_of, to_world, unit_symbol


def coordinate_names(layer: Any) -> list[str]:
    """Such as "x (µm)". The unit keeps them apart from the x and y of a spot table."""
    usual = {-1: "x", -2: "y"}
    names = []
    for axis, label, unit in zip(range(-layer.ndim, 0), layer.axis_labels, layer.units, strict=True):
        is_unnamed = label.removeprefix("axis ").lstrip("-").isdigit() or layer.axis_labels.count(label) > 1
        name = usual.get(axis, f"axis {axis + layer.ndim}") if is_unnamed else label
        names.append(f"{name} ({unit_symbol(unit) or 'pixel'})")
    return names


def numeric_features(layer: Any) -> pd.DataFrame:
    numeric: pd.DataFrame = (
        layer.features.infer_objects().select_dtypes(["number", "bool"]).rename(columns=str)
    )
    return numeric.drop(columns=coordinate_names(layer), errors="ignore")


def layer_table(layer: Any) -> pd.DataFrame:
    world = np.reshape(to_world(placement_of(layer))(layer.data), layer.data.shape)
    return pd.DataFrame(world, columns=coordinate_names(layer)).join(numeric_features(layer))


def default_line(layer: Any, displayed: list[int]) -> tuple[str, str]:
    """The predictor and response for a line through the `displayed` axes, counted back from -1.

    The predictor is the axis along which the points spread most, so that a fibre is never steep.
    """
    names = [coordinate_names(layer)[axis] for axis in reversed(displayed)]
    coordinates = layer_table(layer)[names]
    spread = (coordinates - coordinates.median()).abs().median().fillna(0)
    predictor, response, *_ = spread.sort_values(ascending=False, kind="stable").index
    return predictor, response


@dataclass(frozen=True)
class Snapshot:
    """What a run read from a layer, by which its points are found again after the user's edits."""

    x: pd.DataFrame
    y: "pd.Series[float]"
    axes: tuple[int, ...]
    """The layer's axes among the predictors and the response, in that order."""
    features: list[str]
    keys: Array

    @classmethod
    def take(cls, layer: Any, predictors: list[str], response: str) -> Self:
        table, coordinates, names = layer_table(layer), coordinate_names(layer), [*predictors, response]
        axes = tuple(coordinates.index(name) for name in names if name in coordinates)
        features = [name for name in names if name not in coordinates]
        return cls(table[predictors], table[response], axes, features, _keys(layer, axes, features))

    @property
    def is_line_in_space(self) -> bool:
        return len(self.axes) == 2 and not self.features

    def rows_of(self, layer: Any) -> Array:
        """For each point that the layer has now, its row in the snapshot, or -1 if it is new or changed.

        Points with equal values may get the same row, as they have the same result.
        """
        keys, first_rows = np.unique(self.keys, return_index=True)
        found = pd.Index(keys).get_indexer(pd.Index(_keys(layer, self.axes, self.features)))
        return np.where(found < 0, -1, first_rows[found])


def _keys(layer: Any, axes: tuple[int, ...], features: list[str]) -> Array:
    # Data coordinates, because moving or scaling the whole layer changes no point's place in the fit.
    values = numeric_features(layer).reindex(columns=features).to_numpy(float, na_value=np.nan)
    rows = pd.DataFrame(np.column_stack([layer.data[:, list(axes)].astype(float), values]))
    return pd.util.hash_pandas_object(rows, index=False).to_numpy()
