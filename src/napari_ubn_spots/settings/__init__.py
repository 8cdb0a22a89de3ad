"""What users choose, and what a fit learns in their place. Both are plain, validated values."""

from .calibration import Calibration, CountError
from .lesson import Lesson
from .noise import NoiseModel
from .options import CHOSEN, LIMITS, SPOT_LIMITS, Engine, Settings, fit_settings
from .record import Positive, Record

__all__ = [
    "CHOSEN",
    "LIMITS",
    "SPOT_LIMITS",
    "Calibration",
    "CountError",
    "Engine",
    "Lesson",
    "NoiseModel",
    "Positive",
    "Record",
    "Settings",
    "fit_settings",
]
