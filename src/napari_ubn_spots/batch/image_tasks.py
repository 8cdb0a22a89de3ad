"""What a batch does for one image: its results, its rows of the tables, its overlay and its exports."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ..analysis.cells import tabulate
from ..analysis.recipe import NUCLEI, Recipe
from ..analysis.tracks import track_spots
from ..compute.progress import Progress
from ..files.export import export_labels, export_rois, write_labels
from ..files.images import ImageFile, read_image
from ..result import SpotResult
from ..settings import SPOT_LIMITS
from .fits import ImageFits
from .overlay import Shown, is_drawn, save_overlay
from .plan import PLAIN, Batch, Item, digest, problem
from .tracking import track_tables

_EXPORTS = {"labels": ("labels.tif", export_labels), "rois": ("rois.zip", export_rois)}
_CELLS = "cells.tif"
_SHOWN_SETTINGS = {"kind", "polarity", "min_probability", *SPOT_LIMITS, "level", "engine"}


@dataclass(frozen=True)
class Report:
    """What the tables and the page say of one image."""

    item: Item
    status: str
    note: str
    tables: dict[str, pd.DataFrame] = field(default_factory=lambda: {"summary": pd.DataFrame(index=[0])})
    """Its rows of `summary`, `spots` and so on."""

    @property
    def spot_count(self) -> int:
        return len(self.tables.get("spots", ()))


def process(batch: Batch, item: Item, progress: Progress, whole: bool = False) -> Report:
    """Do what is left to do for an image. With `whole`, it is known to fit in memory."""
    if item.problem:
        return Report(item, "failed", item.problem)
    try:
        return _process(batch, item, progress, whole)
    except Exception as error:
        return Report(item, "failed", problem(error))


def _process(batch: Batch, item: Item, progress: Progress, whole: bool) -> Report:
    recipe, overlay = batch.recipe, batch.outputs.overlay(item.name)
    file, masks = read_image(item.source.path, item.series or 0), item.source.read_masks(item.series or 0)
    cells = None if recipe.is_plain else masks.pop("cells", None)
    keys = [one.key for one in item.detections.values()]
    drawing = digest(keys, item.fingerprint, recipe.grow, recipe.track and recipe.tracking)
    draw = not is_drawn(overlay, drawing) or any(one.state != "done" for one in item.detections.values())
    if draw:
        _remove_pictures(batch, item)
    lazy = True if recipe.is_plain and not (draw or masks or batch.exports) else None
    fits, results, share = ImageFits(batch, item, file, masks, whole), {}, 1 / len(item.detections)
    for done, (name, detection) in enumerate(item.detections.items()):
        results[name] = fits.result(detection, progress.part(done * share, (done + 1) * share), lazy)
    progress = progress.silent()
    tables, cells, notes = _measure(file.complete(recipe), results, file.data, cells, progress)
    tracked = [name for name in results if recipe.track and name != NUCLEI]
    tracks = {name: track_spots(results[name], recipe.tracking, progress=progress) for name in tracked}
    if tracks:
        tables |= track_tables(list(tracks.values()), tables["spots"], cells)
        notes += [note for one in tracks.values() for note in one.notes]
    first = next(iter(results.values()))
    unit = first.unit or ("" if first.settings.spacing else "pixel")
    tables = {name: rows if name == "summary" else rows.assign(unit=unit) for name, rows in tables.items()}
    if draw:
        overlay.parent.mkdir(parents=True, exist_ok=True)
        shown = [
            Shown(one, cells, tracks[name].table if name in tracks else None) for name, one in results.items()
        ]
        save_overlay(shown, overlay, "" if fits.is_reviewed else drawing)
    _export(batch, item, results, cells, progress)
    remarks = dict.fromkeys([*_file_notes(batch, item, file), *fits.notes, *notes])
    note = "; ".join(remarks).replace(".; ", ". ")
    return Report(item, "reviewed" if fits.is_reviewed else "ok", note, tables)


def _measure(
    recipe: Recipe, results: dict[str, SpotResult], image: Any, cells: Any, progress: Progress
) -> tuple[dict[str, pd.DataFrame], Any, list[str]]:
    """An image's tables, the cells that its spots were counted in, and notes."""
    if recipe.is_plain:
        result = results[PLAIN]
        tables = {"spots": result.table, "summary": result.summary.assign(**_settings_columns(result))}
        return tables | ({} if result.cell_table is None else {"cells": result.cell_table}), result.cells, []
    found = tabulate(recipe, results, image, cells, progress)
    spot_results = [one for name, one in results.items() if name != NUCLEI]
    settings = pd.DataFrame([{"c": one.settings.channel} | _settings_columns(one) for one in spot_results])
    tables = {"spots": found.spots, "summary": found.summary.merge(settings, "left", on="c")}
    tables |= {} if found.labels is None else {"cells": found.cells}
    tables |= {} if found.pairs is None else {"pairs": found.pairs.table}
    return tables, found.labels, list(found.notes)


def _remove_pictures(batch: Batch, item: Item) -> None:
    batch.outputs.overlay(item.name).unlink(missing_ok=True)
    batch.outputs.remove_exports(item.name, [_CELLS])
    for detection in item.detections.values():
        batch.outputs.remove_exports(detection.name, [suffix for suffix, _ in _EXPORTS.values()])


def _export(batch: Batch, item: Item, results: dict[str, SpotResult], cells: Any, progress: Progress) -> None:
    writers: dict[Path, Callable[[Path, Progress], None]] = {
        batch.outputs.export(item.detections[name].name, suffix): partial(write, result)
        for name, result in results.items()
        for suffix, write in map(_EXPORTS.__getitem__, batch.exports)
    }
    if "labels" in batch.exports and batch.recipe.grow:
        nuclei = results[NUCLEI]
        writers[batch.outputs.export(item.name, _CELLS)] = partial(
            write_labels, cells, nuclei.layout, nuclei.unit
        )
    for path, writer in writers.items():
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            writer(path, progress)


def _settings_columns(result: SpotResult) -> dict[str, Any]:
    layout = result.layout
    steps = zip("zyx", layout.spacing, strict=True)
    sizes = {f"spacing_{axis}": step for axis, step in steps if axis in layout.coordinates}
    return result.settings.model_dump(include=_SHOWN_SETTINGS) | {
        "axes": layout.axes,
        **sizes,
        "unit": result.unit,
    }


def _file_notes(batch: Batch, item: Item, file: ImageFile) -> list[str]:
    given, notes = batch.recipe, list(filter(None, file.note.split("; ")))
    guesses = [note for note in notes if " read as " in note]
    if given.axes:
        notes = [note for note in notes if note not in guesses]
        if file.axes and not guesses and given.axes.upper() != file.axes:
            notes.append(f"the file's own axes are {file.axes}")
    if given.spacing and file.spacing and given.spacing != file.spacing:
        size = " x ".join(f"{step:.4g}" for step in file.spacing)
        notes.append(f"the file's own pixel size is {size} {file.unit or ''}".strip())
    if any("S" in one.layout.axes and one.layout.channel is None for one in item.detections.values()):
        notes.append("a colour picture, fitted by its luminance: --channel picks one colour")
    return notes
