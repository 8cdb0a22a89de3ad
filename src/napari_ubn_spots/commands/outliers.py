"""Fit a line through a table's rows, and find the outliers.

Prints the summary, and writes the table with the probabilities added. Reads comma-, semicolon- and
tab-separated text, such as napari's Points CSV, ImageJ's Results table and TrackMate's tables.
"""

import argparse
import sys
from pathlib import Path

from ..files.names import free_name
from ..outliers.settings import OutlierSettings
from ._terminal import add_setting_flags, given_settings, progress_bar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", type=Path, metavar="TABLE")
    parser.add_argument(
        "--x", action="append", required=True, metavar="COL", help="a predictor's column; repeat for several"
    )
    parser.add_argument("--y", required=True, metavar="COL", help="the response's column")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="OUT.csv", help="default: a new file TABLE_outliers.csv"
    )
    parser.add_argument("--plot", type=Path, metavar="OUT.png", help="also draw the fit, as PNG, SVG or PDF")
    reading = parser.add_argument_group("reading the table")
    reading.add_argument("--decimal", choices=".,", default=".", metavar="MARK", help=". (default) or ,")
    reading.add_argument("--encoding", default="utf-8-sig", help="such as cp1252 or utf-16; default: UTF-8")
    reading.add_argument("--skip-rows", type=int, default=0, metavar="N", help="lines above the column names")
    add_setting_flags(parser, OutlierSettings)


def run(arguments: argparse.Namespace) -> int:
    import pandas as pd

    from ..outliers.fit import regress
    from ..outliers.table_file import TableFile

    settings = OutlierSettings().replace(**given_settings(arguments, OutlierSettings))
    output = _checked_output(arguments.table, arguments.output, arguments.plot)
    table = TableFile.read(
        arguments.table, arguments.decimal, arguments.encoding, arguments.skip_rows, arguments.y
    )
    if table.header_rows:
        print(f"Left out {table.header_rows} row(s) of names or units under the header.", file=sys.stderr)
    x, y = pd.concat(map(table.column, arguments.x), axis=1), table.column(arguments.y)
    with progress_bar(disable=not sys.stderr.isatty(), leave=False) as progress:
        fit = regress(x, y, settings, progress)
    print(fit)
    for message in fit.warnings:
        print(f"Warning: {message}", file=sys.stderr)
    table.write_with(fit, output)
    print(f"Wrote {output}")
    if arguments.plot:
        from ..outliers.plot import save_plot

        save_plot(fit, arguments.plot)
        print(f"Wrote {arguments.plot}")
    return 0


def _checked_output(table: Path, output: Path | None, plot: Path | None) -> Path:
    if output is None:
        stem = free_name(f"{table.stem}_outliers", lambda stem: table.with_name(f"{stem}.csv").exists())
        output = table.with_name(f"{stem}.csv")
    paths = [path.resolve() for path in (table, output, plot) if path]
    if len(set(paths)) < len(paths):
        raise ValueError("TABLE, --output and --plot must be different files, or one would be overwritten")
    return output
