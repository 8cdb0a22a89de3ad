"""One static page with every overlay and count of a batch."""

from html import escape
from urllib.parse import quote

import numpy as np
import pandas as pd

from ..compute.atomic import replacing
from .image_tasks import Report
from .outputs import Outputs

_FEWEST_TO_COMPARE = 5
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>Spots</title>
<style>
:root {{ color-scheme: light dark; font: 15px system-ui, sans-serif }}
main {{ display: grid; grid-template-columns: repeat(auto-fill, minmax(320px, 1fr)); gap: 12px }}
figure {{ margin: 0; padding: 8px; border: 3px solid #8883; border-radius: 6px; overflow-wrap: anywhere }}
img {{ width: 100%; height: 320px; object-fit: contain }}
.failed {{ border-color: #d33 }} .unusual {{ border-color: #e90 }}
</style>
<h1>{headline}</h1>
<p>Tables: {tables}.{skipped}</p>
<p>Failed and unusual images come first. Counts are followed by their credible intervals.
Spots are yellow, cells blue and tracks pink.</p>
<main>
{cards}
</main>
</html>
"""


def save_page(reports: list[Report], skipped: list[str], tables: list[str], outputs: Outputs) -> None:
    remarks = _unusual(reports)
    ranked = sorted(reports, key=lambda one: (one.status != "failed", one.item.name not in remarks))
    spots = sum(one.spot_count for one in reports)
    failed = sum(one.status == "failed" for one in reports)
    headline = f"{spots:,} spots in {len(reports) - failed:,} images" + f", and {failed:,} failed" * bool(
        failed
    )
    cards = "\n".join(_card(one, remarks.get(one.item.name, []), outputs) for one in ranked)
    links = ", ".join(f'<a href="{name}.csv">{name}.csv</a>' for name in tables)
    unread = f"<br>Skipped, since their format is not read: {escape(', '.join(skipped))}" * bool(skipped)
    with replacing(outputs.folder / "index.html") as partial:
        partial.write_text(
            _PAGE.format(headline=headline, tables=links, skipped=unread, cards=cards), "utf-8"
        )


def _card(report: Report, remarks: list[str], outputs: Outputs) -> str:
    if report.status == "failed":
        kind, picture, lines = "failed", "", [f"Failed: {report.note}"]
    else:
        link = quote(outputs.overlay(report.item.name).relative_to(outputs.folder).as_posix())
        kind = "unusual" if remarks else ""
        picture = f'<a href="{link}"><img src="{link}" alt="" loading="lazy"></a>'
        lines = [*_counts(report), *remarks, report.note, "Reviewed" * (report.status == "reviewed")]
    text = "".join(f"<br>{escape(line)}" for line in lines if line)
    caption = f"<figcaption><b>{escape(report.item.name)}</b>{text}</figcaption>"
    return f'<figure class="{kind}">{picture}{caption}</figure>'


def _channels(report: Report) -> list[tuple[int, pd.DataFrame]]:
    rows = report.tables["summary"]
    return [(int(c), rows[rows["c"] == c]) for c in rows["c"].unique()] if "c" in rows else [(0, rows)]


def _counts(report: Report) -> list[str]:
    lines = []
    for c, rows in _channels(report):
        count, first = rows["count"], rows.iloc[0]
        if len(rows) == 1:
            text = f"{first['count']:,} spots ({first['count_lower']:,} to {first['count_upper']:,})"
        else:
            text = f"{count.sum():,} spots in {len(rows)} frames, {count.min():,} to {count.max():,} in each"
        lines.append(f"c = {c}: " * ("c" in rows) + f"{text}, noise {rows['noise_sd'].median():.3g}")
    if (cells := report.tables.get("cells")) is not None:
        lines.append(f"{cells['cell'].nunique():,} cells")
    if "colocalised" in (summary := report.tables["summary"]):
        lines.append(f"{summary['colocalised'].sum():,.0f} colocalised beyond chance")
    if (tracks := report.tables.get("tracks")) is not None:
        lines.append(f"{len(tracks):,} tracks")
    return lines


def _unusual(reports: list[Report]) -> dict[str, list[str]]:
    """The images whose count or noise is far from that of the same channel in the others."""
    figures = pd.DataFrame(
        [
            (one.item.name, c, np.log(rows["count"].mean() + 1), np.log(rows["noise_sd"].median()))
            for one in reports
            if one.status != "failed"
            for c, rows in _channels(one)
        ],
        columns=["name", "c", "count", "noise"],
    )
    remarks: dict[str, list[str]] = {}
    for _, channel in figures.groupby("c"):
        for figure in ("count", "noise") if len(channel) >= _FEWEST_TO_COMPARE else ():
            offsets = channel[figure] - channel[figure].median()
            limit = max(3.5 * 1.4826 * offsets.abs().median(), np.log(2))  # robust SDs, and at least twofold
            for name, offset in zip(channel["name"], offsets, strict=True):
                if abs(offset) > limit:
                    remarks.setdefault(name, []).append(
                        f"Unusually {'high' if offset > 0 else 'low'} {figure}"
                    )
    return remarks
