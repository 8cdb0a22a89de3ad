"""A sortable view of a DataFrame that stays quick with many rows."""

from typing import Any

import numpy as np
import pandas as pd
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtGui import QKeyEvent, QKeySequence
from qtpy.QtWidgets import QApplication, QHeaderView, QTableView

_ROOT = QModelIndex()


def format_value(value: Any) -> str:
    if isinstance(value, float | np.floating):
        number = float(value)
        return "" if np.isnan(number) else f"{number:.0f}" if 1e4 <= abs(number) < 1e9 else f"{number:.4g}"
    return str(value)


class _Model(QAbstractTableModel):
    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self._given = self.frame = pd.DataFrame()
        self._order: tuple[str, bool] | None = None

    def replace(self, frame: pd.DataFrame) -> None:
        self.beginResetModel()
        self._given = self.frame = frame
        if self._order is not None and self._order[0] in frame:
            self.frame = frame.sort_values(self._order[0], ascending=self._order[1], kind="stable")
        self._columns = [self.frame[name].array for name in self.frame.columns]
        self.endResetModel()

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        if 0 <= column < self.frame.shape[1]:
            self._order = self.frame.columns[column], order == Qt.SortOrder.AscendingOrder
            self.replace(self._given)

    def rowCount(self, parent: QModelIndex = _ROOT) -> int:
        return len(self.frame.index)

    def columnCount(self, parent: QModelIndex = _ROOT) -> int:
        return len(self.frame.columns)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        shown = role == Qt.ItemDataRole.DisplayRole
        return format_value(self._columns[index.column()][index.row()]) if shown else None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> str | None:
        wanted = role in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.ToolTipRole)
        return (
            str(self.frame.columns[section]) if wanted and orientation == Qt.Orientation.Horizontal else None
        )


class FrameTable(QTableView):
    """Shows a DataFrame without its index. Ctrl+C copies the selected rows, or all if none is selected."""

    def __init__(self) -> None:
        super().__init__()
        self._model = _Model(self)
        self.setModel(self._model)
        self._header, rows = self.horizontalHeader(), self.verticalHeader()
        assert self._header is not None and rows is not None
        self._header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        rows.hide()
        rows.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        rows.setDefaultSectionSize(self.fontMetrics().height() + 4)
        self.setSortingEnabled(True)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)

    @property
    def frame(self) -> pd.DataFrame:
        """The rows in the order shown."""
        return self._model.frame

    def show_frame(self, frame: pd.DataFrame) -> None:
        """Show other rows, in the order that the user chose."""
        same_columns = frame.columns.equals(self.frame.columns)
        self._model.replace(frame)
        if not same_columns:
            for column, name in enumerate(frame.columns):
                self.setColumnWidth(column, max(self.fontMetrics().horizontalAdvance(str(name)) + 22, 52))

    def select_row(self, row: int | None) -> None:
        """Select one row and bring it into view, without scrolling sideways."""
        if row is None:
            self.setCurrentIndex(_ROOT)
            self.clearSelection()
        elif row != self.currentIndex().row():
            self.selectRow(row)

    def copy(self) -> None:
        rows = sorted({index.row() for index in self.selectedIndexes()})
        if clipboard := QApplication.clipboard():
            clipboard.setText((self.frame.iloc[rows] if rows else self.frame).to_csv(sep="\t", index=False))

    def keyPressEvent(self, event: QKeyEvent | None) -> None:
        if event is not None and event.matches(QKeySequence.StandardKey.Copy):
            self.copy()
        elif event is not None and Qt.Key.Key_A <= event.key() <= Qt.Key.Key_Z:
            event.ignore()  # letters are the viewer's shortcuts, not a search
        else:
            super().keyPressEvent(event)
