"""The user's cuts and joins. They change only the tracks concerned, and are kept as columns."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...compute.arrays import Array

EDITS = ("joined_from", "link_cut")
"""Columns: the label of the earlier spot that the user joined a spot to, and 1 where a link was cut."""


def whole_numbers(table: pd.DataFrame, name: str) -> Array:
    """A copy of a column of labels or tracks. It is 0 for spots that were added since tracking."""
    return np.array(table.reindex(columns=[name])[name].fillna(0), np.int64)


def recorded_edits(table: pd.DataFrame) -> tuple[list[int], list[tuple[int, int]]]:
    """The cuts and joins whose spots are still in `table`."""
    (joined, cut), labels = (whole_numbers(table, name) for name in EDITS), table["label"].to_numpy()
    valid = np.isin(joined, labels)
    return labels[cut > 0].tolist(), list(zip(joined[valid].tolist(), labels[valid].tolist(), strict=True))


def apply_edits(
    table: pd.DataFrame, cuts: Sequence[int] = (), joins: Sequence[tuple[int, int]] = ()
) -> pd.DataFrame:
    """The candidates' table with tracks starting at the labels `cuts`, and each (earlier, later) joined.

    The earlier part of a track keeps its number.
    """
    track, joined, cut = (whole_numbers(table, name) for name in ("track_id", *EDITS))
    t, labels = table["t"].to_numpy(), pd.Index(table["label"])
    probability = table["link_probability"].to_numpy(float, copy=True)

    def split(number: int, start: int) -> None:
        rest = np.flatnonzero((track == number) & (t >= start))
        if number and len(rest) and ((track == number) & (t < start)).any():
            first = rest[t[rest].argmin()]
            track[rest], probability[first], joined[first], cut[first] = track.max() + 1, np.nan, 0, 1

    for row in labels.get_indexer(pd.Index(cuts)):
        split(track[row], t[row])
    for pair in joins:
        earlier, later = labels.get_indexer(pd.Index(pair))
        for row in (earlier, later):
            track[row] = track[row] or track.max() + 1
        split(track[earlier], t[earlier] + 1)
        split(track[later], t[later])
        track[track == track[later]] = track[earlier]
        probability[later], joined[later], cut[later] = 1, pair[0], 0
    return table.assign(track_id=track, link_probability=probability, joined_from=joined, link_cut=cut)
