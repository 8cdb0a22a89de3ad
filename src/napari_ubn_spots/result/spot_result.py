"""What spot detection returns."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Generic, TypeVar, cast

import numpy as np
import pandas as pd

from ..compute.arrays import Array, Floats, Labels, Mask
from ..compute.labels import look_up
from ..compute.parallel import pixelwise
from ..image.layout import FrameIndex, Layout, read_layout
from ..scoring.lesson import DEFAULT, hidden_share, narrowed, taught_table
from ..settings import CHOSEN, LIMITS, Calibration, Lesson, Settings
from .cells import count_in_cells
from .intensity import measure_other
from .parts import ACCEPTED, Fit, ImageOrigin, ReviewState
from .rows import physical_columns
from .selection import kept_rows, noise_by_row, possible_rows
from .summary import summarise_frames

Value = TypeVar("Value")


class _FieldOf(Generic[Value]):
    """An attribute of a result that is the field of the same name in one of its parts."""

    def __init__(self, part: str) -> None:
        self._part = part

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, result: object, owner: type) -> Value:
        return cast(Value, self if result is None else getattr(getattr(result, self._part), self._name))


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
    calibrations
        The noise model and all else that was learned for each frame.
    candidates, candidate_table
        Every possible spot, whatever the threshold. A spot keeps its label under every threshold.
        They hold the whole of a review: `decision` overrides the threshold and the limits, and
        `manual` marks spots that the user drew or changed.
    cells
        A label image of cells. With it, `table` has a `cell` column and there is a `cell_table`.
    image, mask
        The input and the mask, not copied. Edits are measured on them, and refits made from them.
    unit, name, source
        The unit of `layout.spacing`, the image's name and its file, where known.
    placement
        Where the input lay in napari: its layer's `scale`, `translate` and so on, as plain lists.

    Examples
    --------
    >>> from napari_ubn_spots import detect_spots
    >>> image = np.random.default_rng(0).normal(size=(40, 40))
    >>> image[10:20, 10:20] += 8
    >>> result = detect_spots(image)
    >>> result.table["size"].tolist(), len(result.select(min_size=200).table)
    ([100], 0)
    """

    settings: Settings
    fit: Fit
    review: ReviewState
    origin: ImageOrigin = field(default_factory=ImageOrigin)
    _taught: tuple[pd.DataFrame, Lesson | None] | None = None
    """The table and the lesson that were last made to agree."""

    median = _FieldOf[Floats]("fit")
    lower = _FieldOf[Floats]("fit")
    upper = _FieldOf[Floats]("fit")
    lower80 = _FieldOf[Floats]("fit")
    upper80 = _FieldOf[Floats]("fit")
    probability = _FieldOf[Floats]("fit")
    calibrations = _FieldOf[dict[FrameIndex, Calibration]]("fit")
    layout = _FieldOf[Layout]("fit")
    pyramids = _FieldOf[dict[str, list[Any]]]("fit")
    candidates = _FieldOf[Labels]("review")
    candidate_table = _FieldOf[pd.DataFrame]("review")
    other_readings = _FieldOf[dict[int, bytes]]("review")
    cells = _FieldOf[Array | None]("review")
    image = _FieldOf[Any]("origin")
    mask = _FieldOf[Any]("origin")
    name = _FieldOf[str]("origin")
    source = _FieldOf[str]("origin")
    unit = _FieldOf[str | None]("origin")
    placement = _FieldOf[dict[str, Any]]("origin")

    def __post_init__(self) -> None:
        """However a result is made or changed, its probabilities are those of `settings.lesson`."""
        table, lesson = self.candidate_table, self.settings.lesson
        agree = self._taught is not None and self._taught[0] is table and self._taught[1] == lesson
        if not agree and (lesson is not None or DEFAULT in table):
            table = taught_table(table, noise_by_row(table, self.calibrations), lesson)
            object.__setattr__(self, "review", replace(self.review, candidate_table=table))
        object.__setattr__(self, "_taught", (table, lesson))

    def replace(self, **changes: Any) -> "SpotResult":
        """A copy with other `settings`, or other fields of its parts, such as `name` or `cells`."""
        parts: dict[str, Any] = {}
        for name in ("fit", "review", "origin"):
            part = getattr(self, name)
            if own := {one.name: changes.pop(one.name) for one in fields(part) if one.name in changes}:
                parts[name] = replace(part, **own)
        return replace(self, **parts, **changes)

    def __repr__(self) -> str:
        return f"<SpotResult: {len(self.table)} {self.settings.kind} in {self.layout.result_shape}>"

    @cached_property
    def width(self) -> Floats:
        """The width of the credible interval."""
        return self.upper - self.lower if self.is_lazy else pixelwise(np.subtract, self.upper, self.lower)

    @cached_property
    def kept(self) -> Mask:
        """For each row of `candidate_table`, whether it is a spot under the settings and the decisions."""
        return kept_rows(self.candidate_table, self.settings)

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
        rows = self._reviewed_rows
        return summarise_frames(
            rows, self.kept, self.possible, self._counting, self.layout, self.settings.level
        )

    @property
    def expected_false(self) -> float:
        """How many of the kept spots are expected not to be real."""
        return float((1 - self._reviewed_rows["probability"][self.kept]).sum())

    @cached_property
    def possible(self) -> Mask:
        """For each row of `candidate_table`, whether some threshold would keep it."""
        return possible_rows(self.candidate_table, self.settings)

    @property
    def _reviewed_rows(self) -> pd.DataFrame:
        """`candidate_table`, with the spots that the user accepted taken as certain."""
        rows = self.candidate_table
        return rows.assign(probability=np.where(rows["decision"] == ACCEPTED, 1.0, rows["probability"]))

    @property
    def _counting(self) -> dict[FrameIndex, Calibration]:
        """`calibrations`, with the count's error that the lesson leaves."""
        if (lesson := self.settings.lesson) is None:
            return self.calibrations
        hidden = hidden_share(self.candidate_table)
        return {
            index: one.model_copy(update={"count_error": narrowed(one.count_error, lesson, hidden)})
            for index, one in self.calibrations.items()
        }

    @property
    def _kept_rows(self) -> pd.DataFrame:
        kept = np.flatnonzero(self.kept)
        are_first = self.kept[: len(kept)].all()  # as they are until a review, and a slice copies nothing
        rows = self.candidate_table.iloc[: len(kept)] if are_first else self.candidate_table.take(kept)
        rows.index = pd.RangeIndex(len(rows))
        return rows

    @cached_property
    def _in_cells(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        return self.count_in_cells(self.cells)

    def select(self, min_probability: float | None = None, **limits: Any) -> "SpotResult":
        """The same fit under another threshold, other limits on size and brightness, or another lesson.

        Parameters
        ----------
        min_probability
            The least probability of a spot that is kept.
        **limits
            `min_size`, `max_size`, `min_brightness`, `max_brightness` and `lesson`. `None` lifts one.
        """
        if unknown := set(limits) - set(LIMITS):
            raise TypeError(f"select() cannot change {', '.join(sorted(unknown))}: that needs a new fit")
        threshold = {} if min_probability is None else {"min_probability": min_probability}
        return replace(self, settings=self.settings.replace(**threshold, **limits))

    def with_spacing(self, spacing: tuple[float, ...] | None, unit: str | None) -> "SpotResult":
        """The same spots, with the table's physical columns for another pixel size."""
        settings = self.settings.replace(spacing=spacing)
        layout = replace(self.layout, spacing=read_layout(self.layout.shape, settings).spacing)
        table = self.candidate_table.assign(**physical_columns(self.candidate_table, layout))
        return self.replace(settings=settings, layout=layout, candidate_table=table, unit=unit)

    def chosen_settings(self, t: int = 0, c: int | None = None) -> Settings:
        """The settings with all that was learned from frame `t` held, to treat other images alike.

        Each channel keeps its own, and `c` holds that channel alone. With one channel, `noise`, `smoothing`,
        `edge_cost` and `spot_width` show its values, and changing them overrides those.
        """
        held = {at.c: one for at, one in self.calibrations.items() if at.t == t and c in (None, at.c)}
        if not held:
            raise ValueError(f"the result has no frame t={t}, c={c or 0}")
        shown: dict[str, Any] = dict.fromkeys(CHOSEN)
        if len(held) == 1:
            (chosen,) = held.values()
            shown = {name: getattr(chosen, name) for name in CHOSEN}
            shown["spot_width"] = chosen.spot_width and self.layout.from_zyx(chosen.spot_width)
            if self.settings.u is not None:  # it stands for the edge cost, which may be out of range
                shown["edge_cost"] = None
        return self.settings.replace(held=held, **shown)

    def measure(self, image: Any, name: str = "other") -> pd.DataFrame:
        """`table` with each spot's intensity in another image, in columns that start with `name`.

        `image` has the result's shape, or that of its spatial axes. Pixels outside `mask` are not read.
        """
        return measure_other(self.table, self.labels, self.candidates, self.layout, image, name, self.mask)

    def count_in_cells(self, cells: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Count the spots in each cell of a label image.

        Returns
        -------
        spots
            `table`, with the `cell` under each spot's centre, or 0.
        cells
            A row for each cell, frame and channel, with its count and the count's interval.
        """
        rows, level = self._reviewed_rows[self.possible], self.settings.level
        kept = self.kept[self.possible]
        cell_of, per_cell = count_in_cells(rows, kept, self._counting, self.layout, cells, level)
        return self._kept_rows.assign(cell=cell_of[kept]), per_cell
