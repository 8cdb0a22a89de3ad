"""Reviews that are not saved when napari closes: the user is asked, or they are kept for the next start."""

import re
import uuid
from pathlib import Path
from typing import Any

from napari.layers import Layer
from platformdirs import user_state_path
from qtpy.QtWidgets import QWidget

from ...compute.errors import describe
from ...files.results import SUFFIX, save_result
from ..common import dialogs
from ..common.controls import row, stack
from ..common.running import Note, RunBar
from .contributions import read_results
from .layers import LINK, Link

RESULT_FILTER = f"Results (*{SUFFIX})"


def may_close(window: QWidget, unsaved: list[Link]) -> bool:
    """Ask about each review, and save those that the user wants."""
    for link in unsaved:
        answer = dialogs.save_or_discard(window, f"Your review of {link.result.name} is not saved.")
        if answer == "cancel":
            return False
        if answer == "save":
            if not (path := dialogs.path_to_save(window, link.result.name + SUFFIX, RESULT_FILTER)):
                return False
            try:
                save_result(link.result, path)
            except Exception as error:
                dialogs.tell(window, describe(error))
                return False
            link.saved_revision = link.review.revision
    return True


def recovery_folder() -> Path:
    return user_state_path("napari-ubn-spots", appauthor=False) / "unsaved"


def keep_for_recovery(unsaved: list[Link]) -> None:
    for link in unsaved:
        recovery_folder().mkdir(parents=True, exist_ok=True)
        name = re.sub(r"\W+", "_", link.result.name)[:60]
        save_result(link.result, recovery_folder() / f"{name}-{uuid.uuid4().hex[:8]}{SUFFIX}")


def recoverable() -> list[Path]:
    return sorted(path for path in recovery_folder().glob(f"*{SUFFIX}") if not path.name.startswith("."))


class RecoveryPanel(QWidget):
    """Offers the reviews that were not saved when napari last closed, if there are any."""

    def __init__(self, viewer: Any, run_bar: RunBar) -> None:
        super().__init__()
        self._viewer, self._paths, self.note = viewer, recoverable(), Note()
        self.recover_button = run_bar.button("Recover", "Open them again.", self._recover)
        self.discard_button = run_bar.button("Discard", "Delete them.", self._discard)
        stack(self, self.note, row(self.recover_button, self.discard_button))
        names = ", ".join(path.stem.rpartition("-")[0] for path in self._paths[:5])
        self.note.say(f"napari was closed with an unsaved review of {names}.")
        if not self._paths:
            self.hide()

    def _recover(self) -> None:
        while self._paths:
            for data, options, kind in read_results(self._paths[0]):
                link = options["metadata"][LINK]
                link.saved_revision = None
                self._viewer.add_layer(Layer.create(data, options, kind))
            path = self._paths.pop(0)
            if not link.result.is_lazy:  # or its layers still read from the file
                path.unlink()
        self.hide()

    def _discard(self) -> None:
        for path in self._paths:
            path.unlink(missing_ok=True)
        self.hide()
