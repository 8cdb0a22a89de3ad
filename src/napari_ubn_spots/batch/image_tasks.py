"""What a batch does for one image."""

import errno
import hashlib
import math
import shutil
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..compute.errors import describe
from ..compute.progress import Cancelled, Progress
from ..detect.array import detect_spots
from ..detect.chunks.fit import Provenance, detect_in_chunks
from ..detect.chunks.workspace import check_reachable, unfinished_folder
from ..files.images import ImageFile, read_image
from ..files.results import load_result, save_result
from ..files.stored import refuse_absurd
from ..image.layout import Layout, read_layout
from ..image.lazy import load
from ..image.memory import needs_chunks
from ..result import SpotResult
from ..settings import LIMITS, Settings, fit_settings
from .inputs import Input, as_text, fingerprint, read_cells
from .outputs import Outputs, State
from .overlay import save_overlay


@dataclass(frozen=True)
class Item:
    """One image of an input file."""

    source: Input
    series: int | None
    """None if the file holds only this image."""
    files: tuple[Path, ...] = ()
    layout: Layout | None = None
    key: str = ""
    state: State = "new"
    problem: str = ""

    @property
    def name(self) -> str:
        return self.source.name if self.series is None else f"{self.source.name}.series{self.series}"

    @property
    def pixels_to_fit(self) -> int:
        return (
            math.prod(self.layout.result_shape)
            if self.layout and self.state not in ("done", "reviewed")
            else 0
        )


@dataclass(frozen=True)
class Report:
    """What the tables and the page say of one image."""

    item: Item
    status: str
    note: str
    summary: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(index=[0]))
    spots: pd.DataFrame | None = None
    cells: pd.DataFrame | None = None


