"""What both docks are built on."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from magicgui.widgets import Container, Widget
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFrame, QScrollArea, QWidget

from .controls import stack

Contents = TypeVar("Contents", bound=QWidget)


class DockWidget(Container[Widget], Generic[Contents]):
    """The magicgui widget that napari docks, round the Qt widget that does the work."""

    def __init__(self, napari_viewer: Any, make: Callable[[Any], Contents]) -> None:
        super().__init__(labels=False)
        # napari's proxy would wrap this plugin's objects too, and make layers fail `is`.
        self.dock = make(getattr(napari_viewer, "__wrapped__", napari_viewer))
        self.margins = (0, 0, 0, 0)
        self.native.layout().addWidget(self.dock)


def fill_page(area: QScrollArea, *parts: QWidget, rest: QWidget, width: int) -> None:
    """Stack `parts` in a page that scrolls only downwards. `rest` comes last and takes the room left."""
    page = QWidget()
    layout = stack(page, *parts)
    layout.setContentsMargins(6, 2, 6, 2)
    layout.addWidget(rest, 100)
    layout.addStretch(1)
    area.setWidget(page)
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setMinimumWidth(width)
