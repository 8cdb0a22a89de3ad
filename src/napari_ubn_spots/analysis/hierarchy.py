"""A generalised linear mixed model of images' means, without a sampler.

    link(mean of an image) = condition + replicate + replicate in that condition + image

The last three are normal, each with an SD of its own. An image's likelihood is taken as normal about its
fitted value (penalised quasi-likelihood). The effects are then integrated exactly, and the SDs on a grid.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit, ndtr

from ..compute.arrays import Array, Floats

# Each SD's prior is uniform in asinh(SD / knee): flat near 0, and above the knee that of a t interval.
_KNEE, _LARGEST_SD = 0.1, 5.0
_GRID_POINTS = {1: 32, 2: 18, 3: 12}  # along each SD, by how many there are
_AT_ONCE = 2**21  # numbers


class Link(NamedTuple):
    forward: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats]
    """Of `inverse`, at a mean."""


LOG = Link(np.log, np.exp, lambda mean: mean)
LOGIT = Link(logit, expit, lambda share: share * (1 - share))


@dataclass(frozen=True)
class Design:
    """Which sample each image is from. A sample is one replicate of one condition. All count from 0."""

    sample: Array
    condition: Array
    """Of each sample. The first is the reference."""
    replicate: Array
    """Of each sample."""

    @cached_property
    def to_samples(self) -> sparse.csr_array:
        return _summing(self.sample)

    @cached_property
    def to_conditions(self) -> sparse.csr_array:
        return _summing(self.condition)

    @property
    def is_paired(self) -> bool:
        return bool(self.replicate.max() + 1 < len(self.replicate))

    @property
    def levels(self) -> list[bool]:
        """Whether the SDs of replicates, of samples and of images can be told apart."""
        return [self.is_paired, True, len(self.sample) > len(self.condition)]


def _summing(group: Array) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(group)), (group, np.arange(len(group)))))


class _Given(NamedTuple):
    """The posterior for each of several sets of SDs, which the first axis runs over."""

    log_evidence: Floats
    mean: Floats
    variance: Floats
    covariance: Floats
    """With the reference."""
    fitted: Floats
    """Each image's value, for the first set."""


def _given_sds(design: Design, z: Floats, error: Floats, sds: Floats) -> _Given:
    """The linear mixed model of `z` with variances `error`. Each level is folded into the one above."""
    of_replicates, of_samples, of_images = (sds**2).T
    weight = 1 / (error[:, None] + of_images)
    total = design.to_samples @ weight
    level = design.to_samples @ (weight * z[:, None]) / total
    within = z[:, None] - level[design.sample]
    precision = 1 / (1 / total + of_samples)
    deviance = (weight * within**2 - np.log(weight)).sum(0) + (precision * level**2).sum(0)
    deviance += np.log(total / precision).sum(0)
    conditions = design.to_conditions.shape[0]
    normal = (design.to_conditions @ precision).T[:, :, None] * np.eye(conditions)
    target = (design.to_conditions @ (precision * level)).T
    if design.is_paired:
        crossed = np.zeros((len(sds), design.replicate.max() + 1, conditions))
        crossed[:, design.replicate, design.condition] = precision.T
        pull = of_replicates[:, None] / (1 + of_replicates[:, None] * crossed.sum(2))
        sums = (_summing(design.replicate) @ (precision * level)).T
        normal -= (crossed * pull[..., None]).swapaxes(1, 2) @ crossed
        target -= np.einsum("gr,grc->gc", pull * sums, crossed)
        deviance += (np.log1p(of_replicates[:, None] * crossed.sum(2)) - pull * sums**2).sum(1)
    covariance = np.linalg.inv(normal)
    mean = np.einsum("gcd,gd->gc", covariance, target)
    deviance += np.linalg.slogdet(normal)[1] - (mean * target).sum(1)

    left = level[:, 0] - mean[0, design.condition]
    if design.is_paired:
        left -= (pull[0] * np.bincount(design.replicate, precision[:, 0] * left))[design.replicate]
    residual = within[:, 0] + (left * precision[:, 0] / total[:, 0])[design.sample]
    variance = covariance.diagonal(axis1=1, axis2=2).copy()
    return _Given(-deviance / 2, mean, variance, covariance[:, 0].copy(), z - error * weight[:, 0] * residual)


