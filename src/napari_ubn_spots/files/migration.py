"""Bringing what an earlier release saved to the present format."""

from typing import Any

import pandas as pd


def upgrade_manifest(values: dict[str, Any]) -> dict[str, Any]:
    """Format 1's `learned` served rules that no longer exist. The noise, prior and spot width stay."""
    if values["format_version"] > 1:
        return values
    calibrations = [(t, c, chosen | {"learned": None}) for t, c, chosen in values["calibrations"]]
    return values | {"calibrations": calibrations}


def upgrade_table(table: pd.DataFrame, format_version: int) -> pd.DataFrame:
    """Format 1 had no `brightness`, which the limits on it read."""
    if format_version > 1 or "brightness" in table:
        return table
    return table.assign(brightness=table["amplitude" if "amplitude" in table else "contrast"].abs())
