"""Following spots through a movie."""

from .tracking import track_spots
from .tracks import Tracks, has_tracks

__all__ = ["Tracks", "has_tracks", "track_spots"]
