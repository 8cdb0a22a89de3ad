"""Small parts that the panels of the dock are made of."""

from collections.abc import Callable
from typing import Any

from magicgui.widgets import ComboBox, Widget
from napari.layers import Shapes
from qtpy.QtCore import QObject, Qt, QTimer, Signal
from qtpy.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QFormLayout,
    QHBoxLayout,
    QLayout,
    QPushButton,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible

from ..detect.layers import INPUT, SPOTS, link_of, main_role, role_of

_SETTLE_MS = 40


def _fill(layout: QBoxLayout, parts: tuple[QWidget | QLayout | Widget, ...]) -> None:
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for part in parts:
        if isinstance(part, QLayout):
            layout.addLayout(part)
        else:
            layout.addWidget(part.native if isinstance(part, Widget) else part)


def row(*parts: QWidget | QLayout | Widget) -> QHBoxLayout:
    layout = QHBoxLayout()
    _fill(layout, parts)
    return layout


def stack(owner: QWidget, *parts: QWidget | QLayout | Widget) -> QVBoxLayout:
    """Lay `parts` out in `owner`, from the top down."""
    layout = QVBoxLayout(owner)
    _fill(layout, parts)
    return layout


def button(text: str, tooltip: str, action: Callable[[], object]) -> QPushButton:
    made = QPushButton(text)
    made.setToolTip(tooltip)
    made.clicked.connect(lambda: action())
    return made


def folded(title: str, *parts: QWidget) -> QCollapsible:
    fold = QCollapsible(title, collapsedIcon="►")
    fold.setDuration(0)
    for widget in (fold, fold.content()):
        if layout := widget.layout():
            layout.setContentsMargins(0, 0, 0, 0)
    for part in parts:
        fold.addWidget(part)
    return fold


class Rows(QWidget):
    """magicgui controls, each beside its label."""

    def __init__(self, *controls: Widget) -> None:
        super().__init__()
        self._layout = QFormLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.setVerticalSpacing(3)
        for control in controls:
            self._layout.addRow(control.label, control.native)
            if label := self._layout.labelForField(control.native):
                label.setToolTip(control.tooltip)

    def offer(self, control: Widget, wanted: bool) -> None:
        for widget in (control.native, self._layout.labelForField(control.native)):
            if widget is not None:
                widget.setVisible(wanted)


def choice(choices: Callable[[], list[tuple[str, Any]]], **options: Any) -> ComboBox:
    """A drop-down list whose `reset_choices` asks `choices` again. Long names never widen the dock."""
    box = ComboBox(choices=lambda _: choices(), **options)
    box.native.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.native.setMinimumContentsLength(8)
    box.native.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    def announce_none(row: int) -> None:  # magicgui is silent about a choice whose value is None
        if row >= 0 and box.value is None:
            box.changed.emit(None)

    box.native.currentIndexChanged.connect(announce_none)
    return box


def users_layers(viewer: Any, *types: Any) -> list[tuple[str, Any]]:
    """Choices among the layers of some types, with a result's outlines but none of its other layers."""
    return [
        (layer.name, layer)
        for layer in viewer.layers
        if isinstance(layer, types) and (role_of(layer) in (None, INPUT) or _is_outlines(layer))
    ]


def _is_outlines(layer: Any) -> bool:
    link = link_of(layer)
    return link is not None and role_of(layer) == main_role(link.result) == SPOTS


class ViewWatcher(QObject):
    """Says when the user has stopped panning, zooming, stepping through slices or drawing shapes."""

    settled = Signal()

    def __init__(self, viewer: Any, parent: QObject) -> None:
        super().__init__(parent)
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self.settled)
        camera, dims = viewer.scene.camera.events, viewer.dims.events
        for event in (camera.center, camera.zoom, dims.point, dims.order, dims.ndisplay):
            event.connect(self.stir)
        viewer.layers.events.inserted.connect(self._on_inserted)
        for layer in viewer.layers:
            self._watch(layer)

    def stir(self, *_: object) -> None:
        self._timer.start(_SETTLE_MS)

    def _on_inserted(self, event: Any) -> None:
        self._watch(event.value)

    def _watch(self, layer: Any) -> None:
        if isinstance(layer, Shapes):
            layer.events.data.connect(self.stir)
