"""The rows of all images as one table."""

import pandas as pd

from .image_tasks import Report

_LEADING = ("file", "series", "condition", "replicate", "label", "track_id", "t", "c", "z", "y", "x")
_WHOLE_NUMBERS = (
    "series",
    "t",
    "c",
    "count",
    "count_lower",
    "count_upper",
    "min_size",
    "max_size",
    "track_id",
)


def joined_table(reports: list[Report], which: str, groups: dict[str, dict[str, str]]) -> pd.DataFrame:
    """The table `which`, such as `spots`. `groups` has each file's condition and replicate, if any."""
    parts: list[pd.DataFrame] = []
    for report in reports:
        if (rows := report.tables.get(which)) is not None:
            file = report.item.source.name
            rows = rows.assign(file=file, **groups.get(file, {}))
            if report.item.series is not None:
                rows["series"] = report.item.series
            parts.append(rows.assign(status=report.status, note=report.note) if which == "summary" else rows)
    if not parts:
        return pd.DataFrame(columns=["file"])
    names = list(
        dict.fromkeys(name for part in sorted(parts, key=lambda part: -part.shape[1]) for name in part)
    )
    indices = [axis for axis in "tc" if axis in names or which == "summary"]
    for part in parts:
        if "count" in part or which != "summary":  # an image without an axis has its first frame or channel
            part[[axis for axis in indices if axis not in part]] = 0
    order = [*_LEADING[:4], "t", "c", "cell"] if which == "cells" else _LEADING
    leading = [name for name in order if name in names or name in indices]
    table = pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)
    table = table.reindex(columns=leading + [name for name in names if name not in leading])
    return table.astype({name: "Int64" for name in _WHOLE_NUMBERS if name in table})
