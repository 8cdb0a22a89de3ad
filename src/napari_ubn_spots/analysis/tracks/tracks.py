"""What tracking returns: a result whose candidates carry their tracks, and the tables that follow."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...compute.arrays import Array
from ...result import SpotResult
from ..positions import space_axes
from .drift import Drift, estimate_drift
from .edits import EDITS, apply_edits, whole_numbers
from .measure import measure_tracks, physical_figures, squared_displacements
from .spots import Spots, stretch

COLUMNS = ("track_id", "link_probability", "drift_removed", *EDITS)
"""All that tracking adds to the candidates' table."""


def has_tracks(result: SpotResult) -> bool:
    return {*COLUMNS, "t"} <= set(result.candidate_table.columns)


class _Channel(NamedTuple):
    table: pd.DataFrame
    spots: Spots
    """Without the drift, unless it is kept."""
    drift: Drift
    absorbed: Array


@dataclass(frozen=True, eq=False, repr=False)
class Tracks:
    """The tracks of a movie. `Tracks(load_result(path))` gives back those that were saved.

    Attributes
    ----------
    result
        The result, with the tracks and their edits as columns of its candidates. Save this one.
    notes
        Reasons to doubt the tracks, in words.

    Examples
    --------
    >>> from napari_ubn_spots import detect_spots, track_spots
    >>> movie = np.random.default_rng(0).normal(size=(6, 40, 60))
    >>> for t in range(6):
    ...     movie[t, 15:25, 10 + 2 * t : 20 + 2 * t] += 8
    >>> paths = track_spots(detect_spots(movie, axes="TYX"))
    >>> paths.cut(paths.table["label"][4]).tracks["length"].tolist()
    [4, 2]
    """

    result: SpotResult
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not has_tracks(self.result):
            raise ValueError("this result has no tracks: make them with track_spots")

    def __repr__(self) -> str:
        return f"<Tracks: {self.table['track_id'].nunique()} tracks of {len(self.table)} spots>"

    @cached_property
    def table(self) -> pd.DataFrame:
        """The spots that are in tracks, in order of track and then time, in the image's own coordinates."""
        rows = self.result.candidate_table
        track = whole_numbers(rows, "track_id")
        rows = rows.assign(track_id=track)[(track > 0) & self.result.possible]
        rows = rows.sort_values(["track_id", "t"], kind="stable").drop_duplicates(["track_id", "t"])
        linked = rows["link_probability"].where(rows["track_id"].duplicated())
        return rows.assign(link_probability=linked).drop(columns="drift_removed").reset_index(drop=True)

    @cached_property
    def tracks(self) -> pd.DataFrame:
        """A row for each track."""
        level = self.result.settings.level
        parts = [measure_tracks(one.table, one.spots, one.absorbed, level) for one in self._channels.values()]
        rows = pd.concat(parts).sort_values("track_id", ignore_index=True)
        return rows.assign(**physical_figures(rows, self.result))

    @cached_property
    def drift(self) -> pd.DataFrame:
        """A row for each frame and channel: how far the scene has moved, in pixels, and its tracked spots."""
        layout, parts = self.result.layout, []
        for channel, one in self._channels.items():
            shift = dict(zip(space_axes(layout), (one.drift.shift / stretch(layout)).T, strict=True))
            count = np.bincount(one.spots.t, minlength=one.spots.frames)
            parts.append(pd.DataFrame({"t": np.arange(len(count)), "c": channel, **shift, "count": count}))
        return pd.concat(parts, ignore_index=True)[[*layout.coordinates, "count"]]

    @cached_property
    def _channels(self) -> dict[int, _Channel]:
        result, channels = self.result, {}
        removed = not result.candidate_table["drift_removed"].eq(0).any()
        for channel in sorted({index.c for index in result.layout.frames}):
            table = self.table[self.table["c"] == channel] if "c" in self.table else self.table
            spots = Spots.of(table, result.layout, result.settings.level)
            drift = estimate_drift(spots, table["track_id"].to_numpy())
            spots = replace(spots, position=spots.position - removed * drift.shift[spots.t])
            channels[channel] = _Channel(table, spots, drift, removed * drift.absorbed)
        return channels

    def msd(self, track_id: int, lags: int = 20) -> pd.DataFrame:
        """One track's mean squared displacement in square pixels: `lag`, `msd` and the number of `pairs`."""
        for one in self._channels.values():
            if (rows := one.table["track_id"].to_numpy() == track_id).any():
                return squared_displacements(one.spots.t[rows], one.spots.position[rows], lags)
        raise ValueError(f"there is no track {track_id}")

    def doubtful_links(self) -> Array:
        """The labels of the spots whose link to the one before is under 95% sure, the least sure first."""
        doubtful = self.table[self.table["link_probability"] < 0.95]
        return doubtful.sort_values("link_probability", kind="stable")["label"].to_numpy()

    def previous(self, label: int) -> int | None:
        """The label of the spot before `label` in its track."""
        row, track = self._place(label), self.table["track_id"].to_numpy()
        return int(self.table["label"].iloc[row - 1]) if row and track[row - 1] == track[row] else None

    def cut(self, label: int) -> "Tracks":
        """The tracks with a new one starting at the spot `label`."""
        if self.previous(label) is None:
            raise ValueError(f"spot {label} starts its track, so there is no link to cut")
        return self._edited(cuts=[label])

    def join(self, first: int, second: int) -> "Tracks":
        """The tracks with a certain link between two spots. Links that stand in its way are cut."""
        rows = self.table.iloc[[self._place(first), self._place(second)]].sort_values("t")
        if rows["t"].nunique() == 1:
            raise ValueError(f"spots {first} and {second} are in the same frame, so they cannot be joined")
        if "c" in rows and rows["c"].nunique() > 1:
            raise ValueError(f"spots {first} and {second} are in different channels")
        earlier, later = rows["label"].tolist()
        return self._edited(joins=[(earlier, later)])

    def _place(self, label: int) -> int:
        rows = np.flatnonzero(self.table["label"].to_numpy() == label)
        if not len(rows):
            raise ValueError(f"spot {label} is in no track")
        return int(rows[0])

    def _edited(self, **edits: Any) -> "Tracks":
        table = apply_edits(self.result.candidate_table, **edits)
        return replace(self, result=self.result.replace(candidate_table=table))
