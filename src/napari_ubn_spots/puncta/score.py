"""Score: the probability that a careful person would mark a peak as one spot.

Three small scorers work in turn. `survey` knows only a peak's surroundings, and finds the typical spot for
the calibration. `screen` also knows that typical spot, and picks the peaks that are worth a fit. `final`
also knows the fit, and the field beneath it.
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
from .propose import Peaks, best_readings
from .reference import compare

_TEMPER = 0.8
_WORTH_A_FIT, _HOPELESS = logit(0.006), logit(0.0003)


class CountRule(NamedTuple):
    """How far off the counts of unseen images were. The last three add up to the share of missed spots."""

    shared_sd: float = 0.0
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


def probability(features: Columns, scorers: Scorers) -> Floats:
    """The last scorer's verdict. Networks are too sure of images unlike their own, so it is tempered."""
    return np.asarray(expit(_TEMPER * scorers.final.log_odds(features)))


def count_error(reference: PunctaReference, rule: CountRule) -> CountError:
    missed = (
        rule.missed + rule.missed_by_crowding * reference.crowding + rule.missed_by_doubt * reference.doubt
    )
    unit_sd = 1.25 * reference.single_spread / max(reference.singles_seen, 1) ** 0.5  # of a median
    return CountError(shared_sd=rule.shared_sd, missed_share=missed, unit_sd=unit_sd)


def screen(
    peaks: Peaks,
    features: Columns,
    population: Population,
    unit: float,
    shape: tuple[int, ...],
    scorer: Scorer,
) -> tuple[Peaks, Columns]:
    """The peaks that are worth a fit, and their features with `screen`, their log odds so far."""
    features = features | compare(peaks, population, unit)
    odds: Floats = scorer.log_odds(features, _HOPELESS)
    rows: Array = best_readings(peaks, odds, _WORTH_A_FIT, shape)
    # The whole image has had its say. A second scorer would learn its features by heart from too few images.
    own = {name: values[rows] for name, values in features.items() if not name.startswith("image_")}
    return peaks.take(rows), own | {"screen": odds[rows]}
