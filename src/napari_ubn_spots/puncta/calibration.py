"""The calibration for puncta: each frame's noise, and what a bounded sample shows of the spots."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from ..compute.arrays import Array, Floats, Triple
from ..compute.filters import blur
from ..compute.parallel import parallel_map
from ..compute.progress import Progress
from ..field.tuning import resolve
from ..image.frame import Pixels, prepare_frame
from ..image.noise import noise_sd
from ..image.noise_estimate import estimate_noise, find_saturation
from ..image.sample import SAMPLE_PIXELS, sample_patches
from ..settings import Calibration, NoiseModel, Settings
from ..settings.puncta import Population, PunctaReference
from .describe import describe
from .model import Sources, flux, plane_width
from .propose import Peaks, best_readings, propose
from .reference import survey_population, weighted_quantiles
from .refine import fit_sources, neighbours
from .scale_space import CALM, RESPONSE, WIDTHS, ScaleSpace
from .score import SHIPPED, Scorers, count_error, screen
from .seeds import seed_sources
from .signal import Signal

# The pixels in a sample and the side of its patches. The larger is for sparse spots.
_PLANE_SAMPLES, _VOLUME_SAMPLES = [(2**18, 128), (2**21, 256)], [(2**19, 64), (2**21, 128)]
_ENOUGH_SPOTS, _MOST_FITTED = 60, 250
_DENSE, _CLEARLY_LESS = 0.012, 0.85  # spots to a squared width, and a ratio of noise SDs
_GUTTER = 6
_LEAST_WIDTH, _GREATEST_WIDTH = 0.35, 20
_PLAIN_WIDTH, _PLAIN_SPREAD = 1.5, 0.15
_MOST_OVAL = 1.25  # in the plane, for square pixels
_SMOOTHING, _EDGE_COST = 1.4, 5.0  # the first in spot widths


@dataclass(frozen=True)
class Survey:
    """The peaks of a sample, and what they show without a fit."""

    signal: Signal
    roughness: Floats
    peaks: Peaks
    features: dict[str, Array]
    population: Population


def survey(signal: Signal, unit: float, polarity: str, scorers: Scorers) -> Survey:
    space = ScaleSpace.of(signal)
    roughness = space.roughness()
    peaks = propose(space, roughness, polarity)
    features = describe(space, peaks, roughness)
    odds = scorers.survey.log_odds(features)
    rows = best_readings(peaks, odds, -np.inf, signal.values.shape)
    population = survey_population(space, peaks.take(rows), expit(odds[rows]), roughness, unit)
    return Survey(signal, roughness, peaks, features, population)


def _join(arrays: list[Array], fill: bool) -> Array:
    """One below the other, with mirrored margins between them, or margins of zeros if not `fill`."""
    parts = [(a[:, :_GUTTER][:, ::-1] * fill, a, a[:, -_GUTTER:][:, ::-1] * fill) for a in arrays]
    return np.concatenate([part for three in parts for part in three][1:-1], axis=1)


def _sample(
    frames: list[Pixels], noise: NoiseModel, saturation: float | None, budget: int, side: int
) -> Signal:
    """Patches from frames spread over the channel, as one signal with missing pixels between them."""
    size = int(np.prod(frames[0].raw.shape))
    count = min(len(frames), max(budget // size, 3 if size <= SAMPLE_PIXELS else 8))
    share = size if size <= SAMPLE_PIXELS else budget // count
    signals = [
        Signal.of(prepare_frame(patch, noise), saturation)
        for index in ((np.arange(count) + 0.5) * len(frames) / count).astype(int)
        for patch in sample_patches(frames[index], share, side)
    ]
    return replace(
        signals[0],
        values=_join([signal.values for signal in signals], True),
        usable=_join([signal.usable for signal in signals], False),
        present=_join([signal.present for signal in signals], False),
    )


def _usual_width(sources: Sources, weights: Floats, spacing: Triple, is_stack: bool) -> tuple[Triple, float]:
    """The width of most sources, and the SD of its logarithm beyond their errors."""
    logs = np.log(np.vstack([sources["width"], np.full(3, _PLAIN_WIDTH)]))
    size, weights = np.append(np.log(plane_width(sources)), logs[-1, 0]), np.append(weights, 0.05)
    low, middle, high = weighted_quantiles(size, weights, (0.25, 0.5, 0.75))
    weights = weights * np.exp(-(((size - middle) / 0.3) ** 2) / 2) + 1e-9
    z, y, x = np.exp(np.average(logs, 0, weights))
    aspect, errors = spacing[2] / spacing[1], np.median(np.append(sources["width_sd"][:, 2], 0)) ** 2
    mean, ratio = np.sqrt(y * x), np.sqrt(np.clip(y / x, aspect / _MOST_OVAL, aspect * _MOST_OVAL))
    variance = (len(sources) * max((0.74 * (high - low)) ** 2 - 0.6 * errors, 0) + 5 * _PLAIN_SPREAD**2) / (
        len(sources) + 5
    )
    return (float(z) * is_stack, float(mean * ratio), float(mean / ratio)), float(
        np.clip(np.sqrt(variance), 0.08, 0.25)
    )


def learn(
    found: Survey, unit: float, spacing: Triple, scorers: Scorers, progress: Progress
) -> tuple[Triple, PunctaReference]:
    """The usual width and the reference, from a fit of the sample's likely spots."""
    signal, shape, dims = found.signal, found.signal.values.shape, 2 + (len(found.signal.values) > 1)
    peaks, features = screen(found.peaks, found.features, found.population, unit, shape, scorers.screen)
    likely = np.flatnonzero(features["screen"] > 0)
    # Whole bands of rows, so that a spot's neighbours are fitted with it.
    bands = np.argsort(peaks.pixel[likely, 1] // 32 * 0.618 % 1, kind="stable")
    rows = np.sort(likely[bands[:_MOST_FITTED]])
    roughness = max(float(np.interp(found.population.width, WIDTHS, found.roughness[:, CALM])), 1.0)
    seeds = seed_sources(signal, peaks.take(rows), np.exp(features["over_roughness"][rows]), None)
    sources = fit_sources(signal, signal.values, seeds, 1.0, progress, sweeps=2)[0]
    gaps = np.full(len(sources), np.inf)
    if len(sources) > 1:
        gaps = neighbours(sources, sources, 2)[1].max(1)
    # Faint sources owe their width to the noise, and crowded ones to their neighbours.
    weights = expit(features["screen"][rows]) * np.minimum(sources["evidence"] / 15, 1) ** 2
    weights = np.nan_to_num(weights * np.where(gaps < 4, 0.3, 1) * np.where(sources["saturated"], 0.01, 1))
    width, spread = _usual_width(sources, weights, spacing, dims == 3)
    low, single, high, height = np.nan, np.nan, np.nan, found.population.contrast / RESPONSE
    if len(sources):
        weights = expit(features["screen"][rows]) * np.where(gaps < 4, 0.3, 1)
        low, single, high = weighted_quantiles(
            np.log(np.abs(flux(sources, dims))), weights, (0.25, 0.5, 0.75)
        )
        (height,) = unit * weighted_quantiles(np.abs(sources["amplitude"]), weights, (0.5,))
    chances = expit(features["screen"])
    reference = PunctaReference(
        roughness=found.roughness.astype(float).round(4).tolist(),
        population=found.population,
        width_spread=spread,
        background_roughness=roughness,
        single_amplitude=height,
        single_intensity=unit * np.exp(single) if len(sources) else None,
        single_spread=0.74 * (high - low) if len(sources) > 4 else 0.4,
        singles_seen=len(sources),
        crowding=-np.log(1 - np.count_nonzero(gaps < 4) / (len(gaps) + 5)),
        doubt=(chances * (1 - chances)).sum() / (chances.sum() + 1),
    )
    return width, reference


def _noise_beneath(
    found: Survey, settings: Settings, scorers: Scorers, progress: Progress
) -> NoiseModel | None:
    """The noise in the signal's own units, if spots are dense and bright enough to have passed for some."""
    signal, population = found.signal, found.population
    covered = (
        population.spots_above[0]
        * population.width**2
        / population.pixels
        * (3 if len(signal.values) > 1 else 1)
    )
    if settings.noise is not None or covered < _DENSE:
        return None
    odds = scorers.survey.log_odds(found.features)
    rows = best_readings(found.peaks, odds, 0, signal.values.shape)
    seeds = seed_sources(signal, found.peaks.take(rows), np.exp(found.features["over_roughness"][rows]), None)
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
    for budget, side in _VOLUME_SAMPLES if len(frames[0].raw) > 1 else _PLANE_SAMPLES:
        found = survey(_sample(frames, noise, saturation, budget, side), noise.sd, settings.polarity, scorers)
        if found.population.spots_above[0] > _ENOUGH_SPOTS or budget >= len(frames) * np.prod(
            frames[0].raw.shape
        ):
            break
    if beneath := _noise_beneath(found, settings, scorers, progress):
        noise, sensors = (
            _in_units(beneath, noise),
            [(_in_units(beneath, own), ceiling) for own, ceiling in sensors],
        )
        found = survey(_sample(frames, noise, saturation, budget, side), noise.sd, settings.polarity, scorers)
    if spot_width:
        found = replace(
            found, population=found.population.replace(width=np.sqrt(spot_width[1] * spot_width[2]))
        )
    width, reference = learn(found, noise.sd, frames[0].spacing, scorers, progress)
    width = spot_width or width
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
