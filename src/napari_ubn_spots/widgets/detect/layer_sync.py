"""Keeping a review and its layers the same, in both directions."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, QTimer, Signal

from ...compute.errors import describe
from ...review.session import Review
from ..common import placement
from .layers import (
    INPUT,
    POINTS,
    SPOTS,
    Link,
    label_features,
    link_of,
    mask_data,
    point_data,
    role_of,
    take_edits,
)
from .marks import Marks

_LARGEST_OUTLINED = 1400  # pixels on a side


class Mirror(QObject):
    """The layers of one result. The review changes only inside `changing`, so no edit of theirs is lost."""

    changed = Signal()
    picked = Signal(int)
    failed = Signal(str)

    def __init__(self, viewer: Any, link: Link, parent: QObject) -> None:
        super().__init__(parent)
        self._viewer, self.link = viewer, link
        self._writing = False
        self._columns = set(link.result.table.columns) | {"index"}
        self._marks = {SPOTS: Marks(), POINTS: Marks()}
        self._edited = QTimer(self)  # napari announces some edits before it makes them
        self._edited.setSingleShot(True)
        self._edited.timeout.connect(self.pull)

    @property
    def layers(self) -> dict[str | None, Any]:
        found = {role_of(layer): layer for layer in self._viewer.layers if link_of(layer) is self.link}
        return {role: layer for role, layer in found.items() if role != INPUT}

    @property
    def main_layer(self) -> Any:
        """The layer on which spots are clicked and corrected, if it is still there."""
        layers = self.layers
        return layers.get(POINTS, layers.get(SPOTS))

    @property
    def holds_users_work(self) -> bool:
        self.pull()
        added = (set(getattr(layer, "features", ())) - self._columns for layer in self.layers.values())
        return self.link.review.edited or any(added)

    def watch(self, layer: Any) -> None:
        role = role_of(layer)
        if role == SPOTS:
            layer.editable = not self.link.result.is_lazy
            layer.events.paint.connect(self._on_edit)
            layer.events.selected_label.connect(self._on_label_selected)
        if role == POINTS:
            layer.selected_data.events.items_changed.connect(self._on_point_selected)
        if role in (SPOTS, POINTS):
            layer.events.data.connect(self._on_edit)

    def outline(self) -> None:
        """Draw the spots as outlines, which leave them visible, unless those would be too thin to see."""
        layer, side = self.layers.get(SPOTS), max(self.link.result.layout.frame_shape[1:])
        if layer is not None and side <= _LARGEST_OUTLINED:
            layer.contour, layer.opacity = 1 + (side > _LARGEST_OUTLINED / 2), 1.0

    def release(self, layer: Any) -> None:
        layer.events.disconnect(self)
        if role_of(layer) == POINTS:
            layer.selected_data.events.items_changed.disconnect(self._on_point_selected)

    def follow_input(self) -> None:
        """Keep the layers on the input, wherever the user moves it."""
        if self.link.source is not None:
            for name in placement.TRANSFORMS:
                getattr(self.link.source.layer.events, name).connect(self._on_input_moved)

    @contextmanager
    def changing(self) -> Iterator[Review]:
        """The review, with the layers' latest edits in it. The layers show it when the block ends."""
        self.pull()
        before = self.link.result.candidates
        yield self.link.review
        self._push(redrawn=self.link.result.candidates is not before)

    def pull(self) -> None:
        """Take over the user's edits. One that cannot be measured is reported and taken back."""
        self._edited.stop()
        for role, layer in self.layers.items():
            try:
                labels = take_edits(self.link, role, layer.data, getattr(layer, "features", None))
            except Exception as error:
                self.failed.emit(describe(error))
                self._push(redrawn=True)
                return
            if labels:
                self._push(redrawn=True)
                self.picked.emit(labels[0])

    def select(self, label: int) -> None:
        """Make a spot the layers' selected one, so that the brush extends it."""
        layers = self.layers
        with self._quietly():
            if SPOTS in layers:
                layers[SPOTS].selected_label = label
            if POINTS in layers:
                rows = np.flatnonzero(layers[POINTS].features["label"] == label)
                layers[POINTS].selected_data = set(rows.tolist())

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        before, self._writing = self._writing, True
        try:
            yield
        finally:
            self._writing = before

    def _push(self, redrawn: bool) -> None:
        result, layers = self.link.result, self.layers
        self._columns |= set(result.table.columns)
        with self._quietly():
            for role, marks in self._marks.items():
                if (layer := layers.get(role)) is None:
                    continue
                marks.collect(layer, self._columns)
                if role == SPOTS:
                    self._write_mask(layer, redrawn)
                else:
                    layer.selected_data = set()
                    layer.data = point_data(self.link)
                marks.restore(layer, label_features(result) if role == SPOTS else result.table)
        self.changed.emit()

    def _write_mask(self, layer: Any, redrawn: bool) -> None:
        link = self.link
        own = link.grid.expand(link.result.candidates)
        if link.result.is_lazy or (layer.data.shape, layer.data.dtype) != (own.shape, own.dtype):
            layer.data = mask_data(link)
            layer.editable = not link.result.is_lazy
        else:
            mask = link.grid.squeeze(layer.data)
            if redrawn:
                mask[...] = 0
            link.review.draw_mask(mask)
            layer.refresh(extent=False)

    def _on_edit(self, event: Any) -> None:
        if not self._writing and not str(getattr(event, "action", "")).endswith("ing"):
            self._edited.start(0)

    def _on_label_selected(self, event: Any) -> None:
        if not self._writing and len(self.link.review.row(event.source.selected_label)):
            self.picked.emit(event.source.selected_label)

    def _on_point_selected(self) -> None:
        layer = self.layers.get(POINTS)
        if not self._writing and not self._edited.isActive() and layer and len(layer.selected_data) == 1:
            labels = layer.features["label"].iloc[
                [row for row in layer.selected_data if row < len(layer.data)]
            ]
            for label in labels.dropna():
                self.picked.emit(int(label))

    def _on_input_moved(self, _event: object) -> None:
        if (source := self.link.source) is not None and source.layer.ndim == len(self.link.grid.axes):
            self.link.amend(placement=source.placement)
            for layer in self.layers.values():
                placement.apply(self.link.grid.placement, layer)
