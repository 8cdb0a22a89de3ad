"""The calibration for puncta: each frame's noise, and what a bounded sample shows of the spots."""

from dataclasses import replace

import numpy as np

from ..compute.arrays import Triple
from ..compute.filters import blur
from ..compute.parallel import parallel_map
from ..compute.progress import Progress
from ..field.tuning import resolve
from ..image.frame import Pixels
from ..image.noise import noise_sd
from ..image.noise_estimate import estimate_noise, find_saturation
from ..image.sample import sample_patches
from ..settings import Calibration, NoiseModel, Settings
from .propose import Peaks
from .refine import fit_sources
from .score import SHIPPED, Scorers, count_error, screen
from .seeds import seed_sources
from .survey import Survey, survey_frames
from .typical import learn_typical

_DENSE, _CLEARLY_LESS = 0.012, 0.85  # spots to a squared width, and a ratio of noise SDs
_LEAST_WIDTH, _GREATEST_WIDTH = 0.35, 20
_SMOOTHING, _EDGE_COST = 1.4, 5.0  # the first in spot widths


def _noise_beneath(found: Survey, peaks: Peaks, settings: Settings, progress: Progress) -> NoiseModel | None:
    """The noise in the signal's own units, if spots are dense and bright enough to have passed for some."""
    signal, shape = found.signal, found.signal.values.shape
    crowding = len(peaks) * found.population.width**2 / found.population.pixels * (3 if shape[0] > 1 else 1)
    if settings.noise is not None or crowding < _DENSE:
        return None
    seeds = seed_sources(signal, peaks, np.ones(len(peaks)), None)
    residual = fit_sources(signal, signal.values, seeds, 1.0, progress, sweeps=2)[1]
    # Their light, spread out, keeps the level that their photon noise belongs to.
    smooth = residual + blur(signal.values - residual, (0.0, 3.0, 3.0))
    noise = estimate_noise([Pixels(smooth, mask=signal.usable & (signal.values < signal.ceiling))], settings)
    level = np.asarray(np.median(signal.values))
    return noise if noise_sd(level, noise) < _CLEARLY_LESS * noise_sd(level, signal.noise) else None


def _in_units(noise: NoiseModel, of: NoiseModel) -> NoiseModel:
    level = of.level + of.sd * noise.level
    return of.replace(
        sd=of.sd * noise.sd, level=level, gain=of.sd * noise.gain, correlation=noise.correlation
    )


def calibrate(
    frames: list[Pixels],
    settings: Settings,
    spot_width: Triple | None,
    progress: Progress,
    scorers: Scorers = SHIPPED,
) -> list[Calibration]:
    """Each frame's own noise, with one width, reference and prior for all, which makes no false trend."""
    if spot_width and not all(_LEAST_WIDTH <= width <= _GREATEST_WIDTH for width in spot_width if width):
        raise ValueError(
            f"spot_width={settings.spot_width}, but it is a Gaussian's SD in pixels, from {_LEAST_WIDTH} to "
            f"{_GREATEST_WIDTH}: for larger objects use kind='regions'"
        )

    def study(frame: Pixels) -> tuple[NoiseModel, float | None]:
        progress.check()
        patches = sample_patches(frame)
        return estimate_noise(patches, settings, within_cells=True), find_saturation(patches)

    sensors = parallel_map(study, frames)
    noise, saturation = sorted(sensors, key=lambda sensor: sensor[0].sd)[len(sensors) // 2]
    progress.step(0.3, "Learning what a spot looks like")
    found = survey_frames(frames, noise, saturation, settings.polarity, scorers)
    if spot_width:
        found = replace(
            found, population=found.population.replace(width=np.sqrt(spot_width[1] * spot_width[2]))
        )
    shape = found.signal.values.shape
    peaks, features = screen(found.peaks, found.features, found.population, noise.sd, shape, scorers.screen)
    width, reference = learn_typical(found, peaks, features, noise.sd, frames[0].spacing, progress)
    width = spot_width or width
    if beneath := _noise_beneath(found, peaks.take(features["screen"] > 0), settings, progress):
        reference = reference.replace(apparent_noise=noise)
        sensors = [(_in_units(beneath, own), ceiling) for own, ceiling in sensors]
    smoothing, edge_cost = resolve(settings, float(np.clip(_SMOOTHING * min(width[1:]), 1.5, 5)), _EDGE_COST)
    shared = Calibration(
        noise=noise,
        smoothing=smoothing,
        edge_cost=edge_cost,
        spot_width=width,
        count_error=count_error(reference, scorers.count_rule),
        learned=reference,
    )
    return [shared.model_copy(update={"noise": noise, "saturation": ceiling}) for noise, ceiling in sensors]
