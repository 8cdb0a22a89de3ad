"""The user's columns, checked and turned into numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..compute.arrays import Floats, Mask
from .settings import OutlierSettings

MOST_PREDICTORS = 30


@dataclass(frozen=True)
class Data:
    """Every row that was given, with NaN where a value is missing."""

    x: Floats
    """Shape (rows, predictors)."""
    y: Floats
    x_names: tuple[str, ...]
    y_name: str
    used: Mask
    """The rows in which every value is finite, and above 0 on a logarithmic axis."""


def check_data(x: Any, y: Any, settings: OutlierSettings) -> Data:
    """`x` and `y` as enough numbers for a line, or a `ValueError` that says why not."""
    predictors, x_names = as_numbers(x, "x")
    responses, y_names = as_numbers(y, "y")
    if len(predictors) != len(responses):
        raise ValueError(
            f"x and y have unequal lengths: {len(predictors)} and {len(responses)}. "
            "Give one row for each point, and one column of x for each predictor."
        )
    if len(y_names) != 1:
        raise ValueError(f"y must be one column of responses, not {len(y_names)}")
    if not 1 <= len(x_names) <= MOST_PREDICTORS:
        raise ValueError(f"x must have 1 to {MOST_PREDICTORS} predictors, not {len(x_names)}")
    if len(set(x_names)) < len(x_names):
        raise ValueError(f"Each predictor must be given once, under its own name: {', '.join(x_names)}")
    on_axes = np.hstack([to_axis(predictors, settings.log_x), to_axis(responses, settings.log_y)])
    used = np.isfinite(on_axes).all(axis=1)
    data = Data(predictors, responses[:, 0], x_names, y_names[0], used)
    _require_enough_points(data, "complete" if settings.log == "none" else "complete and positive")
    if settings.outlier_range is not None:
        _require_within(data, *settings.outlier_range)
    return data


def to_axis(values: Any, log: bool) -> Floats:
    """`values` as the line sees them. On a logarithmic axis, those that are not above 0 become NaN."""
    values = np.asarray(values, float)
    return np.log10(np.where(values > 0, values, np.nan)) if log else values


def from_axis(values: Floats, log: bool) -> Floats:
    return 10**values if log else values


def as_numbers(values: Any, name: str) -> tuple[Floats, tuple[str, ...]]:
    """A vector, matrix, Series, DataFrame or dict of columns as a new matrix, and its columns' names."""
    if not isinstance(values, dict | pd.DataFrame | pd.Series):
        values = np.asanyarray(values)
        if values.ndim not in (1, 2):
            raise ValueError(f"{name} must have one row for each point, not the shape {values.shape}")
        values = values.astype(values.dtype.newbyteorder("="))  # pandas knows no other byte order
    table = pd.DataFrame(values)
    names = tuple(
        label if isinstance(label, str) else name if table.shape[1] == 1 else f"{name}{position + 1}"
        for position, label in enumerate(table.columns)
    )
    numbers = np.empty(table.shape)
    for position, label in enumerate(names):
        numbers[:, position] = _column_as_numbers(table.iloc[:, position], label)
    return numbers, names


def describe_rows(rows: Mask) -> str:
    """Such as "rows 3, 7 (counted from 1)"."""
    numbers = np.flatnonzero(rows) + 1
    more = f" and {len(numbers) - 10} more" if len(numbers) > 10 else ""
    return f"row{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:10]))}{more} (counted from 1)"


def _column_as_numbers(column: "pd.Series[Any]", name: str) -> Floats:
    if column.dtype.kind in "cmM":
        raise ValueError(f"{name!r} holds {column.dtype} values. Convert them to real numbers.")
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    for row in np.flatnonzero(np.isnan(numbers) & column.notna().to_numpy()):
        if (text := str(column.iloc[row]).strip()).lower() not in ("", "nan"):
            raise ValueError(f"{name!r} holds text, not numbers: {text!r} in row {row + 1}")
    return numbers


def _require_enough_points(data: Data, usable: str) -> None:
    # With one point fewer, any of them could be the outlier from a perfect line through the others.
    needed, count = len(data.x_names) + 3, int(data.used.sum())
    if count < needed:
        incomplete = f" {usable} ones of {len(data.used)}" if count < len(data.used) else ""
        raise ValueError(f"Too few points: this fit needs at least {needed}, and has {count}{incomplete}")


def _require_within(data: Data, low: float, high: float) -> None:
    outside = data.used & ((data.y < low) | (data.y > high))
    if outside.any():
        raise ValueError(
            f"The response {data.y_name!r} is outside outlier_range=({low:g}, {high:g}) in "
            f"{describe_rows(outside)}, such as {data.y[outside][0]:g}. Widen the range, or leave it out."
        )
