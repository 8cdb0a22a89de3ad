"""The typical single spot, from a fit of the likely spots of a sample."""

import numpy as np
from scipy.special import expit

from ..compute.arrays import Columns, Floats, Triple
from ..compute.progress import Progress
from ..settings.puncta import PunctaReference
from .model import Sources, flux, plane_width
from .propose import Peaks
from .reference import weighted_quantiles
from .refine import fit_sources, neighbours
from .scale_space import CALM, RESPONSE, WIDTHS
from .seeds import seed_sources
from .survey import Survey

_MOST_FITTED = 250
_PLAIN_WIDTH, _PLAIN_SPREAD = 1.5, 0.15  # what is assumed where there are no spots to learn from
_MOST_OVAL = 1.25  # in the plane, for square pixels


def _usual_width(sources: Sources, weights: Floats, spacing: Triple, is_stack: bool) -> tuple[Triple, float]:
    """The width of most sources, and the SD of its logarithm beyond their errors."""
    logs = np.log(np.vstack([sources["width"], np.full(3, _PLAIN_WIDTH)]))
    size, weights = np.append(np.log(plane_width(sources)), logs[-1, 0]), np.append(weights, 0.05)
    low, middle, high = weighted_quantiles(size, weights, (0.25, 0.5, 0.75))
    weights = weights * np.exp(-(((size - middle) / 0.3) ** 2) / 2) + 1e-9
    z, y, x = np.exp(np.average(logs, 0, weights))
    aspect, errors = spacing[2] / spacing[1], np.median(np.append(sources["width_sd"][:, 2], 0)) ** 2
    mean, ratio = np.sqrt(y * x), np.sqrt(np.clip(y / x, aspect / _MOST_OVAL, aspect * _MOST_OVAL))
    seen = max((0.74 * (high - low)) ** 2 - 0.6 * errors, 0)
    variance = (len(sources) * seen + 5 * _PLAIN_SPREAD**2) / (len(sources) + 5)
    width = float(z) * is_stack, float(mean * ratio), float(mean / ratio)
    return width, float(np.clip(np.sqrt(variance), 0.08, 0.25))


def learn_typical(
    found: Survey, peaks: Peaks, features: Columns, unit: float, spacing: Triple, progress: Progress
) -> tuple[Triple, PunctaReference]:
    """The usual width and the reference, from a fit of the likely ones of the screened `peaks`."""
    signal, dims = found.signal, 2 + (len(found.signal.values) > 1)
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
