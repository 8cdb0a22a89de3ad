"""Score: how likely each reading is one whole real object, by networks that ship already fitted."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from scipy.special import expit

from ..compute.arrays import Array, Columns, Floats, Labels, Mask
from ..compute.kernels import kernel
from ..compute.parallel import parallel_map
from ..compute.progress import Progress
from ..compute.resampling import enlarge
from ..result.rows import join_rows, row_count, take_rows
from ..scoring.scorer import Scorer, shipped_scorer
from ..settings import NoiseModel
from ..settings.regions import RegionReference
from .choose import LEAST_ODDS, Grid, Scored
from .describe import describe, measure_readings
from .octaves import Octave
from .propose import Readings, propose
from .reference import compare, negligible_noise

_SURE, _VERY_SURE = 1.5, 2.5  # log odds of a good outline; a very sure object counts as twice its size
# The network's odds hold for images like those it was fitted to. Another lab's shift them by an unknown
# amount, and averaging over shifts with an SD of 1.6 draws log odds towards 0 by this factor.
_CAUTION = 0.7
_AMPLE_RADIUS = 9.0  # pixels of an octave; the octave above has shown such an object, and its halves, well


@dataclass(frozen=True)
class Scorers:
    survey: Scorer
    """Picks out likely objects in the calibration, with no field and nothing to compare them with."""
    readings: Scorer
    """Ranks the readings, by the odds that each is a good outline of one whole object."""
    heights: Scorer
    """For a chosen reading, how far up its edge the outline lies."""
    candidates: Scorer
    """The probability that it is one whole real object, knowing also how its rivals fared."""

    @classmethod
    def shipped(cls) -> Self:
        return cls(*(shipped_scorer(f"regions_{one.name}") for one in fields(cls)))


def candidate_probability(features: Columns, scorer: Scorer) -> Floats:
    """The probability that each chosen reading is one whole object.

    An object that is plainly there, as large and as strong as the typical one, may still be in doubt as one
    or two. To lose it from the mask is worse than to outline it wrongly, so it is kept, as the least sure.
    """
    probability = expit(_CAUTION * scorer.log_odds(features))
    is_plain = (
        (features["larger"] > -0.3) & (features["stronger"] > -0.5) & (features["contrast"] > np.log(3))
    )
    return np.where(is_plain & (probability > 0.25), np.maximum(probability, 0.51), probability)


def read_octaves(
    group: list[Octave],
    octaves: list[Octave],
    reference: RegionReference,
    noise: NoiseModel,
    settled: Mask | None = None,
) -> tuple[list[Readings], Columns]:
    """The readings of a `group` of the `octaves`, and their features."""

    def read(octave: Octave) -> tuple[Readings, Columns]:
        readings = propose(octave, octaves, negligible_noise(reference, octave), settled)
        return readings, measure_readings(readings, octaves)

    found, measured = zip(*parallel_map(read, group, 64 * group[-1].values.size), strict=True)
    return list(found), compare(describe(list(measured), noise), reference, noise)


@kernel
def _raise_to(image: Floats, pixels: Labels, bounds: Array, values: Floats) -> None:
    for number in range(len(values)):
        for at in range(bounds[number, 0], bounds[number, 1] if values[number] else 0):
            image[pixels[at]] = max(image[pixels[at]], values[number])


class _SureObjects:
    """The radius of the sure object at each pixel, handed down from octave to octave."""

    def __init__(self, coarsest: Octave) -> None:
        self._octave, self._radius = coarsest, np.zeros(coarsest.values.shape, np.float32)

    def _on(self, octave: Octave) -> Floats:
        by = tuple(np.floor_divide(self._octave.factors, octave.factors).tolist())
        return enlarge(self._radius, by, octave.values.shape)

    def add(self, readings: Readings, radius: Floats, odds: Floats) -> None:
        self._octave, self._radius = readings.octave, self._on(readings.octave)
        counted = radius * np.where(odds > _VERY_SURE, 2, odds > _SURE)
        _raise_to(self._radius.reshape(-1), readings.pixels, readings.bounds, counted)

    def settled(self, octave: Octave) -> Mask | None:
        """Where `octave` has nothing to add."""
        return self._on(octave) > _AMPLE_RADIUS * 2**octave.number if self._radius.any() else None


def _from_coarse_to_fine(
    octaves: list[Octave], reference: RegionReference, noise: NoiseModel, scorer: Scorer, progress: Progress
) -> Iterator[tuple[Grid, Labels, Columns]]:
    """For each octave, its readings' pixels, and the features, `odds` and `bounds` of those worth keeping.

    The two finest are most of the work, so they skip what lies in an object that is large and sure.
    """
    sure = _SureObjects(octaves[-1])
    for group in octaves[:1:-1], octaves[1:2], octaves[:1]:
        progress.check()
        found, features = read_octaves(group, octaves, reference, noise, sure.settled(group[0]))
        features["odds"] = scorer.log_odds(features)
        for readings in found:
            octave, own = readings.octave, np.flatnonzero(features["octave"] == readings.octave.number)
            odds = features["odds"][own]
            if octave.number:
                sure.add(readings, np.exp(features["radius"][own]), odds)
            rows = take_rows(features, own[odds > LEAST_ODDS]) | {
                "bounds": readings.bounds[odds > LEAST_ODDS]
            }
            yield (
                Grid(octave.number, octave.values.shape, octave.factors, octave.steps),
                readings.pixels,
                rows,
            )


def score_readings(
    each_sign: list[list[Octave]],
    reference: RegionReference,
    noise: NoiseModel,
    scorer: Scorer,
    progress: Progress,
) -> Scored:
    """Propose, describe and score the readings of each polarity that is sought."""
    parts = (
        part
        for octaves in each_sign
        for part in _from_coarse_to_fine(octaves, reference, noise, scorer, progress)
    )
    grids, pixels, tables = zip(*parts, strict=True)
    source = np.repeat(np.arange(len(grids)), [row_count(one) for one in tables])
    table = join_rows(list(tables)) | {"source": source}
    table["bounds"] += np.cumsum([0, *map(len, pixels)])[source, None]
    table = take_rows(table, np.argsort(-table["odds"], kind="stable"))
    source, bounds, odds = table.pop("source"), table.pop("bounds"), table.pop("odds")
    return Scored(grids, source, np.concatenate(pixels), bounds, table, odds)
