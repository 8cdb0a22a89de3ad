import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_ubn_spots import Cancelled, Progress, fit_outliers
from napari_ubn_spots.outliers import fit as fitting
from napari_ubn_spots.outliers.fit import OutlierWarning
from napari_ubn_spots.outliers.sample import article_table

pytestmark = pytest.mark.filterwarnings("error")
X, Y = article_table()[["x", "y"]].to_numpy().T
STEPS = np.arange(20.0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def flagged(fit):
    return np.flatnonzero(fit.outlier_probability > 0.5).tolist()


def test_the_result_holds_a_summary_draws_and_intervals():
    fit = fit_outliers(X, Y)
    assert fit.summary.index.tolist() == ["intercept", "slope", "sigma"]
    assert fit.summary.columns.tolist() == ["mean", "sd", "lower", "upper", "ess", "r_hat"]
    assert fit.draws.shape == (4000, 4)
    np.testing.assert_allclose(fit.draws.mean()[:3], fit.summary["mean"])
    assert flagged(fit) == [96, 97, 98, 99]
    assert (fit.outlier_lower <= fit.outlier_probability + 1e-6).all()
    assert (fit.outlier_probability <= fit.outlier_upper + 1e-6).all()
    assert fit.converged and fit.second_line is None
    assert "4 of 100 points" in repr(fit)


def test_the_seed_fixes_the_result():
    first, again, other = (fit_outliers(X, Y, seed=seed).draws for seed in (1, 1, 2))
    assert first.equals(again) and not first.equals(other)


@given(st.integers(-9, 9), st.integers(-9, 9), st.floats(-1e4, 1e4), st.sampled_from([-1, 1]))
def test_units_do_not_matter(x_power, y_power, shift, sign):
    x_unit, y_unit = 10.0**x_power, sign * 10.0**y_power
    plain, other = fit_outliers(X, Y), fit_outliers((X + shift) * x_unit, (Y - shift) * y_unit)
    np.testing.assert_allclose(other.outlier_probability, plain.outlier_probability, atol=0.04)
    slope = other.summary.loc["slope", "mean"] * x_unit / y_unit
    assert slope == pytest.approx(plain.summary.loc["slope", "mean"], abs=0.003)


def test_bands_match_the_classical_ones_on_clean_data(rng):
    x = rng.uniform(0, 10, 400)
    y = 3 + 20 * x + rng.normal(0, 2, 400)
    fit, at = fit_outliers(x, y), np.array([-10.0, 5.0, 30.0])
    line = np.polynomial.Polynomial.fit(x, y, 1)
    sigma = np.std(y - line(x), ddof=2)
    leverage = (1 + (at - x.mean()) ** 2 / x.var()) / 400
    for band, variance in ((fit.credible_band(at), leverage), (fit.predictive_band(at), 1 + leverage)):
        np.testing.assert_allclose(band.mean, line(at), atol=0.1)
        np.testing.assert_allclose(band.upper - band.lower, 2 * 1.96 * sigma * np.sqrt(variance), rtol=0.06)
    assert fit.credible_band(5, level=0.5).upper < fit.credible_band(5).upper


def test_several_predictors_keep_their_names(rng):
    x = pd.DataFrame(
        {"area": rng.uniform(0, 900, 150), "depth": rng.normal(size=150), "treated": np.arange(150) % 5 == 0}
    )
    y = 4 + x.astype(float) @ [0.1, -3, 6] + rng.normal(size=150)
    y[:45] += rng.choice([-1, 1], 45) * rng.uniform(10, 40, 45)
    fit = fit_outliers(x, y)
    slopes = fit.summary.loc[["slope area", "slope depth", "slope treated"]]
    assert (abs(slopes["mean"] - [0.1, -3, 6]) < 3 * slopes["sd"]).all()
    assert set(range(45)) <= set(flagged(fit)) and len(flagged(fit)) <= 47
    by_name = fit.credible_band({"treated": 1, "depth": 0, "area": 100})
    assert by_name.mean == fit.credible_band([100, 0, 1]).mean == pytest.approx(20, abs=1)
    with pytest.raises(ValueError, match="a column for each of area, depth, treated"):
        fit.credible_band([1, 2])


def test_a_huge_effect_on_a_few_points_is_an_effect(rng):
    x = np.c_[rng.normal(size=60), np.arange(60) < 10]
    fit = fit_outliers(x, 300 * x[:, 1] + rng.normal(size=60))
    assert fit.summary.loc["slope x2", "mean"] == pytest.approx(300, abs=1) and not flagged(fit)


def test_the_fewest_points_on_a_flat_line_give_that_line():
    np.testing.assert_allclose(fit_outliers(range(4), [5] * 4).summary["mean"], [5, 0, 0], atol=1e-3)


def test_closely_related_predictors_are_not_shrunk(rng):
    year = np.linspace(2000, 2020, 80)
    fit = fit_outliers(np.c_[year, year**2], 0.5 * (year - 2010) ** 2 + rng.normal(size=80))
    assert fit.summary.loc["slope x2", "mean"] == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("count", [100, 3000])
@pytest.mark.parametrize("kind", ["scattered", "leverage"])
def test_the_line_is_found_among_40_percent_outliers(rng, kind, count):
    x, bad = rng.uniform(0, 100, count), count * 2 // 5
    y = x + rng.normal(size=count)
    if kind == "scattered":
        y[:bad] = rng.uniform(0, 300, bad)
    else:
        x[:bad], y[:bad] = rng.normal(300, 1, bad), rng.normal(0, 1, bad)
    fit = fit_outliers(x, y)
    assert fit.summary.loc["slope", "mean"] == pytest.approx(1, abs=0.02)
    assert fit.draws["outlier_share"].mean() == pytest.approx(0.4, abs=0.05)


@pytest.mark.parametrize("column", [0, 1])
def test_one_wild_value_changes_nothing_else(column):
    points = np.c_[X, Y]
    points[0, column] = 1e200
    fit = fit_outliers(*points.T)
    assert flagged(fit) == [0, 96, 97, 98, 99]
    assert fit.summary.loc["slope", "mean"] == pytest.approx(0.785, abs=0.01)


@pytest.mark.parametrize(("intercept", "slope"), [(100, -1), (30, 1)])
def test_a_second_line_is_reported_and_not_averaged_in(rng, intercept, slope):
    x = rng.uniform(0, 100, 100)
    y = np.where(np.arange(100) < 50, x, intercept + slope * x) + rng.normal(size=100)
    with pytest.warns(OutlierWarning, match="second line"):
        fit = fit_outliers(x, y)
    found = sorted([tuple(fit.summary["mean"][:2]), tuple(fit.second_line.coefficients)])
    np.testing.assert_allclose(found, [(0, 1), (intercept, slope)], atol=0.8)


def test_chains_that_have_not_converged_are_reported(monkeypatch):
    monkeypatch.setattr(fitting, "DRAWS", 20)
    with pytest.warns(OutlierWarning, match="not converged"):
        assert not fit_outliers(X, Y).converged


@pytest.mark.parametrize(("intercept", "slope"), [(1, 2), (5, 0), (0, 0), (-3e6, 1e-3)])
@pytest.mark.parametrize("moved", [[], [3], [3, 7, 15]])
def test_points_exactly_on_a_line_give_that_line(intercept, slope, moved):
    y = intercept + slope * STEPS
    y[moved] += np.array([20, 31, -47])[: len(moved)] * (slope or 1)
    fit = fit_outliers(STEPS, y)
    np.testing.assert_allclose(fit.summary["mean"], [intercept, slope, 0], atol=2e-4)
    assert flagged(fit) == moved


@pytest.mark.parametrize("slope", [0, 1])
def test_points_one_pixel_off_a_whole_pixel_line_are_no_outliers(rng, slope):
    x = np.arange(40)
    y = slope * x + rng.permutation([0] * 28 + [1, -1] * 6)
    y[5] += 15
    assert flagged(fit_outliers(x, y)) == [5]


def test_missing_rows_are_left_out_reported_and_keep_their_place():
    x, y = np.insert(X, [2, 50], [np.nan, 1]), np.insert(Y, [2, 50], [1, np.inf])
    with pytest.warns(OutlierWarning, match="rows 3, 52"):
        fit = fit_outliers(x, y)
    assert np.isnan(fit.outlier_probability[[2, 51]]).all()
    np.testing.assert_array_equal(
        np.delete(fit.outlier_probability, [2, 51]), fit_outliers(X, Y).outlier_probability
    )


@pytest.mark.parametrize(
    "convert",
    [
        list,
        lambda x: x.astype(">f8"),
        lambda x: x[:, None],
        lambda x: pd.Series(x, index=-np.arange(100), dtype="Float64"),
    ],
)
def test_any_kind_of_column_gives_the_same_fit(convert):
    assert fit_outliers(convert(X), convert(Y)).summary.equals(fit_outliers(X, Y).summary)


def test_masked_values_are_missing():
    with pytest.warns(OutlierWarning, match="row 100 "):
        assert flagged(fit_outliers(X, np.ma.array(Y, mask=np.arange(100) == 99))) == [96, 97, 98]


@pytest.mark.parametrize(
    ("x", "y", "options", "cause"),
    [
        ([], [], {}, "Too few points"),
        ([1, 2, 3, None], [1, 2, 3, 4], {}, "at least 4, and has 3 complete"),
        (np.ones(100), Y, {}, "'x' is constant"),
        ({"a": X, "b": Y**2, "c": 2 * X + 1}, Y, {}, "'a', 'c' are collinear"),
        ({"name": ["1", "cell"] * 50}, Y, {}, "'name' holds text.*'cell' in row 2"),
        (X * 1j, Y, {}, "complex"),
        (X[:99], Y, {}, "unequal lengths: 99 and 100"),
        (X, np.c_[X, Y], {}, "one column"),
        (np.ones((100, 2, 2)), Y, {}, "shape"),
        (X, Y, {"outlier_range": (-5, 19)}, "outside outlier_range.*row"),
        (X, Y, {"outlier_range": (100, -100)}, "low below high"),
        (X, Y, {"prior_outlier": 1.5}, "prior_outlier=1.5"),
        (X, Y, {"engine": "nuts"}, "engine='nuts'"),
    ],
)
def test_bad_input_names_its_cause(x, y, options, cause):
    with pytest.raises(ValueError, match=cause):
        fit_outliers(x, y, **options)


@pytest.mark.parametrize("engine", ["builtin", "stan"])
def test_sampling_can_be_cancelled(cmdstan, engine):
    progress = Progress(lambda _, message: message.startswith("Sampling") and progress.cancel())
    with pytest.raises(Cancelled):
        fit_outliers(np.tile(X, 100), np.tile(Y, 100), engine=engine, progress=progress)
