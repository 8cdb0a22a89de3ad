"""Learning from a sample what its spots and its background look like."""

from dataclasses import replace
from operator import itemgetter
from statistics import NormalDist

import numpy as np

from ..compute.arrays import Floats, Triple
from ..compute.parallel import parallel_map
from ..compute.progress import Progress
from .contrast import SpotFilter
from .model import Optics, Signal
from .probability import TEXTURED, Mixture, fit_mixture, raise_floor
from .search import CLEAR, Search

_START_WIDTHS = (1.1, 1.8, 2.9)
_SURROUNDS = (0.9, 1.2, 1.6, 2.3)
_WIDEST_SPOT, _WIDEST_ALIKE = 3.7, 7.0  # pixels; wider things are blobs. The second holds if all are alike
_NO_TEXTURE = 4.0  # SDs; hardly any peak of the background is higher
_MOST_OVAL = 1.25  # in the plane; what is longer than this is a piece of a line
_LINE_LIKE = 0.55  # the median elongation of pieces of lines; noise alone gives faint spots 0.35
_FEW_PHOTONS = 3.0  # in the pixels that share a value of the background's noise
_USUAL_SPREAD = 0.15
_CALM_TO_SD = 1.4  # from the lower quartile of the blocks' mean sizes, under noise alone


def _robust_sd(contrast: Floats, signal: Signal, share: float = 0.5) -> float:
    """From the size that a `share` of `contrast` stays below. It is at least 1, the SD of the noise alone."""
    every = 1 + contrast.size // 2**15 * 2
    sizes = np.abs(contrast.ravel()[::every][signal.usable.ravel()[::every]])
    if len(sizes) == 0:
        return 1.0
    rank = int(share * len(sizes))
    return max(float(np.partition(sizes, rank)[rank]) / NormalDist().inv_cdf((1 + share) / 2), 1.0)


