"""Fitting the three scorers of puncta, each on what the ones before it leave."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from napari_ubn_spots.compute.arrays import Array, Columns, Floats, Mask
from napari_ubn_spots.compute.progress import Progress
from napari_ubn_spots.image.frame import Frame, Pixels, prepare_frame
from napari_ubn_spots.image.noise_estimate import estimate_noise, find_saturation
from napari_ubn_spots.puncta.calibration import calibrate
from napari_ubn_spots.puncta.describe import FEATURES, describe
from napari_ubn_spots.puncta.model import plane_width
from napari_ubn_spots.puncta.pipeline import final_features, fit_background, fit_candidates
from napari_ubn_spots.puncta.propose import Peaks, propose
from napari_ubn_spots.puncta.scale_space import ScaleSpace
from napari_ubn_spots.puncta.score import SCREENED, CountRule, Scorers, among_sources, last_word
from napari_ubn_spots.puncta.signal import Signal
from napari_ubn_spots.puncta.survey import find_sources
from napari_ubn_spots.scoring.scorer import as_rows
from napari_ubn_spots.settings import Calibration, Settings
from napari_ubn_spots.settings.puncta import PunctaReference

from ..fitting import Run, fit_scorer
from .counts import Count, fit_count_rule
from .labels import NOTHING, SPOT, label
from .specimens import Specimen, simulate, vary

_SETTINGS = Settings(kind="puncta")
_REAL_SHARE = 0.1
_LONE_EVERY = 12  # images; only the last scorer has the filter that tells such faint molecules from noise
_COUNTED = 1200  # images that no scorer has seen, on which the count's interval is set
_OF_A_FITS_EVIDENCE = 0.82  # what a peak of the same spot has, since its filter lets in more noise
_MOST_ROWS = 60  # of each class from one image; the rest are stood for by weight


@dataclass(frozen=True)
class Examples:
    names: tuple[str, ...]
    features: Floats
    real: Mask
    weight: Floats


@cache
def _images(data: Path | None, name: str) -> list[Path]:
    return sorted(data.glob(f"{name}/*_img.tif")) if data else []


def specimen(run: Run, stage: int, number: int) -> Specimen:
    rng = np.random.default_rng([run.seed, stage, number])
    real, nuclei = _images(run.data, "synapses"), _images(run.data, "nuclei")
    return (
        vary(rng, real[rng.integers(len(real))])
        if real and stage and rng.random() < _REAL_SHARE  # clicks do not say which specks are sources
        else simulate(rng, nuclei, are_lone=stage >= 2 and number % _LONE_EVERY == 0)
    )


def _examples(names: tuple[str, ...], features: Floats, real: Mask, hardness: Floats) -> Examples:
    """A bounded sample of an image's candidates. A full image counts for a little more than a sparse one."""
    share = np.ones(len(real))
    for kind in (real, ~real):
        share[kind] = np.minimum(_MOST_ROWS * hardness[kind] / max(hardness[kind].sum(), 1e-9), 1)
    rows = np.flatnonzero(np.random.default_rng(len(real)).random(len(real)) < share)
    return Examples(names, features[rows], real[rows], 1 / (share[rows] * np.sqrt(real.sum() + 15)))


def _label_peaks(one: Specimen, peaks: Peaks, features: Floats) -> Array:
    evidence = np.exp(features[:, FEATURES.index("over_noise")]) / _OF_A_FITS_EVIDENCE
    return label(one, peaks["position"], peaks["width"][:, 2], evidence)


def _signal(one: Specimen) -> tuple[Frame, Signal]:
    pixels = Pixels(one.image)
    frame = prepare_frame(pixels, estimate_noise([pixels], _SETTINGS, within_cells=True))
    return frame, Signal.of(frame, find_saturation([pixels]))


