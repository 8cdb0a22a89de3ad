"""Tracks as rows of a batch's tables."""

from typing import Any

import pandas as pd

from ..analysis.tracks import Tracks
from ..result.cells import locate_cells


def track_tables(tracks: list[Tracks], spots: pd.DataFrame, cells: Any) -> dict[str, pd.DataFrame]:
    """`spots`, `tracks` and `drift` of one image, from the tracks of each of its spot channels.

    Tracking keeps faint spots and drops lone doubtful ones. The rest keep the other columns of `spots`.
    """
    parts: dict[str, list[pd.DataFrame]] = {"spots": [], "tracks": [], "drift": []}
    for one in tracks:
        rows, paths, layout = one.table, one.tracks, one.result.layout
        if cells is not None:
            rows = rows.assign(cell=locate_cells(rows, layout, cells)[0])
            paths = paths.assign(cell=rows.drop_duplicates("track_id")["cell"].to_numpy())
        channel = {"c": layout.channel} if "c" in spots and layout.channel is not None else {}
        for name, table in {"spots": rows, "tracks": paths, "drift": one.drift}.items():
            parts[name].append(table.assign(**channel))
    tables = {name: pd.concat(some, ignore_index=True) for name, some in parts.items()}
    keys = [name for name in ("label", "c") if name in spots]
    others = spots.columns.difference([*tables["spots"].columns, "drift_removed"], sort=False)
    return tables | {"spots": tables["spots"].merge(spots[[*keys, *others]], "left", on=keys)}
