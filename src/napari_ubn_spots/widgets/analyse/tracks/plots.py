"""Plots of the chosen track and of the whole movie."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from qtpy.QtWidgets import QTabWidget
from scipy.stats import chi2

from ....analysis.positions import space_axes
from ....analysis.tracks import Tracks
from ....analysis.tracks.measure import pixel_size
from ...common.plot import ACCENT, Plot


def _seconds(axes: Axes, tracks: Tracks, name: str = "time") -> float:
    """Name the x axis, and return the length of a frame on it."""
    interval = tracks.result.layout.frame_interval
    axes.set_xlabel(f"{name} ({'s' if interval else 'frames'})")
    return interval or 1.0


def _band(rows: pd.DataFrame) -> list[Any]:
    """The interval of the net intensity. That of a region is the interval of its contrast."""
    if "net_intensity_lower" in rows:
        return [rows["net_intensity_lower"], rows["net_intensity_upper"]]
    return [rows["contrast_lower"] * rows["size"], rows["contrast_upper"] * rows["size"]]


def draw_intensity(tracks: Tracks, track_id: int, axes: Axes) -> None:
    rows = tracks.table[tracks.table["track_id"] == track_id].set_index("t")
    rows = rows.reindex(range(rows.index[0], rows.index[-1] + 1))  # a gap breaks the line
    time = rows.index.to_numpy() * _seconds(axes, tracks)
    axes.fill_between(time, *_band(rows), color=ACCENT, alpha=0.3, linewidth=0)
    axes.plot(time, rows["net_intensity"], ".-", color=ACCENT, linewidth=1, markersize=3)
    axes.update_datalim([(time[0], 0)])
    axes.set(ylabel="net intensity", title=f"Track {track_id}")


def draw_msd(tracks: Tracks, track_id: int, axes: Axes) -> None:
    """Beside it is the line that free diffusion would give through the first point, with its scatter."""
    row = tracks.tracks.set_index("track_id").loc[[track_id]].iloc[0]
    msd = tracks.msd(track_id, lags=int(np.clip(row["duration"] // 3, 4, 30)))
    (width, unit), lag = pixel_size(tracks.result) or (1.0, "pixels"), msd["lag"].to_numpy()
    time, squares = lag * _seconds(axes, tracks, "lag"), msd["msd"].to_numpy() * width**2
    axes.plot(time, squares, "o", color=ACCENT, markersize=3)
    if np.isfinite(row["diffusion"]):
        dims = len(space_axes(tracks.result.layout))
        line = squares[0] + 2 * dims * row["diffusion"] * width**2 * (lag - lag[0])
        # Long lags overlap, so one free track strays far from its line: about as a chi-square does.
        freedom = np.maximum(dims * 3 * lag * msd["pairs"].to_numpy() / (2 * lag**2 + 1), dims)
        tail = (1 - tracks.result.settings.level) / 2
        ends = (line * chi2.ppf(share, freedom) / freedom for share in (tail, 1 - tail))
        axes.fill_between(time, *ends, color="grey", alpha=0.3, linewidth=0)
        axes.plot(time, line, color="grey", linewidth=1, label="free diffusion")
        axes.legend(loc="upper left")
    axes.set(ylabel=f"mean squared\ndisplacement ({unit}²)", title=f"Track {track_id}", xlim=0, ylim=0)


def _draw_by_frame(names: list[str], label: str, tracks: Tracks, _track_id: int, axes: Axes) -> None:
    drift, seconds = tracks.drift, _seconds(axes, tracks)
    for channel, rows in drift.groupby("c") if "c" in drift else [(None, drift)]:
        for name in drift.columns.intersection(names):
            line = name if channel is None else f"{name}, channel {channel!s}"
            axes.plot(rows["t"] * seconds, rows[name], linewidth=1, label=line)
    axes.update_datalim([(0, 0)])
    axes.set_ylabel(label)
    if len(axes.lines) > 1:
        axes.legend()


_DRAWINGS: dict[str, Callable[[Tracks, int, Axes], None]] = {
    "Intensity": draw_intensity,
    "MSD": draw_msd,
    "Count": partial(_draw_by_frame, ["count"], "tracked spots"),
    "Drift": partial(_draw_by_frame, ["z", "y", "x"], "drift (pixels)"),
}


class TrackPlots(QTabWidget):
    """Only the plot in view is drawn."""

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.plots = {name: Plot(viewer, height=160) for name in _DRAWINGS}
        self._subject: tuple[Tracks, int] | None = None
        for name, plot in self.plots.items():
            self.addTab(plot, name)
        self.currentChanged.connect(self._draw)

    @property
    def name(self) -> str:
        return self.tabText(self.currentIndex())

    def show_track(self, tracks: Tracks, track_id: int) -> None:
        self._subject = tracks, track_id
        self._draw()

    def _draw(self) -> None:
        if self._subject is not None:
            self.plots[self.name].show_drawing(partial(_DRAWINGS[self.name], *self._subject))
