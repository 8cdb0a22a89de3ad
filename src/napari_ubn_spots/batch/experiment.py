"""Running a batch, and joining the tables of its images."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from ..compute.parallel import cores
from ..compute.progress import Progress
from ..compute.tasks import active_client, run_tasks
from ..files.tables import write_table
from ..image.memory import affordable_processes, memory_need, task_memory
from .image_tasks import Batch, Item, Report
from .inputs import find_inputs
from .page import save_page

_LEADING = ("file", "series", "label", "t", "c", "z", "y", "x")
_WHOLE_NUMBERS = ("series", "t", "c", "count", "count_lower", "count_upper", "min_size", "max_size")
_IMAGE_OVERHEAD = 10**5  # pixels that take as long to fit as an image takes to open and to write
_BRIEF_PIXELS = 5 * 10**6  # so that Ctrl-C waits a second at most for an image under way


def run_batch(
    batch: Batch, paths: Sequence[Path], cells: str | None, progress: Progress, tell: Callable[[str], None]
) -> list[Report]:
    """Process every image that has no result yet, and write the overviews. `tell` gets remarks at once."""
    outputs = batch.outputs
    inputs = find_inputs(paths, outputs, cells)
    with outputs.held():
        surveyed = run_tasks(batch.survey, inputs, progress.part(0, 0), "Reading the files")
        items = _each_image_once([item for found in surveyed for item in found])
        states = [item.state for item in items]
        if done := states.count("done") + states.count("reviewed"):
            tell(f"{done} of {len(items)} images are already done")
        if outdated := states.count("outdated"):
            tell(f"{outdated} of {len(items)} results are from other inputs or settings, and are made again")
        if any(item.pixels_to_fit for item in items):
            outputs.remove_overviews()  # so that an interrupted run leaves no old tables beside new results

        def remark(report: Report) -> None:
            if report.note:
                tell(f"{report.item.name}: {'FAILED: ' * (report.status == 'failed')}{report.note}")

        found = _process(batch, items, progress, remark)
        reports = [found[item.name] for item in items]
        outputs.remove_overviews()
        write_table(_table(reports, "spots"), outputs.folder / "spots.csv")
        if cells is not None:
            write_table(_table(reports, "cells"), outputs.folder / "cells.csv")
        save_page(reports, outputs)
        write_table(_table(reports, "summary"), outputs.folder / "summary.csv")
    return reports


def _each_image_once(items: list[Item]) -> list[Item]:
    """Every file of an OME-TIFF set opens the whole set. An image is named after the first that holds it."""
    first: dict[object, Item] = {}
    for item in sorted(items, key=lambda item: item.source.path.resolve() not in item.files):
        first.setdefault((item.files or item.source.path, item.series), item)
    kept = {item.name for item in first.values()}
    return [item for item in items if item.name in kept]


def _process(
    batch: Batch, items: list[Item], progress: Progress, remark: Callable[[Report], None]
) -> dict[str, Report]:
    """Small images go side by side, one to a core. Each of the others has all cores in turn."""
    work = {item.name: item.pixels_to_fit + _IMAGE_OVERHEAD for item in items}
    total, room = sum(work.values()), task_memory(batch.memory)

    def is_small(item: Item) -> bool:
        if item.layout is None or not item.pixels_to_fit:
            return True
        would_hold_up = active_client() is None and work[item.name] > total / cores()
        return not batch.chunks and not would_hold_up and memory_need(item.layout, threads=1) <= room

    small = [item for item in items if is_small(item)]
    weights = [work[item.name] for item in small]
    done = sum(weights)
    process = partial(batch.process, whole=True)
    brief = batch.settings.engine == "builtin" and max(weights, default=0) < _BRIEF_PIXELS
    need = max((memory_need(item.layout, threads=1) for item in small if item.layout), default=0)
    reports = run_tasks(
        process,
        small,
        progress.part(0, done / total),
        "Images",
        weights=weights,
        on_outcome=remark,
        processes=affordable_processes(need, batch.memory) if brief else 0,
    )
    for item in items:
        if not is_small(item):
            reports.append(batch.process(item, progress.part(done / total, (done + work[item.name]) / total)))
            remark(reports[-1])
            done += work[item.name]
    return {report.item.name: report for report in reports}


def _table(reports: list[Report], which: str) -> pd.DataFrame:
    """The `spots`, `cells` or `summary` of all images as one table."""
    parts: list[pd.DataFrame] = []
    for report in reports:
        if (rows := getattr(report, which)) is not None:
            rows = rows.assign(file=report.item.source.name)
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
    leading = [name for name in _LEADING if name in names or name in indices]
    table = pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)
    table = table.reindex(columns=leading + [name for name in names if name not in leading])
    return table.astype({name: "Int64" for name in _WHOLE_NUMBERS if name in table})
