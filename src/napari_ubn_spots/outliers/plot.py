"""The picture of a fit, for the widget and the command line."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from ..compute.arrays import Floats
from ..compute.atomic import replacing
from .data import from_axis, to_axis
from .result import OutlierFit

PROBABILITY_COLORS = ("#2fa8d9", "#f2d23c", "#f2552c")
"""From a point on the line to an outlier. They differ for colour-blind eyes, on dark and on light."""
LINE_COLOR = "#8f7df5"


def plotted_points(fit: OutlierFit) -> Floats:
    """Shape (rows, 2): the first predictor, and the response with any other predictor moved to its median."""
    data, log_x, log_y = fit.data, fit.settings.log_x, fit.settings.log_y
    slopes = fit.summary["mean"].to_numpy()[2:-1]
    x = np.where(data.used[:, None], data.x, np.nan)
    offsets = to_axis(x, log_x) - to_axis(np.nanmedian(x, axis=0), log_x)
    return np.column_stack([x[:, 0], from_axis(to_axis(data.y, log_y) - offsets[:, 1:] @ slopes, log_y)])


def line_grid(fit: OutlierFit, rows: int = 60) -> Floats:
    """Rows that span the first predictor where points follow the line, with any others at their median."""
    grid = np.tile(np.median(fit.data.x[fit.data.used], axis=0), (rows, 1))
    following = fit.outlier_probability <= np.maximum(0.5, np.nanmedian(fit.outlier_probability))
    spaced = np.geomspace if fit.settings.log_x else np.linspace
    grid[:, 0] = spaced(fit.data.x[following, 0].min(), fit.data.x[following, 0].max(), rows)
    return grid


def draw_fit(axes: Axes, fit: OutlierFit) -> None:
    """Draw the points in the colour of their outlier probability, the line and its two bands."""
    data, grid, percent = fit.data, line_grid(fit), f"{100 * fit.settings.level:g}%"
    log_x, log_y = fit.settings.log_x, fit.settings.log_y
    axes.set(xscale="log" if log_x else "linear", yscale="log" if log_y else "linear")
    credible, predictive = fit.credible_band(grid), fit.predictive_band(grid)
    for band, alpha, label in ((predictive, 0.2, "new points"), (credible, 0.5, "line")):
        axes.fill_between(
            grid[:, 0],
            band.lower,
            band.upper,
            color=LINE_COLOR,
            alpha=alpha,
            lw=0,
            label=f"{label}, {percent}",
        )
    axes.plot(grid[:, 0], credible.mean, color=LINE_COLOR, lw=1.2, zorder=3)
    if fit.second_line is not None:
        intercept, *slopes = fit.second_line.coefficients
        second = from_axis(intercept + to_axis(grid, log_x) @ slopes, log_y)
        axes.plot(grid[:, 0], second, color="gray", ls="--", lw=1, label="second line")
    x, y = plotted_points(fit)[data.used].T
    axes.scatter(
        x,
        y,
        c=fit.outlier_probability[data.used],
        cmap=LinearSegmentedColormap.from_list("outliers", PROBABILITY_COLORS),
        vmin=0,
        vmax=1,
        s=float(np.clip(3000 / data.used.sum(), 1, 14)),
        linewidths=0,
        rasterized=len(data.y) > 5000,
    )
    adjusted = "\n(other predictors at their median)" if len(data.x_names) > 1 else ""
    axes.set_xlabel(data.x_names[0], parse_math=False)
    axes.set_ylabel(data.y_name + adjusted, parse_math=False)
    axes.legend(
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=3,
        frameon=False,
        borderpad=0,
        handlelength=1,
        columnspacing=1,
    )


def save_plot(fit: OutlierFit, path: Path) -> None:
    """Write the picture in the format that the suffix names."""
    figure = Figure((6.4, 4.4), layout="constrained")
    axes = figure.add_subplot()
    draw_fit(axes, fit)
    figure.colorbar(axes.collections[-1], label="outlier probability")
    with replacing(path) as partial:
        figure.savefig(partial, format=path.suffix[1:] or "png", dpi=200)
