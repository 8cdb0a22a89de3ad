"""The probability that a spot is real, rather than noise or the background's own texture."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit

from ..compute.arrays import Array, Floats, Labels, Triple
from ..compute.coarse import Coarse
from ..compute.filters import blur, in_pixels, local_maximum
from ..compute.labels import grow
from ..compute.parallel import pixelwise
from ..compute.resampling import halve
from ..compute.runs import Runs
from ..image.frame import Frame
from ..image.noise import restore, standardise
from .outline import Outlines

# An outline is free to follow the noise, which gains it this much log likelihood a pixel of its length.
_OUTLINE_COST = 0.35
_PRIOR_LOG_ODDS = -8.0  # for a spot at any one place and size; low enough for large blanks to stay empty
_TEMPER = 0.5  # the rate of false spots in pure noise falls only this fast with their score
_COMPANY = 100.0  # how many times likelier a faint spot is near another
_COMPANY_REACH = 32.0  # pixels
_TEXTURE_REACH = 16.0  # coarse pixels
_TEXTURE_MULTIPLE = 35.0  # the contrast of the brightest patches of texture, for the roughness that it adds
_FAINT, _VERY_FAINT = 0.11, 0.05  # shares of the typical contrast, in the image's units
_LEFT_BY_TREND = 0.15  # share of uneven light that flattening may leave


@dataclass(frozen=True)
class Surroundings:
    """The scene's values and trend on the coarse grid. The wide grid is four times coarser again."""

    coarse: Coarse
    values: Floats
    trend: Floats


def _roughness(values: Floats, known: Floats, steps: Triple) -> Floats:
    """The root of the size of the `known` pixels' departures from a smooth surface, at a spot's scale."""
    wide = in_pixels(4.0, steps)
    share, values = blur(known, wide), pixelwise(np.multiply, values, known)

    def departure(value: Floats, total: Floats, share: Floats, known: Floats) -> Floats:
        return np.asarray((value - total / share.clip(1e-3, 2)) * known)

    for _ in range(2):  # the second round takes out what a slope leaves beside a gap
        pixelwise(departure, values, blur(values, wide), share, known, out=values)
    return pixelwise(
        lambda value, known: np.sqrt(np.abs(value)) * known, blur(values, in_pixels(1.0, steps)), known
    )


@lru_cache(32)
def _roughness_of_noise(steps: Triple) -> float:
    noise = np.random.default_rng(0).standard_normal(
        (32, 48, 48) if np.isfinite(steps[0]) else (1, 192, 192), np.float32
    )
    return float(_roughness(noise, np.ones_like(noise), steps).mean())


def _background_noise(surroundings: Surroundings, spots: Labels) -> Floats:
    """On the wide grid, the SD of white noise as rough as the background round the coarse `spots`."""
    coarse = surroundings.coarse
    known = coarse.clear_of(grow(spots, 2, coarse.steps))
    rough = _roughness(surroundings.values, known, coarse.steps)
    reach = in_pixels(_TEXTURE_REACH / 4, coarse.steps)
    total, weight = (blur(halve(halve(array)), reach) for array in (rough, known))
    weight = np.maximum(weight, 1e-3)
    sd = (total / weight / max(_roughness_of_noise(coarse.steps), 1e-9)) ** 2 * np.sqrt(
        np.prod(coarse.factors)
    )
    # Less its standard error, which grows where little background is in view.
    return np.asarray(sd / (1 + 0.07 / np.sqrt(weight)))


def _unevenness(surroundings: Surroundings) -> Floats:
    """On the wide grid, how much the illumination varies nearby."""
    trend = halve(halve(surroundings.trend))
    reach = tuple(round(pixels) for pixels in in_pixels(5, surroundings.coarse.steps))
    return local_maximum(trend, reach) + local_maximum(trend, reach, -1)


def _company(centres: list[Floats], steps: Triple, weights: Floats, members: Array) -> Floats:
    """For each of the `members`, the weight of the others near it.

    Faint spots come in populations and noise does not, so each is evidence for its neighbours.
    """
    places = np.stack(centres, 1)[members] * np.nan_to_num(steps, posinf=0)
    first, second = KDTree(places).query_pairs(2.5 * _COMPANY_REACH, output_type="ndarray").T
    nearness = np.exp(-0.5 * ((places[first] - places[second]) ** 2).sum(1) / _COMPANY_REACH**2)
    ends, others = members[np.append(first, second)], members[np.append(second, first)]
    return np.asarray(np.bincount(ends, np.tile(nearness, 2) * weights[others], len(weights)), float)


def _least_contrast(frame: Frame, typical: float, rough: Floats, edgeless: Floats) -> Floats:
    """The contrast below which each spot is more likely a patch of the background's texture.

    Only a spot that is faint beside the image's others can be, and only if the background has texture
    there, or the spot has no edge to speak of.
    """
    base, top = restore(np.array([0, typical], np.float32), frame.noise)
    zero, very_faint, faint = standardise(
        base + np.array([0, _VERY_FAINT, _FAINT]) * (top - base), frame.noise
    )
    texture = _TEXTURE_MULTIPLE * (rough - frame.independent_sd)
    return np.asarray(np.clip(texture, (very_faint - zero) * edgeless, faint - zero))


def spot_probabilities(
    frame: Frame, surroundings: Surroundings, outlines: Outlines, labels: Labels, typical: float
) -> Floats:
    """For each label, from 0."""
    runs, noise = Runs(labels, outlines.runs.count), frame.independent_sd
    contrast, centres = np.maximum(runs.mean(outlines.excess), 1e-9), runs.centres
    places = surroundings.coarse.places(centres, 4)
    gain = contrast**2 * (runs.sizes - 1) / 2  # one bright pixel, which any outline can find, proves nothing
    outline = runs.outlines(labels)
    cost = _OUTLINE_COST * outline - _PRIOR_LOG_ODDS
    rough = _background_noise(surroundings, runs.cover(gain / noise**2 > 1.2 * cost, surroundings.coarse))[
        places
    ]
    log_odds = _TEMPER * (gain / np.maximum(rough, noise) ** 2 - cost)
    edgeless = np.clip(np.maximum(10 * (outlines.glow - 0.1), 3 - contrast / noise), 0, 1)
    least = _least_contrast(frame, typical, rough, edgeless)
    least = np.maximum(least, _LEFT_BY_TREND * edgeless * _unevenness(surroundings)[places])
    above_texture = expit(8 * np.log(contrast / (least + 1e-12))) * (runs.sizes > 0)
    faint_and_real = expit(log_odds) * above_texture * expit(6 - log_odds / 5)
    # Empty labels have no place, and would all pair up at the origin.
    members = np.flatnonzero((log_odds > -9) & (log_odds < 60) & (runs.sizes > 0))
    company = _company(centres, frame.steps, faint_and_real, members)
    return np.asarray(expit(log_odds + np.log1p(_COMPANY * company)) * above_texture)
