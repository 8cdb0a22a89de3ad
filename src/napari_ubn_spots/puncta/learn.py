"""Learning from a sample what its spots and its background look like."""

from dataclasses import replace
from operator import itemgetter

import numpy as np

from ..arrays import Floats, Triple
from ..parallel import parallel_map
from ..progress import Progress
from .contrast import SpotFilter
from .model import Optics, Signal
from .probability import Mixture, fit_mixture, raise_floor
from .search import Search

CLEAR = 5.0
"""The score of a source that is surely no part of the background."""
_START_WIDTHS = (1.1, 1.8, 2.9)
_SURROUNDS = (0.9, 1.2, 1.6, 2.3)
_WIDEST_SPOT = 3.7  # pixels; wider things are blobs, unless the user says otherwise
_USUAL_SPREAD = 0.15
_CALM_TO_SD = 1.4  # from the lower quartile of the blocks' mean sizes, under noise alone


def _robust_sd(contrast: Floats, signal: Signal) -> float:
    """From the median size of `contrast`. It is at least 1, the SD of the noise alone."""
    every = 1 + contrast.size // 2**15 * 2
    sizes = np.abs(contrast.ravel()[::every][signal.usable.ravel()[::every]])
    middle = len(sizes) // 2
    return max(1.4826 * float(np.partition(sizes, middle)[middle]), 1.0) if len(sizes) else 1.0


def _calm_sd(contrast: Floats, signal: Signal, optics: Optics) -> float:
    """The SD of `contrast` in its calmer blocks, which hold no edges. It is at least 1."""
    side, every = int(min(8 * optics.unit[2] + 1, *contrast.shape[1:])), max(int(1.5 * optics.unit[0]), 1)
    rows, columns = contrast.shape[1] // side * side, contrast.shape[2] // side * side
    usable = signal.usable[::every, :rows, :columns]
    used, sizes = (
        values.reshape(-1, side, columns).sum(1, dtype=np.float32).reshape(-1, side).sum(1)
        for values in (usable, np.abs(contrast[::every, :rows, :columns]) * usable)
    )
    means = np.sort((sizes / np.maximum(used, 1))[used >= 0.7 * used.max()])
    return max(_CALM_TO_SD * float(means[len(means) // 4]), 1.0)


def start_widths(planes: int, spacing: Triple) -> list[Triple]:
    """From narrow to wide. A microscope's spot is longer along z, about 2.5 times if the spacing is real."""
    ratio = 1.3 if spacing[0] == spacing[2] else 2.5 * spacing[2] / spacing[0]
    return [
        (min(max(ratio * width, 0.9), 4.0) if planes > 1 else 0.0, width, width) for width in _START_WIDTHS
    ]


def first_search(signal: Signal, widths: list[Triple], polarity: str, progress: Progress) -> Search:
    """A quick search at the width under which most peaks stand out. A wider one must do clearly better."""

    def survey(rung: int) -> tuple[float, Search]:
        search = Search(signal, Optics(widths[rung], spread=0.5, surround=1.3), polarity, progress)
        optics, sd = search.optics, _robust_sd(search.contrast, signal)
        search.optics = replace(optics, roughness=sd, least_score=4.5)
        merit = np.minimum(search.peaks()["score"] - 4, 3).sum()
        # Dense spots inflate the SD, so the search must reach well below it.
        search.optics = replace(optics, roughness=max(sd / 2, 1), error_scale=sd, least_score=4.0)
        return (merit + 2) / 1.3**rung, search

    search = max(parallel_map(survey, range(len(widths))), key=itemgetter(0))[1]
    search.run(1)
    _keep_clear(search)
    return search


def _keep_clear(search: Search) -> None:
    """Return all but the clear sources to the background.

    The roughness that decides this rises from below, so a dense field of spots is never taken for texture.
    """
    roughness = _calm_sd(search.leftover, search.signal, search.optics)
    for _ in range(4):
        faint = search.sources["evidence"] < CLEAR * roughness
        search.remove(faint)
        if roughness < 1.02 or not faint.any():
            break
        leftover = search.filter(search.background(), search.scale)
        before, roughness = roughness, _calm_sd(leftover, search.signal, search.optics)
        if roughness < 1.07 * before:
            break


def _measure_widths(search: Search) -> tuple[Triple, float]:
    """The sources' usual width, and the SD of its logarithm beyond what their errors explain."""
    optics, sources = search.optics, search.sources
    chosen = np.flatnonzero(sources["score"] > CLEAR)
    chosen = chosen[:: len(chosen) // 300 + 1]
    if len(chosen) == 0:
        return optics.width, _USUAL_SPREAD
    sources["moved"] = 0
    sources["moved"][chosen], search.optics = np.inf, replace(optics, spread=1.0)
    search.refine()
    logs, search.optics = np.log(sources["width"][chosen] / optics.unit), optics
    z, y, x = map(float, optics.width * np.exp(np.median(logs, axis=0)))
    size = logs[:, 1:].mean(1)
    errors = 0.6 * np.median(sources["width_sd"][chosen, 1:]) ** 2  # of the mean of two correlated axes
    excess = max((1.4826 * np.median(np.abs(size - np.median(size)))) ** 2 - errors, 0)
    spread = np.sqrt((len(size) * excess + 5 * _USUAL_SPREAD**2) / (len(size) + 5))
    return (z, y, x), float(np.clip(spread, 0.06, 0.25))


def _measure_background(search: Search, optics: Optics) -> tuple[Optics, float]:
    """`optics` with the surround under which a spot stands out most, and the roughness at the widest."""
    signal, background = search.signal, search.background()

    def trial(surround: float) -> tuple[float, float, float]:
        spot_filter = SpotFilter(replace(optics, surround=surround))
        contrast = spot_filter(background, search.scale)
        contrast *= np.float32(search.filter.noise / spot_filter.noise)
        sd = _robust_sd(contrast, signal)
        # Texture counts twice over, because it has more high peaks than noise of the same SD.
        return spot_filter.response / spot_filter.noise / sd**2, _calm_sd(contrast, signal, optics), sd

    merit, calm, sd = zip(*parallel_map(trial, _SURROUNDS), strict=True)
    best = int(np.argmax(merit))
    chosen = replace(optics, surround=_SURROUNDS[best], roughness=calm[best], error_scale=calm[max(best, 2)])
    return chosen, sd[-1]


def learn(search: Search, width: Triple | None) -> tuple[Optics, Mixture] | None:
    """Go on from a `first_search` until the width is steady, unless it is given. None if only blobs are seen."""
    signal, (found, spread) = search.signal, _measure_widths(search)
    for _ in range(3):
        if width is None and found[1] * found[2] > _WIDEST_SPOT**2:
            return None
        optics, texture = _measure_background(search, Optics(width or found, spread))
        search = Search(signal, optics, search.polarity, search.progress)
        search.run()
        scores = search.sources["score"].copy()
        _keep_clear(search)
        found, spread = _measure_widths(search)
        if width or np.abs(np.log(Optics(found).unit / optics.unit)).max() < 0.1:
            break
    pixels = max(int(np.count_nonzero(signal.usable)), 1) * (2 if search.polarity == "both" else 1)
    mixture = fit_mixture(scores, pixels, optics, texture)
    return raise_floor(replace(optics, width=width or found, spread=spread), mixture)
