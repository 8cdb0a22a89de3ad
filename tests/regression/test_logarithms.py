import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from napari_ubn_spots import OutlierWarning, fit_outliers
from napari_ubn_spots.outliers.plot import draw_fit, plotted_points

RNG = np.random.default_rng(0)
SIZE = np.geomspace(1, 1000, 60)
LIGHT = 3 * SIZE**1.5 * RNG.lognormal(0, 0.1, 60)
LIGHT[[5, 40]] *= 100, 0.01


@pytest.mark.parametrize("log", ["x", "y", "both"])
def test_it_is_the_fit_of_the_logarithms_with_bands_in_the_datas_units(log):
    x, y = (SIZE if log != "y" else np.log10(SIZE)), (LIGHT if log != "x" else np.log10(LIGHT))
    fit, plain = fit_outliers(x, y, log=log), fit_outliers(np.log10(SIZE), np.log10(LIGHT))
    pd.testing.assert_frame_equal(fit.summary, plain.summary)
    assert np.flatnonzero(fit.outlier_probability > 0.5).tolist() == [5, 40]
    band = np.array(plain.predictive_band(np.log10(SIZE)))
    np.testing.assert_allclose(fit.predictive_band(x), band if log == "x" else 10**band)
    np.testing.assert_allclose(plotted_points(fit), np.column_stack([x, y]))
    axes = Figure().add_subplot()
    draw_fit(axes, fit)
    assert (axes.get_xscale() == "log", axes.get_yscale() == "log") == (log != "y", log != "x")


def test_values_without_a_logarithm_are_named():
    with pytest.warns(OutlierWarning, match="no logarithm: rows 1, 2 "):
        fit = fit_outliers(SIZE, [0, -1, *LIGHT[2:]], log="both", outlier_range=(1, 1e6))
    assert np.isnan(fit.outlier_probability[:2]).all() and fit.outlier_width == pytest.approx(6)
    with pytest.raises(ValueError, match="0 complete and positive"):
        fit_outliers(SIZE, -LIGHT, log="y")
    with pytest.raises(ValueError, match="above 0"):
        fit_outliers(SIZE, LIGHT, log="y", outlier_range=(0, 1e6))
