"""The outlier regression from end to end."""

import warnings
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..compute.arrays import Floats
from ..compute.progress import Progress
from ..settings import Engine
from .data import check_data, describe_rows
from .gibbs import sample_gibbs
from .model import SIGMA
from .modes import Mode
from .posterior import outlier_probabilities, summarise
from .prepare import Problem, prepare
from .result import OutlierFit, SecondLine
from .settings import OutlierSettings

CHAINS, DRAWS = 4, 1000
_LEAST_ESS, _GREATEST_R_HAT = 400, 1.01
_RIVAL_ODDS = 0.1
_MOST_POINTS_A_DRAW = 20_000  # which bounds the longest run at about a second
_DEFAULT = OutlierSettings()


class OutlierWarning(UserWarning):
    """Rows were left out, a second line is about as probable, or the chains have not converged."""


def fit_outliers(
    x: Any,
    y: Any,
    prior_outlier: float | None = _DEFAULT.prior_outlier,
    outlier_range: tuple[float, float] | None = _DEFAULT.outlier_range,
    engine: Engine = _DEFAULT.engine,
    seed: int = _DEFAULT.seed,
    *,
    log: Literal["none", "x", "y", "both"] = _DEFAULT.log,
    level: float = _DEFAULT.level,
    progress: Progress | None = None,
) -> OutlierFit:
    """Fit a line through points, and give each its probability of being an outlier.

    With probability `Q` a response is uniform on a range, and otherwise it is
    `Normal(intercept + slopes . x, sigma)`. No default depends on the data's units.

    Parameters
    ----------
    x : array of shape (points,) or (points, predictors), Series or DataFrame
        The predictors. Rows are matched to `y` by position.
    y : array of shape (points,) or Series
        The response. A row with a missing or infinite value is left out, and its probability is NaN.
    prior_outlier : float, optional
        `Q`. It is learned unless given.
    outlier_range : (float, float), optional
        The range of the uniform. By default that of `y`, and at least ten residual SDs wide.
    engine : {"builtin", "stan"}
        A Gibbs sampler, or CmdStan's NUTS on the same posterior.
    seed : int
        The same seed gives the same result.
    log : {"none", "x", "y", "both"}
        The axes on which the line is fitted to base-10 logarithms. A row that is not above 0 there is
        left out.
    level : float
        The probability that each interval holds.
    progress : Progress, optional
        Receives reports, and can cancel the fit.

    Returns
    -------
    OutlierFit
        The line's summary and bands, and each row's outlier probability.

    Warns
    -----
    OutlierWarning
        For each entry of the result's `warnings`.

    Examples
    --------
    >>> x = np.arange(30.0)
    >>> y = 1 + 2 * x + np.random.default_rng(0).normal(0, 0.3, 30)
    >>> y[7] = 50
    >>> fit = fit_outliers(x, y)
    >>> np.flatnonzero(fit.outlier_probability > 0.5).tolist()
    [7]
    >>> round(float(fit.summary.loc["slope", "mean"]), 1)
    2.0
    """
    settings = _DEFAULT.replace(
        log=log,
        prior_outlier=prior_outlier,
        outlier_range=outlier_range,
        engine=engine,
        seed=seed,
        level=level,
    )
    fit = regress(x, y, settings, progress or Progress())
    for message in fit.warnings:
        warnings.warn(message, OutlierWarning, stacklevel=2)
    return fit


