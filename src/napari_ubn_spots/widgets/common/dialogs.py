"""The questions that the widgets ask. Import the module, so that tests can answer in the user's place."""

from pathlib import Path

from napari.utils.history import get_save_history, update_save_history
from qtpy.QtWidgets import QFileDialog, QWidget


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


def _chosen(dialog: QFileDialog) -> Path | None:
    if not dialog.exec():
        return None
    update_save_history(dialog.selectedFiles()[0])
    return Path(dialog.selectedFiles()[0])
