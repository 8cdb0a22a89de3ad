"""Learning from answers: a Bayesian logistic regression on top of the scorer's log odds.

Answers may be wrong, and most users' standards are near the default while some are far from it. So the
likelihood has a floor, and the prior is a mixture of scales. Each scale is fitted by expectation propagation.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from ..compute.arrays import Floats, Mask

_SLIP = 0.04  # the chance of a wrong answer, however plain the candidate
_SCALES = {0.3: 0.45, 1.0: 0.4, 2.5: 0.15}  # of the prior's SDs, and the share of users at each
_SWEEPS, _STEP = 12, 0.6
_NODES = np.linspace(-5, 5, 61)
_MASS = softmax(-(_NODES**2) / 2)


@dataclass(frozen=True)
class Belief:
    """A normal distribution of the weights."""

    mean: Floats
    covariance: Floats

    def variance(self, inputs: Floats) -> Floats:
        """That of the correction to each row's log odds."""
        return np.asarray(np.einsum("ij,ij->i", inputs @ self.covariance, inputs))


def flattening(variance: Floats | float) -> Floats:
    """The factor on log odds that averages their probability over a normal error."""
    return np.asarray(1 / np.sqrt(1 + np.pi / 8 * variance))


def learn(inputs: Floats, offsets: Floats, real: Mask, prior_sd: Floats) -> Belief:
    """The weights, given that an answer is yes with the log odds `offsets + inputs @ weights`."""
    fits = [_propagate(inputs, offsets, real, scale * prior_sd) for scale in _SCALES]
    shares = softmax(np.log(list(_SCALES.values())) + [evidence for _, evidence in fits])
    means = np.array([belief.mean for belief, _ in fits])
    mean = shares @ means
    within = np.tensordot(shares, [belief.covariance for belief, _ in fits], 1)
    return Belief(mean, within + (means - mean).T * shares @ (means - mean))


def _propagate(inputs: Floats, offsets: Floats, real: Mask, prior_sd: Floats) -> tuple[Belief, float]:
    """The posterior under one normal prior, and the log of its evidence."""
    sign, scaled = np.where(real, 1.0, -1.0)[:, None], inputs * prior_sd
    precision, shift = np.zeros((2, len(inputs)))  # of the normal factor that stands for each answer
    for _ in range(_SWEEPS):
        covariance = np.linalg.inv(np.eye(len(prior_sd)) + scaled.T * precision @ scaled)
        belief = Belief(covariance @ (scaled.T @ shift), covariance)
        mean, variance = scaled @ belief.mean, belief.variance(scaled)
        # What the other answers say of this one's correction, and then what all say.
        others_variance = 1 / (1 / variance - precision)
        others_mean = others_variance * (mean / variance - shift)
        values = others_mean[:, None] + np.sqrt(others_variance)[:, None] * _NODES
        mass = _MASS * (_SLIP + (1 - 2 * _SLIP) * expit(sign * (offsets[:, None] + values)))
        chance = mass.sum(axis=1)
        new_mean = (mass * values).sum(axis=1) / chance
        # A surprising answer may widen the belief, which no normal factor can do.
        new_variance = np.minimum((mass * values**2).sum(axis=1) / chance - new_mean**2, others_variance)
        precision += _STEP * (1 / new_variance - 1 / others_variance - precision)
        shift += _STEP * (new_mean / new_variance - others_mean / others_variance - shift)
    each = others_mean**2 / others_variance - mean**2 / variance + np.log(others_variance / variance)
    joint = belief.mean @ np.linalg.solve(covariance, belief.mean) + np.linalg.slogdet(covariance)[1]
    evidence = np.log(chance).sum() + (each.sum() + joint) / 2
    return Belief(belief.mean * prior_sd, covariance * np.outer(prior_sd, prior_sd)), float(evidence)


def worth_of_asking(belief: Belief, inputs: Floats, odds: Floats) -> Floats:
    """For each candidate, by how much its answer is expected to lower the squared errors of all of them."""
    variance = belief.variance(inputs)
    flat = flattening(variance)
    chance = expit(flat * odds)
    slope = flat * chance * (1 - chance)
    yes = _SLIP + (1 - 2 * _SLIP) * chance
    pull = inputs @ belief.covariance
    reach = np.einsum("ij,ij->i", pull @ (inputs.T * slope @ inputs), pull)
    return np.asarray(slope**2 / (yes * (1 - yes)) * reach)
