"""A fit in the dock: its plot, in which points can be selected, and its summary."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.path import Path
from matplotlib.widgets import LassoSelector
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from ...compute.arrays import Array
from ...files.tables import write_table
from ...outliers.plot import draw_fit, plotted_points
from ...outliers.result import OutlierFit
from ..common import dialogs
from ..common.controls import button, row, stack
from ..common.frame_table import FrameTable
from ..common.plot import Plot
from ..common.running import Note, RunBar

_CLICK_PIXELS = 8


class FitView(QWidget):
    picked = Signal(object)
    """The rows of the fit that the user has selected in the plot."""

    def __init__(self, viewer: Any, run_bar: RunBar) -> None:
        super().__init__()
        self._name = ""
        self._points: Array = np.empty((0, 2))
        self._selected: Array = np.empty(0, int)
        self.warnings, self.plot, self.table = Note(), Plot(viewer, 220), FrameTable()
        self.plot.setToolTip("Click a point, or draw around several, to select them in the viewer.")
        self.table.setSortingEnabled(False)
        self.copy_button = button("Copy table", "Copy the summary, for a spreadsheet.", self.table.copy)
        self.save_button = run_bar.button("Save table", "Save the summary as CSV.", self._save_table)
        self.save_plot_button = run_bar.button(
            "Save plot", "Save the plot as PNG, SVG or PDF.", self._save_plot
        )
        buttons = row(self.copy_button, self.save_button, self.save_plot_button)
        stack(self, self.warnings, self.plot, self.table, buttons).setStretch(1, 1)
        self.hide()

    def show_fit(self, fit: OutlierFit, name: str) -> None:
        self._name, self._points, self._selected = name, plotted_points(fit), np.empty(0, int)
        self.warnings.say("\n".join(fit.warnings), problem=True)
        self.plot.show_drawing(lambda axes: self._draw(axes, fit))
        self.table.show_frame(fit.summary.reset_index())
        self.table.resizeColumnsToContents()
        self.table.setFixedHeight(self.table.rowHeight(0) * min(len(fit.summary), 6) + 46)
        self.show()

    def mark(self, rows: Array) -> None:
        """Ring the points of these rows."""
        if not np.array_equal(rows, self._selected):
            self._selected = rows
            self._rings.set_offsets(self._points[rows])
            self.plot.canvas.draw_idle()  # type: ignore[no-untyped-call]

    def _save_table(self) -> None:
        if path := dialogs.path_to_save(self, f"{self._name} regression.csv", dialogs.TABLES):
            write_table(self.table.frame, path)

    def _save_plot(self) -> None:
        self.plot.ask_and_save(f"{self._name} regression")

    def _draw(self, axes: Axes, fit: OutlierFit) -> None:
        draw_fit(axes, fit)
        x, y = self._points[self._selected].T
        self._rings = axes.scatter(x, y, s=50, facecolors="none", edgecolors=self.plot.ink, lw=0.8)
        self._lasso = LassoSelector(axes, self._on_lasso, props={"color": self.plot.ink, "lw": 1})

    def _on_lasso(self, vertices: Sequence[tuple[float, float]]) -> None:
        to_screen = self.plot.axes.transData.transform
        outline, points = to_screen(vertices), to_screen(self._points)
        if np.ptp(outline, axis=0).max() > _CLICK_PIXELS:
            self.picked.emit(np.flatnonzero(Path(outline).contains_points(points)))
        else:
            distances = np.linalg.norm(points - outline[0], axis=1)
            self.picked.emit(np.flatnonzero(distances <= min(np.nanmin(distances), _CLICK_PIXELS)))
