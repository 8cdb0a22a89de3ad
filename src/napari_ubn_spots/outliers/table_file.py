"""A table on disk as the regression's input, and as its output with the probabilities added."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from ..files.names import free_name
from ..files.tables import read_table, write_table
from .data import as_numbers
from .result import OutlierFit

_MISSING = r"(?i)\s*(|na|n/a|#n/a|nan|null|none|<na>)\s*"
_COMMA_NUMBER = r"\s*[-+]?\d*,\d+(?:[eE][-+]?\d+)?\s*"
_MOST_HEADER_ROWS = 3  # TrackMate's: long names, short names and units


@dataclass(frozen=True)
class TableFile:
    cells: pd.DataFrame
    """As they were typed, so that a label such as 007 or NA is written back unchanged."""
    decimal: str
    header_rows: int
    """How many rows of names or units lay under the header, and are left out."""

    @classmethod
    def read(cls, path: Path, decimal: str, encoding: str, skip_rows: int, response: str) -> Self:
        """Rows to skip are those under the names, as in TrackMate's, if only the first names `response`."""
        cells = read_table(path, encoding, skip_rows)
        if skip_rows and not _named(cells, response):
            with suppress(ValueError):
                whole = read_table(path, encoding)
                cells = whole if _named(whole, response) else cells
        _refuse_summary_rows(cells)
        header_rows = _count_header_rows(cells)
        return cls(cells.iloc[header_rows:].reset_index(drop=True), decimal, header_rows)

    def column(self, wanted: str) -> "pd.Series[float]":
        """The numbers under a name."""
        names, found = list(self.cells.columns), _named(self.cells, wanted)
        if len(found) > 1:
            raise ValueError(f"{len(found)} columns are named {wanted!r}. Rename all but one.")
        if not found:
            raise ValueError(
                f"There is no column {wanted!r}. The first row names {', '.join(map(repr, names))}. "
                "If that row is a title, pass --skip-rows."
            )
        column = self.cells.iloc[:, found[0]]
        missing = column.str.fullmatch(_MISSING)
        if len(column) and missing.all():
            raise ValueError(f"The column {wanted!r} is empty. Choose another.")
        if self.decimal != "." and (points := column[column.str.contains(".", regex=False)]).size:
            raise ValueError(
                f"{wanted!r} holds {points.iloc[0]!r}, though --decimal is {self.decimal!r}. "
                "Save the table with one decimal mark, and none between thousands."
            )
        try:
            numbers = as_numbers(self._with_points(column).mask(missing), wanted)[0]
        except ValueError as error:
            if column.str.fullmatch(_COMMA_NUMBER).any() and self.decimal == ".":
                raise ValueError(f"{error}. For decimal commas, pass --decimal ','") from None
            raise
        return pd.Series(numbers[:, 0], name=column.name)

    def _with_points(self, column: "pd.Series[str]") -> "pd.Series[str]":
        if self.decimal == ".":
            return column
        return column.mask(column.str.fullmatch(_COMMA_NUMBER), column.str.replace(",", "."))

    def write_with(self, fit: OutlierFit, path: Path) -> None:
        """The output has decimal points throughout."""
        added = fit.table.rename(columns=lambda name: free_name(name, self.cells.columns.__contains__))
        columns = [self._with_points(column) for _, column in self.cells.items()]
        write_table(pd.concat([*columns, added.astype("float32")], axis=1), path)


def _named(cells: pd.DataFrame, wanted: str) -> list[int]:
    """The columns of a name, whose letter case matters only where it tells two columns apart."""
    names = list(enumerate(cells.columns))
    return [index for index, name in names if name == wanted] or [
        index for index, name in names if name.strip().casefold() == wanted.strip().casefold()
    ]


def _count_header_rows(cells: pd.DataFrame) -> int:
    """The first rows, if they hold no number at all, and have text above a number."""
    top = cells.head(_MOST_HEADER_ROWS + 1)
    numbers = top.map(lambda cell: pd.notna(pd.to_numeric(cell.replace(",", "."), errors="coerce"))).to_numpy(
        bool
    )
    count = int(numbers.any(axis=1).argmax()) if numbers.size else 0
    above = top.to_numpy()[:count, numbers[count]].ravel() if count else ()
    return 0 if all(re.fullmatch(_MISSING, cell) for cell in above) else count


def _refuse_summary_rows(cells: pd.DataFrame) -> None:
    """ImageJ's Summarize and a spreadsheet's total add rows that would pass for points."""
    for _, column in cells.tail(4).items():
        labels = [str(cell).strip().casefold() for cell in column]
        if labels == ["mean", "sd", "min", "max"] or labels[-1:] in (["total"], ["sum"]):
            raise ValueError(
                f"The table ends in a summary, such as the row {column.iloc[-1]!r}. Remove those rows."
            )
