"""The probability that a candidate is a real spot, from how the scores of all candidates are spread.

The scores are a mixture of three things. Peaks of noise follow Rice's formula. A textured background
adds grain: specks that grow rarer exponentially with their score. Real spots have a log-normal score,
except for a tenth that may have any.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..compute.arrays import Floats
from .contrast import SpotFilter
from .model import Optics

_ATYPICAL = 0.1
_FLOOR, _STEP = 3.35, 0.08  # of the histogram; the search loses some candidates below it
_EDGES = _FLOOR * np.exp(_STEP * np.arange(33))
_MIDDLES = _EDGES[:-1] * np.exp(_STEP / 2)
# The grid of the posterior, with an axis each for the noise's scale, the typical score and its spread.
_SLACKS = np.linspace(0, 1, 4)[:, None, None]
_TYPICAL = np.concatenate([np.geomspace(4.6, 10, 18), np.geomspace(11, 45, 10)])[:, None]
_SPREADS = np.array([0.2, 0.3, 0.42])
_ABOVE_GRAIN = np.array([4.5, 8.0, 11.5])  # for each spread, the least typical score over coarse grain
# The prior on the share of Rice's peaks that survives a fit, and how many peaks that prior is worth.
_RICE_SHARE, _RICE_WEIGHT = 0.8, 20
TEXTURED = 1.27  # from this SD on, grain is expected in full
_FINEST_GRAIN = 0.23  # any finer cannot be told from noise
_DECISIVE = 3.0  # how much grain must raise the log posterior
_FAINT_COST = 6.0, 15.0  # in log prior, over a smooth and over a textured background
_NEGLIGIBLE = 0.02
_PLAIN_CUT = 4.6  # where the cut lies, for clear spots over noise alone


def _noise_peaks(score: Floats, dims: int) -> Floats:
    """Rice's formula, like the two densities below for each unit of log score."""
    return np.asarray(score * (score**2 - 1 if dims == 2 else score**3 - 3 * score) * np.exp(-(score**2) / 2))


def _grain(score: Floats, scale: float) -> Floats:
    return np.asarray(score / scale * np.exp((_FLOOR - score) / scale))


def _spots(score: Floats, typical: Floats | float, spread: Floats | float) -> Floats:
    usual = np.exp(-0.5 * (np.log(score / typical) / spread) ** 2) / (spread * np.sqrt(2 * np.pi))
    return np.asarray((1 - _ATYPICAL) * usual + _ATYPICAL * 0.4 * (3 / score) ** 0.4)


@dataclass(frozen=True)
class Mixture:
    """How the scores are spread in one image. Rates are for each pixel."""

    noise_rate: float
    noise_scale: float
    grain_rate: float
    grain_scale: float
    spot_rate: float
    typical_score: float
    score_spread: float
    score_unit: float = 1.0
    """What a score is multiplied by, if the roughness has been raised since the mixture was fitted."""

    def probability(self, scores: Floats, dims: int) -> Floats:
        scores = np.maximum(scores * self.score_unit, 2.0)
        spots = self.spot_rate * _spots(scores, self.typical_score, self.score_spread)
        noise = self.noise_rate * _noise_peaks(scores / self.noise_scale, dims)
        return np.asarray(spots / (spots + noise + self.grain_rate * _grain(scores, self.grain_scale)))


def fit_mixture(scores: Floats, pixels: int, optics: Optics, texture: float) -> Mixture:
    """The mixture for the `scores` found in `pixels`. `texture` is the background's SD over the noise's."""
    textured = float(np.interp(texture, (1, TEXTURED), (0, 1)))
    fit = partial(_posterior_mean, scores, pixels, optics)
    plain, plain_height = fit(0.0, texture)
    # A broad range of scores that fades into the noise is mostly grain, however smooth the background.
    if plain.score_spread > 0.27 and plain.typical_score * np.exp(-1.5 * plain.score_spread) < 3.6:
        for coarseness in (1.0, 0.7, 0.4):  # the coarsest grain that leaves some spots
            grainy = fit(coarseness, max(texture, TEXTURED))[0]
            if grainy.spot_rate > 0.05 * grainy.grain_rate:
                return grainy
    if textured < _FINEST_GRAIN:
        return plain
    grainy, grainy_height = fit(textured, texture)
    return grainy if grainy_height > plain_height + _DECISIVE else plain


