"""Tables as delimited text."""

import csv
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic_core import to_json

from ..compute.atomic import replacing

# A spreadsheet runs a cell that starts with one of these, unless the whole cell is a number.
_FORMULA = r"^(?=[=+\-@\t\r])(?![+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?$)"
_ROWS_AT_ONCE = 10_000


def read_table(path: str | Path, encoding: str = "utf-8-sig", skip_rows: int = 0) -> pd.DataFrame:
    """The cells of a table as they were typed, under the names in its first row.

    Commas, semicolons or tabs part the columns. Empty rows are left out, and names may repeat.
    """
    try:
        lines = Path(path).read_text(encoding).lstrip("\ufeff").split("\n")
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not text in the encoding {encoding.removesuffix('-sig')}. Save it as CSV UTF-8."
        ) from error
    except LookupError as error:  # an encoding that does not exist
        raise ValueError(f"cannot read {path}: {error}") from error
    stated = re.fullmatch(r'"?sep=(.)"?[,;\t]*', lines[0])  # Excel's first line
    first = next(
        (at for at in range(skip_rows or bool(stated), len(lines)) if lines[at].strip(' ,;\t"')), None
    )
    if first is None:
        raise ValueError(f"{path} is empty" + f" below its first {skip_rows} lines" * bool(skip_rows))
    mark = stated[1] if stated else _separator(lines[first])
    reader = csv.reader((f"{line}\n" for line in lines[first:]), delimiter=mark, skipinitialspace=mark == " ")
    try:
        names, *rows = (row for row in reader if "".join(row).strip())
    except csv.Error as error:
        raise ValueError(
            f"{path} is not a table: line {first + reader.line_num} has an open quote"
        ) from error
    for number, row in enumerate(rows, 1):
        if any(row[len(names) :]):
            raise ValueError(
                f"{path} is not a table whose first row names each column: that row has {len(names)} cells, "
                f"and row {number} below it has {len(row)}. Is there a title above the names?"
            )
    cells = [(row + [""] * len(names))[: len(names)] for row in rows]
    return pd.DataFrame(cells, columns=names, dtype=str)


def _separator(names: str) -> str:
    """A name may hold a comma where semicolons or tabs part the columns, but seldom the reverse."""
    bare = re.sub(r'"[^"]*"', "", names)
    return next((mark for mark in "\t;,| " if mark in bare), ",")


def write_table(frame: pd.DataFrame, path: str | Path) -> None:
    """Write `frame` as CSV, without its index, whole or not at all.

    Text that a spreadsheet would run as a formula gets a leading apostrophe. Letters beyond ASCII get the
    file a byte order mark, without which Excel garbles them.
    """
    safe = frame.copy(deep=False)
    for position, (_, column) in enumerate(frame.items()):
        if column.dtype.kind == "O":
            safe.isetitem(position, _defused(column))  # type: ignore[arg-type]
    names = _defused(frame.columns.to_series()).tolist()
    texts = [names, *(column.dropna().unique() for _, column in safe.items() if column.dtype.kind == "O")]
    encoding = "utf-8" if all("".join(text).isascii() for text in texts) else "utf-8-sig"
    with replacing(Path(path)) as partial, partial.open("w", encoding=encoding, newline="") as file:
        for start in range(0, max(len(safe), 1), _ROWS_AT_ONCE):
            rows = _floats_as_text(safe.iloc[start : start + _ROWS_AT_ONCE])
            # Only the line breaks that end a row make a cell quoted, so rows end in both.
            rows.to_csv(file, index=False, header=start == 0 and names, lineterminator="\r\n")


def _floats_as_text(rows: pd.DataFrame) -> pd.DataFrame:
    """With all their digits. pandas' own formatting of them takes most of the time of a large table."""
    rows = rows.copy(deep=False)
    for position, (_, column) in enumerate(rows.items()):
        if column.dtype == np.float64 and len(column):
            text = to_json(column.tolist()).decode()[1:-1].replace("NaN", "").replace("Infinity", "inf")
            rows.isetitem(position, pd.array(text.split(","), dtype=object))
    return rows


def _defused(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    return cells.astype("string").str.replace(_FORMULA, "'", regex=True)
