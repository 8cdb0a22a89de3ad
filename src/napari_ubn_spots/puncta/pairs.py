"""Second thoughts after a fit: one peak may be two spots, and two peaks may be one."""

import numpy as np

from ..compute.arrays import Array, Floats, Mask
from ..compute.parallel import copied
from ..compute.progress import Progress
from ..settings import Calibration
from ..settings.puncta import PunctaReference
from .model import (
    Sources,
    add_sources,
    copy_sources,
    elongation,
    flux,
    new_sources,
    plane_width,
    significance,
)
from .neighbours import neighbours
from .refine import Fitted, fit_sources
from .signal import Signal

_UNRESOLVED, _NEEDED = 2.6, 3.3  # widths; and the standard errors that a source so near another must have
_CLEARLY_LONG = 7.0  # over the evidence; an elongation's standard error is 2 over it
_BROADEST = 1.25  # usual widths; a pair is longer than one spot, but no broader
_DIMMEST = 1.3  # times the light of a single
_SAME_WIDTH = 0.06


def split_pairs(
    signal: Signal, fitted: Fitted, calibration: Calibration, progress: Progress
) -> tuple[Array, Fitted]:
    """Fit two usual spots in place of each source that is clearly longer and brighter than a single.

    Returns the rows that were split. Their second halves come after all the other sources.
    """
    usual, reference = calibration.spot_width, calibration.learned
    assert usual is not None and isinstance(reference, PunctaReference)
    sources, long = fitted.sources, elongation(fitted.sources, usual)
    breadth = plane_width(sources) * np.exp(-long / 2) / np.sqrt(usual[1] * usual[2])
    roughness = reference.background_roughness
    clear = _CLEARLY_LONG * roughness / (1 + 2 * reference.crowding)  # in a crowd, a pair is no surprise
    is_long = (long > reference.longest) & (long * sources["evidence"] > clear)
    light = np.abs(flux(sources, 2 + bool(usual[0]))) * calibration.noise.sd
    is_bright = light > _DIMMEST * (reference.single_intensity or np.inf)
    rows = np.flatnonzero(is_long & is_bright & (breadth < _BROADEST) & ~sources["saturated"])
    if not len(rows):
        return rows, fitted
    wholes, image = sources.take(rows), copied(fitted.residual)
    unit = np.array([width or 1.0 for width in usual])
    add_sources(image, wholes, 1.0)
    angle = np.arctan2(wholes["oval"][:, 1], wholes["oval"][:, 0] - np.log(usual[1] / usual[2])) / 2
    steps = np.column_stack([0 * angle, np.cos(angle), np.sin(angle)]) * unit
    steps *= np.minimum(0.6 + long[rows], 1.5)[:, None]
    places = np.vstack([wholes["position"] + steps, wholes["position"] - steps])
    heights = wholes["amplitude"] * plane_width(wholes) ** 2 / (2 * unit[1] * unit[2])
    seeds = new_sources(
        places.clip(-0.49, np.subtract(image.shape, 0.51)), np.tile(heights, 2), unit, _SAME_WIDTH
    )
    seeds["background"] = np.tile(wholes["background"], 2)
    halves, residual = fit_sources(signal, image, seeds, roughness, progress, sweeps=2)
    both = np.append(rows, len(sources) + np.arange(len(rows)))
    sources = copy_sources(sources, wholes)
    sources.put(both, halves)
    return rows, Fitted(sources, residual)


def drop_doubles(
    signal: Signal, fitted: Fitted, roughness: float, progress: Progress
) -> tuple[Mask, Sources, Floats]:
    """Where noise gave one spot two peaks, drop the source that is not needed, and fit the other again.

    Returns which sources stay, all sources, and what those that stay leave of the signal.
    """
    (sources, residual), needed = fitted, significance(fitted.sources)
    other, gaps = map(np.ravel, neighbours(sources, sources, 1))
    double = (gaps < _UNRESOLVED) & (needed < _NEEDED) & (needed < needed[other])
    if not double.any():
        return ~double, sources, residual
    again, sources, image = np.zeros_like(double), copy_sources(sources), copied(residual)
    again[other[double]] = True
    add_sources(image, sources.compress(again | double), 1.0)
    rows = np.flatnonzero(again & ~double)
    sources["leash"][rows] *= 1.5
    single, residual = fit_sources(signal, image, sources.take(rows), roughness, progress, sweeps=1)
    sources.put(rows, single)
    return ~double, sources, residual
