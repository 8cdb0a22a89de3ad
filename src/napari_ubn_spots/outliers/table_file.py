"""A table on disk as the regression's input, and as its output with the probabilities added."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from ..files.tables import read_table, write_table
from .data import as_numbers
from .names import free_name
from .result import OutlierFit


@dataclass(frozen=True)
class TableFile:
    values: pd.DataFrame
    """With numbers parsed."""
    cells: pd.DataFrame
    """As they were typed, so that a label such as 007 or NA is written back unchanged."""

    @classmethod
    def read(cls, path: Path, decimal: str, encoding: str, skip_rows: int) -> Self:
        options = {"encoding": encoding, "skiprows": skip_rows}
        values = read_table(path, decimal=decimal, **options)
        text = read_table(path, header=None, dtype=str, keep_default_na=False, **options)
        cells = text.iloc[1:].reset_index(drop=True).set_axis(values.columns, axis=1)
        _refuse_summary_rows(cells)
        if decimal != ".":  # the output has one kind of decimal mark
            cells[values.select_dtypes(float).columns] = values.select_dtypes(float)
        names = text.iloc[0].fillna("").tolist()
        return cls(values.set_axis(names, axis=1), cells.set_axis(names, axis=1))

    def column(self, wanted: str) -> "pd.Series[float]":
        """The numbers under a name, whose letter case matters only where it tells two columns apart."""
        names = list(self.values.columns)
        found = [index for index, name in enumerate(names) if name == wanted] or [
            index for index, name in enumerate(names) if name.strip().casefold() == wanted.strip().casefold()
        ]
        if len(found) > 1:
            raise ValueError(f"{len(found)} columns are named {wanted!r}. Rename all but one.")
        if not found:
            raise ValueError(
                f"There is no column {wanted!r}. The first row names {', '.join(map(repr, names))}. "
                "If that row is a title, pass --skip-rows."
            )
        column = self.values.iloc[:, found[0]]
        try:
            return pd.Series(as_numbers(column, wanted)[0][:, 0], name=column.name)
        except ValueError as error:
            if column.astype("string").str.fullmatch(r"-?\d+,\d+").any():
                raise ValueError(f"{error}. For decimal commas, pass --decimal ','") from None
            raise

    def write_with(self, fit: OutlierFit, path: Path) -> None:
        added = fit.table.rename(columns=lambda name: free_name(name, self.cells.columns.__contains__))
        write_table(pd.concat([self.cells, added.astype("float32")], axis=1), path)


def _refuse_summary_rows(cells: pd.DataFrame) -> None:
    """ImageJ's Summarize and a spreadsheet's total add rows that would pass for points."""
    for _, column in cells.tail(4).items():
        labels = [str(cell).strip().casefold() for cell in column]
        if labels == ["mean", "sd", "min", "max"] or labels[-1:] in (["total"], ["sum"]):
            raise ValueError(
                f"The table ends in a summary, such as the row {column.iloc[-1]!r}. Remove those rows."
            )
