"""Counting spots in the cells of a label image."""

from typing import Any

import numpy as np
import pandas as pd

from ..compute.arrays import Array, Mask, in_sds
from ..image.layout import FrameIndex, Layout
from ..scoring.count import count_intervals
from ..settings import Calibration
from .rows import rows_by_frame

_SLAB_PIXELS = 2**24
_CROWDED = 0.25  # the share of a cell under spots, beyond which their light starts to pass for background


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


def locate_cells(
    table: pd.DataFrame, layout: Layout, cells: Any
) -> tuple[Array, dict[FrameIndex, "pd.Series[int]"]]:
    """The cell under each row's centre (0 for none), and the sizes of each frame's cells.

    `cells` has the image's shape, or that of its spatial axes, or of one plane.
    """
    labels = layout.fit_to_result(cells, "cells")
    positions = table.reindex(columns=["z", "y", "x"], fill_value=0).to_numpy(float)
    pixels = np.clip(np.rint(positions).astype(int), 0, np.array(layout.frame_shape) - 1)
    rows_of, cell_of, sizes = rows_by_frame(table), np.zeros(len(table), np.int64), {}
    for index in layout.frames:
        rows = rows_of.get(index, np.empty(0, int))
        cell_of[rows], sizes[index] = _read_frame(layout.view(labels, index), pixels[rows])
    return cell_of, sizes


def count_in_cells(
    table: pd.DataFrame,
    kept: Mask,
    calibrations: dict[FrameIndex, Calibration],
    layout: Layout,
    cells: Any,
    level: float,
) -> tuple[Array, pd.DataFrame]:
    """Each row's cell, and a row for each cell of each frame. All rows enter the count's interval."""
    (cell_of, sizes), rows_of, parts = locate_cells(table, layout, cells), rows_by_frame(table), []
    for index, size in sizes.items():
        rows = rows_of.get(index, np.empty(0, int))
        rows = rows[cell_of[rows] > 0]
        group = np.searchsorted(size.index, cell_of[rows])
        place = index._asdict() | {
            "cell": size.index.to_numpy(np.int64),
            "cell_size": size.to_numpy(np.int64),
        }
        spots = table.iloc[rows], kept[rows], group, size.to_numpy(), calibrations[index], level
        parts.append(pd.DataFrame(place | _totals(*spots) | _molecules(*spots)))
    absent = [axis for axis in ("t", "c") if axis not in layout.coordinates]
    return cell_of, pd.concat(parts, ignore_index=True).drop(columns=absent)


def _totals(
    rows: pd.DataFrame, kept: Mask, group: Array, sizes: Array, calibration: Calibration, level: float
) -> dict[str, Array]:
    probability, cells = rows["probability"].to_numpy(float), len(sizes)
    lower, upper = count_intervals(probability, group, cells, calibration.count_error, level)
    counts = np.bincount(group[kept], minlength=cells)
    light = np.bincount(group[kept], rows["net_intensity"].to_numpy(float)[kept], cells).astype(float)
    return {
        "count": counts,
        "count_lower": lower,
        "count_upper": upper,
        "net_intensity": light,
        "mean_net_intensity": light / np.where(counts > 0, counts, np.nan),
    }


def _molecules(
    rows: pd.DataFrame, kept: Mask, group: Array, sizes: Array, calibration: Calibration, level: float
) -> dict[str, Array]:
    """For spots that have them: each cell's light in single spots, and whether it is too full to count."""
    if "molecules" not in rows:
        return {}

    def total(values: Array) -> Array:
        return np.bincount(group, np.nan_to_num(values), len(sizes)).astype(float)

    each, upper, chance = (
        rows[name].to_numpy(float) for name in ("molecules", "molecules_upper", "probability")
    )
    # Peaks as bright as a molecule fill a cell even where they overlap too much to pass for spots.
    found, bright = total(each * kept), kept | (rows["relative_brightness"].to_numpy() > 1)
    covered = total(rows["size"].to_numpy() * bright) / sizes
    crowded = covered > _CROWDED
    normal = in_sds(level)
    # Each spot's own error, the doubt whether it is one, and the error of the unit, which all of them share.
    own = total((each * np.log(upper / each)) ** 2 * kept + normal**2 * chance * (1 - chance) * each**2)
    reach = np.sqrt(own + (normal * calibration.count_error.unit_sd * found) ** 2)
    return {
        "molecules": found,
        "molecules_lower": np.maximum(found - reach, 0),
        "molecules_upper": np.where(crowded, np.inf, found + reach + covered * found),
        "crowded": crowded,
    }
