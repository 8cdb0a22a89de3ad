"""What spot detection returns: the fit, its review and its image's origin, with their tables."""

from .parts import ACCEPTED, IMAGES, REJECTED, UNDECIDED, FrameResult
from .spot_result import SpotResult

__all__ = ["ACCEPTED", "IMAGES", "REJECTED", "UNDECIDED", "FrameResult", "SpotResult"]
