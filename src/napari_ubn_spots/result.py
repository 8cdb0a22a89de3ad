"""What spot detection returns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .arrays import Floats, Labels
from .image.layout import FrameIndex, Layout
from .settings import Calibration, Settings

IMAGES = ("median", "lower", "upper", "lower80", "upper80", "probability")
"""The names of a result's float images."""


@dataclass(frozen=True)
class FrameResult:
    """The fit of one frame. Images are ZYX and named as in `IMAGES`."""

    images: dict[str, Floats]
    candidates: Labels
    """Every possible spot, however unlikely, labelled 1 to n."""
    table: pd.DataFrame
    """Row k is label k + 1. It starts with z, y, x and probability, and has no label column."""


@dataclass(frozen=True, eq=False, repr=False)
class SpotResult:
    """The posterior of an image, and its spots.

    Images have the input's shape without its colour axis, and are NaN where data are missing.

    Attributes
    ----------
    median, lower, upper
        The noise-free signal and its credible interval at `settings.level`, in the image's units.
    lower80, upper80
        The 80% interval.
    probability
        The probability that a pixel lies in a spot.
    candidates, candidate_table
        Every possible spot, whatever the threshold. A spot keeps its label under every threshold.
    calibrations
        The noise model and the settings chosen for each frame.
    """

    median: Floats
    lower: Floats
    upper: Floats
    lower80: Floats
    upper80: Floats
    probability: Floats
    candidates: Labels
    candidate_table: pd.DataFrame
    calibrations: dict[FrameIndex, Calibration]
    settings: Settings
    layout: Layout

    def __repr__(self) -> str:
        return f"<SpotResult: {len(self.table)} {self.settings.kind} in {self.layout.result_shape}>"

    @cached_property
    def width(self) -> Floats:
        """The width of the credible interval."""
        return self.upper - self.lower

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each spot that the settings keep."""
        rows = self.candidate_table
        kept = self._within_size_limits & (rows["probability"] >= self.settings.min_probability)
        return rows[kept].reset_index(drop=True)

    @cached_property
    def labels(self) -> Labels:
        """The mask: the `label` of a row of `table` in each spot, and 0 elsewhere."""
        kept = self.table["label"].to_numpy()
        lookup = np.zeros(self.candidate_table["label"].to_numpy().max(initial=0) + 1, np.int32)
        lookup[kept] = kept
        return lookup[self.candidates]

    @property
    def _within_size_limits(self) -> "pd.Series[bool]":
        return self.candidate_table["size"].between(
            self.settings.min_size or 0, self.settings.max_size or np.inf
        )

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each frame and channel: the count with its interval, the noise and the settings."""
        from .spots.counts import summarise_frames

        possible = self.candidate_table[self._within_size_limits]
        return summarise_frames(self.table, possible, self.calibrations, self.layout, self.settings.level)

    @property
    def expected_false(self) -> float:
        """How many of the kept spots are expected not to be real."""
        return float((1 - self.table["probability"]).sum())

    def select(self, min_probability: float | None = None, **size_limits: int | None) -> "SpotResult":
        """The same fit under another `min_probability`, `min_size` or `max_size`."""
        if unknown := set(size_limits) - {"min_size", "max_size"}:
            raise TypeError(f"select() cannot change {', '.join(sorted(unknown))}: that needs a new fit")
        threshold = {} if min_probability is None else {"min_probability": min_probability}
        return replace(self, settings=self.settings.replace(**threshold, **size_limits))

    def chosen_settings(self, t: int = 0, c: int | None = None) -> Settings:
        """The settings with all that was chosen for one frame fixed, to treat other images alike."""
        index = FrameIndex(t, self.layout.frames[0].c if c is None else c)
        if index not in self.calibrations:
            raise ValueError(f"the result has no frame t={index.t}, c={index.c}")
        chosen = self.calibrations[index]
        width = chosen.spot_width and tuple(
            chosen.spot_width["ZYX".index(axis)]
            for axis in self.layout.axes
            if axis in "YX" or (axis == "Z" and self.layout.length("Z") > 1)
        )
        return self.settings.replace(
            noise=chosen.noise,
            smoothing=chosen.smoothing,
            edge_cost=chosen.edge_cost,
            u=None,
            spot_width=width,
        )

    def measure(self, image: Any, name: str = "other") -> pd.DataFrame:
        """`table` with each spot's intensity in another channel or layer, in columns that start with `name`."""
        from .spots.measure import measure_other

        return measure_other(self.table, self.labels, self.candidates, self.layout, image, name)

    def count_in_cells(self, cells: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
        """`table` with the `cell` of each spot, and a table with one row for each cell of a label image."""
        from .spots.cells import count_in_cells

        return count_in_cells(self.table, self.layout, cells, self.settings.level)
