"""Which of a viewer's results the dock shows."""

from typing import Any

from qtpy.QtCore import QObject, Signal

from ...result import SpotResult
from .layer_sync import ResultLayers
from .results import ViewerResults


class ReviewController(QObject):
    """The current result. It passes on the viewer's news only while the dock is open."""

    switched = Signal()
    """Another result, or none, is now the current one."""
    changed = Signal()
    """The current result, or anything in it, has changed."""
    picked = Signal(int)
    failed = Signal(str)
    review_kept = Signal(str)
    layer_joined = Signal(object)

    def __init__(self, viewer: Any, parent: QObject) -> None:
        super().__init__(parent)
        self.viewer, self.results = viewer, ViewerResults.of(viewer)
        self.current: ResultLayers | None = None

    def open(self) -> None:
        for signal, slot in self._connections():
            signal.connect(slot)
        for shown in self.results.all:
            shown.pull()
            for layer in shown.layers.values():
                self.layer_joined.emit(layer)

    def close(self) -> None:
        for signal, slot in self._connections():
            signal.disconnect(slot)
        self.current = None

    @property
    def result(self) -> SpotResult | None:
        return None if self.current is None else self.current.result

    @property
    def shown(self) -> ResultLayers:
        """The current result's layers, for an action that needs a result."""
        if self.current is None:
            raise ValueError("There is no result yet: press Run.")
        return self.current

    def switch_to(self, shown: ResultLayers | None) -> None:
        if shown is not self.current:
            self.current = shown
            self.switched.emit()
            self.changed.emit()

    def _connections(self) -> list[tuple[Any, Any]]:
        results = self.results
        return [
            (results.listed, self._on_listed),
            (results.changed, self._on_changed),
            (results.picked, self._on_picked),
            (results.failed, self.failed),
            (results.review_kept, self.review_kept),
            (results.layer_joined, self.layer_joined),
        ]

    def _on_listed(self) -> None:
        if self.current not in self.results.all:
            self.switch_to(None)

    def _on_changed(self, shown: ResultLayers) -> None:
        if shown is self.current:
            self.changed.emit()

    def _on_picked(self, shown: ResultLayers, label: int) -> None:
        if shown is self.current:
            self.picked.emit(label)
