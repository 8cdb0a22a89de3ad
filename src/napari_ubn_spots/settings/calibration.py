"""What a fit learns from an image as a whole, before it looks at any one spot."""

from typing import Annotated

from pydantic import Field

from .puncta import PunctaReference
from .record import Positive, Record
from .regions import RegionReference


class NoiseModel(Record):
    """Noise in the image's units: its variance is `sd**2 + gain * (signal - level)`.

    Parameters
    ----------
    sd, level
        The noise's standard deviation at the background, and the background's value.
    gain
        How the variance grows with the signal. For photon noise, the value that one photon adds.

    Examples
    --------
    >>> NoiseModel(sd=11, level=160, gain=2).correlation
    1.0
    """

    sd: Positive
    level: float = 0.0
    gain: float = Field(default=0.0, ge=0)
    correlation: float = Field(default=1.0, ge=1)
    """How many neighbouring pixels share one independent noise value."""
    zero_is_padding: bool = False
    """Whether zeros joined to the image's border are missing data."""
    zero_is_masked: bool = False
    """Whether all zeros are missing data, because someone has cut the background away round cells."""
    valid_range: tuple[float, float] | None = None
    """Values beyond it are markers for missing data."""
    grey_step: float = Field(default=0.0, ge=0)
    """The least difference between two values: one grey level, or nearly 0 in an image of fractions."""
    striped_rows: bool = False
    striped_columns: bool = False
    """Whether each column has an offset of its own, which is removed before the fit."""
    ripple: tuple[float, float] | None = None
    """The frequency along y and x, in radians a pixel, of a wave that is removed before the fit."""


class CountError(Record):
    """What the probabilities of an image's candidates leave out of its count."""

    shared_sd: float = Field(default=0.7, ge=0)
    """The SD of an error in the log odds that all candidates share."""
    missed_share: float = Field(default=0.0, ge=0)
    """For each real candidate, the spots that are expected to have none of their own."""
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
