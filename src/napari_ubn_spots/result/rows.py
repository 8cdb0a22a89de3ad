"""The rows of a spot table: which frame each is in, and moving them out of a crop."""

from collections import defaultdict
from functools import lru_cache
from typing import Any, cast

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks

from ..compute.arrays import Array, Columns
from ..image.layout import FrameIndex, Layout


@lru_cache(16)
def _header(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)


def as_data_frame(table: dict[str, Any]) -> pd.DataFrame:
    """`pd.DataFrame(table)` for columns that are arrays, without the checks that take most of its time."""
    columns, places = list(table.values()), defaultdict(list)
    for at, column in enumerate(columns):
        places[column.dtype if isinstance(column, np.ndarray) else at].append(at)
    blocks = [
        (columns[kind] if isinstance(kind, int) else np.array([columns[at] for at in own]), np.array(own))
        for kind, own in places.items()
    ]
    index, header = pd.RangeIndex(len(columns[0])), _header(tuple(table)).view()
    return cast(pd.DataFrame, create_dataframe_from_blocks(blocks, index, header))


def rows_by_frame(table: pd.DataFrame) -> dict[FrameIndex, Array]:
    """The positions of each frame's rows. A frame without rows is left out."""
    if "t" not in table and "c" not in table:
        return {FrameIndex(): np.arange(len(table))} if len(table) else {}
    frames = table.reindex(columns=["t", "c"], fill_value=0)
    return {
        FrameIndex(*map(int, np.ravel(np.array(key)))): np.asarray(rows)
        for key, rows in frames.groupby(["t", "c"]).indices.items()
    }


def physical_columns(table: Columns | pd.DataFrame, layout: Layout) -> Columns:
    """Positions and sizes in the unit of the pixel size, and times in seconds."""
    steps = dict(zip("tzyx", (layout.frame_interval, *layout.spacing), strict=True))
    known = {axis: step for axis, step in steps.items() if step and axis in layout.coordinates}
    columns = {f"{axis}_physical": np.asarray(table[axis]) * step for axis, step in known.items()}
    if "physical_size" in table:
        columns["physical_size"] = np.asarray(table["size"]) * np.prod(layout.from_zyx(layout.spacing))
    return columns


def row_count(table: Columns) -> int:
    return len(table["x"])


def take_rows(table: Columns, rows: Any) -> Columns:
    return {name: values[rows] for name, values in table.items()}


def join_rows(tables: list[Columns]) -> Columns:
    if len(tables) == 1:
        return dict(tables[0])
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def shifted(table: Columns, corner: Array) -> Columns:
    """The table of a crop that starts at `corner` (z, y, x), in the frame's coordinates."""
    return table | {
        name: table[name] + float(offset)
        for axis, offset in zip("zyx", corner, strict=True)
        for name in (axis, f"{axis}_lower", f"{axis}_upper")
        if name in table
    }
