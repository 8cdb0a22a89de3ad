"""What a kind of spot provides. Regions and puncta each fill in a `Kind`; nothing else tells them apart."""

from collections.abc import Callable
from dataclasses import dataclass

from ..compute.arrays import Columns, Floats, Labels, Triple
from ..compute.progress import Progress
from ..image.frame import Frame, Pixels
from ..settings import Calibration, Settings
from .parts import FrameResult


@dataclass(frozen=True)
class Kind:
    calibrate: Callable[[list[Pixels], Settings, Triple | None, Progress], list[Calibration]]
    """A calibration for each frame of one channel, given the user's spot width. Only the noise differs."""
    find: Callable[[Frame, Calibration, Settings, Progress], FrameResult]
    """Fit the field of a frame or a crop, and propose, describe, score and measure its candidates."""
    remeasure: Callable[[Frame, Labels, Floats, Calibration, float], Columns]
    """The rows of spots that the user gave as labels 1 to n and their centres, with intervals at a level."""
    least_window: int = 0
    """The side in pixels of the smallest crop that shows a spot with its background."""
    point_width: Callable[[Calibration], Triple] | None = None
    """If spots are shown and edited as points, and not as outlines: how wide those are in z, y and x."""
