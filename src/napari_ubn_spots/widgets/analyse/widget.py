"""The Analyse spots dock: spots per cell, colocalisation, and the same for a folder."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtCore import QSize
from qtpy.QtWidgets import QScrollArea

from ...analysis.cells import Measurements, tabulate
from ...analysis.recipe import NUCLEI, Recipe
from ...compute.progress import Progress
from ...samples import LayerData
from ...settings import LIMITS, fit_settings
from ..common import dialogs
from ..common.controls import delayed
from ..common.dock import DockWidget, Tabs, fill_page
from ..common.overlays import mask_from
from ..common.running import RunBar
from ..common.settings_files import SettingsFiles
from ..common.worker import Worker
from ..detect import jobs
from ..detect.layer_sync import ResultLayers
from ..detect.layers import Link
from ..detect.results import ViewerResults
from ..detect.source import Source
from ..detect.view import ViewWatcher
from .answers import CellsPanel, PairsPanel, Writer
from .choices import Choices
from .folder import FolderPanel
from .marks import Marks

_SETTLE_MS = 120


class AnalyseWidget(DockWidget["AnalyseDock"]):
    """Counts spots in cells and pairs two channels. The answers follow every correction of the spots."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, AnalyseDock)


class AnalyseDock(QScrollArea):
    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._viewer, self._results = viewer, ViewerResults.of(viewer)
        self.found: Measurements | None = None
        self._cells_layer: Any = None
        self._has_run = self._after_run = False
        self.choices, self.run_bar, self.marks = (
            Choices(viewer, self._results),
            RunBar(self._run),
            Marks(viewer),
        )
        self.cells, self.pairs = CellsPanel(self._export), PairsPanel(viewer, self._export)
        self.folder = FolderPanel(viewer, self.choices)
        self.settings_files = SettingsFiles(
            Recipe, "analysis settings", self.choices.recipe, self.choices.load, self.run_bar
        )
        self.tabs, self.updating, self.warming = Tabs(), Worker(self), Worker(self)
        self._due = delayed(self, self._update)
        self._lay_out()
        self._wire()
        self.choices.reset_choices()
        if (active := viewer.layers.selection.active) in self.choices.image.choices:
            self.choices.image.value = active
        jobs.load_units()
        self.warming.start(jobs.warm_up, lambda _: None)

    def sizeHint(self) -> QSize:
        return QSize(380, 700)

    @property
    def busy(self) -> bool:
        return self.run_bar.busy or self.updating.busy or self._due.isActive()

    def _lay_out(self) -> None:
        self.choices.more_fold.addWidget(self.settings_files)
        for title, panel in {"Cells": self.cells, "Pairs": self.pairs}.items():
            self.tabs.setTabVisible(self.tabs.addTab(panel, title), False)
        self.tabs.setCurrentIndex(self.tabs.addTab(self.folder, "Folder"))
        fill_page(self, self.choices, self.run_bar, rest=self.tabs, width=340)

    def _wire(self) -> None:
        events = self._viewer.layers.events
        for event in (events.inserted, events.removed, events.moved, events.renamed):
            event.connect(self._on_layers_changed)
        self._results.listed.connect(self._on_layers_changed)
        self._results.changed.connect(self._on_layers_changed)
        self.choices.changed.connect(self._on_chosen)
        self.updating.failed.connect(self._on_failed)
        self.cells.picked.connect(self.marks.go_to)
        self.pairs.picked.connect(self.marks.go_to)
        ViewWatcher(self._viewer, self).settled.connect(self.marks.write_counts)

    def _on_layers_changed(self, _event: object = None) -> None:
        self.choices.reset_choices()

    def _on_chosen(self, _event: object = None) -> None:
        try:
            self.choices.recipe()
        except ValueError as error:
            self.run_bar.block(str(error))
        else:
            self.run_bar.block("")
        if (layer := self.choices.cells.value) is not self._cells_layer:
            if self._cells_layer is not None:
                self._cells_layer.events.disconnect(self)
            self._cells_layer = layer
            for name in ("data", "paint"):
                if layer is not None and name in layer.events:
                    layer.events[name].connect(self._on_chosen)
        self._due.start(_SETTLE_MS)

    def _run(self) -> None:
        self.choices.settle()
        recipe, sources = self.choices.recipe(), []
        for name, channel in self.choices.used().items():
            source = channel.under(recipe.settings_of(name))
            if (shown := channel.shown_in(self._results)) is None or not _still_holds(shown, source):
                sources.append((source, shown and shown.result.mask, source.placement))
            elif self.choices.loaded is not None:
                with shown.changing() as review:
                    review.select(**{limit: getattr(source.settings, limit) for limit in LIMITS})

        def work(progress: Progress) -> list[tuple[Link, dict[str, LayerData]]]:
            count = len(sources)
            return [
                jobs.fit(*one, progress.part(k / count, (k + 1) / count)) for k, one in enumerate(sources)
            ]

        self.run_bar.start(work, self._show_fits)

    def _show_fits(self, fits: list[tuple[Link, dict[str, LayerData]]]) -> Iterator[None]:
        for link, layers in fits:
            if link.image_layer in self._viewer.layers:
                yield from self._results.show(link, layers)
        self.choices.loaded, self._has_run, self._after_run = None, True, True
        self._due.start(0)

    def _fitted(self) -> dict[str, ResultLayers]:
        """The result of each channel that is used. It is empty unless all have one of the chosen kind."""
        recipe, fitted = self.choices.recipe(), {}
        for name, channel in self.choices.used().items():
            shown = channel.shown_in(self._results)
            if shown is None or shown.result.settings.kind != recipe.settings_of(name).kind:
                return {}
            shown.pull()
            fitted[name] = shown
        return fitted

    def _measuring(self, fitted: dict[str, ResultLayers]) -> Callable[[Progress], Measurements]:
        """The job that tabulates the results as they are now."""
        layer, sources = self.choices.cells.value, {c: one.source for c, one in self.choices.channels.items()}
        cells = None if layer is None else mask_from(_first_spots(fitted).link.grid, layer)
        first = next(iter(sources.values()))
        image = {c: one.data for c, one in sources.items()} if first.settings.channel is None else first.data
        results = {name: shown.result for name, shown in fitted.items()}
        return partial(tabulate, self.choices.recipe(), results, image, cells)

    def _update(self) -> None:
        holder = self.parentWidget()
        if not self._has_run or holder is None or holder.parentWidget() is None:  # or the dock was closed
            return
        if self.run_bar.busy:
            self._due.start(_SETTLE_MS)
            return
        try:
            if fitted := self._fitted():
                self.updating.start(self._measuring(fitted), partial(self._show, fitted))
            else:
                self._show_nothing()
        except ValueError as error:
            self._on_failed(str(error))

    def _on_failed(self, problem: str) -> None:
        if self.choices.channels:
            self.run_bar.complain(problem)
        self._show_nothing()

    def _show_nothing(self) -> None:
        self.updating.cancel()
        self.found, self._after_run = None, False
        self.marks.clear()
        for panel in (self.cells, self.pairs):
            self.tabs.setTabVisible(self.tabs.indexOf(panel), False)

    def _show(self, fitted: dict[str, ResultLayers], found: Measurements) -> None:
        first, before, selected = _first_spots(fitted), self.found, self._viewer.layers.selection.active
        self.found, grid = found, first.link.grid
        # On a layer with a channel slider, the nuclei's own outlines are not in view beside the spots.
        outline = self.choices.cells.value is None and ("nuclear_count" in found.cells or "C" in grid.axes)
        self.marks.show(found, grid, self._name, outline, restore=self._after_run)
        self.tabs.setTabVisible(self.tabs.indexOf(self.cells), found.labels is not None)
        self.tabs.setTabVisible(self.tabs.indexOf(self.pairs), found.pairs is not None)
        if found.labels is not None:
            self.cells.show_cells(found)
        if found.pairs is not None:
            self.pairs.show_pairs(found.pairs)
        if self._after_run:
            self.tabs.setCurrentWidget(self.cells if found.pairs is None else self.pairs)
            self.marks.show_channel()
            selected = first.main_layer
        if selected in self._viewer.layers:
            self._viewer.layers.selection.active = selected
        if not self.run_bar.busy and (before is None or self._after_run or before.notes != found.notes):
            self.run_bar.say(
                " ".join(note for note in found.notes if not found.pairs or note not in found.pairs.notes)
            )
        self._after_run = False

    @property
    def _name(self) -> str:
        source = next(iter(self.choices.channels.values())).source
        return Path(source.origin.path).stem or str(source.layer.name)

    def _export(self, ending: str, filters: str, write: Writer) -> None:
        def begin() -> None:
            self.run_bar.require_idle()
            measure = self._measuring(self._fitted())  # afresh, so that no edit is missed
            path = dialogs.path_to_save(self, f"{self._name} {ending}", filters)
            if path is None:
                return
            inputs = [layer.source.path for layer in self._viewer.layers]
            inputs += [channel.source.origin.path for channel in self.choices.channels.values()]
            if path.resolve() in {Path(one).resolve() for one in inputs if one}:
                raise ValueError(f"{path} is an input, so it is not overwritten.")
            self.run_bar.save(
                path, lambda progress: write(measure(progress.part(0, 0.5)), path, progress.part(0.5, 1))
            )

        self.run_bar.attempt(begin)


def _first_spots(fitted: dict[str, ResultLayers]) -> ResultLayers:
    return next(shown for name, shown in fitted.items() if name != NUCLEI)


def _still_holds(shown: ResultLayers, source: Source) -> bool:
    """Whether a result is what a fit of `source` would give, or that with the user's corrections."""
    result = shown.result
    is_replaced = isinstance(source.data, np.ndarray) and result.image is not source.data
    same = fit_settings(result.settings) == fit_settings(source.settings)
    return same and (shown.holds_users_work or not is_replaced)
