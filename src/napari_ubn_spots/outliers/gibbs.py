"""The builtin engine: a Gibbs sampler that alternates between the outliers and the line."""

import math

import numpy as np

from ..compute.arrays import Floats
from ..compute.kernels import kernel
from ..compute.parallel import parallel_map
from ..compute.progress import Progress
from .model import (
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

_WARM_UP = 100
_UPDATES_A_BATCH = 2**22  # about 50 ms between chances to cancel


def sample_gibbs(
    model: Model, starts: Floats, draws: int, thinning: int, rng: np.random.Generator, progress: Progress
) -> Floats:
    """Shape (chains, draws, parameters): a chain from each of `starts`, keeping one sweep in `thinning`."""
    states, generators = starts.copy(), rng.spawn(len(starts))
    chains = np.empty((len(starts), _WARM_UP + draws, starts.shape[1]))
    batch = max(1, _UPDATES_A_BATCH // (model.design.size * thinning))
    for done in range(0, chains.shape[1], batch):
        progress.step(done / chains.shape[1], "Sampling")
        tasks = zip(states, generators, chains[:, done : done + batch], strict=True)
        parallel_map(lambda task: _run_chain(model, *task, thinning), tasks)
    return chains[:, _WARM_UP:]


@kernel
def _run_chain(model: Model, state: Floats, rng: np.random.Generator, kept: Floats, thinning: int) -> None:
    size, total = model.design.shape
    residuals, on_line = np.empty(total), np.empty(total)
    noise, factor = np.empty((2, size)), np.empty((size, size))
    for sweep in range(len(kept) * thinning):
        fill_residuals(model, state, residuals)
        _draw_members(residuals, state[SIGMA], peak_odds(model, state[SIGMA], state[SHARE]), rng, on_line)
        count, squares = weighted_squares(model, residuals, on_line)
        state[SIGMA] = _draw_sigma(state[SIGMA], count, squares, rng)
        if not model.given_share:
            state[SHARE] = rng.beta(SHARE_PRIOR[0] + total - count, SHARE_PRIOR[1] + count)
        for row in range(size):
            noise[0, row], noise[1, row] = rng.standard_exponential(), rng.standard_normal()
        update_coefficients(model, state, residuals, on_line, noise, factor)
        for index in range(len(state)):
            kept[sweep // thinning, index] = state[index]


@kernel
def _draw_members(
    residuals: Floats, sigma: float, peak: float, rng: np.random.Generator, on_line: Floats
) -> None:
    """Set `on_line` to 1 for the points that belong to the line in this sweep, and to 0 for outliers."""
    for point in range(len(residuals)):
        exponent = 0.5 * (residuals[point] / sigma) ** 2
        chance = rng.random()
        # exp(-t) is at least (1 - t / 4)**4, which settles most points without the exponential.
        if chance < (1 - chance) * peak * max(1 - exponent / 4, 0.0) ** 4:
            on_line[point] = 1.0
        else:
            on_line[point] = exponent < 50 and chance < (1 - chance) * peak * math.exp(-exponent)


@kernel
def _draw_sigma(sigma: float, count: float, squares: float, rng: np.random.Generator) -> float:
    """A Metropolis step: propose from the likelihood and accept by the prior, or the reverse without data."""
    if count > 1:
        proposed = math.sqrt(squares / rng.chisquare(count - 1))
        log_ratio = (sigma**2 - proposed**2) / (2 * SIGMA_PRIOR_SD**2)
    else:
        proposed = abs(rng.standard_normal()) * SIGMA_PRIOR_SD
        log_ratio = count * math.log(sigma / proposed) + squares / 2 * (sigma**-2 - proposed**-2)
    return proposed if math.log(1 - rng.random()) < log_ratio else sigma
