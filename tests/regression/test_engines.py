import numpy as np
import pandas as pd
import pytest

from napari_ubn_spots import Progress, fit_outliers
from napari_ubn_spots.cmdstan import cmdstanpy_model, run_model
from napari_ubn_spots.outliers.data import check_data
from napari_ubn_spots.outliers.modes import _log_density
from napari_ubn_spots.outliers.nuts import PROGRAM, stan_data, stan_parameters
from napari_ubn_spots.outliers.posterior import outlier_probabilities
from napari_ubn_spots.outliers.prepare import prepare
from napari_ubn_spots.outliers.sample import article_table
from napari_ubn_spots.outliers.settings import OutlierSettings

pytestmark = pytest.mark.usefixtures("cmdstan")
X, Y = article_table()[["x", "y"]].to_numpy().T


def article_problem(**settings):
    rng = np.random.default_rng(0)
    problem = prepare(check_data(X, Y, OutlierSettings()), OutlierSettings(**settings), rng, Progress())
    return problem.model._replace(rounding=0.05), problem.modes[0]


@pytest.mark.parametrize("engine", ["builtin", "stan"])
def test_the_articles_printed_table(engine):
    fit = fit_outliers(X, Y, prior_outlier=0.05, outlier_range=(-100, 100), engine=engine)
    printed = [[1.18, 0.23, 0.73, 1.63], [0.79, 0.02, 0.74, 0.83], [1.20, 0.10, 1.01, 1.42]]
    assert (abs(fit.summary.iloc[:, :4].to_numpy() - printed) < [[0.04], [0.01], [0.025]]).all()
    np.testing.assert_allclose(fit.outlier_probability[94:], [0, 0, 1, 0.68, 1, 1], atol=0.03)
    np.testing.assert_allclose([fit.outlier_lower[97], fit.outlier_upper[97]], [0.19, 0.98], atol=0.04)


@pytest.mark.parametrize(("count", "predictors"), [(25, 1), (150, 3)])
def test_the_engines_agree_within_monte_carlo_error(count, predictors):
    rng = np.random.default_rng(count)
    x = rng.normal(size=(count, predictors))
    y = 5 * x.sum(axis=1) + rng.normal(size=count)
    y[: count // 5] = rng.uniform(-25, 25, count // 5)
    builtin, stan = (fit_outliers(x, y, engine=engine) for engine in ("builtin", "stan"))
    error = np.hypot(*(fit.summary["sd"] / np.sqrt(fit.summary["ess"]) for fit in (builtin, stan)))
    assert (abs(builtin.summary["mean"] - stan.summary["mean"]) < 4 * error).all()
    np.testing.assert_allclose(builtin.draws.std(), stan.draws.std(), rtol=0.1)
    np.testing.assert_allclose(builtin.outlier_probability, stan.outlier_probability, atol=0.03)


@pytest.mark.parametrize("prior_outlier", [None, 0.05])
def test_the_log_density_is_stans(prior_outlier):
    model, mode = article_problem(prior_outlier=prior_outlier)
    program, differences = cmdstanpy_model(PROGRAM), []
    for parameters in np.random.default_rng(0).uniform(0.05, 0.9, (4, 4)):
        parameters[-1] = prior_outlier or parameters[-1]
        theirs = program.log_prob(
            stan_parameters(model, parameters), stan_data(model, mode), jacobian=False, sig_figs=17
        )
        ours = _log_density(model, parameters, model.response - parameters[:2] @ model.design)
        differences.append(theirs["lp__"][0] - ours)
    assert np.ptp(differences) < 1e-8


def test_the_probabilities_are_stans_generated_quantities(tmp_path):
    model, mode = article_problem()
    data, inits = stan_data(model, mode) | {"save_probabilities": 1}, stan_parameters(model, mode.parameters)
    draws = pd.read_csv(
        run_model(PROGRAM, data, ["sample"], tmp_path, Progress(), print, 0, inits), comment="#"
    )
    chains = draws[["coefficients.1", "coefficients.2", "sigma", "share"]].to_numpy()[None]
    theirs = draws.filter(like="outlier_probability")
    expected = [theirs.mean(), *theirs.quantile([0.025, 0.975], interpolation="nearest").to_numpy()]
    np.testing.assert_allclose(outlier_probabilities(model, chains, 0.95, Progress()), expected, atol=1e-4)
