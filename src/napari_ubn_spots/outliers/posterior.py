"""What the draws of either engine say about the parameters and about each point."""

import math

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from ..compute.arrays import Floats
from ..compute.parallel import parallel_map
from ..compute.progress import Progress
from .model import SHARE, SIGMA, Model

_VALUES_A_BLOCK = 2**17  # stays in the processor's cache
_MOST_DRAWS = 2000  # enough for a probability to within 0.01


def summarise(chains: Floats, names: list[str], level: float) -> pd.DataFrame:
    """A row for each parameter of `chains`, which has the shape (chains, draws, parameters)."""
    by_parameter = np.ascontiguousarray(np.moveaxis(chains, -1, 0))
    pooled = by_parameter.reshape(len(names), -1)
    mean, sd = pooled.mean(axis=1), pooled.std(axis=1, ddof=1)
    lower, upper = np.quantile(pooled, [(1 - level) / 2, (1 + level) / 2], axis=1)
    # arviz takes a spread below 1e-15 for a constant, whatever the units.
    scores = (by_parameter - mean[:, None, None]) / sd[:, None, None]
    ess, r_hat = array_stats.ess(scores), array_stats.rhat(scores)
    columns = {"mean": mean, "sd": sd, "lower": lower, "upper": upper, "ess": ess, "r_hat": r_hat}
    return pd.DataFrame(columns, index=pd.Index(names, name="parameter"))


def outlier_probabilities(model: Model, chains: Floats, level: float, progress: Progress) -> Floats:
    """Shape (3, points): the mean of each point's outlier probability, and the ends of its interval."""
    draws = chains.reshape(-1, chains.shape[-1])
    draws = draws[:: math.ceil(len(draws) / _MOST_DRAWS)]
    sigma, share = draws[:, SIGMA], draws[:, SHARE]
    least_log_odds = np.log(share / (1 - share) * sigma * math.sqrt(2 * math.pi) / model.width)
    least_log_odds += 0.5 * (model.rounding / sigma) ** 2
    to_scores = np.vstack([-draws[:, :SIGMA].T, np.ones(len(draws))]) / (math.sqrt(2) * sigma)
    points = np.vstack([model.design, model.response]).T
    tail = round((1 - level) / 2 * (len(draws) - 1))
    block = _VALUES_A_BLOCK // len(draws)

    def of_block(first: int) -> Floats:
        progress.step(first / len(points), "Judging each point")
        log_odds = np.square(points[first : first + block] @ to_scores) + least_log_odds
        # Single precision has vectorised exponentials and sorting.
        probability = 1 / (1 + np.exp(-np.clip(log_odds, -80, 80).astype(np.float32)))
        probability.sort(axis=1)
        return np.array([probability.mean(axis=1), probability[:, tail], probability[:, -1 - tail]], float)

    return np.concatenate(parallel_map(of_block, range(0, len(points), block)), axis=1)
