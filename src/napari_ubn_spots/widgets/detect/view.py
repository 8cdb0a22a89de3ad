"""What the viewer is looking at, in the pixels of an image, and how the user moves it."""

from collections.abc import Generator
from itertools import product
from typing import Any

import numpy as np
from napari.layers import Shapes
from qtpy.QtCore import QObject, Signal

from ...compute.arrays import Array, Box
from ...image.layout import FrameIndex
from ...review.spots import box_around, frame_at, zyx_of
from ..common.controls import delayed
from ..common.placement import Grid

_SPOT_SHARE = (0.1, 0.3)  # the least and the most of the canvas that a spot takes when it is visited
_CLICK_REACH = 3  # screen pixels
_SETTLE_MS = 40


def current_point(viewer: Any, grid: Grid) -> Array:
    """The pixel of the result in the middle of the canvas."""
    point = np.array(viewer.dims.point)
    point[list(viewer.dims.displayed)] = viewer.scene.camera.center[-len(viewer.dims.displayed) :]
    return np.clip(grid.from_world(point).round(), 0, np.array(grid.layout.result_shape) - 1)


def current_frame(viewer: Any, grid: Grid) -> FrameIndex:
    return frame_at(current_point(viewer, grid), grid.layout)


def visible_box(viewer: Any, grid: Grid) -> Box:
    """The ZYX box of the current frame that a 2D view shows."""
    camera, shown = viewer.scene.camera, list(viewer.dims.displayed)[-2:]
    corners = np.tile(viewer.dims.point, (4, 1))
    half = np.array(viewer.canvas.size) / camera.zoom / 2
    corners[:, shown] = camera.center[-2:] + half * list(product((-1, 1), repeat=2))
    zyx = zyx_of(grid.from_world(corners), grid.layout).round()
    return box_around(np.clip(zyx, 0, np.array(grid.layout.frame_shape) - 1), 0, grid.layout.frame_shape)


def look_at(viewer: Any, grid: Grid, point: Array, box: Box) -> None:
    """Centre a point of the result in all axes, and zoom only if its `box` would be tiny or too large."""
    axes = range(viewer.dims.ndim - len(grid.axes), viewer.dims.ndim)
    world, camera = np.array(viewer.dims.point), viewer.scene.camera
    world[axes.start :] = grid.to_world(point)
    sliders = [axis for axis in axes if axis not in viewer.dims.displayed]
    if sliders:
        viewer.dims.set_point(sliders, grid.to_world(point.round())[np.array(sliders) - axes.start])
    ends = grid.to_world(np.array([[side.start for side in box], [side.stop for side in box]]))
    shown = [axis - axes.start for axis in viewer.dims.displayed if axis in axes]
    fit = min(viewer.canvas.size) / np.linalg.norm(np.diff(ends, axis=0)[0, shown])
    camera.zoom = float(np.clip(camera.zoom, *(fit * share for share in _SPOT_SHARE)))
    camera.center = tuple(world[list(viewer.dims.displayed)])


def is_drag(pressed: Array, event: Any) -> bool:
    """Whether the mouse has left the place on the screen where it was `pressed`."""
    return bool(np.abs(event.pos - pressed).max() > _CLICK_REACH)


def is_click(event: Any) -> Generator[None, None, bool]:
    """Part of a napari mouse callback: follow a press until it is released, or turns into a drag."""
    pressed = np.array(event.pos)
    yield
    while event.type == "mouse_move" and not is_drag(pressed, event):
        yield
    return not is_drag(pressed, event)


class ViewWatcher(QObject):
    """Says when the user has stopped panning, zooming, stepping through slices or drawing shapes."""

    settled = Signal()

    def __init__(self, viewer: Any, parent: QObject) -> None:
        super().__init__(parent)
        self._timer = delayed(self, self._settle)
        camera, dims = viewer.scene.camera.events, viewer.dims.events
        for event in (camera.center, camera.zoom, dims.point, dims.order, dims.ndisplay):
            event.connect(self.stir)
        viewer.layers.events.inserted.connect(self._on_inserted)
        for layer in viewer.layers:
            self._watch(layer)

    def stir(self, *_: object) -> None:
        self._timer.start(_SETTLE_MS)

    def _settle(self) -> None:
        self.settled.emit()

    def _on_inserted(self, event: Any) -> None:
        self._watch(event.value)

    def _watch(self, layer: Any) -> None:
        if isinstance(layer, Shapes):
            layer.events.data.connect(self.stir)
