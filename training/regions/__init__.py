"""Fitting the four scorers of regions. Each sees fresh images, through the scorers fitted before it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from napari_ubn_spots.compute.arrays import Columns, Floats
from napari_ubn_spots.regions.describe import MEASURES, OF_POSTERIOR
from napari_ubn_spots.result.rows import join_rows, take_rows
from napari_ubn_spots.scoring.scorer import Scorer

from ..fitting import Run, fit_scorer
from .images import Example, example
from .real import labelled_images
from .rows import SHARES, candidate_rows, reading_rows, survey_rows

_IMAGES = 1600, 5600, 3800  # for the survey, the readings and the candidates
_POOR, _GOOD = 0.45, 0.85  # the IoUs between which a reading goes from worthless to as good as can be told


def _rows_of(seed: tuple[int, ...], paths: list[Path], rows: Callable[[Example], Columns]) -> Columns:
    return rows(example(seed, paths))


def collect(run: Run, stage: int, rows: Callable[[Example], Columns]) -> Columns:
    seeds = [(run.seed, stage, number) for number in range(max(round(_IMAGES[stage] * run.share), 12))]
    return join_rows(run.map(partial(_rows_of, paths=labelled_images(run.data)[0], rows=rows), seeds))


def _fit(rows: Columns, target: Floats, run: Run, unused: tuple[str, ...] = (), **options: Any) -> Scorer:
    """A row whose `target` lies between 0 and 1 counts in part as each."""
    yes, no = np.flatnonzero(target > 0), np.flatnonzero(target < 1)
    both, left_out = np.append(yes, no), {*MEASURES, *unused, "overlap", "weight"}
    features = {name: values[both] for name, values in rows.items() if name not in left_out}
    weight = rows["weight"][both] * np.append(target[yes], 1 - target[no])
    return fit_scorer(features, np.arange(len(both)) < len(yes), weight, run, **options)


def _quality(rows: Columns) -> Floats:
    return np.asarray(np.clip((rows["overlap"] - _POOR) / (_GOOD - _POOR), 0, 1))


def fit_survey(rows: Columns, run: Run) -> Scorer:
    return _fit(rows, _quality(rows), run, OF_POSTERIOR, hidden=(64, 32), networks=1, epochs=12)


def fit_readings(rows: Columns, run: Run) -> Scorer:
    return _fit(rows, _quality(rows), run, hidden=(128, 64), networks=2, epochs=12)


def fit_heights(rows: Columns, run: Run) -> Scorer:
    """Its probability is the share that gave the best outline."""
    matched = take_rows(rows, rows["overlap"].max(1) > 0.55)
    best = softmax(matched["overlap"] / 0.025, axis=1) @ SHARES
    return _fit(matched, best, run, hidden=(64, 32), networks=2, epochs=40, decay=0.03)


def fit_candidates(rows: Columns, heights: Scorer, run: Run) -> Scorer:
    nearest = abs(expit(heights.log_odds(rows))[:, None] - SHARES).argmin(1)
    overlap = np.take_along_axis(rows["overlap"], nearest[:, None], 1)[:, 0]
    return _fit(
        rows, np.clip((overlap - 0.41) / 0.12, 0, 1), run, hidden=(64, 32), networks=4, epochs=12, decay=0.1
    )


def train(run: Run) -> None:
    survey = fit_survey(collect(run, 0, survey_rows), run)
    readings = fit_readings(collect(run, 1, partial(reading_rows, surveyor=survey)), run)
    rows = collect(run, 2, partial(candidate_rows, surveyor=survey, ranker=readings))
    heights = fit_heights(rows, run)
    candidates = fit_candidates(rows, heights, run)
    for name, scorer in {
        "survey": survey,
        "readings": readings,
        "heights": heights,
        "candidates": candidates,
    }.items():
        scorer.save(run.output / f"regions_{name}.npz")