def regress(x: Any, y: Any, settings: OutlierSettings, progress: Progress) -> OutlierFit:
    """`fit_outliers` for callers that show the result's `warnings` themselves."""
    data = check_data(x, y, settings)
    rng = np.random.default_rng(settings.seed)
    problem = prepare(data, settings, rng, progress.part(0, 0.05))
    slopes = ["slope"] if len(data.x_names) == 1 else [f"slope {name}" for name in data.x_names]
    names = ["intercept", *slopes, "sigma"]
    chains, summary, doubt = _sample(problem, names, settings, rng, progress.part(0.05, 0.8))
    probabilities = np.full((3, len(data.y)), np.nan)
    probabilities[:, data.used] = outlier_probabilities(
        problem.model, chains, settings.level, progress.part(0.8, 1)
    )
    second_line = _second_line(problem, names[:-1])
    unusable = "missing or infinite value" + ", or one with no logarithm" * (settings.log != "none")
    notes = [
        "" if data.used.all() else f"Left out for a {unusable}: {describe_rows(~data.used)}.",
        _describe(second_line) if second_line else "",
        doubt and f"The chains have not converged ({doubt}), so the intervals may be wrong.",
    ]
    return OutlierFit(
        summary,
        outlier_probability=probabilities[0],
        outlier_lower=probabilities[1],
        outlier_upper=probabilities[2],
        draws=pd.DataFrame(
            problem.in_data_units(chains).reshape(-1, chains.shape[-1]),
            pd.MultiIndex.from_product([range(size) for size in chains.shape[:2]], names=["chain", "draw"]),
            [*names, "outlier_share"],
        ),
        outlier_width=float(problem.model.width * problem.scale),
        converged=not doubt,
        second_line=second_line,
        warnings=tuple(filter(None, notes)),
        data=data,
        settings=settings,
    )


def _sample(
    problem: Problem,
    names: list[str],
    settings: OutlierSettings,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Floats, pd.DataFrame, str]:
    """Standardised draws, their summary in the data's units, and any reason to doubt them."""
    model, mode = problem.model, problem.modes[0]
    starts = _starts(mode, rng)
    for thinning in [1] if settings.engine == "stan" else _thinnings(problem):
        if settings.engine == "stan":
            from .nuts import sample_nuts

            chains, divergences = sample_nuts(model, mode, starts, DRAWS, settings.seed, progress)
        else:
            chains, divergences = sample_gibbs(model, starts, DRAWS, thinning, rng, progress), 0
        summary = summarise(problem.in_data_units(chains)[..., :-1], names, settings.level)
        if not (doubt := _doubt(summary, divergences)):
            break
    return chains, summary, doubt


def _thinnings(problem: Problem) -> list[int]:
    """Ever longer runs of the builtin engine, to be tried until one converges."""
    count, (best, *others) = len(problem.model.response), problem.modes
    affordable = [thinning for thinning in (1, 6, 36, 216) if thinning * count <= _MOST_POINTS_A_DRAW] or [1]
    # A short run that happens not to visit a neighbouring mode would look converged.
    contested = any(mode.odds_against(best) > 0.02 and mode.differs_from(best) for mode in others)
    return affordable[-1:] if contested else affordable


def _starts(mode: Mode, rng: np.random.Generator) -> Floats:
    """Starts in the dominant mode, spread twice as widely as it is so that R-hat can tell."""
    starts = np.tile(mode.parameters, (CHAINS, 1))
    starts[:, :SIGMA] += 2 * rng.standard_normal((CHAINS, len(mode.factor))) @ np.linalg.inv(mode.factor)
    return starts


def _doubt(summary: pd.DataFrame, divergences: int) -> str:
    ess, r_hat = summary["ess"].min(skipna=False), summary["r_hat"].max(skipna=False)
    if not r_hat <= _GREATEST_R_HAT:
        return f"R-hat is {r_hat:.3f}"
    if not ess >= _LEAST_ESS:
        return f"only {ess:.0f} effective draws"
    return f"{divergences} of Stan's trajectories diverged" if divergences else ""


def _second_line(problem: Problem, names: list[str]) -> SecondLine | None:
    best, *others = problem.modes
    for mode in others:
        odds = mode.odds_against(best)
        # Between two real lines, chance differences in their noise make the odds extreme.
        own_points = np.count_nonzero(mode.members & ~best.members)
        is_twin = own_points >= 0.7 * best.members.sum() and mode.sigma < 2 * best.sigma
        if is_twin or (odds >= _RIVAL_ODDS and mode.differs_from(best)):
            coefficients = pd.Series(problem.in_data_units(mode.parameters)[:SIGMA], names)
            return SecondLine(coefficients, odds, int(mode.members.sum()))
    return None


def _describe(line: SecondLine) -> str:
    coefficients = ", ".join(f"{name} {value:.4g}" for name, value in line.coefficients.items())
    claim = (
        f"is about as probable ({line.odds:.1f} to 1)" if line.odds >= _RIVAL_ODDS else "fits about as well"
    )
    return (
        f"A second line {claim}, through {line.points} points: {coefficients}. "
        "Which points are outliers depends on the choice."
    )