def _survey_examples(run: Run, scorers: Scorers, number: int) -> Examples:
    one = specimen(run, 0, number)
    space = ScaleSpace.of(_signal(one)[1])
    roughness = space.roughness()
    peaks = propose(space, roughness, "bright")
    features = describe(space, peaks, roughness)
    real = _label_peaks(one, peaks, features) != NOTHING
    return _examples(FEATURES, features, real, np.sqrt(peaks["contrast"]))


def _screen_examples(run: Run, scorers: Scorers, number: int) -> Examples:
    one = specimen(run, 1, number)
    frame, signal = _signal(one)
    _, sighted, population = find_sources(signal, frame.noise.sd, "bright", None, scorers.survey)
    features = among_sources(sighted, population, frame.noise.sd)
    real = _label_peaks(one, sighted.peaks, sighted.features) == SPOT
    return _examples(SCREENED, features, real, np.sqrt(np.abs(real - expit(sighted.odds))) + 0.1)


def final_candidates(one: Specimen, scorers: Scorers) -> tuple[Columns, Mask, Calibration]:
    """The features that the last scorer is given, and which candidates are spots."""
    pixels, progress = Pixels(one.image), Progress()
    (calibration,) = calibrate([pixels], _SETTINGS, None, progress, scorers)
    frame = prepare_frame(pixels, calibration.noise)
    found = fit_candidates(frame, calibration, "bright", scorers, progress)
    sources, posterior = found.sources, fit_background(frame, found, calibration, _SETTINGS, progress)
    real = label(one, sources["position"], plane_width(sources), sources["evidence"]) == SPOT
    return final_features(found, posterior), real, calibration


def _final_examples(run: Run, scorers: Scorers, number: int) -> Examples:
    features, real, _ = final_candidates(specimen(run, 2, number), scorers)
    hardness = np.sqrt(np.abs(real - expit(features["screen"]))) + 0.1
    return _examples(tuple(features), as_rows(features.values()), real, hardness)


class Stage(NamedTuple):
    examples: Callable[[Run, Scorers, int], Examples]
    images: int
    hidden: tuple[int, ...]
    networks: int
    epochs: int
    decay: float


STAGES = {
    "survey": Stage(_survey_examples, 10000, (64, 32), 2, 14, 0.03),
    "screen": Stage(_screen_examples, 22000, (48, 24), 4, 10, 0.1),
    "final": Stage(_final_examples, 14000, (32, 16), 4, 14, 0.05),
}


def train_stage(name: str, run: Run) -> None:
    make, images, hidden, networks, epochs, decay = STAGES[name]
    parts = run.map(partial(make, run, Scorers(run.output)), range(max(int(images * run.share), 20)))
    rows, real, weight = (
        np.concatenate([getattr(part, field) for part in parts]) for field in ("features", "real", "weight")
    )
    print(f"puncta {name}: {len(real)} candidates of {len(parts)} images, {real.sum()} real", flush=True)
    features = dict(zip(parts[0].names, rows.T, strict=True))
    scorer = fit_scorer(features, real, weight, run, hidden, networks, epochs, decay)
    scorer.save(run.output / f"puncta_{name}.npz")


def _count(run: Run, scorers: Scorers, number: int) -> Count:
    one = specimen(run, 3, number)
    features, real, calibration = final_candidates(one, scorers)
    assert isinstance(calibration.learned, PunctaReference)
    return Count(
        max(round(one.visible * one.marked.sum()), int(real.sum())),
        last_word(features, scorers.final),
        calibration.learned,
    )


def _save_count_rule(rule: CountRule, run: Run) -> None:
    (run.output / "puncta_count.json").write_text(json.dumps(rule._asdict(), indent=2) + "\n")


def train_count_rule(run: Run) -> None:
    counts = run.map(partial(_count, run, Scorers(run.output)), range(max(int(_COUNTED * run.share), 20)))
    _save_count_rule(fit_count_rule(counts), run)


def train(run: Run) -> None:
    _save_count_rule(CountRule(), run)  # every calibration reads it, but no feature does
    for name in STAGES:
        train_stage(name, run)
    train_count_rule(run)
