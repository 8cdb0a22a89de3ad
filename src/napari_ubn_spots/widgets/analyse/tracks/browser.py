"""The table of tracks, linked to the viewer and the plots, and the review of links."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QPushButton, QWidget

from ....analysis.tracks import Tracks
from ....review.spots import box_around, positions
from ...common.controls import row, stack
from ...common.frame_table import FrameTable
from ...common.running import Note, RunBar
from ...detect.layers import Link
from ...detect.view import current_frame, is_click, look_at
from .layers import TrackLayers, spot_diameter
from .plots import TrackPlots

_LOOKING = ("", "pan_zoom", "select", "pick")  # the modes of a layer in which a click edits nothing


class TrackBrowser(QWidget):
    """One spot is chosen, and with it its track and the link that leads to it."""

    edited = Signal(object)
    """The `Tracks` that the user has made."""

    def __init__(self, viewer: Any, layers: TrackLayers, run_bar: RunBar) -> None:
        super().__init__()
        self._viewer, self._layers, self._run_bar = viewer, layers, run_bar
        self._shown: tuple[Link, Tracks] | None = None
        self._filling, self.label = False, 0
        self.table, self.plots, self.note = FrameTable(), TrackPlots(viewer), Note()

        self.next_button = run_bar.button(
            "Least sure link", "Go to it, or on to the next.", self._go_to_doubtful
        )
        self.keep_button = run_bar.button("Keep", "This link is right.", self._keep)
        self.cut_button = run_bar.button("Cut", "A new track starts at this spot.", self._cut)
        self.join_button = QPushButton("Join to…")
        self.join_button.setToolTip("Then go to another frame, and click the same particle there.")
        self.join_button.setCheckable(True)
        self.join_button.toggled.connect(self._describe)
        self.buttons = row(self.next_button, self.keep_button, self.cut_button, self.join_button)
        self.table.setMinimumHeight(130)
        stack(self, self.table, self.buttons, self.note, self.plots).setStretch(0, 1)
        if selection := self.table.selectionModel():
            selection.currentRowChanged.connect(self._on_row)

    @property
    def tracks(self) -> Tracks:
        assert self._shown is not None
        return self._shown[1]

    @property
    def chosen(self) -> pd.DataFrame:
        """The spots of the chosen track."""
        table = self.tracks.table
        return table[table["track_id"].isin(self._spots(self.label)["track_id"])]

    def show_tracks(self, shown: tuple[Link, Tracks] | None) -> None:
        is_other = shown is None or self._shown is None or shown[0] is not self._shown[0]
        self._shown = shown
        self.setVisible(shown is not None)
        if shown is None:
            return
        self._filling = True
        self.table.show_frame(self.tracks.tracks)
        self._filling = False
        if is_other or self._spots(self.label).empty:
            self.join_button.setChecked(False)
            self.label = self._first_of(int(self.tracks.table["track_id"].mode().iloc[0]))
        self.choose(self.label)

    def choose(self, label: int, visit: bool = False) -> None:
        assert self._shown is not None
        self.label, link, before = label, self._shown[0], self.tracks.previous(label)
        rows, ends = self.chosen, self._spots(label, before)
        track_id = int(rows["track_id"].iloc[0])
        self._filling = True
        self.table.select_row(int(np.argmax(self.table.frame["track_id"].to_numpy() == track_id)))
        self._filling = False
        self._layers.show_chosen(link, rows, ends if before else ends[:0])
        self.plots.show_track(self.tracks, track_id)
        for control in (self.keep_button, self.cut_button):
            control.setEnabled(before is not None)
        self._describe()
        if visit:
            layout = link.result.layout
            points = positions(ends, layout)
            box = box_around(points, spot_diameter(ends) / 2, layout.result_shape)
            look_at(self._viewer, link.grid, points[-1], box)

    def on_press(self, _viewer: Any, event: Any) -> Iterator[None]:
        """A mouse callback: a click on a spot chooses it."""
        position = event.position
        if (yield from is_click(event)) and self._viewer.dims.ndisplay == 2:
            self._run_bar.attempt(lambda: self.click(position))

    def click(self, world: Any) -> None:
        if self._shown is None or getattr(self._viewer.layers.selection.active, "mode", "") not in _LOOKING:
            return
        link, table = self._shown[0], self.tracks.table
        frame = current_frame(self._viewer, link.grid)
        rows = table[(table["t"] == frame.t) & (table.get("c", frame.c) == frame.c)]
        distance = np.linalg.norm(positions(rows, link.result.layout) - link.grid.from_world(world), axis=1)
        if not len(rows) or distance.min() > spot_diameter(rows):
            return
        label = int(rows["label"].iloc[distance.argmin()])
        if self.join_button.isChecked():
            joined = self.tracks.join(self.label, label)
            self.label = int(self._spots(self.label, label).sort_values("t")["label"].iloc[-1])
            self.join_button.setChecked(False)
            self.edited.emit(joined)
        else:
            self.choose(label)

    def _spots(self, *labels: int | None) -> pd.DataFrame:
        table = self.tracks.table
        return table[table["label"].isin([label for label in labels if label])]

    def _first_of(self, track_id: int) -> int:
        table = self.tracks.table
        return int(table["label"][table["track_id"] == track_id].iloc[0])

    def _on_row(self, index: Any) -> None:
        if not self._filling and index.isValid():
            self.choose(self._first_of(self.table.frame["track_id"].iloc[index.row()]), visit=True)

    def _describe(self) -> None:
        if self._shown is None or (spot := self._spots(self.label)).empty:
            return
        track, frame, sure = (spot[name].iloc[0] for name in ("track_id", "t", "link_probability"))
        if self.join_button.isChecked():
            self.note.say(f"Click the particle of track {track} in a frame other than {frame}.")
        elif self.tracks.previous(self.label) is None:
            self.note.say(f"Track {track} starts in frame {frame}. Click a spot to choose it.")
        else:
            self.note.say(f"Track {track}: the link from the cross into frame {frame} is {sure:.0%} sure.")

    def _go_to_doubtful(self) -> None:
        waiting = self.tracks.doubtful_links().tolist()
        if not waiting:
            self._run_bar.say("Every link is at least 95% sure.")
            return
        place = waiting.index(self.label) + 1 if self.label in waiting else 0
        self.choose(waiting[place % len(waiting)], visit=True)

    def _keep(self) -> None:
        self.edited.emit(self.tracks.join(self.tracks.previous(self.label) or 0, self.label))

    def _cut(self) -> None:
        self.edited.emit(self.tracks.cut(self.label))
