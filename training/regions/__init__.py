"""Fitting the scorers of regions. Each sees fresh images, through the scorers fitted before it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from napari_ubn_spots.compute.arrays import Columns, Floats
from napari_ubn_spots.regions.describe import MEASURES, OF_POSTERIOR
from napari_ubn_spots.regions.score import Scorers
from napari_ubn_spots.result.rows import join_rows, take_rows
from napari_ubn_spots.scoring.scorer import Scorer

from ..fitting import Run, fit_scorer
from .counting import fit_count_error
from .images import Example, example
from .real import labelled_images
from .rows import SHARES, TAPERS, candidate_rows, drawn_overlap, reading_rows, survey_rows

_IMAGES = 3500, 10000, 15000  # for the survey, the readings and the candidates
_RETOUCHED = 1000  # more, for the probabilities alone
_POOR, _GOOD = 0.45, 0.85  # the IoUs between which a reading goes from worthless to as good as can be told
_MERGED = 0.2  # what is left of its worth if a reading holds a second object, which would then be lost
# A user forgives no error on flat shapes, and still less on a blank.
_EMPHASIS = dict.fromkeys(("plain", "plain_bars", "plain_faint", "plain_3d"), 2.0)
_EMPHASIS |= {"blank": 4, "blank_3d": 4, "real": 2.5}
_OF_IMAGE, _JITTER = (
    ("typical_", "finest_", "support", "radius_spread", "contrast_spread", "correlation"),
    0.35,
)


def _rows_of(seed: tuple[int, ...], paths: list[Path], rows: Callable[[Example], Columns]) -> Columns:
    return rows(example(seed, paths))


def collect(run: Run, stage: int, rows: Callable[[Example], Columns]) -> Columns:
    seeds = [(run.seed, stage, number) for number in range(max(round(_IMAGES[stage] * run.share), 12))]
    return join_rows(run.map(partial(_rows_of, paths=labelled_images(run.data)[0], rows=rows), seeds))


def _fit(rows: Columns, target: Floats, run: Run, unused: tuple[str, ...] = (), **options: Any) -> Scorer:
    """A row whose `target` lies between 0 and 1 counts in part as each."""
    yes, no = np.flatnonzero(target > 0), np.flatnonzero(target < 1)
    both, left_out = np.append(yes, no), {*MEASURES, *unused, "overlap", "held", "weight", "family"}
    features = {name: values[both] for name, values in rows.items() if name not in left_out}
    # All of an image's rows share these, so without noise the networks would learn each image by heart.
    rng = np.random.default_rng(run.seed)
    for name in (name for name in features if name.startswith(_OF_IMAGE)):
        features[name] += _JITTER * features[name].std() * rng.standard_normal(len(both), np.float32)
    weight = rows["weight"][both] * np.append(target[yes], 1 - target[no])
    return fit_scorer(features, np.arange(len(both)) < len(yes), weight, run, **options)


def _quality(rows: Columns) -> Floats:
    outline = np.clip((rows["overlap"] - _POOR) / (_GOOD - _POOR), 0, 1)
    return np.asarray(outline * np.where(rows["held"] > 1, _MERGED, 1))


def fit_survey(rows: Columns, run: Run) -> Scorer:
    return _fit(rows, _quality(rows), run, OF_POSTERIOR, hidden=(64, 32), networks=1, epochs=14)


def fit_readings(rows: Columns, run: Run) -> Scorer:
    return _fit(rows, _quality(rows), run, hidden=(64, 32), networks=3, epochs=18)


def fit_outline(rows: Columns, tried: Floats, run: Run) -> Scorer:
    """Its probability is the value, among those `tried`, that gave the best outline."""
    matched = take_rows(rows, rows["overlap"].max(1) > 0.5)
    best = softmax(matched["overlap"] / 0.02, axis=1) @ tried
    return _fit(matched, best, run, hidden=(64, 32), networks=3, epochs=24, decay=0.05)


def fit_candidates(rows: Columns, overlap: Floats, run: Run) -> Scorer:
    """A candidate is right from an `overlap` of about one half. A ramp across that teaches more than a step,
    above all where people drew the labels."""
    weight = rows["weight"] * np.array([_EMPHASIS.get(family, 1) for family in rows["family"].tolist()])
    right = np.clip((overlap - 0.48) / np.where(rows["family"] == "real", 0.55, 0.2) + 0.5, 0, 1)
    return _fit(rows | {"weight": weight}, right, run, hidden=(96, 48), networks=5, epochs=14, decay=0.2)


def without_domes(rows: Columns) -> Columns:
    """No one would mark what is as faint as the domes, which rise by about a noise SD from an even floor."""
    is_dome = (rows["floor_spread"] < np.log(0.3)) & (rows["contrast"] < np.log(1.2))
    return rows | {
        "overlap": rows["overlap"] * ~is_dome[:, None],
        "weight": rows["weight"] * (1 + 3 * is_dome),
    }


def retouched_rows(run: Run, rows: Callable[[Example], Columns]) -> Columns:
    """A rolling ball or a top hat leaves domes beside the objects, which take many examples to tell apart."""
    numbers = range(max(round(_RETOUCHED * run.share), 2))
    families = "plain", "plain", "pairs", "nuclei"
    found = join_rows(run.map(lambda n: rows(example((run.seed, 4, n), [], families[n % 4], True)), numbers))
    return without_domes(found)


def fit_scorers(run: Run) -> Scorers:
    survey = fit_survey(collect(run, 0, survey_rows), run)
    readings = fit_readings(collect(run, 1, partial(reading_rows, surveyor=survey)), run)
    rows_of = partial(candidate_rows, surveyor=survey, ranker=readings)
    rows = collect(run, 2, rows_of)
    heights = fit_outline(rows, SHARES, run)
    tapers = fit_outline(take_rows(rows, rows["dimensions"] == 3), TAPERS, run)
    rows = join_rows([rows, retouched_rows(run, rows_of)])
    candidates = fit_candidates(rows, drawn_overlap(rows, heights, tapers), run)
    return Scorers(survey, readings, heights, tapers, candidates)


def train(run: Run) -> None:
    scorers = fit_scorers(run)
    error = fit_count_error(run, scorers)
    for name, scorer in vars(scorers).items():
        scorer.save(run.output / f"regions_{name}.npz")
    (run.output / "regions_count.json").write_text(error.model_dump_json(exclude_unset=True) + "\n")
