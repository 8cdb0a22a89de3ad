"""The model of binding: each spot has a partner with one probability, and all other neighbours are chance.

With `r` for how much likelier a spot's neighbours are if it has a partner, and `p` for its being real,
the likelihood of the bound share `f` is the product over spots of `1 + f p (r - 1)`.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp, stdtrit

from ..compute.arrays import Array, Floats

SHARES = np.sin((np.arange(1000) + 0.5) * np.pi / 2000) ** 2
"""The shares that are weighed. They are equally likely under Jeffreys' prior."""
_STEP, _LEAST, _NODES = 0.05, -12.0, 600  # of the table of log likelihoods
_FREEDOM = 8  # of the offset between partners: a neighbour's light pulls some spots far off
_SPREAD_PRIOR = 0.2  # the prior SD of the true offsets' SD, in greatest distances


class Share(NamedTuple):
    mean: float
    lower: float
    upper: float
    probability: float
    """That any spots are bound."""


@cache
def _log_factors() -> Floats:
    return np.asarray(np.log1p(np.outer(np.expm1(_LEAST + _STEP * np.arange(_NODES)), SHARES)))


def log_likelihood(ratio: Floats, real: Floats) -> Floats:
    """Of each of `SHARES`, against that of no binding. It is interpolated, so spots cost little."""
    factor = np.maximum(1 + real * (ratio - 1), math.exp(_LEAST))
    place = np.clip((np.log(factor) - _LEAST) / _STEP, 0, _NODES - 1.001)
    node = place.astype(int)
    weights = np.bincount(node, node + 1 - place, _NODES) + np.bincount(node + 1, place - node, _NODES)
    return np.asarray(weights @ _log_factors())


def summarise_share(log_likelihoods: Floats, level: float) -> Share:
    """Half of the prior is on no binding at all. The upper limit supposes some, and so stays cautious."""
    total = logsumexp(log_likelihoods)
    weights, some = np.exp(log_likelihoods - total), float(expit(total - math.log(len(SHARES))))
    tail, below = (1 - level) / 2, np.cumsum(weights) - weights / 2
    lower = np.interp((tail - 1 + some) / some, below, SHARES) if 1 - some < tail else 0.0
    upper = np.interp(1 - tail, below, SHARES)
    return Share(some * float(weights @ SHARES), float(lower), float(upper), some)


@dataclass(frozen=True)
class Neighbours:
    """The pairs that are near enough to be partners. Lengths are in units of the greatest distance."""

    a: Array
    offset: Floats
    """From the first spot to the second, with a row for each axis."""
    variance: Floats
    """Of `offset`, from the errors of both positions."""
    rarity: Floats
    """The second spot's probability, over the density of spots that chance gives there."""
    real: Floats
    """The probability of every spot of the first channel. `a` indexes it."""
    roundness: Floats
    """For each axis, how long the shortest greatest distance is there: true offsets are isotropic."""

    def scatter(self, spread: float) -> Floats:
        return np.asarray(self.variance + (spread * self.roundness[:, None]) ** 2)

    def ratios(self, shift: Floats, spread: float) -> tuple[Floats, Floats]:
        """For each pair, its likelihood as partners over that as chance, and its weight in a fit."""
        axes, scatter = len(shift), self.scatter(spread)
        closeness = 1 / (1 + ((self.offset - shift[:, None]) ** 2 / scatter).sum(0) / _FREEDOM)
        power = (_FREEDOM + axes) / 2
        scale = math.gamma(power) / math.gamma(_FREEDOM / 2) / (_FREEDOM * math.pi) ** (axes / 2)
        density = scale * closeness**power / np.sqrt(scatter.prod(0))
        return density * self.rarity, closeness * (1 + axes / _FREEDOM)

    def by_spot(self, ratios: Floats) -> Floats:
        return np.asarray(np.bincount(self.a, ratios, len(self.real)), float)


class Geometry(NamedTuple):
    """Where partners lie: the shift along each axis and then their spread, each with its SD."""

    values: Floats
    sd: Floats


