"""What the calibration learns for regions."""

from typing import Literal

from .record import Record


class RegionReference(Record):
    """On the standardised scale."""

    kind: Literal["regions"] = "regions"
    contrast: float
    percentile10: float
    percentile35: float
    percentile50: float
    percentile65: float
    percentile90: float
