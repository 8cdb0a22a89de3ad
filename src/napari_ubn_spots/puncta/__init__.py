"""Puncta: point sources blurred by the optics, over the UBN field as their background."""

from ..result.kind import Kind
from .calibration import calibrate
from .measure import measure_points
from .pipeline import find

PUNCTA = Kind(calibrate, find, measure_points, point_width=lambda chosen: chosen.spot_width or (0, 0, 0))