@dataclass(frozen=True)
class Posterior:
    """Of the conditions' effects on the link's scale: a mixture of normals, with a row for each."""

    weights: Floats
    mean: Floats
    variance: Floats
    covariance: Floats
    link: Link
    departures: Floats
    """Of each image from its condition."""
    shares: Floats
    """Each image's weight, such that all samples count alike."""

    def means(self, level: float) -> Floats:
        """Each condition's mean over replicates: rows for the estimate and for both ends of its interval."""
        effects = _quantiles(self.weights, self.mean, np.sqrt(self.variance), level)
        return np.array(
            [[self.shares @ self.link.inverse(one + self.departures) for one in row] for row in effects]
        )

    def differences(self, level: float) -> tuple[Floats, Floats]:
        """Each effect minus the reference's, with rows as in `means`, and the chance that it is above 0."""
        mean = self.mean - self.mean[:, :1]
        sd = np.sqrt(np.maximum(self.variance + self.variance[:, :1] - 2 * self.covariance, 1e-30))
        return _quantiles(self.weights, mean, sd, level), self.weights @ ndtr(mean / sd)


def _quantiles(weights: Floats, mean: Floats, sd: Floats, level: float) -> Floats:
    wanted = np.array([[0.5], [(1 - level) / 2], [(1 + level) / 2]])
    low, high = (np.tile(end, (3, 1)) for end in ((mean - 8 * sd).min(0), (mean + 8 * sd).max(0)))
    for _ in range(40):
        middle = (low + high) / 2
        below = weights @ ndtr((middle[:, None] - mean) / sd) < wanted
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return np.asarray(middle)


def fit_hierarchy(
    design: Design, means: Floats, variance: Callable[[Floats], Floats], link: Link
) -> Posterior:
    """`variance` gives that of each image's mean, if its true mean were as given."""
    condition, used = design.condition[design.sample], np.array(design.levels)
    typical = (np.bincount(condition, means) / np.bincount(condition))[condition]
    fitted = link.forward((np.maximum(means, 0) + typical) / 2)
    limits, sds = np.tile([0, np.arcsinh(_LARGEST_SD / _KNEE)], (used.sum(), 1)), 0.5 * used
    points = _GRID_POINTS[used.sum()]
    size = max(
        len(means), (condition.max() + 1) * (condition.max() + 1 + design.is_paired * design.replicate.max())
    )
    for _ in range(3):  # each time the grid closes in on the SDs that have weight
        for _ in range(50):
            expected = link.inverse(fitted)
            slope = np.maximum(link.slope(expected), 1e-100)
            z, error = fitted + (means - expected) / slope, variance(expected) / slope**2 + 1e-6
            step = _given_sds(design, z, error, sds[None]).fitted - fitted
            fitted = fitted + np.clip(step, -1, 1)
            if np.abs(step).max() < 1e-3:
                break
        gap = np.diff(limits) / points
        places = np.array(list(product(*(limits[:, :1] + gap * (np.arange(points) + 0.5)))))
        grid = np.zeros((len(places), 3))
        grid[:, used] = _KNEE * np.sinh(places)
        blocks = np.array_split(grid, min(len(grid) * size // _AT_ONCE + 1, len(grid)))
        parts = [_given_sds(design, z, error, block)[:4] for block in blocks]
        evidence, mean, variances, covariance = (np.concatenate(part) for part in zip(*parts, strict=True))
        weights = np.exp(evidence - evidence.max())
        likely, weights = places[weights > 1e-4], weights / weights.sum()
        limits = np.c_[
            np.maximum(likely.min(0) - 1.5 * gap[:, 0], 0),
            np.minimum(likely.max(0) + 1.5 * gap[:, 0], limits[:, 1]),
        ]
        sds[used] = _KNEE * np.sinh(weights @ places)
    shares = 1 / (np.bincount(design.sample)[design.sample] * len(design.condition))
    return Posterior(weights, mean, variances, covariance, link, fitted - (weights @ mean)[condition], shares)
