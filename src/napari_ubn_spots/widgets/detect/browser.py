"""Going through the spots: the table, the doubtful ones first, and the keys that decide on them."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np
import pandas as pd
from magicgui.widgets import ComboBox
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget
from scipy import ndimage

from ...result import ACCEPTED, REJECTED, SpotResult
from ...result.readings import other_reading
from ...review.spots import corner, positions, spot_box
from ..common.controls import button, row, stack
from ..common.frame_table import FrameTable
from ..common.placement import shifted
from ..common.running import Note, RunBar
from .controller import ReviewController
from .layers import MARKER, POINTS, SPOTS, main_role, role_of
from .scratch import ScratchLayer
from .splitting import SplitTool
from .view import is_click, look_at

_TABLES: dict[str, Callable[[SpotResult], pd.DataFrame | None]] = {
    "spots": lambda result: result.table,
    "candidates": lambda result: result.candidate_table,
    "frames": lambda result: result.summary,
    "cells": lambda result: result.cell_table,
}
_FIRST = ["label", "probability", "size", "decision"]
_READINGS = {"split": "several spots", "merge": "part of a larger one", "outline": "another outline"}
_WHILE_TEACHING = {"Next": "Skip", "Accept": "Yes", "Reject": "No"}  # or N would be taken for "no"
_GAP = 2  # pixels between a spot and its marker
_MARKER_COLOURS = {"name": "current spot", "colors": [[0, 0, 0, 0], [0, 0, 0, 0.6], [1, 1, 1, 1]]}


class Questions(Protocol):
    """What leads from spot to spot in the place of doubt, while the user teaches."""

    @property
    def can_undo(self) -> bool: ...
    def ask(self, skip: bool = False) -> None: ...
    def take_answers(self) -> None: ...
    def undo(self) -> None: ...


class Browser(QWidget):
    clicked = Signal(object)
    """The world position of a click on the canvas."""
    visited = Signal()

    def __init__(self, controller: ReviewController, run_bar: RunBar) -> None:
        super().__init__()
        self._controller, self._viewer, self._attempt = controller, controller.viewer, run_bar.attempt
        self.label: int | None = None
        """The spot that a decision would apply to."""
        self.teaching: Questions | None = None
        self.marker = ScratchLayer(
            self._viewer, MARKER, "image", colormap=_MARKER_COLOURS, contrast_limits=(0, 2), rgb=False
        )
        actions = {
            "Next": ("N", "Go to the next doubtful spot, the least certain first.", self.next_doubtful),
            "Accept": ("Y", "Keep this spot under any threshold, and go on.", lambda: self.decide(ACCEPTED)),
            "Reject": ("R", "Drop this spot under any threshold, and go on.", lambda: self.decide(REJECTED)),
            "Undo": ("U", "Take back the last decision or edit.", self.undo),
            "Other reading": (
                "O",
                "Take its likeliest rival: its pieces, its union with a neighbour, or another outline.",
                self.take_other_reading,
            ),
            "Split": (
                "K",
                "Cut a spot in two with a click, or along a line.",
                lambda: self.splitter.toggle(),
            ),
        }
        self.buttons = {
            name: button(f"{name} ({key})", tooltip, self._guarded(action))
            for name, (key, tooltip, action) in actions.items()
        }
        self.buttons["Split"].setCheckable(True)
        self.splitter: SplitTool = SplitTool(controller, run_bar, self.buttons["Split"])
        self._keys = {key: self._guarded(action) for key, _, action in actions.values()}
        self._keys["Control-Z"] = self._keys["U"]  # napari's own undo knows nothing of measurements
        self._touring = self._selecting = False
        self.note, self.table = Note(), FrameTable()
        self.shows = ComboBox(choices=list(_TABLES), tooltip="Which table to show.")
        self.table.setMinimumHeight(60)
        self.note.setMinimumHeight(2 * self.fontMetrics().height())
        buttons = list(self.buttons.values())
        stack(self, row(*buttons[:4]), row(*buttons[4:]), row(self.note, self.shows), self.table)
        self.shows.native.setFixedWidth(100)
        self.shows.changed.connect(self._refresh)
        if selection := self.table.selectionModel():
            selection.currentRowChanged.connect(self._on_row)
        controller.switched.connect(self._on_switched)
        controller.changed.connect(self._refresh)
        controller.picked.connect(self.choose)
        controller.layer_joined.connect(self._bind_keys)

    def open(self) -> None:
        self._viewer.mouse_drag_callbacks.append(self._on_mouse)

    def release(self) -> None:
        """Give the keys and the mouse back to napari."""
        self._viewer.mouse_drag_callbacks.remove(self._on_mouse)
        for layer in self._viewer.layers:
            for key in self._keys if role_of(layer) else ():
                layer.bind_key(key, None, overwrite=True)
        self.splitter.disarm()
        self.marker.remove()

    def next_doubtful(self) -> None:
        if self.teaching is not None:
            self.teaching.ask(skip=True)
            return
        self.visit(self._controller.shown.link.review.next_doubtful(self.label))
        self._touring = self.label is not None

    def decide(self, decision: str) -> None:
        """Decide on the current spot. If Next led to it, go on to the following one."""
        if self.label is None:
            raise ValueError("Choose a spot first: click on it, or press Next.")
        following = self._controller.shown.link.review.next_doubtful(self.label) if self._touring else None
        self.record(self.label, decision)
        if self.teaching is not None:
            self.teaching.ask()
        elif self._touring:
            self.visit(None if following == self.label else following)
            self._touring = self.label is not None

    def record(self, label: int, decision: str) -> None:
        """Decide on any spot. While the user teaches, the other spots follow in the same redrawing."""
        with self._controller.shown.changing() as review:
            review.decide([label], decision)
            if self.teaching is not None:
                self.teaching.take_answers()

    def take_other_reading(self) -> None:
        """It stays in view, to be judged. U takes it back."""
        shown, touring = self._controller.shown, self._touring
        with shown.changing() as review:
            if self.label is None or (other := other_reading(review.result, self.label)) is None:
                raise ValueError(
                    "Choose a spot that has another reading: the line under the buttons says so."
                )
            labels = review.redraw(other.replaces, other.pieces)
        self.choose(labels[0])
        self._touring = touring

    def undo(self) -> None:
        if self.teaching is not None:
            self.teaching.undo()
            return
        with self._controller.shown.changing() as review:
            label = review.undo()
        if label is not None:
            touring = self._touring
            self.visit(label)
            self._touring = touring

    def visit(self, label: int | None) -> None:
        """Make a spot the current one, and bring it to the middle of the canvas."""
        self.choose(label, centre=True)
        self.visited.emit()

    def choose(self, label: int | None, centre: bool = False) -> None:
        shown = self._controller.shown
        result, grid, found = shown.result, shown.link.grid, shown.link.review.row(label or 0)
        self.label, self._touring = label if len(found) else None, False
        if self.label is None:
            self.marker.hide()
        else:
            box, inside = spot_box(result, found, _GAP + 2)
            if centre:
                look_at(self._viewer, grid, positions(found, result.layout)[0], box)
            plane = tuple(result.layout.result_axes.index(axis) for axis in "YX")
            gap, white, black = (
                ndimage.binary_dilation(inside, iterations=_GAP + more, axes=plane) for more in range(3)
            )
            rings = np.select([gap, white, black], [0, 2, 1]).astype(np.uint8)  # one shows on any background
            where = shifted(grid.placement, grid.from_result(corner(box)))
            self.marker.show("current spot", grid.expand(rings), where)
            shown.select(self.label)
        self.describe()

    def _guarded(self, action: Callable[[], None]) -> Callable[..., None]:
        return lambda *_: self._attempt(action)

    def _bind_keys(self, layer: Any) -> None:
        for key, action in self._keys.items():
            layer.bind_key(key, action, overwrite=True)

    def _on_switched(self) -> None:
        self.label, self._touring = None, False
        self.splitter.disarm()
        self.marker.remove()

    def _refresh(self) -> None:
        result = self._controller.result
        table = None if result is None else _TABLES[self.shows.value](result)
        if table is not None and "label" in table:
            table = table[_FIRST + [column for column in table.columns if column not in _FIRST]]
        self.table.show_frame(pd.DataFrame() if table is None else table)
        if result is not None:
            self.describe()

    def describe(self) -> None:
        """Bring the note, the buttons and the table's selection to the current spot."""
        review = self._controller.shown.link.review
        found, waiting = review.row(self.label or 0), len(review.doubtful())
        text = "" if self.teaching else f"{waiting or 'No'} doubtful spot{'s' * (waiting != 1)} left"
        other = other_reading(review.result, self.label) if self.label and self._has_outlines() else None
        if len(found):
            kept = review.result.kept[review.result.candidate_table.index.get_loc(found.index[0])]
            state = found["decision"].iloc[0] or ("kept" if kept else "not kept")
            rival = f"\nOr {_READINGS[other.kind]}: p = {other.probability:.2f}" if other else ""
            text = f"Spot {self.label}: p = {found['probability'].iloc[0]:.2f}, {state}{rival}\n{text}"
        self.note.say(text.strip())
        usable = {"Next": waiting, "Accept": len(found), "Reject": len(found), "Undo": review.can_undo}
        if self.teaching is not None:
            usable |= {"Next": True, "Undo": review.can_undo or self.teaching.can_undo}
        usable["Other reading"] = other is not None
        for name, answer in _WHILE_TEACHING.items():
            key = self.buttons[name].text().split()[-1]
            self.buttons[name].setText(f"{answer if self.teaching else name} {key}")
        for name in ("Other reading", "Split"):
            self.buttons[name].setVisible(self._has_outlines())
        for name, enabled in usable.items():
            if not enabled and self.buttons[name].hasFocus():
                self.table.setFocus()  # or Qt would hand the keys to some text box
            self.buttons[name].setEnabled(bool(enabled))
        rows = np.flatnonzero(np.asarray(self.table.frame.get("label", ())) == self.label)
        self._selecting = True
        self.table.select_row(int(rows[0]) if len(rows) else None)
        self._selecting = False

    def _has_outlines(self) -> bool:
        result = self._controller.shown.result
        return main_role(result) == SPOTS and not result.is_lazy

    def _on_row(self, index: Any) -> None:
        if not self._selecting and index.isValid() and "label" in self.table.frame:
            self._attempt(lambda: self.visit(int(self.table.frame["label"].iloc[index.row()])))

    def _on_mouse(self, viewer: Any, event: Any) -> Iterator[None]:
        active = viewer.layers.selection.active
        if self._controller.current is None or event.button != 1 or (active and active.mode != "pan_zoom"):
            return
        if self.splitter.is_armed:
            yield from self.splitter.follow(event)
        elif (yield from is_click(event)):
            self._attempt(lambda: self.choose(self._label_at(event)))
            self.clicked.emit(event.position)

    def _label_at(self, event: Any) -> int | None:
        """The spot that is drawn under the mouse, or else the candidate that lies there unseen."""
        shown = self._controller.shown
        layer, result = shown.main_layer, shown.result
        if layer is not None and layer.visible:
            ray = {"view_direction": event.view_direction, "dims_displayed": event.dims_displayed}
            value = layer.get_value(event.position, world=True, **ray)
            if role_of(layer) == POINTS and value is not None:
                return int(layer.features["label"].iloc[value])
            if value := value[1] if isinstance(value, tuple) else value:
                return int(value)
        pixel = shown.link.grid.from_world(event.position).round().astype(int)
        if (
            self._viewer.dims.ndisplay == 3
            or (pixel < 0).any()
            or (pixel >= result.layout.result_shape).any()
        ):
            return None
        return int(result.candidates[tuple(pixel)]) or None
