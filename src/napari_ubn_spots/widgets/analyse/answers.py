"""The panels that show what was found: the table of cells, and the pairs with their plot."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QPushButton, QWidget

from ...analysis.cells import Measurements
from ...analysis.colocalisation import Colocalisation
from ...analysis.figures import draw_distances, save_figure
from ...compute.progress import Progress
from ...files.export import write_labels
from ...files.tables import write_table
from ..common import dialogs
from ..common.controls import button, row, stack
from ..common.frame_table import FrameTable
from ..common.plot import Plot
from ..common.running import Note

Writer = Callable[[Measurements, Path, Progress], None]
Export = Callable[[str, str, Writer], None]
"""Asks for a file, given the end of its name and the dialog's filters, and writes it."""
_LEADING = ("cell", "t", "c", "count", "count_lower", "count_upper", "touches_edge")


class _Panel(QWidget):
    picked = Signal(object)
    """The row that the user chose, as a table."""

    def __init__(self, export: Export) -> None:
        super().__init__()
        self._export, self.note, self.table = export, Note(), FrameTable()
        self.buttons: dict[str, QPushButton] = {}
        self.table.setMinimumHeight(110)
        if model := self.table.selectionModel():
            model.currentRowChanged.connect(self._on_row)
        self.setContentsMargins(2, 4, 2, 2)

    def _offer(self, text: str, tooltip: str, ending: str, filters: str, write: Writer) -> QPushButton:
        self.buttons[text] = button(text, tooltip, partial(self._export, ending, filters, write))
        return self.buttons[text]

    def _on_row(self, index: Any) -> None:
        if index.isValid():
            self.picked.emit(self.table.frame.iloc[[index.row()]])


class CellsPanel(_Panel):
    def __init__(self, export: Export) -> None:
        super().__init__(export)
        buttons = (
            self._offer(
                "Export cells…", "A row for each cell and channel.", "cells.csv", dialogs.TABLES, _write_cells
            ),
            self._offer(
                "Export spots…",
                "A row for each spot, with its cell.",
                "spots.csv",
                dialogs.TABLES,
                _write_spots,
            ),
            self._offer(
                "Export masks…", "The cells as a label TIFF.", "cells.tif", "TIFF (*.tif)", _write_masks
            ),
        )
        stack(self, self.note, self.table, row(*buttons))

    def show_cells(self, found: Measurements) -> None:
        cells = found.cells
        leading = [name for name in _LEADING if name in cells and (name != "c" or cells["c"].nunique() > 1)]
        self.table.show_frame(cells[leading + [name for name in cells if name not in _LEADING]])
        self.note.say(_in_words(cells))


class PairsPanel(_Panel):
    def __init__(self, viewer: Any, export: Export) -> None:
        super().__init__(export)
        self.plot = Plot(viewer, height=170)
        buttons = (
            self._offer(
                "Export pairs…", "A row for each possible pair.", "pairs.csv", dialogs.TABLES, _write_pairs
            ),
            self._offer("Save plot…", "The plot, on white.", "distances.svg", dialogs.PICTURES, _write_plot),
        )
        stack(self, self.note, self.plot, self.table, row(*buttons))

    def show_pairs(self, pairs: Colocalisation) -> None:
        steps = zip("zyx"[-len(pairs.shift) :], pairs.shift, strict=True)
        shift = f" Shift in pixels: {', '.join(f'{axis} {step:.2f}' for axis, step in steps)}."
        self.note.say(str(pairs) + (shift if pairs.shift.any() else ""))
        self.plot.show_drawing(lambda axes: draw_distances(axes, pairs))
        self.table.show_frame(pairs.table)


def _in_words(cells: pd.DataFrame) -> str:
    """Such as "12 cells, 2 of them cut by the edge. Mean count in the others: 5.3."."""
    if cells.empty:
        return "No cells."
    first, whole = cells[cells["c"] == cells["c"].iloc[0]], cells[~cells["touches_edge"]]
    cut, means = first["touches_edge"].sum(), whole.groupby("c")["count"].mean()
    text = f"{len(first):,} cells" + " in all frames" * ("t" in cells)
    text += f", {cut:,} of them cut by the edge." if cut else "."
    counts = ", ".join(f"{mean:.3g}" + f" in channel {c}" * (len(means) > 1) for c, mean in means.items())
    return f"{text} Mean count in {'the others' if cut else 'them'}: {counts}." if len(whole) else text


def _write_cells(found: Measurements, path: Path, _: Progress) -> None:
    write_table(found.cells, path)


def _write_spots(found: Measurements, path: Path, _: Progress) -> None:
    write_table(found.spots, path)


def _write_masks(found: Measurements, path: Path, progress: Progress) -> None:
    result = next(iter(found.results.values()))
    write_labels(found.labels, result.layout, result.unit, path, progress)


def _write_pairs(found: Measurements, path: Path, _: Progress) -> None:
    assert found.pairs is not None
    write_table(found.pairs.table, path)


def _write_plot(found: Measurements, path: Path, _: Progress) -> None:
    assert found.pairs is not None
    save_figure(found.pairs, path)
