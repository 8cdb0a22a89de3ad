"""What the calibration learns for puncta."""

from typing import Literal

from pydantic import Field

from .noise import NoiseModel
from .record import Positive, Record


class Population(Record):
    """The likely spots of a sample, before any fit. Spreads are of logarithms, from 20% to 80% of them."""

    contrast: Positive
    """The typical spot's response to the spot filter, in the image's units."""
    contrast_spread: float
    width: Positive
    width_spread: float
    bright_width: Positive
    """The width of the brightest spots, which is greater if they are clusters."""
    pixels: int = Field(ge=1)
    """The size of the sample."""
    spots_above: tuple[float, ...] = Field(min_length=21, max_length=21)
    """How many spots are expected above each of a ladder of contrasts."""
    peaks_above: tuple[float, ...] = Field(min_length=21, max_length=21)
    """The same for all peaks, real or not."""


class PunctaReference(Record):
    """What a punctum is compared with."""

    kind: Literal["puncta"] = "puncta"
    roughness: tuple[tuple[Positive, Positive, Positive, Positive, Positive], ...] = Field(
        min_length=6, max_length=6
    )
    """For each width of the spot filter, measures of the image's SD over that of white noise."""
    apparent_noise: NoiseModel | None = None
    """In a dense field, the noise with the spots taken for some. Peaks are described against that."""
    population: Population
    width_spread: Positive
    """The SD of the logarithm of a usual spot's width."""
    background_roughness: Positive
    """The roughness of the calmer parts, at the typical spot's width."""
    single_amplitude: Positive
    """The height of the typical single spot, in the image's units."""
    single_intensity: Positive | None
    """All the light of the typical single spot, in the image's units, if any spot was seen."""
    single_spread: float
    """The SD of the logarithm of that light."""
    singles_seen: int
    crowding: float
    """How many others a spot has within four widths."""
    doubt: float
    """The variance of the count for each spot, which is near 0 if all are clear."""
