"""What each scorer is fitted to: the rows that the detector's own stages make of one example."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.special import expit

from napari_ubn_spots import Progress, Settings
from napari_ubn_spots.compute.arrays import Columns, Floats
from napari_ubn_spots.field.fit import fit_field
from napari_ubn_spots.field.intervals import Posterior, marginals
from napari_ubn_spots.image.frame import Frame, prepare_frame
from napari_ubn_spots.image.noise_estimate import estimate_noise
from napari_ubn_spots.image.sample import sample_patches
from napari_ubn_spots.regions.calibration import calibrate
from napari_ubn_spots.regions.candidates import find_candidates
from napari_ubn_spots.regions.octaves import field_octaves
from napari_ubn_spots.regions.overview import Described, Overview, overviews
from napari_ubn_spots.regions.propose import Readings
from napari_ubn_spots.regions.reference import compare, is_needless
from napari_ubn_spots.regions.score import read_fine
from napari_ubn_spots.regions.survey import background_of, sample_small_objects
from napari_ubn_spots.result.rows import join_rows, take_rows
from napari_ubn_spots.scoring.scorer import Scorer
from napari_ubn_spots.settings.regions import RegionReference

from .images import Example
from .truth import match_labels, match_readings

SHARES, TAPERS = np.linspace(0.14, 0.86, 6).repeat(3), np.tile([0.0, 0.3, 1.0], 6)
"""The outlines that are tried for each candidate. A taper changes nothing in a plane."""
_MISSES, _MATCHES = 150, 110  # the rows kept of each image, about


def _weight(example: Example) -> float:
    """A crowded image counts for more than a sparse one, but not in proportion."""
    return (3 if example.family == "real" else 2) * math.pow(len(np.unique(example.labels)) + 3, -0.55)


def _sampled(found: list[Readings], features: Columns, example: Example) -> Columns:
    """Some of the readings, with their `overlap` with the truth and the objects `held` in each.

    Their `weight` allows for the rest.
    """
    overlap, held = np.hstack([match_readings(readings, example.labels) for readings in found])
    # Large and strong misses are the ones that could be mistaken.
    appeal = np.exp(features["radius"] + 0.5 * features["contrast"]) * (1 + 5 * overlap)
    is_match = overlap > 0.45
    chance = np.where(
        is_match, _MATCHES / max(is_match.sum(), 1), _MISSES * appeal / (appeal @ ~is_match + 1e-9)
    )
    chance = chance.clip(0.04, 1)
    kept = np.random.default_rng(len(chance)).random(len(chance)) < chance
    rows = take_rows(features | {"overlap": overlap, "held": held, "weight": _weight(example) / chance}, kept)
    return {name: values.astype(np.float32) for name, values in rows.items()}


def _sampled_from(
    parts: list[Described], reference: RegionReference, frame: Frame, example: Example
) -> Columns:
    found, features = zip(*parts, strict=True)
    compared = compare(join_rows(list(features)), reference, frame.noise)
    return _sampled([readings for some in found for readings in some], compared, example)


def survey_rows(example: Example) -> Columns:
    frame = prepare_frame(example.pixels, estimate_noise(sample_patches(example.pixels), Settings()))
    overview = Overview.of(frame, 1)
    parts = [overview.coarse, sample_small_objects(overview)[0]]
    return _sampled_from(parts, background_of(frame, overview), frame, example)


def fitted(example: Example, surveyor: Scorer) -> tuple[Frame, Posterior, RegionReference]:
    settings, progress = Settings(), Progress()
    if example.family.startswith("blank"):  # in a larger one, the survey would take some noise for an object
        *hidden, last = surveyor.biases
        eagerness = max(np.random.default_rng(example.labels.size).uniform(-2, 4), 0)
        surveyor = replace(surveyor, biases=(*hidden, last + np.float32(eagerness)))
    (calibration,) = calibrate([example.pixels], settings, None, progress, surveyor)
    frame = prepare_frame(example.pixels, calibration.noise)
    assert isinstance(calibration.learned, RegionReference)
    field = fit_field(frame, calibration, settings, progress)
    return frame, marginals(frame, field, calibration, progress), calibration.learned


def reading_rows(example: Example, surveyor: Scorer) -> Columns:
    frame, posterior, reference = fitted(example, surveyor)
    (overview,) = overviews(frame, (1,))
    fine = (
        one for one in field_octaves(frame, posterior, overview.octaves[0]) if not is_needless(reference, one)
    )
    parts = [overview.coarse, *(read_fine(overview, octave, reference) for octave in fine)]
    return _sampled_from(parts, reference, frame, example)


def candidate_rows(example: Example, surveyor: Scorer, ranker: Scorer) -> Columns:
    """Here `overlap` has a column for each of the `SHARES` and `TAPERS`."""
    frame, posterior, reference = fitted(example, surveyor)
    candidates = find_candidates(frame, posterior, reference, overviews(frame, (1,)), ranker, Progress())
    count = candidates.runs.count

    @cache
    def overlaps(share: float, taper: float) -> Floats:
        outlines = candidates.outlined(frame, np.full(count, share), np.full(count, taper))
        return match_labels(outlines.zones * (outlines.odds > 0), count, example.labels)[0]

    if example.labels.any():
        overlap = np.stack(list(map(overlaps, SHARES, TAPERS * (len(frame.values) > 1))), 1)
    else:
        overlap = np.zeros((count, len(SHARES)))
    about = {"weight": np.full(count, _weight(example)), "family": np.full(count, example.family)}
    return candidates.features | about | {"overlap": overlap}


def drawn_overlap(rows: Columns, heights: Scorer, tapers: Scorer) -> Floats:
    """For `candidate_rows`, the IoU with the truth of the outline that these scorers would draw."""
    share, taper = (expit(one.log_odds(rows))[:, None] for one in (heights, tapers))
    nearest = (abs(share - SHARES) + abs(taper - TAPERS)).argmin(1)
    return np.take_along_axis(rows["overlap"], nearest[:, None], 1)[:, 0]
