"""More about a result's spots: their cells, their intensity in other images, and their robustness."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from napari.layers import Image, Labels, Layer
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from ...result import SpotResult
from ...review.columns import locate_in_cells, measure_in
from ...review.robustness import VARIED, Robustness, check_robustness
from ...review.session import Review
from ..common.controls import Rows, choice, row, stack
from ..common.overlays import mask_from, pixels_on
from ..common.plot import Plot
from ..common.running import RunBar
from .controller import ReviewController
from .layer_sync import ResultLayers
from .layers import CENTRES, POINTS, centres_layer, users_layers


class MeasurePanel(QWidget):
    table_filled = Signal(str)
    """Which table has new columns."""

    def __init__(self, controller: ReviewController, run_bar: RunBar) -> None:
        super().__init__()
        self._controller, self._viewer, self._run_bar = controller, controller.viewer, run_bar
        self.cells = choice(
            self._cell_layers, label="Cells", tooltip="A Labels layer of cells, or the spots of another run."
        )
        self.other = choice(self._others, label="Other", tooltip="Another channel or Image layer.")
        self.count_button = run_bar.button(
            "Count in cells", "Give each spot its cell, and each cell its count.", self._count
        )
        self.measure_button = run_bar.button(
            "Measure in it", "Add each spot's intensity there to the table.", self._measure
        )
        self.robustness_button = run_bar.button(
            "Check robustness",
            "Vary u, the noise, the scale and the odds, and give each spot the share of fits that keep it.",
            self._check,
        )
        self.centres_button = run_bar.button(
            "Add centres",
            "Add a Points layer of the spots' centres with their table, as the regression takes it.",
            self._add_centres,
        )
        self.plot = Plot(self._viewer, height=100)
        parts = row(Rows(self.cells), self.count_button), row(Rows(self.other), self.measure_button)
        stack(self, *parts, row(self.robustness_button, self.centres_button), self.plot).addStretch()
        controller.switched.connect(self.reset_choices)
        controller.switched.connect(self.plot.hide)

    def reset_choices(self) -> None:
        for control, action in ((self.cells, self.count_button), (self.other, self.measure_button)):
            control.reset_choices()
            action.setEnabled(bool(control.choices))
        shown = self._controller.current
        self.centres_button.setEnabled(shown is not None and not shown.layers.keys() & {POINTS, CENTRES})

    def _cell_layers(self) -> list[tuple[str, Any]]:
        showing, current = self._controller.results.showing, self._controller.current
        offered = users_layers(self._viewer, Labels)
        return [pair for pair in offered if current is None or showing(pair[1]) is not current]

    def _others(self) -> list[tuple[str, Any]]:
        shown = self._controller.current
        if shown is None:
            return []
        result = shown.result
        count = 3 if "S" in result.layout.axes else result.layout.length("C")
        channels = [(f"channel {c}", c) for c in range(count) if count > 1 and result.image is not None]
        return channels + [
            pair for pair in users_layers(self._viewer, Image) if pair[1] is not shown.link.image_layer
        ]

    def _count(self) -> None:
        shown, result = self._begin()
        cells = mask_from(shown.link.grid, self.cells.value)

        def done(found: pd.DataFrame) -> None:
            with self._changing(shown) as review:
                review.set_cells(cells, found)
            self.table_filled.emit("spots" if result.is_lazy else "cells")

        self._run_bar.start(lambda _: locate_in_cells(result, cells), done)

    def _measure(self) -> None:
        (shown, result), other = self._begin(), self.other.value
        if isinstance(other, int):
            axis = result.layout.axes.index("S" if "S" in result.layout.axes else "C")
            name, image = f"c{other}", result.image[(slice(None),) * axis + (slice(other, other + 1),)]
            if "C" in result.layout.result_axes:
                image = np.broadcast_to(image, result.layout.shape)
        else:
            name, image = other.name, pixels_on(shown.link.grid, other)
        if result.is_lazy:
            raise ValueError(
                "This result is too large for memory, so it cannot be measured in another image."
            )

        def done(columns: pd.DataFrame) -> None:
            with self._changing(shown) as review:
                review.add_columns(columns)
                review.keep_measuring(name, image)
            self._run_bar.say(f"Added {', '.join(columns.columns[1:])} to the table.")

        self._run_bar.start(lambda _: measure_in(result, image, name), done)

    def _check(self) -> None:
        shown, result = self._begin()

        def done(found: Robustness) -> None:
            with self._changing(shown) as review:
                review.add_columns(found.spots)
            shares = shown.result.table["robustness"]
            self._run_bar.say(f"{(shares == 1).sum()} of {len(shares)} spots are kept by every fit.")
            self.plot.show_drawing(lambda axes: _draw_counts(axes, found.counts))
            self.plot.setVisible(shown is self._controller.current)

        self._run_bar.start(lambda progress: check_robustness(result, progress=progress), done)

    def _add_centres(self) -> None:
        link = self._begin()[0].link
        link.owners.pop(CENTRES, None)
        self._viewer.add_layer(Layer.create(*centres_layer(link)))

    def _begin(self) -> tuple[ResultLayers, SpotResult]:
        self._run_bar.require_idle()
        shown = self._controller.shown
        shown.pull()
        return shown, shown.result

    def _changing(self, shown: ResultLayers) -> AbstractContextManager[Review]:
        if not self._controller.results.holds(shown):
            raise ValueError("The result was closed in the meantime.")
        return shown.changing()


def _draw_counts(axes: Axes, counts: pd.DataFrame) -> None:
    for column, varied in VARIED.items():
        axes.plot(np.log(counts["factor"]), counts[column], "o-", markersize=3, linewidth=1, label=varied)
    axes.set_xticks(np.log(counts["factor"].iloc[[0, -1]]), ["less", "more"])
    axes.set(ylabel="spots", ylim=(0, 1.15 * counts[list(VARIED)].to_numpy().max() + 1))
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.legend(loc="lower center", ncols=4, columnspacing=1, handlelength=1)
