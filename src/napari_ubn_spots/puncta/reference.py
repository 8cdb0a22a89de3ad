"""The image's typical spot, and the features that compare a peak with it."""

import numpy as np

from ..compute.arrays import Columns, Floats
from ..settings.puncta import Population
from .propose import Peaks
from .scale_space import USUAL, WIDTHS, ScaleSpace

_LADDER = np.linspace(-4, 4, 21)  # the logarithms of contrasts, over the typical one
_LUMP = 2.2, 3.0  # times the width of the smaller spots
_BRIGHTEST = 0.012
_RUNGS = 8, 9, 11, 12, 13, 15, 17
_PLAIN_LEVEL, _PLAIN_HEIGHT, _PLAIN_WEIGHT = 2, 12.0, 0.5


def weighted_quantiles(values: Floats, weights: Floats, shares: tuple[float, ...]) -> Floats:
    order = np.argsort(values)
    below = np.cumsum(weights[order]) - weights[order] / 2
    return np.asarray(np.interp(np.multiply(shares, weights.sum()), below, values[order]))


def _stronger(logs: Floats, weights: Floats | None) -> Floats:
    counts = np.bincount(np.searchsorted(_LADDER, logs), weights, len(_LADDER) + 1)
    return np.cumsum(counts[::-1], dtype=float)[-2::-1]


def survey_population(
    space: ScaleSpace, peaks: Peaks, chances: Floats, roughness: Floats, unit: float
) -> Population:
    """From a sample's distinct peaks and their first `chances`. `unit` is the signal's, in the image's units.

    Half a made-up spot, well above the noise, is counted too. So a blank is not measured by its own specks.
    """
    if len(peaks):  # lumps far wider than the smaller spots set no standard for them, however bright
        (small,) = weighted_quantiles(peaks.width[:, 2], chances**2 + 1e-9, (0.25,))
        chances = chances * np.interp(peaks.width[:, 2] / small, _LUMP, (1, 0))
    plain = _PLAIN_HEIGHT * roughness[_PLAIN_LEVEL, USUAL] * space.white[_PLAIN_LEVEL]
    weights, logs = np.append(chances**2, _PLAIN_WEIGHT), np.log(np.append(peaks.contrast, plain))
    low, typical, high = weighted_quantiles(logs, weights, (0.2, 0.5, 0.8))
    (top,) = weighted_quantiles(logs, weights, (0.95,))
    # The very brightest are left out, so that one speck of dirt changes nothing for the other spots.
    stronger = np.maximum(_stronger(logs[:-1] - typical, weights[:-1]) - _BRIGHTEST * weights.sum(), 0)
    widths = np.log(np.append(peaks.width[:, 2], WIDTHS[_PLAIN_LEVEL]))
    narrow, width, wide = weighted_quantiles(widths, weights, (0.2, 0.5, 0.8))
    return Population(
        contrast=unit * np.exp(typical),
        contrast_spread=high - low,
        width=np.exp(width),
        width_spread=wide - narrow,
        bright_width=np.exp(
            weighted_quantiles(widths, weights * np.exp(np.minimum(2 * (logs - top), 0)), (0.5,))[0]
        ),
        pixels=max(int(np.count_nonzero(space.signal.present)), 1),
        spots_above=stronger.round(2).tolist(),
        peaks_above=_stronger(logs[:-1] - typical, None).tolist(),
    )


def compare(peaks: Peaks, population: Population, unit: float) -> Columns:
    """Where each peak stands among the image's spots and other peaks."""
    contrast, width = (
        np.log(peaks.contrast * unit / population.contrast),
        np.log(peaks.width[:, 2] / population.width),
    )
    spots, area = population.spots_above[0], population.pixels / population.width**2
    shared = {
        "contrast_spread": population.contrast_spread,
        "width_spread": population.width_spread,
        "bright_width": np.log(population.bright_width / population.width),
        "spots_seen": np.log1p(min(spots, 30)),
        "spot_density": np.log(1e-4 + spots / area),
    }
    shares = np.array(population.spots_above) / (spots + 3)
    shared |= {f"spots_on_rung_{rung}": np.sqrt(shares[rung] + 0.01) for rung in _RUNGS}
    features: Columns = {f"image_{name}": np.full(len(peaks), value) for name, value in shared.items()}
    for factor in (0.5, 1, 2, 4, 8):
        above = np.interp(contrast + np.log(factor), _LADDER, population.spots_above)
        features[f"spots_above_{factor}"] = above / (spots + 3)
    for factor in (0.4, 0.7, 1, 1.5, 2.5):
        above = np.interp(contrast + np.log(factor), _LADDER, population.peaks_above)
        features[f"peaks_above_{factor}"] = np.log((above + 3) / (spots + 3))
    # Against the light that spots carry, in which a few bright ones outweigh many specks.
    on_rungs = -np.diff(population.spots_above, append=0) + 1e-3 * np.exp(-(_LADDER**2))
    for power in (0.5, 1, 2):
        weights = on_rungs * np.exp(power * _LADDER)
        features[f"under_the_bright_{power}"] = (
            contrast - weighted_quantiles(_LADDER, weights, (0.5,))
        ).clip(-5, 3)
    return features | {"relative_contrast": contrast.clip(-4, 3), "relative_width": width}
