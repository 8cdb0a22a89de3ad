"""A plot of the data, the median and the credible bands along a line."""

from typing import Any

import numpy as np
import pandas as pd
from magicgui.widgets import ComboBox, SpinBox
from matplotlib.axes import Axes
from napari.layers import Shapes
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QWidget

from ...compute.arrays import Array
from ...review.profile import line_profile
from ...review.spots import zyx_of
from ..common.controls import row, stack
from ..common.overlays import outlines
from ..common.placement import Grid
from ..common.plot import ACCENT, CUT, Plot
from ..common.running import Note, RunBar
from ..common.worker import Worker
from .controller import ReviewController
from .view import ViewWatcher, current_frame, current_point, visible_box


class ProfilePanel(QWidget):
    def __init__(self, controller: ReviewController, run_bar: RunBar) -> None:
        super().__init__()
        self._controller, self._viewer = controller, controller.viewer
        self.along = ComboBox(choices=["row", "column", "drawn line"], tooltip="Where the profile runs.")
        self.index = SpinBox(tooltip="The row or column. A click on the image sets it too.")
        self.plot, self.note = Plot(self._viewer, height=140), Note()
        self.profile: pd.DataFrame | None = None
        self.save_button = run_bar.button("Save…", "Save the plot as a picture.", self._save)
        self._through: Array | None = None  # y and x, once the user has picked a place
        self._watcher, self._worker = ViewWatcher(self._viewer, self), Worker(self)
        self._worker.failed.connect(self._clear)
        stack(self, row(self.along, self.index, self.save_button), self.note, self.plot)
        self.along.changed.connect(self._on_mode)
        self.index.changed.connect(self._on_index)
        self._watcher.settled.connect(self.redraw)
        controller.switched.connect(self.recentre)

    def pass_through(self, world: Any) -> None:
        grid = self._controller.shown.link.grid
        self._through = zyx_of(grid.from_world(world)[None], grid.layout)[0, 1:].round()
        self._watcher.stir()

    def recentre(self) -> None:
        """Run through the middle of the view again."""
        self._through = None
        self._watcher.stir()

    def showEvent(self, event: QShowEvent | None) -> None:
        self._watcher.stir()

    def redraw(self) -> None:
        if self._controller.current is None or not self.isVisible():
            return
        result, grid = self._controller.shown.result, self._controller.shown.link.grid
        try:
            vertices, start, name = self._path(grid)
        except ValueError as error:
            self._worker.cancel()
            self._clear(str(error))
            return
        frame = current_frame(self._viewer, grid)
        unit = result.unit or ("pixels" if result.settings.spacing is None else "unit of the pixel size")

        def show(profile: pd.DataFrame) -> None:
            self.profile, shifted = profile, profile.assign(distance=profile["distance"] + start)
            self.note.say("")
            self.plot.show_drawing(
                lambda axes: self._draw(axes, shifted, f"{name} ({unit})", result.settings.level)
            )

        self._worker.start(lambda _: line_profile(result, frame, vertices), show)

    def _clear(self, reason: str) -> None:
        self.profile = None
        self.note.say(reason)
        self.plot.show_drawing(lambda axes: None)

    def _draw(self, axes: Axes, profile: pd.DataFrame, label: str, level: float) -> None:
        x = profile["distance"]
        band: dict[str, Any] = {"color": ACCENT, "linewidth": 0}
        if "data" in profile:
            axes.plot(x, profile["data"], ".", color=self.plot.ink, markersize=2, alpha=0.6, label="data")
        axes.fill_between(x, profile["lower"], profile["upper"], alpha=0.3, label=f"{100 * level:g}%", **band)
        axes.fill_between(x, profile["lower80"], profile["upper80"], alpha=0.55, label="80%", **band)
        axes.plot(x, profile["median"], color=CUT, linewidth=1, label="median")
        axes.set_xlabel(label)
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 0.95), ncols=4, columnspacing=1, handlelength=1)

    def _path(self, grid: Grid) -> tuple[Array, float, str]:
        """The vertices as z, y and x, the position of the first on the plot's axis, and that axis' name."""
        middle = zyx_of(current_point(self._viewer, grid)[None], grid.layout)[0]
        if self.along.value == "drawn line":
            return np.insert(self._drawn_line(grid), 0, middle[0], axis=1), 0, "distance"
        fixed, free = (1, 2) if self.along.value == "row" else (2, 1)
        if self._through is not None:
            middle[1:] = np.clip(self._through, 0, np.array(grid.layout.frame_shape[1:]) - 1)
        with self.index.changed.blocked():
            self.index.max = grid.layout.frame_shape[fixed] - 1
            self.index.value = int(middle[fixed])
        side = visible_box(self._viewer, grid)[free]
        vertices = np.array([middle, middle])
        vertices[:, free] = side.start, side.stop - 1
        return vertices, side.start * grid.layout.spacing[free], "zyx"[free]

    def _drawn_line(self, grid: Grid) -> Array:
        for layer in reversed(self._viewer.layers):
            if isinstance(layer, Shapes):
                for kind, vertices in list(zip(layer.shape_type, outlines(grid, layer), strict=True))[::-1]:
                    if kind in ("line", "path"):
                        return vertices
        raise ValueError("Draw a line or a path in a Shapes layer.")

    def _on_mode(self, mode: str) -> None:
        self.index.native.setVisible(mode != "drawn line")
        if mode == "drawn line" and not any(isinstance(layer, Shapes) for layer in self._viewer.layers):
            where = self._controller.shown.link.grid.placement
            layer = self._viewer.add_shapes(
                name="profile line", ndim=len(where["scale"]), edge_color=ACCENT, **where
            )
            layer.mode = "add_line"
        self._watcher.stir()

    def _on_index(self, value: int) -> None:
        self._through = np.array([value, value])
        self._watcher.stir()

    def _save(self) -> None:
        self.plot.ask_and_save(f"{self._controller.shown.result.name} profile")
