"""What the calibration learns for puncta."""

from typing import Literal

from pydantic import Field

from .noise import NoiseModel
from .record import Positive, Record

RUNGS = 48


class Population(Record):
    """The point sources of a sample, before any fit, whether or not a person would mark them."""

    prominence: Positive
    """The typical one's response to the spot filter, in the image's units."""
    noise: Positive
    """The noise SD round it."""
    width: Positive
    width_spread: float = 0.0
    """Of the logarithm, from 20% to 80% of them."""
    bright_width: float = 0.0
    """The logarithm of how much wider the brightest are, as clusters would be."""
    pixels: int = Field(ge=1)
    """The size of the sample."""
    sources: tuple[float, ...] = Field(default=(0.0,) * RUNGS, min_length=RUNGS, max_length=RUNGS)
    """How many are expected on each rung of a ladder of prominences."""
    sure_sources: tuple[float, ...] = Field(default=(0.0,) * RUNGS, min_length=RUNGS, max_length=RUNGS)
    """The same, with each weighed by its probability once more."""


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
    faintest: float = Field(ge=0)
    """A peak with less contrast, in the image's units, is too far below the dimmest spots to be one."""
    width_spread: Positive
    """The SD of the logarithm of a usual spot's width."""
    longest: Positive
    """The logarithm of length over breadth beyond which a source is likely to be two."""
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
    unmarked: float
    """The share of the sure sources that are taken for specks. Labs would draw that line elsewhere."""