@dataclass(frozen=True)
class Batch:
    """All that the images of a batch share."""

    settings: Settings
    outputs: Outputs
    unit: str | None = None
    """That of `settings.spacing`."""
    chunks: tuple[int, ...] | None = None
    memory: int | None = None

    def survey(self, source: Input, progress: Progress) -> list[Item]:
        """The images in a file, and how far earlier runs got with them."""
        check_reachable(self.outputs.folder)
        try:
            first = read_image(source.path)
        except Exception as error:
            return [Item(source, None, problem=_problem(error))]
        items, prints = [], dict[Path, str]()
        for series in range(first.series_count):
            progress.check()
            item = Item(source, series if first.series_count > 1 else None)
            try:
                file = read_image(source.path, series) if series else first
                item = replace(item, files=file.files)
                layout = read_layout(file.data.shape, file.complete(self.settings))
                refuse_absurd(layout.shape)
                if source.masks is not None:
                    layout.fit_to_result(
                        np.broadcast_to(0, read_cells(source.masks, series).shape), "the cell mask"
                    )
                paths = (*file.files, *(source.masks or ()))
                prints |= {path: fingerprint(path) for path in paths if path not in prints}
                key = self._key(series, [prints[path] for path in paths])
                items.append(replace(item, layout=layout, key=key, state=self.outputs.state(item.name, key)))
            except Exception as error:
                items.append(replace(item, problem=_problem(error)))
        return items

    def _key(self, series: int, fingerprints: list[str]) -> str:
        fit = version("napari-ubn-spots"), fit_settings(self.settings), self.unit, series, fingerprints
        return f"{hashlib.sha256(repr(fit).encode()).hexdigest()} {self._limits}"

    @property
    def _limits(self) -> dict[str, Any]:
        return {name: getattr(self.settings, name) for name in LIMITS}

    def process(self, item: Item, progress: Progress, whole: bool = False) -> Report:
        """Fit an image unless that is done. With `whole`, it is known to fit in memory."""
        if item.problem:
            return Report(item, "failed", item.problem)
        try:
            file = read_image(item.source.path, item.series or 0)
            state, overlay = self.outputs.state(item.name, item.key), self.outputs.overlay(item.name)
            draw = state != "done" or not overlay.exists()
            if state in ("done", "reviewed"):
                lazy = None if draw or item.source.masks else True
                result = load_result(self.outputs.saved(item.name)[0], lazy)
            elif state == "reselect":
                result = self._reselect(item, progress)
            else:
                result = self._fit(item, file, progress, whole)
            self.outputs.record(item.name, item.key)
            if draw:
                overlay.parent.mkdir(parents=True, exist_ok=True)
                save_overlay(result, overlay)
            return self._report(item, file, result, "reviewed" if state == "reviewed" else "ok")
        except Exception as error:
            return Report(item, "failed", _problem(error))

    def _fit(self, item: Item, file: ImageFile, progress: Progress, whole: bool) -> SpotResult:
        settings, masks = file.complete(self.settings), item.source.masks
        layout = read_layout(file.data.shape, settings)
        cells = None if masks is None else read_cells(masks, item.series or 0)
        unit = file.unit if self.settings.spacing in (None, file.spacing) else None
        facts: dict[str, Any] = {
            "name": item.name,
            "unit": (self.settings.spacing and self.unit) or unit,
            "source": as_text(item.source.path),
        }
        folder = self.outputs.result(item.name, chunked=True)
        if not whole and (self.chunks or needs_chunks(file.data, layout, self.memory)):
            self._make_way(item)
            return detect_in_chunks(
                file.data,
                layout,
                settings,
                progress,
                cells=cells,
                output=folder,
                chunks=self.chunks,
                memory=self.memory,
                provenance=Provenance(**facts, series=item.series or 0, batch_key=item.key),
            )
        found = detect_spots(load(file.data), settings, progress=progress.part(0, 0.9), memory=2**62)
        result = found.replace(cells=None if cells is None else load(cells), **facts)
        self._make_way(item)
        save_result(
            result, self.outputs.result(item.name, chunked=False), progress.part(0.9, 1), batch_key=item.key
        )
        shutil.rmtree(unfinished_folder(folder), ignore_errors=True)
        return result

    def _reselect(self, item: Item, progress: Progress) -> SpotResult:
        path = self.outputs.saved(item.name)[0]
        result = load_result(path).select(**self._limits)
        self.outputs.forget(item.name)
        save_result(result, path, progress, batch_key=item.key)
        return load_result(path) if result.is_lazy else result

    def _make_way(self, item: Item) -> None:
        self.outputs.state(item.name, item.key)  # raises if a review was saved in the meantime
        self.outputs.clear(item.name)

    def _report(self, item: Item, file: ImageFile, result: SpotResult, status: str) -> Report:
        layout, settings = result.layout, result.settings
        sizes = {
            f"spacing_{axis}": step
            for axis, step in zip("zyx", layout.spacing, strict=True)
            if axis in layout.coordinates
        }
        chosen = settings.model_dump(
            include={"kind", "polarity", "min_probability", "min_size", "max_size", "level", "engine"}
        )
        summary = result.summary.assign(**chosen, axes=layout.axes, **sizes, unit=result.unit)
        spots = result.table.assign(unit=result.unit or ("" if settings.spacing else "pixel"))
        notes = [] if self.settings.axes or not file.note else [file.note]
        if self.settings.axes and file.axes and not file.note and self.settings.axes.upper() != file.axes:
            notes.append(f"the file's own axes are {file.axes}")
        if self.settings.spacing and file.spacing and self.settings.spacing != file.spacing:
            size = " x ".join(f"{step:.4g}" for step in file.spacing)
            notes.append(f"the file's own pixel size is {size} {file.unit or ''}".strip())
        return Report(item, status, "; ".join(notes), summary, spots, result.cell_table)


def _problem(error: Exception) -> str:
    """Why an image failed. What would fail the others too is raised instead."""
    if isinstance(error, Cancelled):
        raise error
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        raise OSError("the disk is full. Make room, and the same command goes on where it stopped") from error
    return as_text(describe(error))