def fit_geometry(near: Neighbours, prior_mean: Floats, prior_sd: Floats | None) -> Geometry:
    """The most probable shift and spread, by EM. Without `prior_sd` the shift is known to be 0."""
    shift, spread, share = np.zeros(len(near.offset)), _SPREAD_PRIOR / 2, 0.5
    shift_sd, squares = np.zeros_like(shift), near.roundness[:, None] ** 2
    for _ in range(50):
        before = np.r_[shift, spread, share]
        (ratios, robust), precision = near.ratios(shift, spread), 1 / near.scatter(spread)
        bound = pair_shares(near.a, ratios, near.real, share)
        share = (bound.sum() + 0.5) / (near.real.sum() + 1)
        if prior_sd is not None:
            weights = bound * robust * precision
            shift_sd = (weights.sum(1) + prior_sd**-2) ** -0.5
            shift = ((weights * near.offset).sum(1) + prior_mean / prior_sd**2) * shift_sd**2
        surplus = robust * (near.offset - shift[:, None]) ** 2 * precision - 1
        information = (bound * (squares * precision) ** 2).sum() + _SPREAD_PRIOR**-4
        spread = math.sqrt(max(spread**2 + (bound * squares * precision * surplus).sum() / information, 0))
        if np.abs(np.r_[shift, spread, share] - before).max() < 3e-4:
            break
    variance_sd = math.sqrt(2 / information)
    spread_sd = variance_sd / (2 * spread + math.sqrt(variance_sd))
    return Geometry(np.r_[shift, spread], np.r_[shift_sd, spread_sd])


def averaged_log_likelihood(
    near: Neighbours, best: Geometry, prior_mean: Floats, prior_sd: Floats | None, frames: int
) -> Floats:
    """`log_likelihood`, averaged over the shifts and spreads that the pairs allow, by importance sampling.

    The frames of a time-lapse show the same spots, so together they weigh as much as one.
    """
    from scipy.stats import qmc  # slow to import, and every batch would

    draws = 2 ** int(np.clip(math.log2(2e6 / (len(near.a) + len(near.real) + 1)), 4, 8))
    steps = stdtrit(3, qmc.Sobol(len(best.values), seed=0).random(draws))
    width, free = 1.5 * math.sqrt(frames) * best.sd, best.sd > 0
    values, steps = best.values + width * steps, steps[:, free]
    mean, sd = np.r_[prior_mean, 0], np.r_[prior_mean if prior_sd is None else prior_sd, _SPREAD_PRIOR]
    log_prior = -0.5 * ((values - mean)[:, free] / sd[free]) ** 2 - np.log(sd[free] * math.sqrt(2 * math.pi))
    log_proposal = np.log(6 * math.sqrt(3) / (math.pi * (3 + steps**2) ** 2 * width[free]))
    log_weights = (log_prior - log_proposal).sum(1) + math.log(2 / draws)  # only positive spreads count
    terms = [
        weight + log_likelihood(near.by_spot(near.ratios(value[:-1], value[-1])[0]), near.real) / frames
        for value, weight in zip(values, log_weights, strict=True)
        if value[-1] > 0
    ]
    return np.asarray(logsumexp(terms, axis=0))


def pair_shares(a: Array, ratios: Floats, real: Floats, share: float | Floats) -> Floats:
    """The probability that each pair is its first spot's true one. `share` may differ from spot to spot."""
    prior = share * real
    return np.asarray(ratios * (prior / (1 - prior + prior * np.bincount(a, ratios, len(real))))[a])


def one_to_one(a: Array, b: Array, odds: Floats) -> Floats:
    """The probability of each pair if no spot has two partners, by belief propagation."""
    free = np.ones(len(a))
    for _ in range(30):
        claim = odds / (1 + np.bincount(a, odds * free)[a] - odds * free)
        before, free = free, 1 / (1 + np.bincount(b, claim)[b] - claim)
        if np.abs(free - before).max(initial=0) < 1e-3:
            break
    return np.asarray(odds * free / (1 + np.bincount(a, odds * free)[a]))
