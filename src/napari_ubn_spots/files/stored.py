"""What the reader of each image format returns."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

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
_SECONDS = {
    name: length
    for length, names in {
        1e-9: "ns nanosecond",
        1e-6: "us µs μs usec microsecond",
        1e-3: "ms msec millisecond",
        1.0: "s sec second",
        60.0: "min minute",
        3600.0: "h hr hour",
        86400.0: "d day",
    }.items()
    for name in names.split()
}
Steps = dict[str, tuple[float | None, str | None]]
"""A pixel size and its unit, by axis."""


@dataclass(frozen=True)
class Stored:
    """One image in the file's own terms."""

    data: Any
    axes: str
    """A letter for each axis. Any but T, C, Z, Y, X and S is an axis without a name."""
    steps: Steps = field(default_factory=dict)
    channel_names: tuple[str, ...] = ()
    frame_interval: float | None = None
    """In seconds."""
    notes: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    """The files that hold the pixels, if the one that was opened may not."""
    levels: tuple[Any, ...] = ()
    numbers: Any = None
    """The stored values, if `data` shows them inverted or through a palette."""


Series = list[Callable[[], Stored]]
"""What reads each image of a file, while the file is open."""


def each_place(sizes: Mapping[str, int]) -> list[dict[str, int]]:
    """Every index on axes, such as stage positions, whose steps are images of their own."""
    return [dict(zip(sizes, place, strict=True)) for place in product(*map(range, sizes.values()))]


def describe_place(
    place: Mapping[str, int], sizes: Mapping[str, int], names: Mapping[str, str]
) -> tuple[str, ...]:
    return tuple(f"{names.get(axis, axis)} {at + 1} of {sizes[axis]}" for axis, at in place.items())


def in_seconds(time: Any, unit: str | None) -> float | None:
    """None unless the time is above 0 and its unit is known."""
    name = (unit or "").strip().lower()
    length = _SECONDS.get(name) or _SECONDS.get(name.removesuffix("s"))
    return float(time) * length if time and length and 0 < float(time) < math.inf else None


def usual_step(times: Iterable[float]) -> float | None:
    """The median step between time stamps."""
    steps = np.diff(list(times))
    return float(np.median(steps)) if len(steps) else None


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
