"""The controls that choose the response and the predictors."""

from typing import Any
from weakref import WeakKeyDictionary

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QComboBox, QFormLayout, QListWidget, QListWidgetItem, QWidget

from .columns import coordinate_names, default_line, numeric_features
from .marks import own_feature

_ROWS_IN_VIEW = 5


class ColumnChoice(QWidget):
    """Until the user chooses for a layer, it offers the line through the displayed coordinates."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._layer: Any = None
        self._chosen: WeakKeyDictionary[Any, tuple[list[str], str]] = WeakKeyDictionary()
        self.response_box, self.predictor_list = QComboBox(), QListWidget()
        self.response_box.setToolTip("The column that is predicted, and in which a point can be an outlier.")
        self.response_box.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.predictor_list.setToolTip("Tick one column or several. Coordinates are in world units.")
        self.rows = QFormLayout(self)
        self.rows.setContentsMargins(0, 0, 0, 0)
        self.rows.addRow("Response", self.response_box)
        self.rows.addRow("Predictors", self.predictor_list)
        self.response_box.currentTextChanged.connect(self._on_response)
        self.predictor_list.itemChanged.connect(self._on_predictors)

    @property
    def response(self) -> str:
        return self.response_box.currentText()

    @property
    def predictors(self) -> list[str]:
        return [item.text() for item in self._items() if item.checkState() == Qt.CheckState.Checked]

    def offer(self, layer: Any, displayed: list[int]) -> None:
        """List the columns of `layer`, which may be None. `displayed` axes are counted back from -1."""
        self._layer = layer
        self.setEnabled(layer is not None)
        if layer is None:
            self._show([], [], "")
            return
        own = own_feature(layer)
        names = [*coordinate_names(layer), *(name for name in numeric_features(layer).columns if name != own)]
        predictors, response = self._chosen.get(layer, ([], ""))
        if not {*predictors, response} <= set(names):
            predictor, response = default_line(layer, displayed)
            predictors = [predictor]
        self._show(names, predictors, response)

    def choose(self, predictors: list[str], response: str) -> None:
        self._chosen[self._layer] = predictors, response
        self._show([item.text() for item in self._items()], predictors, response)
        self.changed.emit()

    def _items(self) -> list[QListWidgetItem]:
        return list(filter(None, map(self.predictor_list.item, range(self.predictor_list.count()))))

    def _show(self, names: list[str], predictors: list[str], response: str) -> None:
        controls = self.response_box, self.predictor_list
        for control in controls:
            control.blockSignals(True)
        if names != [item.text() for item in self._items()]:
            for control in controls:
                control.clear()
                control.addItems(names)
        self.response_box.setCurrentText(response)
        self._shown_response = response
        for item in self._items():
            item.setCheckState(
                Qt.CheckState.Checked if item.text() in predictors else Qt.CheckState.Unchecked
            )
            item.setHidden(item.text() == response)
        row_height = max(self.predictor_list.sizeHintForRow(0), self.fontMetrics().height() + 4)
        self.predictor_list.setFixedHeight(row_height * min(max(len(names) - 1, 1), _ROWS_IN_VIEW) + 8)
        for control in controls:
            control.blockSignals(False)

    def _on_response(self, response: str) -> None:
        # Making a predictor the response swaps the two.
        self.choose(
            [self._shown_response if name == response else name for name in self.predictors], response
        )

    def _on_predictors(self) -> None:
        self.choose(self.predictors, self.response)
