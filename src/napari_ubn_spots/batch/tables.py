"""The rows of all images as one table."""

import numpy as np
import pandas as pd

from .image_tasks import Report

_LEADING = ("file", "series", "condition", "replicate", "label", "track_id", "t", "c", "z", "y", "x")
_COUNTS = ("count", "count_lower", "count_upper")
_WHOLE_NUMBERS = ("series", "t", "c", "track_id", "min_size", "max_size", *_COUNTS)


def joined_table(reports: list[Report], which: str, groups: dict[str, dict[str, str]]) -> pd.DataFrame:
    """The table `which`, such as `spots`. `groups` has each file's condition and replicate, if any."""
    reports = [report for report in reports if which in report.tables]
    if not reports:
        return pd.DataFrame(columns=["file"])
    parts = [report.tables[which] for report in reports]
    widest_first = sorted(parts, key=lambda part: -part.shape[1])
    names = dict.fromkeys(name for part in widest_first for name in part.columns.tolist())
    names |= dict.fromkeys("tc" if which == "summary" else "")
    table = pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)
    table = table.reindex(columns=list(names))

    facts = pd.DataFrame([_facts(report, which, groups) for report in reports])
    owner = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    table = table.assign(**facts.take(owner).set_axis(table.index))
    fitted = np.array([report.status != "failed" for report in reports])[owner]
    for axis in table.columns.intersection(["t", "c"]):  # an image without an axis has its first place on it
        table[axis] = table[axis].mask(fitted & table[axis].isna(), 0)

    order = [*_LEADING[:4], "t", "c", "cell"] if which == "cells" else _LEADING
    leading = [name for name in order if name in table]
    table = table[leading + [name for name in table if name not in leading]]
    return table.astype({name: "Int64" for name in _WHOLE_NUMBERS if name in table})


def _facts(report: Report, which: str, groups: dict[str, dict[str, str]]) -> dict[str, object]:
    """The columns that are the same in all rows of an image."""
    file, series = report.item.source.name, report.item.series
    facts: dict[str, object] = {"file": file, **groups.get(file, {})}
    if series is not None:
        facts["series"] = series
    return facts | ({"status": report.status, "note": report.note} if which == "summary" else {})
