"""Finding the posterior's modes, each a line that some of the points agree on."""

import math
from dataclasses import dataclass

import numpy as np

from ..compute.arrays import Array, Floats, Mask
from ..compute.kernels import kernel
from ..compute.progress import Progress
from .model import (
    COEFFICIENT_PRIOR_SCALE,
    SHARE,
    SHARE_PRIOR,
    SIGMA,
    SIGMA_PRIOR_SD,
    Model,
    fill_residuals,
    peak_odds,
    update_coefficients,
    weighted_squares,
)

_SCREENED_POINTS = 1000  # lines are compared on at most this many points, before the best meet them all
_MOST_STARTS = 5000
_STARTS_A_BATCH = 100
_MODES_KEPT = 6


@dataclass(frozen=True)
class Mode:
    parameters: Floats
    log_mass: float
    """The logarithm of the posterior probability around it, but for a constant that all modes share."""
    factor: Floats
    """The Cholesky factor of the coefficients' precision."""
    residuals: Floats

    @property
    def sigma(self) -> float:
        return float(self.parameters[SIGMA])

    @property
    def members(self) -> Mask:
        """The points within three sigmas of its line."""
        return np.abs(self.residuals) < 3 * self.sigma

    def odds_against(self, other: "Mode") -> float:
        return math.exp(self.log_mass - other.log_mass)

    def differs_from(self, other: "Mode") -> bool:
        """Whether it is another line: over three sigmas from `other` at a member of either."""
        apart = np.abs(self.residuals - other.residuals) > 3 * min(self.sigma, other.sigma)
        return bool((apart & (self.members | other.members)).any())


def find_modes(model: Model, rng: np.random.Generator, progress: Progress) -> list[Mode]:
    """The main modes, most probable first, from lines through many small random subsets."""
    size, count = model.design.shape
    sample = model
    if count > _SCREENED_POINTS:
        chosen = rng.choice(count, _SCREENED_POINTS, replace=False)
        sample = model._replace(design=model.design.take(chosen, axis=1), response=model.response[chosen])
    # Enough that about ten subsets are free of outliers when 60% of the points are outliers.
    wanted = min(math.ceil(10 / 0.4**size), _MOST_STARTS)
    batches = []
    for done in range(0, wanted, _STARTS_A_BATCH):
        progress.step(done / wanted, "Looking for lines")
        subsets = rng.integers(len(sample.response), size=(min(_STARTS_A_BATCH, wanted - done), size))
        batches.append(_screen(sample, subsets))
    starts, masses = (np.concatenate(part) for part in zip(*batches, strict=True))
    distinct: list[Mode] = []
    for index in np.argsort(-masses)[:_STARTS_A_BATCH]:
        candidate = _climbed(sample, starts[index], 0)
        if len(distinct) < _MODES_KEPT and all(_is_new(candidate, mode) for mode in distinct):
            distinct.append(candidate)
    everything = np.r_[np.zeros(size), 10 * np.abs(model.response).max() + 1, 1e-3]  # leads to least squares
    return refine(model, [*(mode.parameters for mode in distinct), everything], progress)


def refine(model: Model, starts: list[Floats], progress: Progress) -> list[Mode]:
    """The modes that `starts` lead to, most probable first."""
    modes = []
    for start in starts:
        progress.check()
        modes.append(_climbed(model, start, 100))
    return sorted(modes, key=lambda mode: -mode.log_mass)


def _is_new(candidate: Mode, known: Mode) -> bool:
    if not 0.5 < candidate.sigma / known.sigma < 2:
        return True
    return bool(np.abs(candidate.residuals - known.residuals).max() > 2 * known.sigma)


def _climbed(model: Model, start: Floats, steps: int) -> Mode:
    size, count = model.design.shape
    parameters, factor, residuals = start.copy(), np.zeros((size, size)), np.empty(count)
    log_mass = _climb(model, parameters, steps + 1, factor, residuals)
    return Mode(parameters, log_mass, factor, residuals)


def _screen(model: Model, subsets: Array) -> tuple[Floats, Floats]:
    """Where a few steps lead from the line through each subset, and the log mass there."""
    design = model.design.T[subsets]
    lines = (np.linalg.pinv(design) @ model.response[subsets][..., None])[..., 0]
    distances = np.sort(np.abs(model.response - lines @ model.design), axis=1)
    # The nearest quarter of the other points sets the first sigma, so that a minority can hold a line.
    size, count = model.design.shape
    sigmas = np.hypot(distances[:, size + (count - size) // 4] / 0.6, model.rounding)
    starts = np.column_stack([lines, sigmas, np.full(len(lines), model.given_share or 0.3)])
    factor, residuals = np.zeros((size, size)), np.empty(count)
    return starts, np.array([_climb(model, start, 8, factor, residuals) for start in starts])


@kernel
def _climb(model: Model, parameters: Floats, steps: int, factor: Floats, residuals: Floats) -> float:
    """Move `parameters` towards a mode by expectation-maximisation, and return its log mass.

    Modes are ranked by mass and not by height, because a line through a few points is a high but
    narrow peak. The mass is Laplace's approximation in the coefficients, log sigma and logit share.
    """
    size, total = model.design.shape
    weights, no_noise = np.empty(total), np.zeros((2, size))
    no_noise[0] = 1.0
    freedom = 1.0
    fill_residuals(model, parameters, residuals)
    for _ in range(steps):
        sigma = parameters[SIGMA]
        peak = peak_odds(model, sigma, parameters[SHARE])
        for point in range(total):
            odds = peak * math.exp(-0.5 * (residuals[point] / sigma) ** 2)
            weights[point] = odds / (1 + odds)
        update_coefficients(model, parameters, residuals, weights, no_noise, factor)
        fill_residuals(model, parameters, residuals)
        count, squares = weighted_squares(model, residuals, weights)
        freedom = max(count - size - 1, 0.5)
        parameters[SIGMA] = max(math.sqrt(squares / freedom), model.rounding)
        learned = (total - count + SHARE_PRIOR[0]) / (total + SHARE_PRIOR[0] + SHARE_PRIOR[1])
        parameters[SHARE] = model.given_share or learned
        if abs(parameters[SIGMA] / sigma - 1) < 1e-5:
            break
    log_volume = math.log(parameters[SIGMA]) - 0.5 * math.log(freedom)
    for row in range(size):
        log_volume -= math.log(factor[row, row])
    if not model.given_share:
        log_volume += 0.5 * math.log(parameters[SHARE] * (1 - parameters[SHARE]))
    return _log_density(model, parameters, residuals) + log_volume


@kernel
def _log_density(model: Model, parameters: Floats, residuals: Floats) -> float:
    """The log posterior density, but for a constant."""
    sigma, share = parameters[SIGMA], parameters[SHARE]
    peak = peak_odds(model, sigma, share)
    total: float = len(residuals) * math.log(share) - 0.5 * (sigma / SIGMA_PRIOR_SD) ** 2
    for residual in residuals:
        total += math.log(1 + peak * math.exp(-0.5 * (residual / sigma) ** 2))
    for row in range(len(model.design)):
        total -= math.log(1 + (parameters[row] / COEFFICIENT_PRIOR_SCALE) ** 2)
    if not model.given_share:
        total += (SHARE_PRIOR[0] - 1) * math.log(share) + (SHARE_PRIOR[1] - 1) * math.log(1 - share)
    return total
