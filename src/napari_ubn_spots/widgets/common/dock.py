"""What the docks are built on."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from magicgui.widgets import Container, Widget
from qtpy.QtCore import QEvent, QObject, QSize, Qt
from qtpy.QtWidgets import QDockWidget, QFrame, QLayout, QMainWindow, QScrollArea, QTabWidget, QWidget

from .controls import delayed, stack

Contents = TypeVar("Contents", bound=QWidget)


class DockWidget(Container[Widget], Generic[Contents]):
    """The magicgui widget that napari docks, round the Qt widget that does the work."""

    def __init__(self, napari_viewer: Any, make: Callable[[Any], Contents]) -> None:
        super().__init__(labels=False)
        # napari's proxy would wrap this plugin's objects too, and make layers fail `is`.
        self.dock = make(getattr(napari_viewer, "__wrapped__", napari_viewer))
        self.margins = (0, 0, 0, 0)
        self.native.layout().addWidget(self.dock)
        _TabBesideOthers(self.native)


class _TabBesideOthers(QObject):
    """napari stacks docks, which on a small screen squeezes Run out of view. Ours become tabs instead."""

    def __init__(self, widget: QWidget) -> None:
        super().__init__(widget)
        self._widget, self._docked = widget, delayed(self, self._join)
        widget.installEventFilter(self)

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if event is not None and event.type() == QEvent.Type.ParentChange:
            self._docked.start(0)
        return False

    def _join(self) -> None:
        own, window = self._widget.parent(), self._widget.window()
        if isinstance(own, QDockWidget) and isinstance(window, QMainWindow):
            for other in window.findChildren(QDockWidget):
                ours = other is not own and other.findChild(_TabBesideOthers) is not None
                if ours and not other.isHidden() and not other.isFloating():
                    window.tabifyDockWidget(other, own)
                    own.raise_()
                    return


class Tabs(QTabWidget):
    """They take the room that is left. Qt would rather scroll the whole dock than shorten a table."""

    def hasHeightForWidth(self) -> bool:
        return False

    def sizeHint(self) -> QSize:
        return self.minimumSizeHint()


def fill_page(area: QScrollArea, *parts: QWidget | QLayout | Widget, rest: QWidget, width: int) -> None:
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
