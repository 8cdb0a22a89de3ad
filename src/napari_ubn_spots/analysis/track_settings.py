"""The settings of tracking. They stand apart so that the command's help need not import the tracker."""

from typing import Literal

from pydantic import Field

from ..settings import Positive, Record


class TrackSettings(Record):
    """What `track_spots`, its dock and `--track` accept. `None` means "from the movie".

    Examples
    --------
    >>> TrackSettings().replace(max_gap=0).max_gap
    0
    """

    step: Positive | None = Field(
        default=None,
        title="Step",
        description="The SD of a spot's move along one axis from a frame to the next, in pixels.",
    )
    max_step: Positive | None = Field(
        default=None,
        title="Longest step",
        description="Never link spots that are more pixels apart than this, drift aside.",
    )
    max_gap: int = Field(
        default=4,
        ge=0,
        le=20,
        title="Longest gap",
        description="The most frames in a row that a track may go unseen.",
    )
    drift: Literal["remove", "keep"] = Field(
        default="remove",
        title="Drift",
        description="Whether motion that all spots share is removed from speed, displacement and diffusion. "
        "Keep it if they really flow together.",
    )
