"""The questions that the widgets ask. Import the module, so that tests can answer in the user's place."""

from pathlib import Path
from typing import Literal

from napari.utils.history import get_save_history, update_save_history
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QMessageBox, QWidget

TABLES, PICTURES = "Tables (*.csv)", "Pictures (*.png *.svg *.pdf)"
"""Filters of files."""


def path_to_save(parent: QWidget, name: str, filters: str) -> Path | None:
    """Where to save. `name` is the suggestion, and its suffix is added if the user types none."""
    dialog = QFileDialog(parent, "Save", get_save_history()[0], filters)
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix("".join(Path(name).suffixes[-2 if ".ome." in name else -1 :]))
    dialog.selectFile(name.replace("/", "_"))
    return _chosen(dialog)


def path_to_open(parent: QWidget, filters: str) -> Path | None:
    dialog = QFileDialog(parent, "Open", get_save_history()[0], filters)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    return _chosen(dialog)


def folder_to_open(parent: QWidget) -> Path | None:
    dialog = QFileDialog(parent, "Choose a folder", get_save_history()[0])
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    return _chosen(dialog)


def save_or_discard(parent: QWidget, text: str) -> Literal["save", "discard", "cancel"]:
    buttons = QMessageBox.StandardButton
    answer = _message(parent, text, buttons.Save | buttons.Discard | buttons.Cancel)
    return "save" if answer == buttons.Save else "discard" if answer == buttons.Discard else "cancel"


def tell(parent: QWidget, text: str) -> None:
    _message(parent, text, QMessageBox.StandardButton.Ok)


def _message(parent: QWidget, text: str, buttons: QMessageBox.StandardButton) -> int:
    box = QMessageBox(QMessageBox.Icon.Warning, "UBN spots", text, buttons, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    return box.exec()


def _chosen(dialog: QFileDialog) -> Path | None:
    if not dialog.exec():
        return None
    update_save_history(dialog.selectedFiles()[0])
    return Path(dialog.selectedFiles()[0])
