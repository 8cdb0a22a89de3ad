"""Settings files: the fields of `Settings` as JSON."""

import json
import warnings
from pathlib import Path
from typing import TypeVar

from ..compute.atomic import replacing
from ..scoring.lesson import stale_note
from ..settings import Settings

Chosen = TypeVar("Chosen", bound=Settings)
_LARGEST = 2**20  # bytes


def save_settings(settings: Settings, path: str | Path) -> None:
    """Write every setting, so that the file means the same if a default changes."""
    with replacing(path) as partial:
        partial.write_text(settings.model_dump_json(indent=2) + "\n", encoding="utf-8")


def load_settings(path: str | Path, record: type[Chosen] = Settings) -> Chosen:  # type: ignore[assignment]
    """Read a settings file as `record`. Settings that it leaves out keep their defaults.

    Examples
    --------
    >>> save_settings(Settings(kind="puncta"), "settings.json")
    >>> load_settings("settings.json").kind
    'puncta'
    """
    with Path(path).open("rb") as file:
        text = file.read(_LARGEST)
    try:
        values = json.loads(text)
    except ValueError as error:
        raise ValueError(f"{path} is not a settings file, which is JSON: {error}") from None
    if not isinstance(values, dict):
        raise ValueError(f'{path} is not a settings file, which looks like {{"kind": "puncta"}}')
    if unknown := sorted(set(values) - set(record.model_fields)):
        raise ValueError(f"{path} has settings that this version does not know: {', '.join(unknown)}")
    try:
        settings = record().replace(**values)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    if note := stale_note(settings.lesson):
        warnings.warn(f"{path}: {note}", stacklevel=2)
    return settings
