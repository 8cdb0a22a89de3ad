"""Small parts that the panels of the docks are made of."""

from collections.abc import Callable
from typing import Any

from magicgui.widgets import ComboBox, Widget
from qtpy.QtCore import QObject, Qt, QTimer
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


def delayed(parent: QObject, action: Callable[[], object]) -> QTimer:
    """A timer that calls `action` once, after the last of any number of starts."""
    timer = QTimer(parent)
    timer.setSingleShot(True)
    timer.timeout.connect(action)
    return timer
