"""What spot detection returns."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from .arrays import Array, Columns, Floats, Labels, Mask
from .image.layout import FrameIndex, Layout
from .parallel import pixelwise
from .settings import Calibration, Settings
from .spots.grid import look_up

IMAGES = ("median", "lower", "upper", "lower80", "upper80", "probability")
"""The names of a result's float images."""
ACCEPTED, REJECTED, UNDECIDED = "accepted", "rejected", ""
"""The values of the table's `decision` column."""


def unreviewed(rows: int) -> dict[str, Any]:
    """The review's columns for a new table."""
    return {
        "decision": pd.array(np.full(rows, UNDECIDED, object), dtype="str"),
        "manual": np.zeros(rows, bool),
    }


@dataclass(frozen=True)
class FrameResult:
    """The fit of one frame. Images are ZYX and named as in `IMAGES`."""

    images: dict[str, Floats]
    candidates: Labels
    """Every possible spot, however unlikely, labelled 1 to n."""
    columns: Columns
    """Row k is label k + 1. They start with z, y, x and probability, and none holds the label."""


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
        They hold the whole of a review: `decision` overrides the threshold and the size limits, and
        `manual` marks spots that the user drew or changed.
    calibrations
        The noise model and the settings chosen for each frame.
    unit, name, source
        The unit of `layout.spacing`, the image's name and its file, where known.
    cells
        A label image of cells. With it, `table` has a `cell` column and there is a `cell_table`.
    image, mask
        The input and the mask, not copied. Edits are measured on them, and refits made from them.
    placement
        Where the input lay in napari: its layer's `scale`, `translate` and so on, as plain lists.
    pyramids
        For a result too large for memory, whose images are dask arrays: the coarser levels of each.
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
    unit: str | None = None
    name: str = ""
    cells: Array | None = None
    image: Any = None
    mask: Any = None
    placement: dict[str, Any] = field(default_factory=dict)
    source: str = ""
    pyramids: dict[str, list[Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if "decision" not in self.candidate_table:
            table = self.candidate_table
            object.__setattr__(self, "candidate_table", table.assign(**unreviewed(len(table))))

    def __repr__(self) -> str:
        return f"<SpotResult: {len(self.table)} {self.settings.kind} in {self.layout.result_shape}>"

    @cached_property
    def width(self) -> Floats:
        """The width of the credible interval."""
        return self.upper - self.lower if self.is_lazy else pixelwise(np.subtract, self.upper, self.lower)

    @cached_property
    def kept(self) -> Mask:
        """For each row of `candidate_table`, whether it is a spot under the settings and the decisions."""
        likely = self.candidate_table["probability"].to_numpy() >= self.settings.min_probability
        return self._decided(ACCEPTED) | (self.possible & likely)

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each spot that is kept."""
        counted = self.cells is None or "cell" in self.candidate_table
        return self._kept_rows if counted else self._in_cells[0]

    @property
    def cell_table(self) -> pd.DataFrame | None:
        """One row for each of `cells`, with its count of spots."""
        return None if self.cells is None else self._in_cells[1]

    @cached_property
    def labels(self) -> Labels:
        """The mask: the `label` of a row of `table` in each spot, and 0 elsewhere."""
        return self.keep_in(self.candidates)

    @property
    def is_lazy(self) -> bool:
        """Whether the images are dask arrays, because they are too large for memory."""
        return not isinstance(self.candidates, np.ndarray)

    def keep_in(self, candidates: Any) -> Labels:
        """`candidates`, or a part or coarser level of them, with 0 for each spot that is not kept."""
        every = self.candidate_table["label"].to_numpy()
        lookup = np.zeros(every.max(initial=0) + 1, np.int32)
        lookup[every[self.kept]] = every[self.kept]
        if isinstance(candidates, np.ndarray):
            return look_up(lookup, candidates)
        return cast(Labels, candidates.map_blocks(lookup.take, dtype=np.int32))

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each frame and channel: the count with its interval, the noise and the settings."""
        from .spots.counts import summarise_frames

        rows = self._reviewed_rows
        return summarise_frames(
            rows[self.kept], rows[self.possible], self.calibrations, self.layout, self.settings.level
        )

    @property
    def expected_false(self) -> float:
        """How many of the kept spots are expected not to be real."""
        return float((1 - self._reviewed_rows["probability"][self.kept]).sum())

    def _decided(self, decision: str) -> Mask:
        return (self.candidate_table["decision"] == decision).to_numpy(bool)

    @cached_property
    def possible(self) -> Mask:
        """For each row of `candidate_table`, whether some threshold would keep it."""
        size = self.candidate_table["size"].to_numpy()
        fits = (size >= (self.settings.min_size or 0)) & (size <= (self.settings.max_size or np.inf))
        return np.asarray(self._decided(ACCEPTED) | (fits & ~self._decided(REJECTED)))

    @property
    def _reviewed_rows(self) -> pd.DataFrame:
        """`candidate_table`, with the spots that the user accepted taken as certain."""
        rows = self.candidate_table
        return rows.assign(probability=np.where(self._decided(ACCEPTED), 1.0, rows["probability"]))

    @property
    def _kept_rows(self) -> pd.DataFrame:
        return self.candidate_table[self.kept].reset_index(drop=True)

    @cached_property
    def _in_cells(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        return self.count_in_cells(self.cells)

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
        """`table` with each spot's intensity in another image, in columns that start with `name`."""
        from .spots.measure import measure_other

        return measure_other(self.table, self.labels, self.candidates, self.layout, image, name)

    def count_in_cells(self, cells: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
        """`table` with the `cell` of each spot, and a table with one row for each cell of a label image."""
        from .spots.cells import count_in_cells

        rows = self._reviewed_rows[self.kept].reset_index(drop=True)
        spots, per_cell = count_in_cells(rows, self.layout, cells, self.settings.level)
        return spots.assign(probability=self._kept_rows["probability"]), per_cell
