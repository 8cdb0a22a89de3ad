"""What each scorer is fitted to: the rows that the detector's own stages make of one example."""

import numpy as np

from napari_ubn_spots import Progress, Settings
from napari_ubn_spots.compute.arrays import Columns, Floats
from napari_ubn_spots.field.fit import fit_field
from napari_ubn_spots.field.intervals import Posterior, marginals
from napari_ubn_spots.image.frame import Frame, prepare_frame
from napari_ubn_spots.image.noise_estimate import estimate_noise
from napari_ubn_spots.image.sample import sample_patches
from napari_ubn_spots.regions.calibration import calibrate
from napari_ubn_spots.regions.candidates import find_candidates
from napari_ubn_spots.regions.octaves import build_octaves
from napari_ubn_spots.regions.propose import Readings
from napari_ubn_spots.regions.reference import survey
from napari_ubn_spots.regions.score import read_octaves
from napari_ubn_spots.result.rows import take_rows
from napari_ubn_spots.scoring.scorer import Scorer
from napari_ubn_spots.settings.regions import RegionReference

from .images import Example
from .truth import match_labels, match_readings

SHARES = np.linspace(0.14, 0.86, 7)
"""The heights at which each candidate's outline is tried."""
_MISSES, _MATCHES = 190, 130  # the rows kept of each image, about


def _weight(example: Example) -> float:
    """A crowded image counts for more than a sparse one, but not in proportion."""
    return (3 if example.family == "real" else 2) / float(np.sqrt(len(np.unique(example.labels)) + 5))


def _sampled(found: list[Readings], features: Columns, example: Example) -> Columns:
    """Some of the readings, with their `overlap` with the truth, and a `weight` that allows for the rest."""
    overlap = np.concatenate([match_readings(readings, example.labels)[0] for readings in found])
    # Large and strong misses are the ones that could be mistaken.
    appeal = np.exp(features["radius"] + 0.5 * features["contrast"]) * (1 + 5 * overlap)
    is_match = overlap > 0.45
    chance = np.where(
        is_match, _MATCHES / max(is_match.sum(), 1), _MISSES * appeal / (appeal @ ~is_match + 1e-9)
    )
    chance = chance.clip(0.04, 1)
    kept = np.random.default_rng(len(chance)).random(len(chance)) < chance
    rows = take_rows(features | {"overlap": overlap, "weight": _weight(example) / chance}, kept)
    return {name: values.astype(np.float32) for name, values in rows.items()}


def survey_rows(example: Example) -> Columns:
    noise = estimate_noise(sample_patches(example.pixels), Settings())
    return _sampled(*survey(prepare_frame(example.pixels, noise), 1), example)


def fitted(example: Example, surveyor: Scorer) -> tuple[Frame, Posterior, RegionReference]:
    settings, progress = Settings(), Progress()
    (calibration,) = calibrate([example.pixels], settings, None, progress, surveyor)
    frame = prepare_frame(example.pixels, calibration.noise)
    assert isinstance(calibration.learned, RegionReference)
    field = fit_field(frame, calibration, settings, progress)
    return frame, marginals(frame, field, calibration, progress), calibration.learned


def reading_rows(example: Example, surveyor: Scorer) -> Columns:
    frame, posterior, reference = fitted(example, surveyor)
    octaves = build_octaves(frame, posterior, 1)
    return _sampled(*read_octaves(octaves, octaves, reference, frame.noise), example)


def candidate_rows(example: Example, surveyor: Scorer, ranker: Scorer) -> Columns:
    """Here `overlap` has a column for each of the `SHARES`."""
    frame, posterior, reference = fitted(example, surveyor)
    candidates = find_candidates(frame, posterior, reference, (1,), ranker, Progress())
    count = candidates.runs.count

    def overlaps(share: float) -> Floats:
        outlines = candidates.outlined(frame, np.full(count, share))
        return match_labels(outlines.zones * (outlines.odds > 0), count, example.labels)[0]

    overlap = np.stack([overlaps(share) for share in SHARES], 1)
    return candidates.features | {"overlap": overlap, "weight": np.full(count, _weight(example))}
