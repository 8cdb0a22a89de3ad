"""What the outlier regression returns."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ..compute.arrays import Floats
from .data import Data, as_numbers, from_axis, to_axis
from .settings import OutlierSettings

_ROWS_A_BLOCK = 256


class Band(NamedTuple):
    """The line's posterior mean at each x, and the ends of an interval."""

    mean: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True)
class SecondLine:
    """Another line that the data support about as well."""

    coefficients: "pd.Series[float]"
    """Its intercept and slopes, named as in the summary."""
    odds: float
    """Roughly its posterior probability over that of the fitted line."""
    points: int
    """How many points lie within three of its sigmas."""


@dataclass(frozen=True, eq=False, repr=False)
class OutlierFit:
    """A fitted line, and each point's probability of being an outlier from it.

    `fit_outliers` returns it. The bands are in the data's units. So are `summary` and `draws`, except that
    on logarithmic axes they describe the line through the base-10 logarithms.

    Examples
    --------
    >>> from napari_ubn_spots import fit_outliers
    >>> size = np.arange(1.0, 31)
    >>> light = 5 * size**2 * np.random.default_rng(0).lognormal(0, 0.02, 30)
    >>> light[3] = 3000
    >>> fit = fit_outliers(size, light, log="both")
    >>> fit.verdict
    '1 of 30 points is probably an outlier.'
    >>> mean, lower, upper = fit.predictive_band([10])
    >>> bool(lower[0] < 500 < upper[0])
    True
    """

    summary: pd.DataFrame
    """Rows intercept, each slope and sigma. Columns mean, sd, lower, upper, ess and r_hat."""
    outlier_probability: Floats
    """One for each row that was given, and NaN for a row with a missing value."""
    outlier_lower: Floats
    outlier_upper: Floats
    """The credible interval of that probability."""
    draws: pd.DataFrame
    """Indexed by chain and draw. The columns are the summary's rows, and outlier_share."""
    outlier_width: float
    """The width of the outliers' uniform density."""
    converged: bool
    second_line: SecondLine | None
    warnings: tuple[str, ...]
    """What a user should know: rows left out, a second line, or chains that have not converged."""
    data: Data
    settings: OutlierSettings

    def __repr__(self) -> str:
        table = self.summary.rename_axis(None).to_string(
            float_format="{:.6g}".format, formatters={"ess": "{:.0f}".format, "r_hat": "{:.3f}".format}
        )
        return f"{table}\n{self.verdict}"

    @property
    def verdict(self) -> str:
        """The count of outliers, as a sentence."""
        count = np.count_nonzero(self.outlier_probability > 0.5)
        outliers = "is probably an outlier" if count == 1 else "are probably outliers"
        return f"{count} of {self.data.used.sum()} points {outliers}."

    @property
    def table(self) -> pd.DataFrame:
        """Each row's outlier probability, with its interval."""
        names = ("outlier_probability", "outlier_lower", "outlier_upper")
        return pd.DataFrame({name: getattr(self, name) for name in names})

    def credible_band(self, x: Any, level: float | None = None) -> Band:
        """Where the line lies at each row of `x`."""
        return self._band(x, level, np.zeros(len(self.draws)))

    def predictive_band(self, x: Any, level: float | None = None) -> Band:
        """Where a new point that is no outlier falls, at each row of `x`."""
        # Multiples of the golden ratio spread more evenly than random numbers, and need no seed.
        spread = ndtri(np.arange(1, len(self.draws) + 1) * (np.sqrt(5) - 1) / 2 % 1)
        return self._band(x, level, spread * self.draws["sigma"].to_numpy())

    def _band(self, x: Any, level: float | None, noise: Floats) -> Band:
        level = (self.settings if level is None else self.settings.replace(level=level)).level
        rows = to_axis(self._predictor_rows(x), self.settings.log_x)
        intercepts, *slopes = self.draws.to_numpy().T[: rows.shape[1] + 1]
        ends = np.empty((2, len(rows)))
        for first in range(0, len(rows), _ROWS_A_BLOCK):
            block = slice(first, first + _ROWS_A_BLOCK)
            values = rows[block] @ slopes + (intercepts + noise)
            ends[:, block] = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=1)
        line = intercepts.mean() + rows @ np.mean(slopes, axis=1)
        return Band(*from_axis(np.vstack([line, ends]), self.settings.log_y))

    def _predictor_rows(self, x: Any) -> Floats:
        wanted = self.data.x_names
        if isinstance(x, dict | pd.DataFrame) and set(wanted) <= set(x):
            x = {name: np.atleast_1d(x[name]) for name in wanted}
        elif np.ndim(x) < 2:
            x = np.reshape(x, (-1, 1) if len(wanted) == 1 else (1, -1))
        rows, _ = as_numbers(x, "x")
        if rows.shape[1] != len(wanted):
            raise ValueError(f"x must have a column for each of {', '.join(wanted)}, and has {rows.shape[1]}")
        return rows
