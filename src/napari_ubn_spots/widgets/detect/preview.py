"""The Preview switch: spots in the part in view, refitted as the view or the settings change."""

from functools import partial
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox
from napari.layers import Shapes
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from ...compute.arrays import Box
from ...compute.errors import describe
from ...image.layout import FrameIndex
from ...review.preview import Preview, Previewer
from ...review.spots import box_around, corner
from ...settings import LIMITS, fit_settings
from ..common.controls import choice, row, stack
from ..common.overlays import outlines
from ..common.placement import Grid, shifted
from ..common.running import Note
from ..common.worker import Worker
from . import jobs
from .inputs import Inputs
from .layers import PREVIEW, label_colours, users_layers
from .scratch import ScratchLayer
from .source import Source
from .threshold import spots
from .view import ViewWatcher, current_frame, visible_box

_LONGEST_SIDE = 1024  # pixels; of a larger view, the middle is previewed


class PreviewPanel(QWidget):
    shown = Signal()

    def __init__(self, viewer: Any, inputs: Inputs) -> None:
        super().__init__()
        self._viewer, self._inputs = viewer, inputs
        self.switch = CheckBox(text="Preview", tooltip="Fit only a small part, and again after every change.")
        self.area = choice(
            lambda: [("the part in view", None), *users_layers(viewer, Shapes)],
            tooltip="Preview the part in view, or the box round the last shape of a Shapes layer.",
        )
        self.note, self.worker = Note(), Worker(self)
        self.scratch = ScratchLayer(viewer, PREVIEW, "labels", opacity=0.45, colormap=label_colours())
        self.latest: Preview | None = None
        self._previewer: tuple[object, Previewer] | None = None
        self._asked: tuple[Previewer, FrameIndex, Box] | None = None
        self._watcher = ViewWatcher(viewer, self)
        stack(self, row(self.switch, self.area, inputs.hold), self.note)
        self.area.native.hide()
        self.switch.changed.connect(self._on_switched)
        self.area.changed.connect(self._watcher.stir)
        inputs.changed.connect(self._watcher.stir)
        inputs.form.changed.connect(self._on_setting_changed)
        self._watcher.settled.connect(self._update)
        self.worker.progressed.connect(lambda _, message: self.note.say(message))
        self.worker.failed.connect(lambda text: self.note.say(text, problem=True))

    def _on_switched(self, on: bool) -> None:
        self.area.native.setVisible(on)
        if on:
            self._update()
        else:
            self._previewer = None
            self._clear()
            self.note.say("")

    def _clear(self) -> None:
        self.worker.cancel()
        self.latest = self._asked = None
        self.scratch.remove()
        self.shown.emit()

    def _on_setting_changed(self, name: str) -> None:
        if name in LIMITS and self.latest is not None and not self.worker.busy:
            self._update(redraw=True)

    def _update(self, redraw: bool = False) -> None:
        if not self.switch.value:
            return
        try:
            source = self._inputs.source()
            grid = Grid(source.layout, source.placement)
            previewer = self._previewer_for(source)
            index = current_frame(self._viewer, grid)
            box = self._box(grid)
        except Exception as error:
            self._clear()
            self.note.say(describe(error), problem=True)
            return
        if self._asked != (previewer, index, box):
            self._asked = previewer, index, box
            self.worker.start(
                partial(jobs.preview, previewer, index, box),
                lambda found: self._show(found, source, index, box),
            )
        elif redraw and self.latest is not None:
            self._show(self.latest, source, index, box)

    def _previewer_for(self, source: Source) -> Previewer:
        mask = self._inputs.limit(source)
        drawn = (
            hash(np.packbits(mask != 0).tobytes())
            if isinstance(mask, np.ndarray)
            else id(self._inputs.within.value)
        )
        key = id(source.layer.data), source.level, source.time, fit_settings(source.settings), drawn
        if self._previewer is None or self._previewer[0] != key:
            self._previewer = key, Previewer(source.data, source.settings, mask)
        return self._previewer[1]

    def _box(self, grid: Grid) -> Box:
        if self._viewer.dims.ndisplay == 3:
            raise ValueError("Preview works on a plane: switch to the 2D view.")
        box, shapes = visible_box(self._viewer, grid), self.area.value
        if shapes is not None:
            if not shapes.nshapes:
                raise ValueError(f"Draw a rectangle in {shapes.name}.")
            plane = grid.layout.frame_shape[1:]
            vertices = np.clip(outlines(grid, shapes)[-1].round(), 0, np.array(plane) - 1)
            box = (slice(box[0].start, box[0].start + 1), *box_around(vertices, 0, plane))
        spare = [max(side.stop - side.start - _LONGEST_SIDE, 0) // 2 for side in box]
        return tuple(slice(side.start + cut, side.stop - cut) for side, cut in zip(box, spare, strict=True))

    def _show(self, found: Preview, source: Source, index: FrameIndex, box: Box) -> None:
        self.latest, grid = found, Grid(source.layout, source.placement)
        labels, axes = found.labels(self._inputs.form.settings("kind", *LIMITS)), grid.layout.result_axes
        starts = dict(zip("TCZYX", (*index, *corner(box)), strict=True))
        lengths = dict(zip("ZYX", labels.shape, strict=True))
        data = np.zeros([lengths.get(axis, 1) for axis in axes], np.int32)
        grid.layout.view(data, FrameIndex())[...] = labels
        origin = grid.from_result(np.array([starts.get(axis, 0) for axis in axes]))
        self.scratch.show(f"{source.name} preview", grid.expand(data), shifted(grid.placement, origin))
        size = " x ".join(str(n) for n in labels.shape if n > 1)
        self.note.say(f"{spots(len(np.unique(labels[labels > 0])))} in {size} pixels")
        self.shown.emit()
