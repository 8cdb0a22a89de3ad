"""The typical single spot, from a fit of the likely spots of a sample."""

import numpy as np
from scipy.special import expit

from ..compute.arrays import Floats, Triple, quantile, weighted_quantiles
from ..compute.progress import Progress
from ..settings.puncta import PunctaReference
from .model import Sources, elongation, flux, plane_width
from .neighbours import neighbours
from .refine import fit_sources
from .scale_space import CALM, RESPONSE, WIDTHS
from .seeds import seed_sources
from .survey import Survey

_MOST_FITTED = 250
_DENSE = 0.012  # spots to a squared width
_PLAIN_WIDTH, _PLAIN_SPREAD = 1.5, 0.15  # what is assumed where there are no spots to learn from
_FAINTEST = 0.25  # of the contrast of the dimmer spots
_LEAST_PAIR = 0.1
_MOST_OVAL = 1.25  # in the plane, for square pixels


def _usual_width(sources: Sources, weights: Floats, spacing: Triple, is_stack: bool) -> tuple[Triple, float]:
    """The width of most sources, and the SD of its logarithm beyond their errors."""
    logs = np.log(np.vstack([sources["width"], np.full(3, _PLAIN_WIDTH)]))
    size, weights = np.append(np.log(plane_width(sources)), logs[-1, 0]), np.append(weights, 0.05)
    low, middle, high = weighted_quantiles(size, weights, (0.25, 0.5, 0.75))
    weights = weights * np.exp(-(((size - middle) / 0.3) ** 2) / 2) + 1e-9
    z, y, x = np.exp(weights @ logs / weights.sum())
    aspect, errors = spacing[2] / spacing[1], quantile(np.append(sources["width_sd"][:, 2], 0), 0.5) ** 2
    mean, ratio = np.sqrt(y * x), np.sqrt(np.clip(y / x, aspect / _MOST_OVAL, aspect * _MOST_OVAL))
    seen = max((0.74 * (high - low)) ** 2 - 0.6 * errors, 0)
    variance = (len(sources) * seen + 5 * _PLAIN_SPREAD**2) / (len(sources) + 5)
    width = float(z) * is_stack, float(mean * ratio), float(mean / ratio)
    return width, float(np.clip(np.sqrt(variance), 0.08, 0.25))


def _longest(sources: Sources, weights: Floats, usual: Triple) -> float:
    """Molecules are round and alike, so even a slight elongation shows a pair. Foci have any shape."""
    long = elongation(sources, usual)
    breadths = np.append(np.log(plane_width(sources)) - long / 2, 0)
    low, high = weighted_quantiles(breadths, np.append(weights, 1e-9), (0.25, 0.75))
    (roundest,) = weighted_quantiles(np.append(long, 0), np.append(weights, 1e-9), (0.25,))
    return float(_LEAST_PAIR + roundest + high - low + 1 / (weights.sum() + 1))


def learn_typical(
    found: Survey, unit: float, spacing: Triple, progress: Progress
) -> tuple[Triple, PunctaReference, Floats | None]:
    """The usual width and the reference; and if the spots are dense, what all of them leave of the signal."""
    signal, screened, dims = found.signal, found.screened, 2 + (len(found.signal.values) > 1)
    chances = expit(screened.odds)
    likely = np.flatnonzero(chances > min(0.5, 0.7 * chances.max(initial=0.3)))
    # Whole bands of rows, so that a spot's neighbours are fitted with it.
    bands = np.argsort(screened.peaks["pixel"][likely, 1] // 32 * 0.618 % 1, kind="stable")
    is_dense = len(likely) * found.population.width**2 * (2 * dims - 3) > _DENSE * found.population.pixels
    fitted = screened.take(likely if is_dense else np.sort(likely[bands[:_MOST_FITTED]]))
    roughness = max(float(np.interp(found.population.width, WIDTHS, found.roughness[:, CALM])), 1.0)
    depth = quantile(np.append(fitted.peaks["width"][:, 0], 1), 0.5) * (dims == 3)
    seeds = seed_sources(signal, fitted, (depth, found.population.width, found.population.width))
    sources, residual = fit_sources(signal, signal.values, seeds, 1.0, progress, sweeps=2)
    gaps = neighbours(seeds, seeds, 1)[1][:, 0]
    # Faint sources owe their width to the noise, and crowded ones to their neighbours.
    lone = expit(fitted.odds) * np.where(gaps < 4, 0.3, 1)
    weights = np.fmin(sources["evidence"] / 15, 1) * np.where(sources["saturated"], 0.01, lone)
    paired = elongation(sources, (0, spacing[2], spacing[1])) / (
        _LEAST_PAIR + 6 / (sources["evidence"] + 1e-9)
    )
    width, spread = _usual_width(sources, weights / (1 + np.nan_to_num(paired) ** 2), spacing, dims == 3)
    low, single, high, height = np.nan, np.nan, np.nan, found.population.prominence / RESPONSE
    if len(sources):
        low, single, high = weighted_quantiles(np.log(np.abs(flux(sources, dims))), lone, (0.25, 0.5, 0.75))
        (height,) = unit * weighted_quantiles(np.abs(sources["amplitude"]), lone, (0.5,))
    sure = expit(screened.feature("survey")) ** 4
    dimmer = quantile(screened.peaks["contrast"][likely], 0.05) if len(likely) else 0
    reference = PunctaReference(
        roughness=found.roughness.astype(float).round(4).tolist(),
        population=found.population,
        faintest=_FAINTEST * unit * dimmer,
        width_spread=spread,
        longest=_longest(sources, weights, width),
        background_roughness=roughness,
        single_amplitude=height,
        single_intensity=unit * np.exp(single) if len(sources) else None,
        single_spread=0.74 * (high - low) if len(sources) > 4 else 0.4,
        singles_seen=len(sources),
        crowding=-np.log(1 - np.count_nonzero(gaps < 4) / (len(gaps) + 5)),
        doubt=(chances * (1 - chances)).sum() / (chances.sum() + 1),
        unmarked=sure @ (1 - chances) / (sure.sum() + 1),
    )
    return width, reference, residual if is_dense else None
