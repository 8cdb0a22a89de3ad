"""Columns that join a result's table after the fit: the user's own, and later measurements."""

from typing import Any

import numpy as np
import pandas as pd

from ..result import SpotResult
from ..result.cells import locate_cells
from ..result.intensity import measure_other
from ..scoring.lesson import DEFAULT

_FIXED = {"label", *"tczyx", "probability", DEFAULT, "size", "decision", "manual", "index"}
"""The columns that are never taken over. The last is napari's, which matches rows to labels by it."""


def changed_columns(features: pd.DataFrame, shown: pd.DataFrame) -> pd.DataFrame:
    """The columns of `features` that `shown` lacks or in which it differs, indexed by label."""
    if "label" not in features:
        return pd.DataFrame()
    if not features["label"].equals(shown["label"]):  # points were added or deleted
        features = features[features["label"].isin(shown["label"])].drop_duplicates("label")
        shown = shown.iloc[pd.Index(shown["label"]).get_indexer(pd.Index(features["label"]))]
    names = [
        name
        for name in features.columns
        if name not in _FIXED and (name not in shown or not _same(features[name], shown[name]))
    ]
    return features[names].set_axis(pd.Index(features["label"])) if names else pd.DataFrame()


def _same(first: "pd.Series[Any]", second: "pd.Series[Any]") -> bool:
    if first.array.equals(second.array):
        return True
    left, right = (np.where(one.isna(), np.array(None), one.astype(object)) for one in (first, second))
    return np.array_equal(left, right)


def merged_column(table: pd.DataFrame, values: "pd.Series[Any]") -> Any:
    """`values`, by label, for each row of `table`. Other rows keep what they had. Files can hold its type."""
    labels, merged = pd.Index(table["label"]), values.astype(object)
    if values.name in table:
        old = table[values.name].set_axis(labels).astype(object)
        merged = pd.concat([old.drop(values.index), merged])
    merged = merged.reindex(labels)
    kind = pd.api.types.infer_dtype(merged)
    if isinstance(values.dtype, pd.CategoricalDtype):  # napari offers its values in a list
        text = merged.astype("str").fillna("")
        return pd.Categorical(text, sorted({*text, "", *map(str, values.dtype.categories)}))
    if kind == "boolean":
        return merged.astype("boolean").array
    if kind in ("integer", "floating", "mixed-integer-float", "empty"):
        return pd.to_numeric(merged).to_numpy()
    return merged.astype("str").fillna("").array


def locate_in_cells(result: SpotResult, cells: Any) -> pd.DataFrame:
    """`label` and `cell` of every candidate, so that a new threshold need not read the cells again."""
    table = result.candidate_table
    return table[["label"]].assign(cell=locate_cells(table, result.layout, cells)[0])


def measure_in(result: SpotResult, image: Any, name: str) -> pd.DataFrame:
    """`label` and the intensities in another image of every candidate, kept or not."""
    table = result.candidate_table
    old = [column for column in table.columns if column.startswith(f"{name}_")]
    rows = table.drop(columns=old)
    measured = measure_other(
        rows, result.candidates, result.candidates, result.layout, image, name, result.mask
    )
    return measured[["label", *measured.columns.difference(rows.columns, sort=False)]]
