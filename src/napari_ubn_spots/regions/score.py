"""Score: how likely each reading is one whole real object, by networks that ship already fitted."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from ..compute.arrays import Array, Columns, Floats, Labels, Mask
from ..compute.kernels import kernel
from ..compute.parallel import parallel_map
from ..compute.progress import Progress
from ..compute.resampling import enlarge
from ..result.rows import join_rows, row_count, take_rows
from ..scoring.scorer import Scorer, shipped_scorer
from ..settings.regions import RegionReference
from .choose import LEAST_ODDS, Grid, Scored
from .octaves import Octave, with_band
from .overview import Described, Overview
from .propose import Readings
from .reference import compare, is_needless, negligible_noise

_SURE, _VERY_SURE = 1.5, 2.5  # log odds of a good outline; a very sure object counts as twice its size
_BLOCK = 1024  # readings
_AMPLE_RADIUS = 9.0  # pixels of an octave; the octave above has shown such an object, and its halves, well


@dataclass(frozen=True)
class Scorers:
    survey: Scorer
    """Picks out likely objects in the calibration, with no field and nothing to compare them with."""
    readings: Scorer
    """Ranks the readings, by the odds that each is a good outline of one whole object."""
    heights: Scorer
    """For a chosen reading, how far up its edge the outline lies."""
    tapers: Scorer
    """In a stack, how much higher it lies at the top and the bottom, to which the optics spread light."""
    candidates: Scorer
    """The probability that it is one whole real object, knowing also how its rivals fared."""

    @classmethod
    def shipped(cls) -> Self:
        return cls(*(shipped_scorer(f"regions_{one.name}") for one in fields(cls)))


def log_odds(scorer: Scorer, features: Columns, hopeless: float = LEAST_ODDS - 0.5) -> Floats:
    """Of readings, which may be so many that threads pay."""
    count = row_count(features)
    if count <= _BLOCK:
        return scorer.log_odds(features, hopeless)
    blocks = [take_rows(features, slice(at, at + _BLOCK)) for at in range(0, count, _BLOCK)]
    return np.concatenate(parallel_map(lambda block: scorer.log_odds(block, hopeless), blocks, 1000 * count))


def read_fine(
    overview: Overview, octave: Octave, reference: RegionReference, settled: Mask | None = None
) -> Described:
    return overview.read(with_band(octave), negligible_noise(reference, octave), settled)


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
    overview: Overview, fine: Sequence[Octave], reference: RegionReference, scorer: Scorer, progress: Progress
) -> Iterator[tuple[list[Readings], Columns]]:
    """Readings, and the features, `odds`, `bounds` and `source` octave of those worth keeping.

    The two finest octaves are most of the work, so they skip what lies in an object that is large and sure.
    """
    sure = _SureObjects(overview.octaves[-1])
    for octave in None, fine[1], fine[0]:
        progress.check()
        if octave and is_needless(reference, octave):
            return
        found, features = (
            read_fine(overview, octave, reference, sure.settled(octave)) if octave else overview.coarse
        )
        features = compare(features, reference, overview.noise)
        odds = log_odds(scorer, features)
        source = np.repeat(np.arange(len(found)), [len(readings.bounds) for readings in found])
        for at, readings in enumerate(found):
            if readings.octave.number:
                sure.add(readings, np.exp(features["radius"][source == at]), odds[source == at])
        more = {"odds": odds, "source": source, "bounds": np.concatenate([one.bounds for one in found])}
        yield found, take_rows(features | more, np.flatnonzero(odds > LEAST_ODDS))


def score_readings(
    each_sign: Iterable[tuple[Overview, Sequence[Octave]]],
    reference: RegionReference,
    scorer: Scorer,
    progress: Progress,
) -> Scored:
    """Score the readings of each polarity that is sought, given its overview and its `field_octaves`."""
    grids: list[Grid] = []
    pixels, tables = [], []
    for overview, fine in each_sign:
        for found, table in _from_coarse_to_fine(overview, fine, reference, scorer, progress):
            tables.append(table | {"source": table["source"] + len(grids)})
            octaves = (readings.octave for readings in found)
            grids += [Grid(one.number, one.values.shape, one.factors, one.steps) for one in octaves]
            pixels += [readings.pixels for readings in found]
    table = join_rows(tables)
    order = np.argsort(-table["odds"], kind="stable")
    source, bounds, odds = (table.pop(name)[order] for name in ("source", "bounds", "odds"))
    bounds += np.cumsum([0, *map(len, pixels)])[source, None]
    return Scored(tuple(grids), source, np.concatenate(pixels), bounds, odds, table, order)
