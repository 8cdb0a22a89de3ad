"""The Track spots dock."""

from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from qtpy.QtCore import QSize
from qtpy.QtWidgets import QGridLayout, QScrollArea, QWidget

from ....analysis.track_settings import TrackSettings
from ....analysis.tracks import Tracks, has_tracks, track_spots
from ....analysis.tracks.tracking import require_movie
from ....analysis.tracks.tracks import COLUMNS
from ....compute.arrays import Array
from ....compute.errors import describe
from ....files.tables import write_table
from ...common import dialogs
from ...common.controls import Rows, choice, delayed, folded, stack
from ...common.dock import DockWidget, fill_page
from ...common.form import SettingsForm
from ...common.placement import TRANSFORMS
from ...common.running import Note, RunBar
from ...detect.layer_sync import ResultLayers
from ...detect.layers import Link
from ...detect.results import ViewerResults
from .browser import TrackBrowser
from .layers import TrackLayers

_EXPORTS = {"tracks": "tracks", "spots": "table", "drift": "drift"}


class TracksWidget(DockWidget["TracksDock"]):
    """Links the spots of a movie into tracks, to look at, correct and export."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, TracksDock)


class TracksDock(QScrollArea):
    """The tracks live in the result's table, so they are saved with it, and closing this loses nothing."""

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._viewer, self._results, self.layers = viewer, ViewerResults.of(viewer), TrackLayers(viewer)
        self.tracks: Tracks | None = None
        self._link: Link | None = None
        self._undo: list[pd.DataFrame] = []
        self._tracked_on: WeakKeyDictionary[Link, tuple[Array, tuple[str, ...]]] = WeakKeyDictionary()
        self.source = choice(self._choices, label="Spots", tooltip="A result of Detect spots on a movie.")
        self.form, self.run_bar, self.verdict = SettingsForm(TrackSettings, self), RunBar(self._run), Note()
        self.browser = TrackBrowser(viewer, self.layers, self.run_bar)
        self._changed = delayed(
            self, self._refresh
        )  # a threshold that is being dragged announces every value
        self._lay_out()
        self.source.changed.connect(self._on_change)
        self.browser.edited.connect(self._take_edit)
        self._results.listed.connect(self._on_change)
        self._results.changed.connect(self._on_change)
        if self.source.choices:
            self.source.value = self.source.choices[-1]
        self._refresh()

    def sizeHint(self) -> QSize:
        return QSize(400, 700)

    def showEvent(self, event: Any) -> None:
        if self.browser.on_press not in self._viewer.mouse_drag_callbacks:
            self._viewer.mouse_drag_callbacks.append(self.browser.on_press)

    def hideEvent(self, event: Any) -> None:
        if self.browser.on_press in self._viewer.mouse_drag_callbacks:
            self._viewer.mouse_drag_callbacks.remove(self.browser.on_press)

    def _lay_out(self) -> None:
        actions: dict[str, tuple[str, Callable[[], object]]] = {
            "Undo": ("Take back the last cut or join.", self._take_back),
            "Find outliers": ("Regress the chosen track's intensity on time.", self._find_outliers),
            "Save plot…": ("As PNG, SVG or PDF.", self._save_plot),
            **{f"Export {name}…": ("As a table.", partial(self._export, name)) for name in _EXPORTS},
        }
        self.buttons = {
            text: self.run_bar.button(text, tooltip, action) for text, (tooltip, action) in actions.items()
        }
        self.browser.buttons.addWidget(self.buttons["Undo"])
        self._leaving, grid = QWidget(), QGridLayout()
        for place, text in enumerate([*list(actions)[3:], *list(actions)[1:3]]):
            grid.addWidget(self.buttons[text], *divmod(place, 3))
        stack(self._leaving, grid)
        rest = QWidget()
        stack(rest, self.browser, self._leaving)
        more = folded("More settings", Rows(*self.form.controls.values()))
        fill_page(self, Rows(self.source), more, self.run_bar, self.verdict, rest=rest, width=380)

    def _choices(self) -> list[tuple[str, Link]]:
        return [(_name_of(shown), shown.link) for shown in self._results.all]

    def _on_change(self, *_: object) -> None:
        self._changed.start(50)

    def _refresh(self) -> None:
        known = self.source.choices
        self.source.reset_choices()
        if new := [link for _, link in self._choices() if link not in known]:
            self.source.value = new[-1]
        self._changed.stop()
        self.layers.keep_only([shown.link for shown in self._results.all])
        link = self.source.value if self.source.choices else None
        if link is not self._link:
            self._link, self._undo = link, []
            if link is not None and link.image_layer is not None:
                for name in TRANSFORMS:
                    getattr(link.image_layer.events, name).connect(self._on_change)
        self.run_bar.block(_obstacle(link))
        if link is None or not has_tracks(link.result):
            self.tracks = None
        else:
            self.layers.follow(link)
            if self.tracks is None or self.tracks.result is not link.result:
                self.tracks = Tracks(link.result)
                self.layers.show_paths(link, self.tracks)
        tracks = self.tracks
        shown = None if link is None or tracks is None or tracks.table.empty else (link, tracks)
        if link is not None and shown is None:
            self.layers.forget_chosen(link)
        self.browser.show_tracks(shown)
        self._leaving.setVisible(shown is not None)
        self.buttons["Undo"].setEnabled(bool(self._undo))
        self.verdict.say("" if link is None or tracks is None else self._describe(link, tracks))

    def _describe(self, link: Link, tracks: Tracks) -> str:
        labels, notes = self._tracked_on.setdefault(link, (link.result.table["label"].to_numpy(), ()))
        sure, lengths = tracks.table["link_probability"].dropna(), tracks.tracks["length"]
        lines = [
            f"{(lengths > 1).sum():,} tracks and {(lengths == 1).sum():,} lone spots. "
            f"Of {len(sure):,} links, about {(1 - sure).sum():,.0f} may be wrong.",
            *notes,
        ]
        if not np.array_equal(labels, link.result.table["label"]):
            lines.append("The spots have changed since. Run again: your cuts and joins will stay.")
        return " ".join(lines)

    def _run(self) -> None:
        self._refresh()
        if (shown := self._results.of_link(self._link)) is None:
            return
        shown.pull()
        result, settings = shown.result, self.form.settings()
        self.run_bar.start(
            lambda progress: track_spots(result, settings, progress=progress),
            partial(self._finish, shown.link),
        )

    def _finish(self, link: Link, tracks: Tracks) -> None:
        if (shown := self._results.of_link(link)) is None:
            self.run_bar.say("The spots were removed, so their tracks were dropped.")
            return
        with shown.changing() as review:
            review.add_columns(_columns(tracks))
        self._tracked_on[link], self._undo = (tracks.result.table["label"].to_numpy(), tracks.notes), []
        self._refresh()

    def _take_edit(self, tracks: Tracks) -> None:
        self.run_bar.attempt(lambda: self._write(_columns(tracks), undoable=True))

    def _take_back(self) -> None:
        self._write(self._undo[-1], undoable=False)

    def _write(self, columns: pd.DataFrame, undoable: bool) -> None:
        """Put tracks in the result as the user's own work, which napari will not let go unsaved."""
        self.run_bar.require_idle()
        if (shown := self._results.of_link(self._link)) is None:
            return
        with shown.changing() as review:
            before = _columns(Tracks(review.result))
            review.take_columns(columns, before)
        self._undo = [*self._undo, before] if undoable else self._undo[:-1]
        self._refresh()

    def _find_outliers(self) -> None:
        assert self._link is not None
        points = self.layers.add_points(self._link, self.browser.chosen)
        outliers = self._viewer.window.add_plugin_dock_widget("napari-ubn-spots", "Outlier regression", True)
        self._viewer.layers.selection.active = points
        outliers[1].dock.choice.choose(["t"], "net_intensity")
        outliers[0].raise_()

    def _save_plot(self) -> None:
        plots = self.browser.plots
        plots.plots[plots.name].ask_and_save(plots.name.lower())

    def _export(self, name: str) -> None:
        self.run_bar.require_idle()
        self._refresh()
        tracks = self.browser.tracks
        suggested = f"{tracks.result.name} {name.replace('spots', 'tracked spots')}.csv"
        if path := dialogs.path_to_save(self, suggested, dialogs.TABLES):
            self.run_bar.save(path, lambda _: write_table(getattr(tracks, _EXPORTS[name]), path))


def _name_of(shown: ResultLayers) -> str:
    return str((shown.main_layer or next(iter(shown.layers.values()))).name)


def _columns(tracks: Tracks) -> pd.DataFrame:
    return tracks.result.candidate_table[["label", *COLUMNS]]


def _obstacle(link: Link | None) -> str:
    if link is None:
        return "Run Detect spots on a movie first."
    try:
        require_movie(link.result.layout)
    except ValueError as error:
        return describe(error)
    return ""
