"""Keeping a review and its layers the same, in both directions."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, Signal

from ...compute.errors import describe
from ...result import SpotResult
from ...review.session import Review
from ..common import placement
from ..common.controls import delayed
from .layers import (
    CENTRES,
    INPUT,
    POINTS,
    RINGS,
    SPOTS,
    Link,
    label_features,
    link_of,
    mask_data,
    point_data,
    role_of,
    take_edits,
)
from .point_colours import PointColours
from .rings import in_other_slices
from .source import layer_spacing, origin_of

_LARGEST_OUTLINED = 1400  # pixels on a side


class ResultLayers(QObject):
    """The layers of one result. The review changes only inside `changing`, so no edit of theirs is lost."""

    changed = Signal()
    picked = Signal(int)
    failed = Signal(str)

    def __init__(self, viewer: Any, link: Link, parent: QObject) -> None:
        super().__init__(parent)
        self._viewer, self.link = viewer, link
        self._writing = self._changing = False
        self._colours = {POINTS: PointColours(), CENTRES: PointColours()}
        self._input: Any = None
        self._edited = delayed(self, self.pull)  # napari announces some edits before it makes them

    @property
    def result(self) -> SpotResult:
        return self.link.result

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
        return self.link.review.edited

    @property
    def is_unsaved(self) -> bool:
        return self.holds_users_work and self.link.saved_revision != self.link.review.revision

    def watch(self, layer: Any) -> None:
        role = role_of(layer)
        layer.events.visible.connect(self._on_shown)
        if role == SPOTS:
            layer.editable = not self.result.is_lazy
            layer.events.paint.connect(self._on_edit)
            layer.events.selected_label.connect(self._on_label_selected)
        if role in (POINTS, CENTRES):
            layer.selected_data.events.items_changed.connect(self._on_point_selected)
        if role in (RINGS, CENTRES):
            layer.editable = False
        if role in (SPOTS, POINTS, CENTRES):
            layer.events.data.connect(self._on_edit)
            layer.events.features.connect(self._on_edit)
        if role == POINTS:
            self.colour_rings()

    def outline(self) -> None:
        """Draw the spots as outlines, which leave them visible, unless those would be too thin to see."""
        layer, side = self.layers.get(SPOTS), max(self.link.result.layout.frame_shape[1:])
        if layer is not None and side <= _LARGEST_OUTLINED:
            layer.contour, layer.opacity = 1 + (side > _LARGEST_OUTLINED / 2), 1.0

    def release(self, layer: Any) -> None:
        layer.events.disconnect(self)
        if role_of(layer) in (POINTS, CENTRES):
            layer.selected_data.events.items_changed.disconnect(self._on_point_selected)

    def close(self) -> None:
        if self._input is not None:
            self._input.events.disconnect(self)
        self._input = None
        self.deleteLater()

    def follow_input(self) -> None:
        """Keep the layers on the input, wherever the user moves it, and the table in its unit."""
        self._input = self.link.image_layer
        if self._input is not None:
            for name in placement.TRANSFORMS:
                getattr(self._input.events, name).connect(self._on_input_moved)

    def colour_rings(self) -> None:
        """Give the rings in other slices the colours of their points."""
        layers = self.layers
        if RINGS in layers and POINTS in layers:
            rows, colours = in_other_slices(self.result)[0], layers[POINTS].border_color
            if len(rows) == len(layers[RINGS].data) > 0 and len(colours) == len(self.result.table):
                layers[RINGS].border_color = colours[rows]

    @contextmanager
    def changing(self) -> Iterator[Review]:
        """The review, with the layers' latest edits in it. The layers show it when the block ends.

        Blocks may nest, and the layers are then redrawn once.
        """
        if self._changing:
            yield self.link.review
            return
        self.pull()
        before, self._changing = self.link.result.candidates, True
        try:
            yield self.link.review
        finally:
            self._changing = False
            self._push(redrawn=self.link.result.candidates is not before)

    def pull(self, removed: Any = None) -> None:
        """Take over the user's edits, from a layer just `removed` too. One that fails is taken back."""
        if self._changing:  # the layers are behind the review, not ahead of it
            return
        self._edited.stop()
        layers = self.layers | ({} if removed is None else {role_of(removed): removed})
        contents = {role: (layer.data, getattr(layer, "features", None)) for role, layer in layers.items()}
        try:
            labels = take_edits(self.link, contents)
        except Exception as error:
            self.failed.emit(describe(error))
            self._push(redrawn=True)
            return
        if labels is not None:
            self._push(redrawn=bool(labels))
        if labels:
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
        result, layers = self.result, self.layers
        with self._quietly():
            if SPOTS in layers:
                self._write_mask(layers[SPOTS], redrawn)
                # The points have the table too, so their hidden mask waits for it until it is shown.
                is_idle = POINTS in layers and not layers[SPOTS].visible
                layers[SPOTS].features = {} if is_idle else label_features(result)
            for role, colours in self._colours.items():
                if (layer := layers.get(role)) is not None:
                    colours.collect(layer)
                    points = point_data(self.link)
                    if not np.array_equal(layer.data, points):
                        layer.selected_data = set()
                        layer.data = points
                    layer.features = result.table.copy()
                    colours.restore(layer)
            if RINGS in layers:
                layers[RINGS].data = self.link.grid.from_result(in_other_slices(result)[1])
                self.colour_rings()
            for derived in layers.keys() & {RINGS, CENTRES}:
                layers[derived].editable = False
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
        layer = self.layers.get(POINTS, self.layers.get(CENTRES))
        if not self._writing and not self._edited.isActive() and layer and len(layer.selected_data) == 1:
            labels = layer.features["label"].iloc[
                [row for row in layer.selected_data if row < len(layer.data)]
            ]
            for label in labels.dropna():
                self.picked.emit(int(label))

    def _on_shown(self, event: Any) -> None:
        """A layer that waited below the input would be hidden by it. Rings go with their points."""
        layer, layers, image = event.source, self._viewer.layers, self.link.image_layer
        if role_of(layer) == POINTS and RINGS in self.layers:
            self.layers[RINGS].visible = layer.visible
        if role_of(layer) == SPOTS and layer.visible and "label" not in layer.features:
            layer.features = label_features(self.result)
        if layer.visible and image in layers and layers.index(layer) < layers.index(image):
            with layers.selection.events.blocker_all():
                layers.move(layers.index(layer), layers.index(image) + 1)

    def _on_input_moved(self, event: Any) -> None:
        layer, source = self._input, self.link.source
        if layer.ndim != len(self.link.grid.axes):
            return
        self.link.amend(placement=source.placement if source else placement.placement_of(layer))
        for own in self.layers.values():
            placement.apply(self.link.grid.placement, own)
        if event.type in ("scale", "units", "affine") and not (source and source.spacing_is_typed):
            origin, level = (source.origin, source.level) if source else (origin_of(layer), 0)
            spacing, unit = layer_spacing(layer, self.result.layout.axes, origin, level)
            if (spacing, unit) != (self.result.settings.spacing, self.result.unit):
                with self.changing() as review:
                    review.result = review.result.with_spacing(spacing, unit)
