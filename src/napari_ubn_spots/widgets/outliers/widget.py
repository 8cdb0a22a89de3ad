"""The Outlier regression dock."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Points
from qtpy.QtCore import QSize
from qtpy.QtWidgets import QScrollArea

from ...compute.arrays import Array
from ...outliers.fit import regress
from ...outliers.result import OutlierFit
from ...outliers.sample import article_table
from ...outliers.settings import OutlierSettings
from ...result import REJECTED
from ..common.controls import Rows, delayed, folded
from ..common.dock import DockWidget, fill_page
from ..common.form import SettingsForm
from ..common.running import Note, RunBar
from ..common.worker import Worker
from ..detect.results import ViewerResults
from . import marks
from .choice import ColumnChoice
from .columns import Snapshot, layer_table
from .view import FitView

_IN_VIEW = ("log", "engine")
_LAYER_EVENTS = ("data", "features", "name", "units", "axis_labels")


class OutlierWidget(DockWidget["OutlierDock"]):
    """Fits a line through the active Points layer, and colours each point by its outlier probability."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, OutlierDock)


@dataclass
class _Run:
    """A finished fit, and where the points of its layer are in it."""

    snapshot: Snapshot
    fit: OutlierFit
    rows: Array


class OutlierDock(QScrollArea):
    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._viewer = viewer
        self.layer: Any = None
        self._runs: dict[Any, _Run] = {}
        self._shown: _Run | None = None
        self.layer_name, self.choice, self.verdict = Note(), ColumnChoice(), Note()
        self.form, self.run_bar = SettingsForm(OutlierSettings, self), RunBar(self._run)
        self.view = FitView(viewer, self.run_bar)
        self.reject_button = self.run_bar.button(
            "Reject outliers",
            "Reject the spots that are more likely outliers than not, in their result.",
            self._reject_outliers,
        )
        self._results = ViewerResults.of(viewer)
        # napari announces an edit before its data and features agree again.
        self._edited = delayed(self, self._refresh)
        self._lay_out()
        self.choice.changed.connect(self._check_choice)
        self.view.picked.connect(self._select_in_viewer)
        viewer.layers.selection.events.active.connect(self._follow_selection)
        viewer.layers.events.removed.connect(self._forget)
        viewer.dims.events.order.connect(self._on_edit)
        viewer.dims.events.ndisplay.connect(self._on_edit)
        self._follow_selection()
        # A small fit now loads the kernels, so that the first Run is as quick as the next.
        self.warming, sample = Worker(self), article_table()
        self.warming.start(partial(regress, sample["x"], sample["y"], OutlierSettings()), lambda _: None)

    def sizeHint(self) -> QSize:
        return QSize(400, 700)

    @property
    def fit(self) -> OutlierFit | None:
        """The active layer's last fit."""
        return self._runs[self.layer].fit if self.layer in self._runs else None

    def _lay_out(self) -> None:
        self.choice.rows.insertRow(0, "Points", self.layer_name)
        for name in _IN_VIEW:
            self.choice.rows.addRow(self.form[name].label, self.form[name].native)
        more = folded(
            "More settings", Rows(*(self.form[name] for name in self.form.controls if name not in _IN_VIEW))
        )
        fill_page(
            self, self.choice, more, self.run_bar, self.verdict, self.reject_button, rest=self.view, width=380
        )

    def _follow_selection(self, _event: object = None) -> None:
        if self.layer is not None:
            self.layer.events.disconnect(self)
            self.layer.selected_data.events.items_changed.disconnect(self._mark_selection)
        active = self._viewer.layers.selection.active
        self.layer = active if isinstance(active, Points) else None
        if self.layer is not None:
            for name in _LAYER_EVENTS:
                getattr(self.layer.events, name).connect(self._on_edit)
            self.layer.selected_data.events.items_changed.connect(self._mark_selection)
        self._refresh()

    def _forget(self, event: Any) -> None:
        self._runs.pop(event.value, None)

    def _on_edit(self, _event: object) -> None:
        self._edited.start(30)

    def _refresh(self) -> None:
        self.layer_name.say("none selected" if self.layer is None else self.layer.name)
        self._offer_columns()
        run = self._runs.get(self.layer)
        if run is not None:
            if run is not self._shown:
                self.view.show_fit(run.fit, self.layer.name)
            run.rows = run.snapshot.rows_of(self.layer)
            # A new point would inherit a selected point's probability, and a moved one would keep its own.
            if marks.own_feature(self.layer):
                marks.write_probabilities(self.layer, run.snapshot, run.fit)
            self._mark_selection()
        self._shown = run
        self.view.setVisible(run is not None)
        self.reject_button.setVisible(run is not None and self._results.showing(self.layer) is not None)
        self.verdict.say("" if run is None else _describe(run))

    def _offer_columns(self) -> None:
        dims, ndim = self._viewer.dims, getattr(self.layer, "ndim", 0)
        own_axes = [axis - dims.ndim for axis in dims.order if axis >= dims.ndim - ndim]
        self.choice.offer(self.layer, own_axes[-dims.ndisplay :])
        self._check_choice()

    def _check_choice(self) -> None:
        if self.layer is None:
            self.run_bar.block("Select a Points layer.")
        else:
            self.run_bar.block("" if self.choice.predictors else "Tick at least one predictor.")

    def _run(self) -> None:
        self._offer_columns()
        layer, settings = self.layer, self.form.settings()
        snapshot = Snapshot.take(layer, self.choice.predictors, self.choice.response)
        work = partial(regress, snapshot.x, snapshot.y, settings)
        self.run_bar.start(work, partial(self._show_result, layer, snapshot))

    def _show_result(self, layer: Any, snapshot: Snapshot, fit: OutlierFit) -> None:
        if layer not in self._viewer.layers:
            self.run_bar.say("The points were removed, so their fit was dropped.")
            return
        self._runs[layer] = _Run(snapshot, fit, snapshot.rows_of(layer))
        if len(layer.data):
            marks.colour_by(layer, marks.write_probabilities(layer, snapshot, fit))
            marks.draw_line(self._viewer, layer, snapshot, fit, layer_table(layer).iloc[:, : layer.ndim])
        self._refresh()

    def _reject_outliers(self) -> None:
        run, shown = self._runs[self.layer], self._results.showing(self.layer)
        if shown is None:
            raise ValueError("These points are no longer those of a result.")
        with shown.changing() as review:
            rows = run.snapshot.rows_of(self.layer)
            outlying = (rows >= 0) & (run.fit.outlier_probability[rows] > 0.5)
            if labels := self.layer.features["label"][outlying].tolist():
                review.decide(labels, REJECTED)
        self.run_bar.say(f"Rejected {len(labels)}. Undo in Detect spots takes that back.")

    def _select_in_viewer(self, rows: Array) -> None:
        self._refresh()
        if self._shown is not None:
            self.layer.selected_data = set(np.flatnonzero(np.isin(self._shown.rows, rows)).tolist())

    def _mark_selection(self) -> None:
        if (run := self._runs.get(self.layer)) is not None:
            rows = run.rows[[point for point in self.layer.selected_data if point < len(run.rows)]]
            self.view.mark(rows[rows >= 0])


def _describe(run: _Run) -> str:
    if len(run.rows) == len(run.snapshot.keys) and (run.rows >= 0).all():
        return run.fit.verdict
    return f"{run.fit.verdict} The points have changed since. Run again to judge the grey ones."
