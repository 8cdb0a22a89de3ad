"""Joining the results of single frames into the result of an image."""

import threading
from typing import Any

import numpy as np
import pandas as pd

from ..compute.arrays import Array, Columns, Labels
from ..compute.labels import look_up
from ..image.layout import FrameIndex, Layout
from ..settings import Calibration, Settings
from .packing import PACKED
from .parts import IMAGES, Fit, FrameResult, ReviewState, unreviewed
from .rows import as_data_frame, join_rows, physical_columns, row_count
from .spot_result import SpotResult


def number_spots(tables: dict[FrameIndex, Columns], layout: Layout) -> tuple[pd.DataFrame, Labels]:
    """The frames' tables as one, and the label given to each of their rows.

    Labels run from the most probable spot to the least, so those above any threshold are 1 to n.
    """
    parts = list(tables.values())
    columns = join_rows(parts)
    columns.pop(PACKED, None)
    columns["t"], columns["c"] = np.repeat(list(tables), [row_count(part) for part in parts], axis=0).T
    columns["probability"] = columns["probability"].astype(float).round(4)
    order = np.argsort(-columns["probability"], kind="stable")
    labels = np.empty(len(order), np.int32)
    labels[order] = np.arange(1, len(order) + 1)
    physical = physical_columns(columns, layout)
    absent = {"t", "c", "z"} - set(layout.coordinates)
    ordered = {"label": labels} | {axis: columns[axis] for axis in layout.coordinates} | columns | physical
    shown = {name: values[order] for name, values in ordered.items() if name.split("_")[0] not in absent}
    return as_data_frame(shown | unreviewed(len(order))), labels


def readings_by_label(tables: dict[FrameIndex, Columns], labels: Labels) -> dict[int, bytes]:
    """The other readings that `number_spots` left out of its table, given the `labels` that it gave."""
    packed = (one for table in tables.values() for one in table.get(PACKED, ()))
    return {label: one for label, one in zip(labels.tolist(), packed, strict=False) if one}


class Assembly:
    """Collects frames as they finish, in any order and from any thread. Frames never added stay empty."""

    def __init__(
        self, layout: Layout, calibrations: dict[FrameIndex, Calibration], settings: Settings
    ) -> None:
        self._layout, self._calibrations, self._settings = layout, calibrations, settings
        self._arrays: dict[str, Array] = {}
        self._tables: dict[FrameIndex, Columns] = {}
        self._lock = threading.Lock()

    def add(self, index: FrameIndex, found: FrameResult) -> int:
        """Take over one frame's arrays, and return the number of frames so far."""
        layout = self._layout
        in_order = "".join(axis for axis in layout.result_axes if axis in "ZYX") in ("ZYX", "YX")
        with self._lock:
            for name, values in {**found.images, "candidates": found.candidates}.items():
                if in_order and len(layout.frames) == 1:  # no copy, which would double the memory
                    self._arrays[name] = values.reshape(layout.result_shape)
                    continue
                if name not in self._arrays:
                    empty = 0 if name in ("candidates", "probability") else np.nan
                    self._arrays[name] = np.full(layout.result_shape, empty, values.dtype)
                layout.view(self._arrays[name], index)[...] = values
            self._tables[index] = found.columns
            return len(self._tables)

    def result(self) -> SpotResult:
        tables = dict(sorted(self._tables.items()))
        table, labels = number_spots(tables, self._layout)
        candidates, start = self._arrays["candidates"], 0
        for index, rows in tables.items():
            lookup = np.concatenate([np.zeros(1, np.int32), labels[start : start + row_count(rows)]])
            frame = self._layout.view(candidates, index)
            frame[...] = look_up(lookup, frame, out=frame if frame.flags.c_contiguous else None)
            start += row_count(rows)
        images: dict[str, Any] = {name: self._arrays[name] for name in IMAGES}
        fit = Fit(**images, calibrations=self._calibrations, layout=self._layout)
        review = ReviewState(candidates, table, other_readings=readings_by_label(tables, labels))
        return SpotResult(self._settings, fit, review)
