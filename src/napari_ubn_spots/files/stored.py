"""What the reader of each image format returns."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

MOST_PIXELS = 2**44
MICROMETRES = {"pm": 1e-6, "Å": 1e-4, "nm": 1e-3, "µm": 1.0, "mm": 1e3, "cm": 1e4, "inch": 25400.0, "m": 1e6}
"""The length of each unit."""
LONG_UNITS = {
    "picometer": "pm",
    "angstrom": "Å",
    "nanometer": "nm",
    "micrometer": "µm",
    "millimeter": "mm",
    "centimeter": "cm",
    "inch": "inch",
    "meter": "m",
}
"""The units by their names in OME-Zarr."""


@dataclass(frozen=True)
class Stored:
    """One image in the file's own terms."""

    data: Any
    axes: str
    """A letter for each axis. Any but T, C, Z, Y, X and S is an axis without a name."""
    steps: dict[str, tuple[float | None, str | None]] = field(default_factory=dict)
    """The pixel size and its unit, by axis."""
    channel_names: tuple[str, ...] = ()
    series_count: int = 1
    files: tuple[Path, ...] = ()
    """The files that hold the pixels, if the one that was opened may not."""
    levels: tuple[Any, ...] = ()


def short_unit(unit: str | None) -> str | None:
    """One spelling for each unit of length, and None for pixels."""
    name = (unit or "").lower()
    if name in ("um", "μm", "micron", "microns", "micrometre"):
        return "µm"
    return None if name in ("", "pixel", "pixels") else LONG_UNITS.get(name, unit)


def refuse_absurd(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MOST_PIXELS:
        raise ValueError(
            f"the shape {shape} has {math.prod(shape):.1e} pixels, and the limit is {MOST_PIXELS:.1e}. "
            "If that shape is true, crop the image; if not, its header is damaged"
        )
