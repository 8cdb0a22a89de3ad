"""Fitting the three scorers of puncta, each on what the ones before it leave."""

import json
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy.special import expit

from napari_ubn_spots.compute.arrays import Columns, Floats, Mask
from napari_ubn_spots.compute.progress import Progress
from napari_ubn_spots.image.frame import Frame, Pixels, prepare_frame
from napari_ubn_spots.image.noise_estimate import estimate_noise, find_saturation
from napari_ubn_spots.puncta.calibration import calibrate
from napari_ubn_spots.puncta.describe import describe
from napari_ubn_spots.puncta.describe_fit import describe_field
from napari_ubn_spots.puncta.model import plane_width
from napari_ubn_spots.puncta.pipeline import fit_background, fit_candidates
from napari_ubn_spots.puncta.propose import propose
from napari_ubn_spots.puncta.reference import compare
from napari_ubn_spots.puncta.scale_space import ScaleSpace
from napari_ubn_spots.puncta.score import CountRule, Scorers, probability
from napari_ubn_spots.puncta.signal import Signal
from napari_ubn_spots.puncta.survey import survey
from napari_ubn_spots.result.rows import join_rows, take_rows
from napari_ubn_spots.settings import Calibration, Settings
from napari_ubn_spots.settings.puncta import PunctaReference

from ..fitting import Run, fit_scorer
from .counts import Count, fit_count_rule
from .labels import are_real
from .specimens import Specimen, simulate, vary

_SETTINGS = Settings(kind="puncta")
_REAL_SHARE = 0.1
_COUNTED = 700  # images that no scorer has seen, on which the count's interval is set
_MOST_ROWS = 60  # of each class from one image; the rest are stood for by weight


@dataclass(frozen=True)
class Examples:
    features: Columns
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
        if real and rng.random() < _REAL_SHARE
        else simulate(rng, nuclei)
    )


def _examples(features: Columns, real: Mask, hardness: Floats) -> Examples:
    """A bounded sample of an image's candidates. A full image counts for a little more than a sparse one."""
    share = np.ones(len(real))
    for kind in (real, ~real):
        share[kind] = np.minimum(_MOST_ROWS * hardness[kind] / max(hardness[kind].sum(), 1e-9), 1)
    rows = np.flatnonzero(np.random.default_rng(len(real)).random(len(real)) < share)
    single = {name: values.astype(np.float32) for name, values in take_rows(features, rows).items()}
    return Examples(single, real[rows], 1 / (share[rows] * np.sqrt(real.sum() + 15)))


def _signal(one: Specimen) -> tuple[Frame, Signal]:
    pixels = Pixels(one.image)
    frame = prepare_frame(pixels, estimate_noise([pixels], _SETTINGS, within_cells=True))
    return frame, Signal.of(frame, find_saturation([pixels]))


def _survey_examples(run: Run, scorers: Scorers, number: int) -> Examples:
    one = specimen(run, 0, number)
    space = ScaleSpace.of(_signal(one)[1])
    roughness = space.roughness()
    peaks = propose(space, roughness, "bright")
    real = are_real(one, peaks.position, peaks.width[:, 2], peaks.contrast)
    return _examples(describe(space, peaks, roughness), real, np.sqrt(peaks.contrast))


def _screen_examples(run: Run, scorers: Scorers, number: int) -> Examples:
    one = specimen(run, 1, number)
    frame, signal = _signal(one)
    found = survey(signal, frame.noise.sd, "bright", scorers)
    peaks, chances = found.peaks, expit(scorers.survey.log_odds(found.features))
    real = are_real(one, peaks.position, peaks.width[:, 2], peaks.contrast)
    features = found.features | compare(peaks, found.population, frame.noise.sd)
    return _examples(features, real, np.sqrt(np.abs(real - chances)) + 0.1)


def final_candidates(one: Specimen, scorers: Scorers) -> tuple[Columns, Mask, Calibration]:
    """The features that the last scorer is given, and which candidates are real."""
    pixels, progress = Pixels(one.image), Progress()
    (calibration,) = calibrate([pixels], _SETTINGS, None, progress, scorers)
    frame = prepare_frame(pixels, calibration.noise)
    found = fit_candidates(frame, calibration, "bright", scorers.screen, progress)
    sources, posterior = found.sources, fit_background(frame, found, calibration, _SETTINGS, progress)
    real = are_real(one, sources["position"], plane_width(sources), sources["evidence"])
    return found.features | describe_field(found.signal, sources, posterior), real, calibration


def _final_examples(run: Run, scorers: Scorers, number: int) -> Examples:
    features, real, _ = final_candidates(specimen(run, 2, number), scorers)
    return _examples(features, real, np.sqrt(np.abs(real - expit(features["screen"]))) + 0.1)


# The examples of each scorer, from how many images, and its hidden layers and number of networks.
STAGES = {
    "survey": (_survey_examples, 4000, (48, 24), 2),
    "screen": (_screen_examples, 18000, (96, 48), 4),
    "final": (_final_examples, 7000, (96, 48), 4),
}


def train_stage(name: str, run: Run) -> None:
    make, images, hidden, networks = STAGES[name]
    parts = run.map(partial(make, run, Scorers(run.output)), range(max(int(images * run.share), 20)))
    real, weight = (np.concatenate([getattr(part, field) for part in parts]) for field in ("real", "weight"))
    print(f"puncta {name}: {len(real)} candidates of {len(parts)} images, {real.sum()} real", flush=True)
    scorer = fit_scorer(
        join_rows([part.features for part in parts]), real, weight, run, hidden, networks, decay=0.03
    )
    scorer.save(run.output / f"puncta_{name}.npz")


def _count(run: Run, scorers: Scorers, number: int) -> Count:
    one = specimen(run, 3, number)
    features, real, calibration = final_candidates(one, scorers)
    assert isinstance(calibration.learned, PunctaReference)
    return Count(
        max(round(one.visible * len(one.positions)), int(real.sum())),
        probability(features, scorers),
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
