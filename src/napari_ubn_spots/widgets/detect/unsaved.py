"""Reviews that are not saved when napari closes: the user is asked, or they are kept for the next start."""

import re
import uuid
from pathlib import Path

from platformdirs import user_state_path
from qtpy.QtWidgets import QWidget

from ...compute.errors import describe
from ...files.results import SUFFIX, save_result
from ..common import dialogs
from .layers import Link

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
