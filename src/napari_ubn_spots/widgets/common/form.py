"""One magicgui control for each field of a class of settings."""

import json
import re
from typing import Any, Generic, Literal, TypeVar, get_args, get_origin

from magicgui.widgets import ComboBox, FloatSlider, LineEdit
from pydantic import BaseModel
from pydantic.fields import FieldInfo
from qtpy.QtCore import QObject, Signal

from ...settings import Record
from .controls import choice

_HINTS = {
    "min_size": "no limit",
    "max_size": "no limit",
    "min_brightness": "no limit",
    "max_brightness": "no limit",
    "u": "from the edge cost",
}
Values = TypeVar("Values", bound=Record)


class SettingsForm(QObject, Generic[Values]):
    """The controls, by field name. Panels place them, and an empty box means the field's default."""

    changed = Signal(str)

    def __init__(self, record: type[Values], parent: QObject) -> None:
        super().__init__(parent)
        self._record, self._fields = record, record.typed_fields()
        self._carried: dict[str, Any] = {}  # the values of fields that have no control
        self._channels: list[tuple[str, int | None]] = [("all", None)]
        self.controls = {name: self._control(name, field) for name, field in self._fields.items()}
        for name, control in self.controls.items():
            control.changed.connect(lambda _, name=name: self.changed.emit(name))

    def __getitem__(self, name: str) -> Any:
        return self.controls[name]

    def value(self, name: str) -> Any:
        """A field as it is shown, even half typed. `show` takes it back."""
        return self.controls[name].value if name in self.controls else self._carried.get(name)

    def _control(self, name: str, field: FieldInfo) -> Any:
        options: dict[str, Any] = {"name": name, "label": field.title, "tooltip": field.description}
        if get_origin(field.annotation) is Literal:
            return ComboBox(choices=get_args(field.annotation), value=field.default, **options)
        if name == "channel":
            return choice(lambda: self._channels, **options)
        if name == "min_probability":
            return FloatSlider(min=0, max=1, step=0.01, value=field.default, **options)
        box = LineEdit(**options)
        box.native.setPlaceholderText(_HINTS.get(name) or _as_text(field.default) or "automatic")
        return box

    def settings(self, *names: str) -> Values:
        """The settings shown, or only those in `names`. A bad entry raises a `ValueError` that names it."""
        values = {} if names else dict(self._carried)
        for name in names or self.controls:
            control = self.controls.get(name)
            if not isinstance(control, LineEdit):
                values[name] = self.value(name)
            elif text := control.value.strip():
                values[name] = _from_text(name, self._fields[name], text)
        return self._record().replace(**values)

    def show(self, **values: Any) -> None:
        """Put values in the controls without announcing them."""
        self.blockSignals(True)
        try:
            for name, value in values.items():
                control = self.controls.get(name)
                if control is None:
                    self._carried[name] = value
                elif isinstance(control, LineEdit):
                    is_default = value == self._fields[name].default
                    control.value = "" if is_default else _as_text(value)
                    control.native.setCursorPosition(0)
                elif not isinstance(control, ComboBox) or value in control.choices:
                    control.value = value
        finally:
            self.blockSignals(False)

    def offer_channels(self, channels: list[tuple[str, int | None]]) -> None:
        if channels != self._channels:
            self._channels = channels
            self.blockSignals(True)
            self["channel"].reset_choices()
            self.blockSignals(False)


def _as_text(value: Any) -> str:
    if isinstance(value, BaseModel):
        return value.model_dump_json()
    if isinstance(value, tuple):
        return " x ".join(map(str, value))
    return "" if value is None else str(value)


def _from_text(name: str, field: FieldInfo, text: str) -> Any:
    """Text as pydantic takes it, which converts and checks the numbers."""
    if any(get_origin(option) is tuple for option in get_args(field.annotation)):
        return re.split(r"[\sx;]+|, +", text)  # not at a bare comma, which may be a decimal one
    if text.startswith("{"):
        try:
            return json.loads(text)
        except ValueError:
            raise ValueError(f"{name}={text!r} is neither a number nor a complete noise model") from None
    return text
