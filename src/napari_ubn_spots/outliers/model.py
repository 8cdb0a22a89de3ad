"""The posterior of `stan/outlier_regression.stan`, and the sums that searching and sampling it share.

A point of the posterior is one vector, `parameters`: the coefficients, then sigma, then the outlier share.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..parallel import kernel

COEFFICIENT_PRIOR_SD = 10.0
SIGMA_PRIOR_SD = 5.0
SHARE_PRIOR = (1.0, 9.0)
SIGMA, SHARE = -2, -1


class Model(NamedTuple):
    """Standardised data, and the constants of their likelihood."""

    design: Floats
    """Shape (coefficients, points): ones, then each predictor."""
    response: Floats
    width: float
    """Of the outliers' uniform density."""
    rounding: float
    """The SD of the error with which responses were recorded. It keeps sigma above 0."""
    given_share: float
    """The outlier share, or 0 if it is learned."""


@kernel
def fill_residuals(model: Model, parameters: Floats, residuals: Floats) -> None:
    for point in range(len(residuals)):
        residuals[point] = model.response[point]
    for row in range(len(model.design)):
        coefficient, column = parameters[row], model.design[row]
        for point in range(len(residuals)):
            residuals[point] -= coefficient * column[point]


@kernel
def peak_odds(model: Model, sigma: float, share: float) -> float:
    """The odds that a point with no residual belongs to the line."""
    density = math.exp(-0.5 * (model.rounding / sigma) ** 2) / (sigma * math.sqrt(2 * math.pi))
    return (1 - share) * density * model.width / share


@kernel
def weighted_squares(model: Model, residuals: Floats, weights: Floats) -> tuple[float, float]:
    """How many points belong to the line, and their sum of squares."""
    count = squares = 0.0
    for point in range(len(weights)):
        count += weights[point]
        squares += weights[point] * residuals[point] ** 2
    return count, squares + count * model.rounding**2


@kernel
def update_coefficients(
    model: Model, parameters: Floats, residuals: Floats, weights: Floats, noise: Floats, factor: Floats
) -> None:
    """Draw the coefficients given sigma and the points' `weights` on the line.

    `noise` holds standard normal numbers, or zeros for the most probable coefficients.
    `factor` receives the Cholesky factor of their precision. The step is solved from the residuals,
    which keeps its accuracy when sigma is tiny.
    """
    size, precision = len(model.design), parameters[SIGMA] ** -2
    prior_precision = COEFFICIENT_PRIOR_SD**-2
    for row in range(size):
        for column in range(row + 1):
            entry = precision * _weighted_dot(model.design[row], model.design[column], weights)
            for inner in range(column):
                entry -= factor[row, inner] * factor[column, inner]
            if column < row:
                factor[row, column] = entry / factor[column, column]
            else:
                factor[row, row] = math.sqrt(max(entry, 0.0) + prior_precision)
    step = np.empty(size)
    for row in range(size):
        slope = precision * _weighted_dot(model.design[row], residuals, weights)
        slope -= prior_precision * parameters[row]
        for inner in range(row):
            slope -= factor[row, inner] * step[inner]
        step[row] = slope / factor[row, row]
    for row in range(size - 1, -1, -1):
        step[row] += noise[row]
        for inner in range(row + 1, size):
            step[row] -= factor[inner, row] * step[inner]
        step[row] /= factor[row, row]
        parameters[row] += step[row]


@kernel
def _weighted_dot(first: Floats, second: Floats, weights: Floats) -> float:
    total = 0.0
    for point in range(len(weights)):
        total += weights[point] * first[point] * second[point]
    return total
