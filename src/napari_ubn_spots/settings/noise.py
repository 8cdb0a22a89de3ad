"""The noise of a frame, and what else the sensor adds to it."""

from pydantic import Field

from .record import Positive, Record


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