def _posterior_mean(
    scores: Floats, pixels: int, optics: Optics, coarseness: float, texture: float
) -> tuple[Mixture, float]:
    """The mixture, and the log posterior's height. The grain's `coarseness` runs from 0 to 1."""
    counts, rate = np.histogram(scores, _EDGES)[0], SpotFilter(optics).peak_rate
    grain_scale = 0.3 + 1.1 * coarseness
    # The roughness is exact for white noise, and less so the further it is from that.
    scales = 0.97 + _SLACKS * np.interp(optics.error_scale, (1.03, 1.3), (0.09, 0.33))
    noise = _STEP * pixels * rate * _noise_peaks(_MIDDLES / scales[..., None], optics.dims)
    grain = _STEP * _grain(_MIDDLES, grain_scale) * (coarseness > 0)
    spots = _STEP * _spots(_MIDDLES, _TYPICAL[..., None], _SPREADS[..., None])
    parts = np.stack(np.broadcast_arrays(noise, grain, spots), -2)
    prior_count = np.array([_RICE_SHARE * _RICE_WEIGHT, 0, 0.5])
    exposure = parts.sum(-1) + np.array([_RICE_WEIGHT, 1e-9, 0])
    amounts = np.ones_like(exposure) * [_RICE_SHARE, len(scores) / 4, np.count_nonzero(scores > 4.5) + 1]
    for _ in range(20):  # EM
        expected = np.einsum("...k,...kb->...b", amounts, parts)
        amounts = (amounts * np.einsum("...kb,...b->...k", parts, counts / expected) + prior_count) / exposure
    expected = np.einsum("...k,...kb->...b", amounts, parts)
    log_posterior = np.log(expected) @ counts - expected.sum(-1)
    log_posterior += _RICE_WEIGHT * (_RICE_SHARE * np.log(amounts[..., 0]) - amounts[..., 0])
    # Over texture, a broad range of scores that reaches down into the noise is grain and not spots.
    least_typical = 4.5 * (_ABOVE_GRAIN / 4.5) ** coarseness
    log_posterior = np.where(least_typical < _TYPICAL, log_posterior, -np.inf)
    # The background itself may make faint spots, and the rougher it is, the less faint they need to be.
    faint = np.interp(texture, (1.5, 3), (5.5, 7))
    log_posterior -= np.interp(texture, (1, TEXTURED), _FAINT_COST) * (faint > _TYPICAL)
    weight = np.exp(log_posterior - log_posterior.max())
    weight /= weight.sum()
    noise_share, grain_count, spot_count = np.einsum("abc,abck->k", weight, amounts)
    mixture = Mixture(
        noise_rate=noise_share * rate,
        noise_scale=(weight * scales).sum(),
        grain_rate=grain_count / pixels * grain.any(),
        grain_scale=grain_scale,
        spot_rate=(spot_count + np.count_nonzero(scores > _EDGES[-1])) / pixels,
        typical_score=np.exp((weight * np.log(_TYPICAL)).sum()),
        score_spread=(weight * _SPREADS).sum(),
    )
    return mixture, float(log_posterior.max())


def raise_floor(optics: Optics, mixture: Mixture) -> tuple[Optics, Mixture]:
    """Leave to the background what the mixture takes for grain, and all that is surely noise."""
    scores = np.arange(3, 7, 0.05)
    grain_cut = scores[replace(mixture, noise_rate=0).probability(scores, optics.dims) < 0.5].max(initial=0)
    unit = max(grain_cut / _PLAIN_CUT, 1.0)
    least = scores[mixture.probability(scores, optics.dims) < _NEGLIGIBLE].max(initial=0) / unit
    raised = replace(optics, roughness=optics.roughness * unit, least_score=float(np.clip(least, 3, 4)))
    return raised, replace(mixture, score_unit=unit)
