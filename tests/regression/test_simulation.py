import numpy as np
import pytest
from outliers import calibration, trials


@pytest.mark.parametrize(("slope", "share"), [(0, 0.1), (0.3, 0.3)])
def test_slope_intervals_cover_and_probabilities_are_calibrated(slope, share):
    covered, probabilities, truths = trials(np.random.default_rng(1), 200, 100, slope, share)
    assert 0.91 <= covered.mean() <= 0.985
    bins = calibration(probabilities, truths)
    chance = np.sqrt(bins["stated"] * (1 - bins["stated"]) / bins["points"])
    assert (abs(bins["stated"] - bins["true"]) < 0.02 + 3 * chance).all()


@pytest.mark.parametrize("slope", [0, 0.03, 1, 1000])
def test_clean_data_has_hardly_a_false_outlier(slope):
    _, probabilities, _ = trials(np.random.default_rng(2), 50, 100, slope, 0)
    assert (probabilities > 0.5).mean() < 0.005
