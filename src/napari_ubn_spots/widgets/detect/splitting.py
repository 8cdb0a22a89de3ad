"""The Split tool: a click or a line on the canvas cuts a spot in two."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..common.running import RunBar
from .controller import ReviewController
from .layers import MARKER, SPOTS, main_role
from .scratch import ScratchLayer
from .view import is_drag


class SplitTool:
    """While it is armed, the mouse cuts instead of panning. One cut disarms it."""

    def __init__(self, controller: ReviewController, run_bar: RunBar, switch: Any) -> None:
        self._controller, self._viewer, self._run_bar = controller, controller.viewer, run_bar
        self._switch, self._layer = switch, None
        self._line = ScratchLayer(self._viewer, MARKER, "points", size=1.5, border_width=0)

    @property
    def is_armed(self) -> bool:
        return self._layer is not None

    def toggle(self) -> None:
        was_armed = self.is_armed
        self.disarm()
        if was_armed:
            return
        if self._viewer.dims.ndisplay == 3:
            raise ValueError("Split works on a plane: switch to the 2D view.")
        if main_role(self._controller.shown.result) != SPOTS:
            raise ValueError("Puncta have no outline to split: add a point instead.")
        self._layer = self._viewer.layers.selection.active = layer = self._controller.shown.main_layer
        layer.mode, layer.mouse_pan = "pan_zoom", False
        self._switch.setChecked(True)
        self._run_bar.say("Click where the spots meet, or drag a line between them.")

    def disarm(self) -> None:
        if self._layer is not None:
            self._layer.mouse_pan = self._layer.mode == "pan_zoom"
            self._run_bar.say("")
        self._layer = None
        self._switch.setChecked(False)
        self._line.remove()

    def follow(self, event: Any) -> Iterator[None]:
        """A napari mouse callback, from the press to the release."""
        grid, pressed, end = self._controller.shown.link.grid, np.array(event.pos), None
        start = grid.from_world(event.position)
        yield
        while event.type == "mouse_move":
            if is_drag(pressed, event):
                end = grid.from_world(event.position)
                self._line.show("cut", grid.from_result(np.linspace(start, end, 40)), grid.placement)
            yield
        self.disarm()
        self._run_bar.attempt(lambda: self._split(start, end))

    def _split(self, start: Any, end: Any) -> None:
        shown, dims = self._controller.shown, self._viewer.dims
        in_view = np.isin(np.arange(dims.ndim), dims.displayed)[-len(shown.link.grid.axes) :]
        with shown.changing() as review:
            labels = review.split(start, end, np.flatnonzero(shown.link.grid.to_result(in_view)).tolist())
        shown.picked.emit(labels[0])
