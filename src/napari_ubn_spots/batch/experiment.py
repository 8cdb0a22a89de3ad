"""Running a recipe on files and folders."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from ..analysis.conditions import Comparison
from ..analysis.grouping import FOLDERS, assign_conditions
from ..analysis.recipe import Recipe
from ..compute.parallel import cores
from ..compute.progress import Progress
from ..compute.tasks import active_client, run_tasks
from ..files.settings import save_settings
from ..files.stored import short_unit
from ..files.tables import write_table
from ..image.memory import affordable_processes, memory_need, task_memory
from ..settings import Settings
from .image_tasks import Report, process
from .inputs import Input, find_inputs
from .learning import with_one_calibration
from .outputs import COMPARISON, EXPORTS, SETTINGS_USED, Outputs
from .page import save_page
from .plan import PLAIN, Batch, Item, each_image_once
from .tables import joined_table

_IMAGE_OVERHEAD = 10**5  # pixels that take as long to fit as an image takes to open and to write
_BRIEF_PIXELS = 5 * 10**6  # so that Ctrl-C waits a second at most for an image under way
_MOST_REPEATS = 3  # of one remark


@dataclass(frozen=True)
class Outcome:
    """How a batch ended. As text, it is a few lines for the user."""

    page: Path
    reports: list[Report]
    skipped: list[str]
    """Images of a format that is not read."""
    comparisons: list[Comparison]
    """How the conditions differ, if there are any."""

    @property
    def failed(self) -> list[str]:
        return [report.item.name for report in self.reports if report.status == "failed"]

    def __str__(self) -> str:
        spots, images = sum(report.spot_count for report in self.reports), len(self.reports)
        skipped = f", and {len(self.skipped)} skipped" * bool(self.skipped)
        headline = (
            f"{spots:,} spots in {images - len(self.failed)} of {images} images{skipped}. See {self.page}"
        )
        return "\n\n".join([*map(str, self.comparisons), headline])


def run_batch(
    recipe: Settings,
    inputs: Sequence[str | Path],
    output: str | Path,
    *,
    cells: str | None = None,
    mask: str | None = None,
    learn_once: bool | None = None,
    exports: Sequence[str] = (),
    unit: str | None = None,
    chunks: Sequence[int] | None = None,
    memory: int | None = None,
    processes: bool = False,
    progress: Progress | None = None,
    tell: Callable[[str], None] | None = None,
) -> Outcome:
    """Do what `ubn-spots detect` does: fit each image that has no result yet, and write tables and a page.

    Parameters
    ----------
    recipe
        A `Recipe`, or plain `Settings`.
    inputs, output
        Images and folders of them, and the folder to write to.
    cells, mask
        Where each image's cells and mask are: a folder, a pattern with {stem}, or one file.
    learn_once
        Whether one calibration serves all images. By default it does if the recipe has conditions.
    exports
        Any of "labels" and "rois".
    unit, chunks, memory
        The unit of `recipe.spacing`, a size of chunks to fit in, and the bytes that fits may use.
    processes
        Whether many small images may go to other processes, which import the main script again.
    progress, tell
        Receive the progress, which can cancel the run, and remarks as they arise.

    Returns
    -------
    Outcome
        An image that fails is named in it, and does not stop the others.

    Examples
    --------
    >>> import numpy as np, tifffile
    >>> image = np.random.default_rng(0).normal(size=(40, 40))
    >>> image[10:20, 10:20] += 8
    >>> tifffile.imwrite("a.tif", image)
    >>> run_batch(Settings(), ["a.tif"], "out").failed, len(pd.read_csv("out/spots.csv"))
    ([], 1)
    """
    progress, tell = progress or Progress(), tell or (lambda _: None)
    whole = recipe if isinstance(recipe, Recipe) else Recipe(**dict(recipe))
    if whole.control and not whole.conditions:
        whole = whole.replace(conditions=FOLDERS)
    outputs = Outputs(Path(output).resolve())
    batch = Batch(whole, outputs, short_unit(unit), tuple(chunks) if chunks else None, memory, tuple(exports))
    masks = {role: text for role, text in {"cells": cells, "mask": mask}.items() if text is not None}
    sources, skipped = find_inputs(list(map(Path, inputs)), outputs, masks)
    groups, tables = _groups(sources, whole), _table_names(whole, cells is not None)
    outputs.refuse_others(
        [
            *(f"{name}.csv" for name in tables),
            SETTINGS_USED,
            *[COMPARISON] * bool(groups),
            *[EXPORTS] * bool(exports),
        ]
    )
    if skipped:
        tell(f"skipped, since their format is not read: {', '.join(skipped)}")
    with outputs.held():
        items = _plan(
            batch, sources, bool(groups) if learn_once is None else learn_once, progress.part(0, 0.02), tell
        )
        if any(item.pixels_to_do for item in items):
            outputs.remove_overviews()  # so that an interrupted run leaves no old tables beside new results
        if exports:
            outputs.claim(EXPORTS)
        reports = _process(batch, items, processes, progress.part(0.02, 1), tell)
        outputs.remove_overviews()
        for name in tables:
            write_table(joined_table(reports, name, groups), outputs.claim(f"{name}.csv"))
        save_settings(_as_used(whole, items), outputs.claim(SETTINGS_USED))
        save_page(reports, skipped, tables, outputs)
        if groups:
            outputs.claim(COMPARISON)
    return Outcome(Path(output, "index.html"), reports, skipped, _compare(output, tell) if groups else [])


def _compare(output: str | Path, tell: Callable[[str], None]) -> list[Comparison]:
    from .comparison import compare_batch  # which imports matplotlib, as every worker process would

    try:
        return compare_batch(output)
    except ValueError as error:
        tell(f"the conditions were not compared: {error}")
        return []


def _groups(sources: list[Input], recipe: Recipe) -> dict[str, dict[str, str]]:
    """Each file's condition and replicate, found before anything is fitted."""
    if not recipe.conditions:
        return {}
    table = assign_conditions(pd.DataFrame({"file": [one.name for one in sources]}), recipe.conditions)
    if recipe.control and recipe.control not in (names := list(table["condition"].unique())):
        raise ValueError(f"the control, {recipe.control}, is none of the conditions: {', '.join(names)}")
    return {
        row.pop("file"): {str(name): text for name, text in row.items()} for row in table.to_dict("records")
    }


