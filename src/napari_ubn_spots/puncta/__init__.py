"""Puncta: point sources blurred by the optics, over the UBN field as their background."""

from .calibration import calibrate
from .pipeline import find, measure_points

__all__ = ["calibrate", "find", "measure_points"]
