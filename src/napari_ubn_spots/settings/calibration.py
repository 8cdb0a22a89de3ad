"""What a fit learns from an image as a whole, before it looks at any one spot."""

from typing import Annotated

from pydantic import Field

from .noise import NoiseModel
from .puncta import PunctaReference
from .record import Record
from .regions import RegionReference


class CountError(Record):
    """What the probabilities of an image's candidates leave out of its count."""

    shared_sd: float = Field(default=0.7, ge=0)
    """The SD of an error in the log odds that all candidates share."""
    missed_share: float = Field(default=0.0, ge=0)
    """For each real candidate, the spots that are expected to have none of their own."""
    hidden_per_doubt: float = Field(default=0.0, ge=0)
    """The objects that lie under wrong outlines, for each unit of the sum of `p * (1 - p)`."""
    hidden_share: float = Field(default=0.0, ge=0)
    """For each real candidate, those that lie under outlines that a lesson has made less likely."""
    unit_sd: float = Field(default=0.0, ge=0)
    """The relative error of the single spot's light, in which `molecules` are counted."""


class Calibration(Record):
    """All that a fit learns from a frame as a whole. Given it, the fit of a crop looks only at the crop."""

    noise: NoiseModel
    smoothing: float
    edge_cost: float
    saturation: float | None = None
    """The value at which the detector clips, if any pixel reaches it."""
    spot_width: tuple[float, float, float] | None = None
    """For puncta, the usual Gaussian SD in z, y and x; 0 in z for a plane."""
    count_error: CountError = CountError()
    learned: Annotated[RegionReference | PunctaReference, Field(discriminator="kind")] | None = None
    """What spots are compared with. A result saved in format 1 has none, and a refit learns it again."""