def _table_names(recipe: Recipe, has_cells: bool) -> list[str]:
    wanted = {"cells": has_cells or recipe.nuclei is not None, "pairs": recipe.colocalise}
    wanted |= dict.fromkeys(("tracks", "drift"), recipe.track)
    return ["spots", *filter(wanted.get, wanted), "summary"]


def _plan(
    batch: Batch, sources: list[Input], learn_once: bool, progress: Progress, tell: Callable[[str], None]
) -> list[Item]:
    surveyed = run_tasks(batch.survey, sources, progress.part(0, 0.2), "Reading the files")
    items = each_image_once([item for found in surveyed for item in found])
    if all(item.problem for item in items) and (batch.outputs.folder / "summary.csv").exists():
        raise ValueError(
            f"no image can be fitted, so {batch.outputs.folder} is left as it was. "
            f"{items[0].name}: {items[0].problem}"
        )
    if learn_once:
        if len({one.layout.spacing[1:] for item in items for one in item.detections.values()}) > 1:
            tell("the images' pixel sizes differ, but one calibration serves them all")
        items = with_one_calibration(items, batch.outputs, progress.part(0.2, 1))
    items = run_tasks(batch.with_states, items, progress.part(1, 1), "Looking for earlier results")
    if done := sum(not item.problem and not item.pixels_to_do for item in items):
        tell(f"{done} of {len(items)} images are already done")
    if outdated := sum(any(one.state == "outdated" for one in item.detections.values()) for item in items):
        tell(f"{outdated} of {len(items)} results are of another input, setting or version: fitting again")
    return items


def _process(
    batch: Batch, items: list[Item], processes: bool, progress: Progress, tell: Callable[[str], None]
) -> list[Report]:
    """Small images go side by side, one to a core. Each of the others has all cores in turn."""
    work = {item.name: item.pixels_to_do + _IMAGE_OVERHEAD for item in items}
    needs = {
        item.name: sum(memory_need(one.layout, threads=1) for one in item.detections.values())
        for item in items
    }
    total, room, said = sum(work.values()), task_memory(batch.memory), Counter[str]()

    def remark(report: Report) -> None:
        said[report.note] += 1
        if report.note and (report.status == "failed" or said[report.note] <= _MOST_REPEATS):
            tell(f"{report.item.name}: {'FAILED: ' * (report.status == 'failed')}{report.note}")
        elif report.note and said[report.note] == _MOST_REPEATS + 1:
            tell(f"more images, which summary.csv names: {report.note}")

    def is_small(item: Item) -> bool:
        would_hold_up = active_client() is None and work[item.name] > total / cores()
        is_easy = not item.pixels_to_do or not (batch.chunks or would_hold_up)
        return is_easy and needs[item.name] <= room

    small, large = list(filter(is_small, items)), [item for item in items if not is_small(item)]
    weights = [work[item.name] for item in small]
    done = sum(weights)
    brief = processes and batch.recipe.engine == "builtin" and max(weights, default=0) < _BRIEF_PIXELS
    need = max((needs[item.name] for item in small), default=0)
    reports = run_tasks(
        partial(process, batch, whole=not batch.chunks),
        small,
        progress.part(0, done / total),
        "Images",
        weights=weights,
        on_outcome=remark,
        processes=affordable_processes(need, batch.memory) if brief else 0,
    )
    for item in large:
        reports.append(process(batch, item, progress.part(done / total, (done + work[item.name]) / total)))
        remark(reports[-1])
        done += work[item.name]
    by_name = {report.item.name: report for report in reports}
    return [by_name[item.name] for item in items]


def _as_used(recipe: Recipe, items: list[Item]) -> Recipe:
    """The recipe with any calibration that was learned, and with the spot channels that the images had."""
    used = {name: one.settings for item in items for name, one in item.detections.items()}
    return recipe.replace(held=used[PLAIN].held) if PLAIN in used else recipe.with_detections(used)
