"""Counting spots in the cells of a label image."""

from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..image.layout import FrameIndex, Layout
from .counts import count_interval
from .rows import rows_by_frame

_SLAB_PIXELS = 2**24


def _as_labels(values: Any) -> Array:
    labels = np.asarray(values)
    if labels.dtype.kind not in "biuf":
        raise ValueError(f"cells must be a label image of whole numbers, but its type is {labels.dtype}")
    if labels.dtype.kind == "f" and not (np.isfinite(labels) & (labels == np.rint(labels))).all():
        raise ValueError("cells must be a label image of whole numbers, but it has fractions or NaN")
    if labels.min() < 0:
        raise ValueError("cells must have 0 for the background and positive labels, but it has negative ones")
    return labels.astype(np.int64)


def _read_frame(cells: Any, pixels: Array) -> tuple[Array, "pd.Series[int]"]:
    """The label at each of `pixels` (z, y, x), and each cell's size. `cells` is read a slab at a time."""
    depth, height, width = cells.shape
    planes, rows = max(_SLAB_PIXELS // (height * width), 1), max(_SLAB_PIXELS // width, 1)
    found, sizes = np.zeros(len(pixels), np.int64), []
    for z in range(0, depth, planes):
        for y in range(0, height, rows):
            slab, local = _as_labels(cells[z : z + planes, y : y + rows]), pixels - (z, y, 0)
            inside = ((local >= 0) & (local < slab.shape)).all(1)
            found[inside] = slab[tuple(local[inside].T)]
            sizes.append(pd.Series(slab[slab > 0]).value_counts(sort=False))
    return found, pd.concat(sizes).groupby(level=0).sum()


def count_in_cells(
    table: pd.DataFrame, layout: Layout, cells: Any, level: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`table` with the `cell` under each spot's centre (0 for none), and a row for each cell of each frame.

    `cells` has the image's shape, or that of its spatial axes, or of one plane. A count's interval
    allows for listed spots that may be false.
    """
    labels = layout.fit_to_result(cells, "cells")
    positions = table.reindex(columns=["z", "y", "x"], fill_value=0).to_numpy(float)
    pixels = np.clip(np.rint(positions).astype(int), 0, np.array(layout.frame_shape) - 1)
    rows_of, none = rows_by_frame(table), np.empty(0, int)
    probability, intensity = (table[name].to_numpy(float) for name in ("probability", "net_intensity"))
    cell_of, parts = np.zeros(len(table), np.int64), []
    for index in layout.frames:
        rows = rows_of.get(index, none)
        cell_of[rows], sizes = _read_frame(layout.view(labels, index), pixels[rows])
        groups = pd.Series(rows).groupby(cell_of[rows]).indices
        members = [rows[np.asarray(groups.get(cell, none))] for cell in sizes.index]
        parts.append(_cell_rows(index, sizes, members, probability, intensity, level))
    per_cell = pd.concat(parts, ignore_index=True)
    absent = [axis for axis in ("t", "c") if axis not in layout.coordinates]
    return table.assign(cell=cell_of), per_cell.drop(columns=absent)


def _cell_rows(
    index: FrameIndex,
    sizes: "pd.Series[int]",
    members: list[Array],
    probability: Array,
    intensity: Array,
    level: float,
) -> pd.DataFrame:
    bounds = np.array([count_interval(probability[rows], level) for rows in members], int).reshape(-1, 2)
    counts = np.array([len(rows) for rows in members], int)
    totals = np.array([intensity[rows].sum() for rows in members], float)
    return pd.DataFrame(
        index._asdict()
        | {
            "cell": sizes.index.to_numpy(np.int64),
            "cell_size": sizes.to_numpy(np.int64),
            "count": counts,
            "count_lower": bounds[:, 0],
            "count_upper": bounds[:, 1],
            "net_intensity": totals,
            "mean_net_intensity": totals / np.where(counts > 0, counts, np.nan),
        }
    )
