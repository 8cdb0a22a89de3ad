"""The three parts of a result, and the fit of one frame that it is assembled from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..compute.arrays import Array, Columns, Floats, Labels
from ..image.layout import FrameIndex, Layout
from ..settings import Calibration

IMAGES = ("median", "lower", "upper", "lower80", "upper80", "probability")
"""The names of a result's float images."""
ACCEPTED, REJECTED, UNDECIDED = "accepted", "rejected", ""
"""The values of the table's `decision` column."""
_NO_DECISION = pd.array([UNDECIDED], dtype="str")


def unreviewed(rows: int) -> dict[str, Any]:
    """The review's columns for a new table."""
    return {"decision": _NO_DECISION.repeat(rows), "manual": np.zeros(rows, bool)}


@dataclass(frozen=True)
class FrameResult:
    """The fit of one frame. Images are ZYX and named as in `IMAGES`."""

    images: dict[str, Floats]
    candidates: Labels
    """Every possible spot, however unlikely, labelled 1 to n."""
    columns: Columns
    """Row k is label k + 1. They start with z, y, x and probability, and none holds the label."""


@dataclass(frozen=True, eq=False)
class Fit:
    """What the model says of the image. No review changes it."""

    median: Floats
    lower: Floats
    upper: Floats
    lower80: Floats
    upper80: Floats
    probability: Floats
    calibrations: dict[FrameIndex, Calibration]
    layout: Layout
    pyramids: dict[str, list[Any]] = field(default_factory=dict)
    """If the images are dask arrays: the coarser levels of each."""


@dataclass(frozen=True, eq=False)
class ReviewState:
    """The candidates as the user has left them."""

    candidates: Labels
    candidate_table: pd.DataFrame
    cells: Array | None = None
    other_readings: dict[int, bytes] = field(default_factory=dict)
    """By label, packed. `readings.other_reading` draws one."""


@dataclass(frozen=True, eq=False)
class ImageOrigin:
    """What was fitted, and where it came from."""

    image: Any = None
    mask: Any = None
    name: str = ""
    source: str = ""
    unit: str | None = None
    placement: dict[str, Any] = field(default_factory=dict)