def _calm_sd(contrast: Floats, signal: Signal, optics: Optics) -> float:
    """The SD of `contrast` in its calmer blocks, which hold no edges. It is at least 1, and the noise's.

    Where photons are few and each is spread over some pixels, the calmer blocks have none.
    """
    side, every = int(min(8 * optics.unit[2] + 1, *contrast.shape[1:])), max(int(1.5 * optics.unit[0]), 1)
    rows, columns = contrast.shape[1] // side * side, contrast.shape[2] // side * side
    usable = signal.usable[::every, :rows, :columns]
    used, sizes = (
        values.reshape(-1, side, columns).sum(1, dtype=np.float32).reshape(-1, side).sum(1)
        for values in (usable, np.abs(contrast[::every, :rows, :columns]) * usable)
    )
    means = np.sort((sizes / np.maximum(used, 1))[used >= 0.7 * used.max()])
    of_noise = max(SpotFilter(optics).shared_noise(signal.correlation), 1.0)
    return max(_CALM_TO_SD * float(means[len(means) // 4]), of_noise)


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
        merit = np.log(search.peaks()["score"] / 4).sum()
        # Dense spots inflate the SD, so the search must reach well below it.
        search.optics = replace(optics, roughness=sd**0.4, error_scale=np.sqrt(sd), least_score=4.0)
        return (merit + 0.5) / 1.3**rung, search

    search = max(parallel_map(survey, range(len(widths))), key=itemgetter(0))[1]
    search.run(2 if search.optics.roughness > 1.2 else 1)
    _keep_clear(search)
    return search


def _keep_clear(search: Search) -> None:
    """Return all but the clear sources to the background.

    The roughness that decides this rises from below, so a dense field of spots is never taken for texture.
    """
    roughness = _calm_sd(search.leftover, search.signal, search.optics)
    for _ in range(4):
        faint = search.sources["evidence"] < _NO_TEXTURE * roughness
        search.remove(faint)
        if roughness < 1.02 or not faint.any():
            break
        leftover = search.filter(search.background(), search.scale)
        before, roughness = roughness, _calm_sd(leftover, search.signal, search.optics)
        if roughness < 1.07 * before:
            break
    search.sources["score"] *= search.optics.roughness / roughness


def _measure_widths(search: Search, aspect: float) -> tuple[Triple, float, bool]:
    """The sources' usual width, the SD of its logarithm beyond their errors, and whether they are blobs.

    `aspect` is the width in y over that in x for a round spot.
    """
    optics, sources = search.optics, search.sources
    chosen = np.flatnonzero(sources["score"] > CLEAR)
    if len(chosen) == 0:
        return optics.width, _USUAL_SPREAD, False
    sources["moved"] = 0
    sources["moved"][chosen], search.optics = np.inf, replace(optics, spread=1.0)
    search.refine()
    logs, search.optics = np.log(sources["width"][chosen] / optics.unit), optics
    # Bright sources count for more. The faintest may be grain or noise, with a width of their own.
    weights = np.minimum(sources["score"][chosen], 3 * CLEAR) ** 2 - _NO_TEXTURE**2
    middle = np.median(logs, axis=0)
    for _ in range(3):  # a clipped mean, which is steadier than the median
        middle += np.average(np.clip(logs - middle, -0.2, 0.2), 0, weights)
    z, y, x = optics.width * np.exp(middle * weights.sum() / (weights.sum() + (2 * CLEAR) ** 2))
    mean, ratio = np.sqrt(y * x), np.sqrt(np.clip(y / x, aspect / _MOST_OVAL, aspect * _MOST_OVAL))
    size = logs[:, 1:].mean(1)
    scatter = 1.4826 * np.median(np.abs(size - np.median(size)))
    errors = 0.6 * np.median(sources["width_sd"][chosen, 1:]) ** 2  # of the mean of two correlated axes
    variance = (len(size) * max(scatter**2 - errors, 0) + 5 * _USUAL_SPREAD**2) / (len(size) + 5)
    blobs = mean > (_WIDEST_ALIKE if scatter < 0.06 and len(size) >= 8 else _WIDEST_SPOT)
    (high, skew), (_, wide) = sources["shape"][chosen, 1:, 1:].transpose(1, 2, 0)
    elongation = np.median(np.hypot(high - wide, 2 * skew) / np.abs(high + wide))
    blobs |= elongation > _LINE_LIKE
    width = float(z), float(mean * ratio), float(mean / ratio)
    return width, float(np.clip(np.sqrt(variance), 0.06, 0.25)), bool(blobs)


def _measure_background(search: Search, optics: Optics) -> tuple[Optics, float]:
    """`optics` with the surround under which a spot stands out most, and the texture under the widest."""
    signal, background = search.signal, search.background()

    def trial(surround: float) -> tuple[float, float, float]:
        tried = replace(optics, surround=surround)
        spot_filter = SpotFilter(tried)
        contrast = spot_filter(background, search.scale)
        contrast *= np.float32(search.filter.noise / spot_filter.noise)
        # Texture counts twice over, because it has more high peaks than noise of the same SD.
        merit = spot_filter.response / spot_filter.noise / _robust_sd(contrast, signal) ** 2
        return merit, _calm_sd(contrast, signal, tried), _robust_sd(contrast, signal, 0.9)

    merit, calm, texture = zip(*parallel_map(trial, _SURROUNDS), strict=True)
    best = int(np.argmax(merit))
    over_window = max(calm[best], (calm[-2] + calm[-1]) / 2)
    chosen = replace(optics, surround=_SURROUNDS[best], roughness=calm[best], error_scale=over_window)
    return chosen, texture[-1]


def learn(first: Search, width: Triple | None, spacing: Triple) -> tuple[Optics, Mixture]:
    """All that a `first_search` leads to. `width` is the user's."""
    aspect = spacing[2] / spacing[1]
    learned = _refine_optics(first, width, aspect)
    narrowest = start_widths(len(first.signal.values), spacing)[0]
    for fixed in (None, narrowest):  # blobs led it astray: start from the narrowest width, then keep to it
        if learned is None:
            again = first_search(first.signal, [narrowest], first.polarity, first.progress)
            learned = _refine_optics(again, fixed, aspect)
    assert learned is not None
    return learned


def _refine_optics(search: Search, width: Triple | None, aspect: float) -> tuple[Optics, Mixture] | None:
    """Search again until the width is steady, unless it is given. None if the sources are blobs."""
    signal, (found, spread, blobs) = search.signal, _measure_widths(search, aspect)
    for _ in range(3):
        if blobs and width is None:
            break
        optics, texture = _measure_background(search, Optics(width or found, spread))
        search = Search(signal, optics, search.polarity, search.progress)
        search.run()
        scores = search.sources["score"].copy()
        _keep_clear(search)
        found, spread, blobs = _measure_widths(search, aspect)
        if width or np.abs(np.log(Optics(found).unit / optics.unit)).max() < 0.1:
            break
    if blobs and width is None:
        return None
    pixels = max(int(np.count_nonzero(signal.usable)), 1) * (2 if search.polarity == "both" else 1)
    # A photon that is spread over some pixels is a speck. Where there are few, they are a grain of their own.
    specks = signal.correlation > 1 and signal.gain**2 * signal.correlation > 1 / _FEW_PHOTONS
    texture = max(texture / np.sqrt(signal.correlation), TEXTURED if specks else 1)
    mixture = fit_mixture(scores, pixels, optics, texture)
    return raise_floor(replace(optics, width=width or found, spread=spread), mixture)
