"""Score: the probability that a careful person would mark a peak as one spot.

Three small scorers work in turn. `survey` knows only a peak's surroundings, and tells point sources from
noise, texture and edges. `screen` knows how bright the image's sources are, and tells spots from specks.
`final` knows the fit of each peak that was worth one, and the field beneath it.
"""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from ..compute.arrays import Array, Columns, Floats
from ..scoring.scorer import WEIGHTS, Scorer
from ..settings import CountError
from ..settings.puncta import Population, PunctaReference
from .describe import FEATURES, describe
from .population import COMPARISONS, compare
from .propose import Peaks, best_readings, propose
from .scale_space import ScaleSpace

_WORTH_A_FIT, _HOPELESS = logit(0.006), logit(0.002)
_SCREENS_SHARE = 1 / 3  # the most that costs nothing on simulated images
# A second scorer would learn the whole image's features by heart, from too few images.
_OWN = FEATURES.index("image_photon_size")
SCREENED = (*FEATURES[:_OWN], "survey", *COMPARISONS)
"""The features that `screen` is given."""


class CountRule(NamedTuple):
    """How far off the counts of unseen images were: the terms of the shared SD, and of the missed share."""

    shared_sd: float = 0.0
    shared_by_specks: float = 0.0
    missed: float = 0.0
    missed_by_crowding: float = 0.0
    missed_by_doubt: float = 0.0


@dataclass(frozen=True)
class Scorers:
    """The files of a folder of weights. Each is read when first needed, so training can add them in turn."""

    folder: Path

    @cached_property
    def survey(self) -> Scorer:
        return Scorer.load(self.folder / "puncta_survey.npz")

    @cached_property
    def screen(self) -> Scorer:
        return Scorer.load(self.folder / "puncta_screen.npz")

    @cached_property
    def final(self) -> Scorer:
        return Scorer.load(self.folder / "puncta_final.npz")

    @cached_property
    def count_rule(self) -> CountRule:
        return CountRule(**json.loads((self.folder / "puncta_count.json").read_bytes()))


SHIPPED = Scorers(WEIGHTS)


@dataclass(frozen=True)
class Judged:
    """Peaks, with the features that a scorer was given and its log odds."""

    peaks: Peaks
    names: tuple[str, ...]
    features: Floats
    odds: Floats

    def take(self, rows: Array) -> "Judged":
        return Judged(self.peaks.take(rows), self.names, self.features.take(rows, 0), self.odds.take(rows))

    def feature(self, name: str) -> Floats:
        return self.features[:, self.names.index(name)]


def sight(space: ScaleSpace, roughness: Floats, polarity: str, faintest: float, scorer: Scorer) -> Judged:
    """The peaks that may be point sources."""
    peaks = propose(space, roughness, polarity, faintest)
    features = describe(space, peaks, roughness)
    odds = scorer.judge(features, _HOPELESS)
    return Judged(peaks, FEATURES, features, odds).take(np.flatnonzero(odds > _HOPELESS))


def among_sources(sighted: Judged, population: Population, unit: float) -> Floats:
    """A row of `SCREENED` for each peak."""
    parts = sighted.features[:, :_OWN], sighted.odds[:, None], compare(sighted.peaks, population, unit)
    return np.concatenate(parts, axis=1, dtype=np.float32)


def screen(
    sighted: Judged, population: Population, unit: float, shape: tuple[int, ...], scorer: Scorer
) -> Judged:
    """The peaks that are worth a fit."""
    features = among_sources(sighted, population, unit)
    odds = scorer.judge(features, _HOPELESS)
    best = best_readings(sighted.peaks, odds, _WORTH_A_FIT, shape)
    return Judged(sighted.peaks, SCREENED, features, odds).take(best)


def last_word(features: Columns, scorer: Scorer) -> Floats:
    """Each candidate's probability. The screen keeps a share, which steadies it on unfamiliar images."""
    odds = scorer.log_odds(features)
    return np.asarray(expit(odds + _SCREENS_SHARE * (features["screen"] - odds)))


def count_error(reference: PunctaReference, rule: CountRule) -> CountError:
    missed = rule.missed + rule.missed_by_crowding * reference.crowding
    missed += rule.missed_by_doubt * reference.doubt**2
    shared_sd = rule.shared_sd + rule.shared_by_specks * reference.unmarked
    unit_sd = 1.25 * reference.single_spread / max(reference.singles_seen, 1) ** 0.5  # of a median
    return CountError(shared_sd=shared_sd, missed_share=missed, unit_sd=unit_sd)
