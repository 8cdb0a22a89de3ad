"""How bright the image's point sources are, and where a peak stands among them.

A person leaves a dim source unmarked if it is one of a crowd of specks, or far below all the others. So a
peak is compared with the histogram of brightness as seen from its own place in it.
"""

from functools import lru_cache

import numpy as np

from ..compute.arrays import Array, Floats, weighted_quantiles
from ..settings.puncta import RUNGS, Population
from .propose import Peaks
from .scale_space import LEVELS, RATIO, WIDTHS

_STEP, _MIDDLE = 0.2, 27
_LADDER = _STEP * (np.arange(RUNGS) - _MIDDLE)  # the logarithms of prominences, over the typical one
_OFFSETS = -2.0, -1.4, -0.9, -0.45, 0.0, 0.45, 0.9, 1.4, 2.0, 2.8
_OWN, _PEERS, _POWERS = _OFFSETS.index(0), (2, 4, 6), (0.5, 1.0, 2.0)
_WINDOWS = np.array(
    [np.exp(-(((_LADDER - _LADDER[:, None] - at) / (0.2 + 0.06 * abs(at))) ** 2) / 2) for at in _OFFSETS]
)
_LEAST_SHARE = 0.4  # of a peak's contrast; a wide focus is prominent, though the usual filter hardly sees it
_LUMP = 2.2, 3.0  # times the width of the smaller spots
_PLAIN_WIDTH, _FEW = 1.5, 0.4
_PLENTY = 80  # sources; more tell nothing new, and would depend on the sample's size

COMPARISONS = (
    *(f"sources_at{offset:+}" for offset in _OFFSETS),
    *(f"sureness_at{_OFFSETS[k]:+}" for k in _PEERS),
    *("brighter", "dimmer", "density"),
    *(f"under_the_bright_{power}" for power in _POWERS),
    *("relative_width", "relative_noise", "prominence", "width_spread", "bright_width"),
)


def _prominence(peaks: Peaks, width: float) -> Floats:
    """The response of the filter for spots of the usual `width`."""
    level, part = divmod(min(max(np.log(width / WIDTHS[0]) / np.log(RATIO), 0), LEVELS - 1.001), 1)
    finer, coarser = peaks["responses"][:, int(level) : int(level) + 2].T
    return np.asarray(np.maximum(finer + part * (coarser - finer), _LEAST_SHARE * peaks["contrast"]))


def _rungs(logs: Floats) -> tuple[Array, Floats]:
    """For each logarithm the rung below it, and its way to the next."""
    part, rung = np.modf(np.minimum(np.maximum(logs / _STEP + _MIDDLE, 0), RUNGS - 1.001))
    return rung.astype(np.intp), part


def survey_population(
    peaks: Peaks, chances: Floats, pixels: int, unit: float, given: float | None
) -> Population:
    """From a sample's distinct peaks and their `chances` of being sources.

    `unit` is that of the signal, and `given` is the user's spot width.
    """
    if not len(peaks):
        return Population(prominence=unit, noise=unit, width=given or _PLAIN_WIDTH, pixels=pixels)
    widths, sure = np.log(peaks["width"][:, 2]), chances**2 + 1e-9
    # Lumps far wider than the smaller spots set no standard for them, however bright.
    (small,) = weighted_quantiles(widths, sure, (0.25,))
    counted = chances * np.interp(widths - small, np.log(_LUMP), (1, 0))
    sure = counted * chances + 1e-9
    middle, top = weighted_quantiles(peaks["contrast"], sure, (0.6, 0.93))
    clear = sure * np.minimum(peaks["contrast"], middle)
    narrow, width, wide = weighted_quantiles(widths, clear, (0.2, 0.5, 0.8))
    width = np.log(given) if given else width
    logs = np.log(_prominence(peaks, np.exp(width)))
    typical, bright = clear @ logs / clear.sum(), sure * np.minimum(peaks["contrast"], top) ** 2
    rung, part = _rungs(logs - typical)
    sources, sure_sources = (
        np.bincount(rung, weights * (1 - part), RUNGS) + np.bincount(rung + 1, weights * part, RUNGS)
        for weights in (counted, sure)
    )
    return Population(
        prominence=unit * np.exp(typical),
        noise=unit * np.exp(clear @ np.log(peaks["variance"]) / clear.sum() / 2),
        width=np.exp(width),
        width_spread=wide - narrow,
        bright_width=bright @ widths / bright.sum() - width,
        pixels=pixels,
        sources=sources.round(3).tolist(),
        sure_sources=sure_sources.round(3).tolist(),
    )


def standards(logs: Floats, counts: Floats, powers: tuple[float, ...]) -> Floats:
    """For ascending `logs` of brightness, their medians when each counts by `powers` of its brightness.

    The very brightest count as the next do, so that a speck of dirt changes nothing for the other spots.
    """
    above = counts[::-1].cumsum()
    top = np.interp(min(0.3 * above[-1], 1.5 + 0.02 * above[-1]), above, logs[::-1])
    weights = counts * np.exp(np.multiply.outer(powers, np.minimum(logs - top, 0))) + 1e-12
    return np.array(
        [
            np.interp(row[-1] / 2, row - own / 2, logs)
            for row, own in zip(weights.cumsum(1), weights, strict=True)
        ]
    )


@lru_cache(16)
def _views(population: Population) -> Floats:
    """For a peak on each rung, the features that depend on its prominence alone."""
    seen = np.array([population.sources, population.sure_sources])
    sources, sure = seen * _PLENTY / max(seen[1, _MIDDLE - 2 :].sum(), _PLENTY)
    near, below = _WINDOWS @ sources, sources.cumsum() - sources / 2
    above = sources.sum() - below
    counts = np.log(near + _FEW)
    own = counts[_OWN].copy()
    counts -= own
    counts[_OWN] = own
    views = np.vstack(
        [
            counts,
            (_WINDOWS[_PEERS,] @ sure + _FEW / 4) / (near[_PEERS,] + _FEW / 2),
            np.log(above + _FEW),
            np.log((below + _FEW) / (above + _FEW)),
            np.log(1e-4 + _WINDOWS[_OWN] @ seen[0] * population.width**2 / population.pixels),
            (_LADDER - standards(_LADDER, sure, _POWERS)[:, None]).clip(-4, 2),
        ]
    )
    return np.ascontiguousarray(views.T, np.float32)


def compare(peaks: Peaks, population: Population, unit: float) -> Floats:
    """A row of `COMPARISONS` for each peak."""
    prominence, views = _prominence(peaks, population.width), _views(population)
    rung, part = _rungs(np.log(prominence * (unit / population.prominence)))
    below = views[rung]
    rows, first = np.empty((len(peaks), len(COMPARISONS)), np.float32), views.shape[1]
    rows[:, :first] = below + (views[rung + 1] - below) * part[:, None].astype(np.float32)
    rows[:, first] = np.log(peaks["width"][:, 2] / population.width)
    rows[:, first + 1] = np.log(peaks["variance"] * (unit / population.noise) ** 2).clip(-2, 2)
    rows[:, first + 2] = np.log(prominence / peaks["contrast"])
    rows[:, first + 3 :] = population.width_spread, population.bright_width
    return rows
