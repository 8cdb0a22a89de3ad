"""What the calibration learns for puncta."""

from typing import Literal

from .record import Record


class PunctaReference(Record):
    kind: Literal["puncta"] = "puncta"
    spread: float
    surround: float
    roughness: float
    error_scale: float
    least_score: float
    noise_rate: float
    noise_scale: float
    grain_rate: float
    grain_scale: float
    spot_rate: float
    typical_score: float
    score_spread: float
    score_unit: float
