"""The calibration for puncta: each frame's noise, and what a bounded sample shows of the spots."""

import math
from dataclasses import replace

import numpy as np

from ..compute.arrays import Floats, Triple, quantile
from ..compute.filters import blur
from ..compute.progress import Progress
from ..field.tuning import resolve
from ..image.frame import Pixels, prepare_frame
from ..image.noise import noise_sd
from ..image.noise_estimate import fit_noise
from ..image.sensor import Sensor, study_sensors
from ..settings import Calibration, NoiseModel, Settings
from .score import SHIPPED, Scorers, count_error
from .signal import Signal
from .survey import survey
from .typical import learn_typical

_CLEARLY_LESS = 0.85  # a ratio of noise SDs
_LEAST_WIDTH, _GREATEST_WIDTH = 0.35, 20
_SMOOTHING, _EDGE_COST = 1.4, 5.0  # the first in spot widths


def _noise_beneath(signal: Signal, residual: Floats) -> NoiseModel | None:
    """The noise in the signal's own units, if dense spots were bright enough to have passed for some."""
    # Their light, spread out, keeps the level that their photon noise belongs to.
    smooth = residual + blur(signal.values - residual, (0.0, 3.0, 3.0))
    counts = signal.usable & (signal.values < signal.ceiling)
    noise = fit_noise(np.where(counts, smooth, np.float64("nan")), len(smooth))
    level = np.asarray(quantile(signal.values, 0.5))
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

    sensors = study_sensors(frames, settings, progress, within_cells=True)
    noise, saturation = sorted(sensors, key=lambda sensor: sensor.noise.sd)[len(sensors) // 2]
    progress.step(0.3, "Learning what a spot looks like")
    given = math.sqrt(spot_width[1] * spot_width[2]) if spot_width else None
    found = survey(frames, noise, saturation, settings.polarity, given, scorers)
    width, reference, residual = learn_typical(found, noise.sd, frames[0].spacing, progress)
    width = spot_width or width
    beneath = None if residual is None or settings.noise else _noise_beneath(found.signal, residual)
    if beneath:
        reference = reference.replace(apparent_noise=noise)
        sensors = [Sensor(_in_units(beneath, own), ceiling) for own, ceiling in sensors]
    if found.whole:
        frame = prepare_frame(frames[0], sensors[0].noise) if beneath else found.whole
        frames[0].prepared[frame.noise] = replace(frame, surveyed=replace(found, whole=None))
    smoothing = round(min(max(_SMOOTHING * min(width[1:]), 1.5), 5), 1)
    smoothing, edge_cost = resolve(settings, smoothing, _EDGE_COST)
    shared = Calibration(
        noise=noise,
        smoothing=smoothing,
        edge_cost=edge_cost,
        spot_width=width,
        count_error=count_error(reference, scorers.count_rule),
        learned=reference,
    )
    return [shared.model_copy(update={"noise": noise, "saturation": ceiling}) for noise, ceiling in sensors]
