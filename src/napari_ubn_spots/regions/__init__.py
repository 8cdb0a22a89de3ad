"""Regions: spots with an outline, such as nuclei or cells."""

from ..result.kind import Kind
from .calibration import calibrate
from .pipeline import find, remeasure

# A smaller crop could lie mostly in one large spot, and take it for the background.
REGIONS = Kind(calibrate, find, remeasure, least_window=448)
