"""Tables as delimited text."""

import csv
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from ..compute.atomic import replacing

# A spreadsheet runs a cell that starts with one of these, unless the whole cell is a number.
_FORMULA = r"^(?=[=+\-@\t\r])(?![+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?$)"


def read_table(path: str | Path, **options: Any) -> pd.DataFrame:
    """Read a table whose first row names its columns, parted by commas, semicolons or tabs.

    `options` are those of `pandas.read_csv`, such as `decimal`, `encoding` and `skiprows`.
    """
    options = {"sep": None, "engine": "python", "encoding": "utf-8-sig", "index_col": False} | options
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)  # which says that cells were dropped
            table: pd.DataFrame = pd.read_csv(path, **options)
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not text in the encoding {options['encoding'].removesuffix('-sig')}. "
            "Save it as CSV UTF-8."
        ) from error
    except LookupError as error:  # an encoding that does not exist
        raise ValueError(f"cannot read {path}: {error}") from error
    except (pd.errors.ParserWarning, pd.errors.ParserError, pd.errors.EmptyDataError, csv.Error) as error:
        raise ValueError(
            f"{path} is not a table whose first row names each column ({error}). "
            "Is it empty, or is there a title or a blank line above the names?"
        ) from error
    return table


def write_table(frame: pd.DataFrame, path: str | Path) -> None:
    """Write `frame` as CSV, without its index, whole or not at all.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    safe = frame.copy(deep=False)
    for position, (_, column) in enumerate(frame.items()):
        if column.dtype.kind == "O":
            safe.isetitem(position, _defused(column))  # type: ignore[arg-type]
    names = _defused(frame.columns.to_series()).tolist()
    with replacing(Path(path)) as partial:
        safe.to_csv(partial, index=False, header=names, compression=None)


def _defused(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    return cells.astype("string").str.replace(_FORMULA, "'", regex=True)
