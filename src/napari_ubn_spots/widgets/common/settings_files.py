"""Buttons that save a dock's settings for the API and the command line, and load them."""

from collections.abc import Callable
from typing import TypeVar

from qtpy.QtWidgets import QWidget

from ...files.settings import load_settings, save_settings
from ...settings import Settings
from . import dialogs
from .controls import row, stack
from .running import RunBar

Chosen = TypeVar("Chosen", bound=Settings)

_FILTER = "Settings (*.json)"


class SettingsFiles(QWidget):
    """`read` gives what the controls say, and `show` fills them in. `name` is suggested for the file."""

    def __init__(
        self,
        record: type[Chosen],
        name: str,
        read: Callable[[], Chosen],
        show: Callable[[Chosen], None],
        run_bar: RunBar,
    ) -> None:
        super().__init__()

        def save() -> None:
            settings = read()
            if path := dialogs.path_to_save(self, f"{name}.json", _FILTER):
                save_settings(settings, path)
                run_bar.say(f"Saved {path.name}")

        def load() -> None:
            if path := dialogs.path_to_open(self, _FILTER):
                show(load_settings(path, record))

        self.save_button = run_bar.button("Save settings…", "For `ubn-spots detect --settings`.", save)
        self.load_button = run_bar.button("Load settings…", "Fill in the controls.", load)
        stack(self, row(self.save_button, self.load_button))
