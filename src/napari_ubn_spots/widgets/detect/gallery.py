"""Small pictures of the candidates in order of probability, to judge many at a glance."""

from typing import Any

import numpy as np
from qtpy.QtCore import QAbstractListModel, QModelIndex, QRect, QSize, Qt
from qtpy.QtGui import QColor, QImage, QKeyEvent, QPainter, QPen, QShowEvent
from qtpy.QtWidgets import QListView, QStyledItemDelegate, QStyleOptionViewItem, QWidget

from ...compute.arrays import Array
from ...result import ACCEPTED, REJECTED, UNDECIDED, SpotResult
from ...review.pictures import thumbnail
from ..common.controls import stack
from ..common.plot import ACCENT, CUT
from ..common.running import Note, RunBar
from .browser import Browser
from .controller import ReviewController

_SIDE = 49  # screen pixels, so that six fit in a row
_ROOT = QModelIndex()


class _Tiles(QAbstractListModel):
    """The order of the candidates, and their pictures, which are made when first seen."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.result: SpotResult | None = None
        self.rows: Array = np.empty(0, int)
        """The row in the candidates' table of each tile."""
        self.cut = 0
        self._pictures: dict[int, QImage] = {}

    def show_result(self, result: SpotResult | None, keep_order: bool) -> None:
        same = result is not None and self.result is not None and result.candidates is self.result.candidates
        rows, self.result = np.empty(0, int), result
        if not same:
            self._pictures.clear()
        if same and keep_order:
            return
        if result is not None:
            table = result.candidate_table
            probability = table["probability"].to_numpy()
            rows = np.flatnonzero(result.possible | (table["decision"] == REJECTED).to_numpy(bool))
            rows = rows[np.argsort(-probability[rows], kind="stable")]
            self.cut = int((probability[rows] >= result.settings.min_probability).sum())
        self.beginResetModel()
        self.rows = rows
        self.endResetModel()

    def rowCount(self, parent: QModelIndex = _ROOT) -> int:
        return len(self.rows)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        wanted = role == Qt.ItemDataRole.ToolTipRole
        return (
            f"Spot {self.value(index, 'label')}: p = {self.value(index, 'probability'):.2f}"
            if wanted
            else None
        )

    def value(self, index: QModelIndex, column: str) -> Any:
        assert self.result is not None
        return self.result.candidate_table[column].iloc[self.rows[index.row()]]

    def is_kept(self, index: QModelIndex) -> bool:
        return self.result is not None and bool(self.result.kept[self.rows[index.row()]])

    def picture(self, index: QModelIndex) -> QImage:
        row = self.rows[index.row()]
        if row not in self._pictures and self.result is not None:
            grey, outline = thumbnail(self.result, self.result.candidate_table.iloc[[row]], _SIDE)
            colour = np.where(outline[..., None], (255, 212, 59), grey[..., None]).astype(np.uint8)
            made = QImage(colour.tobytes(), _SIDE, _SIDE, 3 * _SIDE, QImage.Format.Format_RGB888)
            self._pictures[row] = made.copy()
        return self._pictures[row]


class _TilePainter(QStyledItemDelegate):
    def __init__(self, tiles: _Tiles) -> None:
        super().__init__(tiles)
        self._tiles = tiles

    def sizeHint(self, option: QStyleOptionViewItem, index: QModelIndex) -> QSize:
        return QSize(_SIDE, _SIDE)

    def paint(self, painter: QPainter | None, option: QStyleOptionViewItem, index: QModelIndex) -> None:
        assert painter is not None
        tiles, box = self._tiles, option.rect.adjusted(2, 2, -2, -2)
        painter.save()
        try:
            painter.drawImage(box, tiles.picture(index))
        except (OSError, ValueError):  # a lazy result's file has gone, which any other action reports
            painter.fillRect(box, QColor("black"))
        if tiles.is_kept(index):
            painter.setPen(QPen(QColor(ACCENT), 2))
            painter.drawRect(box)
        if (decision := tiles.value(index, "decision")) != UNDECIDED:
            painter.setPen(QColor("#69db7c" if decision == ACCEPTED else "#ff6b6b"))
            painter.drawText(box.adjusted(3, 0, 0, 0), 0, "✓" if decision == ACCEPTED else "✗")
        if index.row() == tiles.cut:
            painter.fillRect(QRect(option.rect.topLeft(), QSize(4, _SIDE)), QColor(CUT))
        painter.restore()


class _TileView(QListView):
    def keyPressEvent(self, event: QKeyEvent | None) -> None:
        if event is not None:
            event.ignore()  # keys are the viewer's


class Gallery(QWidget):
    def __init__(self, controller: ReviewController, browser: Browser, run_bar: RunBar) -> None:
        super().__init__()
        self._controller, self._browser, self._flipping = controller, browser, False
        self.tiles, self.view, note = _Tiles(self), _TileView(), Note()
        note.say("Blue is kept, orange is the cut. Click to flip.")
        self.view.setModel(self.tiles)
        self.view.setItemDelegate(_TilePainter(self.tiles))
        self.view.setFlow(QListView.Flow.LeftToRight)
        self.view.setWrapping(True)
        self.view.setResizeMode(QListView.ResizeMode.Adjust)
        self.view.setUniformItemSizes(True)
        self.view.setSelectionMode(QListView.SelectionMode.NoSelection)
        self.view.setMinimumHeight(2 * _SIDE)
        stack(self, note, self.view)
        self.view.clicked.connect(lambda index: run_bar.attempt(lambda: self._flip(index)))
        controller.changed.connect(self._refresh)

    def showEvent(self, event: QShowEvent | None) -> None:
        self._refresh()

    def _refresh(self) -> None:
        """A click leaves the tiles where they are, though a lesson may change their order."""
        self.tiles.show_result(self._controller.result if self.isVisible() else None, self._flipping)
        if not self._flipping:
            at_cut = self.tiles.index(min(self.tiles.cut, len(self.tiles.rows) - 1))
            self.view.scrollTo(at_cut, QListView.ScrollHint.PositionAtCenter)
        if viewport := self.view.viewport():
            viewport.update()

    def _flip(self, index: QModelIndex) -> None:
        label, self._flipping = int(self.tiles.value(index, "label")), True
        try:
            self._browser.record(label, REJECTED if self.tiles.is_kept(index) else ACCEPTED)
        finally:
            self._flipping = False
        self._browser.visit(label)
