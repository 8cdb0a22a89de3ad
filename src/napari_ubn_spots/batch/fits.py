"""The result of one detection: fitted, kept from an earlier run, or as a reviewer left it."""

import json
import shutil
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..compute.progress import Progress
from ..detect.array import detect_spots
from ..detect.chunks.fit import Provenance, detect_in_chunks
from ..detect.chunks.workspace import unfinished_folder
from ..files.images import ImageFile
from ..files.results import DamagedError, load_result, save_result
from ..image.lazy import load
from ..image.memory import needs_chunks
from ..result import SpotResult
from ..settings import LIMITS, fit_settings
from .inputs import as_text
from .plan import Batch, Detection, Item

_COMPARED_PIXELS = 2**24
_FROM_THE_FILE = {"axes", "spacing", "frame_interval"}


@dataclass
class ImageFits:
    """Gets the results of one image. With `whole`, it is known to fit in memory."""

    batch: Batch
    item: Item
    file: ImageFile
    masks: dict[str, Any]
    """The `mask` and the `cells` that its results hold."""
    whole: bool
    notes: list[str] = field(default_factory=list)
    is_reviewed: bool = False

    @cached_property
    def _pixels(self) -> Any:
        return load(self.file.data)

    def result(self, detection: Detection, progress: Progress, lazy: bool | None = None) -> SpotResult:
        """`lazy` is how to open a result that needs nothing done."""
        outputs = self.batch.outputs
        state, path = outputs.state(detection.name, detection.key)
        if state == "reviewed":
            self.is_reviewed = True
            return self._review(detection, path)
        result = None
        try:
            if state == "done":
                result = load_result(path, lazy)
            elif state == "reselect":
                result = load_result(path).select(**{name: getattr(detection.given, name) for name in LIMITS})
                save_result(result, path, progress, batch_key=detection.key)
        except DamagedError:
            state = "damaged"
        if state == "damaged":
            self.notes.append(f"its result was damaged, and is kept as {outputs.set_aside(path).name}")
            return self.result(detection, progress)
        result = result or self._fit(detection, progress)
        outputs.record(detection.name, detection.key)
        return result

    def _fit(self, detection: Detection, progress: Progress) -> SpotResult:
        batch, file, outputs = self.batch, self.file, self.batch.outputs
        unit = file.unit if batch.recipe.spacing in (None, file.spacing) else None
        facts: dict[str, Any] = {
            "name": detection.name,
            "unit": (batch.recipe.spacing and batch.unit) or unit,
            "source": as_text(self.item.source.path),
        }
        folder = outputs.result(detection.name, chunked=True)
        if not self.whole and (batch.chunks or needs_chunks(file.data, detection.layout, batch.memory)):
            outputs.clear(detection.name, detection.key)
            return detect_in_chunks(
                file.data,
                detection.layout,
                detection.settings,
                progress,
                **self.masks,
                output=folder,
                chunks=batch.chunks,
                memory=batch.memory,
                provenance=Provenance(**facts, series=self.item.series or 0, batch_key=detection.key),
            )
        masks = {role: load(values) for role, values in self.masks.items()}
        result = detect_spots(
            self._pixels,
            detection.settings,
            mask=masks.get("mask"),
            progress=progress.part(0, 0.9),
            memory=2**62,
        ).replace(cells=masks.get("cells"), **facts)
        outputs.clear(detection.name, detection.key)
        path = outputs.result(detection.name, chunked=False)
        save_result(result, path, progress.part(0.9, 1), batch_key=detection.key)
        shutil.rmtree(unfinished_folder(folder), ignore_errors=True)
        return result

    def _review(self, detection: Detection, path: Path) -> SpotResult:
        """A reviewed result is never written. It is used if it answers the question that is asked now."""
        result, advice = (
            load_result(path),
            "It is left as it is: move it away, or choose another output folder",
        )
        fit, _, limits = self.batch.outputs.recorded(detection.name).partition(" ")
        same_fit = fit == detection.key.split()[0]
        if result.image is None:
            same_image = same_fit and result.name == detection.name
        else:
            same_image = _same_pixels(result.image, self.file.data)
        if not same_image or result.settings.channel != detection.given.channel:
            raise FileExistsError(
                f"{path} was saved from another image or channel, or the image has changed. {advice}"
            )
        if same_fit:  # the reviewer's own threshold stays, unless the batch's has changed since
            changed = [name for name, value in json.loads(limits).items() if value != detection.limits[name]]
            return result.select(**{name: getattr(detection.given, name) for name in changed})
        if not self._has_same_settings(result, detection):
            raise FileExistsError(f"{path} was reviewed under other settings or masks. {advice}")
        self.notes.append(
            f"{path.name} is a review of an earlier version's or calibration's fit, and is used as it is. "
            "Move it away to fit this image as the others are"
        )
        return result

    def _has_same_settings(self, result: SpotResult, detection: Detection) -> bool:
        open_ones = {name for name in _FROM_THE_FILE if getattr(self.batch.recipe, name) is None}
        ignored = open_ones | (set() if detection.given.held else {"held"})
        theirs, ours = (
            fit_settings(one).model_dump(exclude=ignored) for one in (result.settings, detection.given)
        )
        return theirs == ours and all(
            _same_pixels(getattr(result, role), self.masks.get(role)) for role in {"mask", *self.masks}
        )


def _same_pixels(one: Any, other: Any) -> bool:
    """Huge images are compared in their middle."""
    if one is None or other is None or one.shape != other.shape:
        return one is None and other is None
    box, room = list[slice](), _COMPARED_PIXELS
    for length in reversed(one.shape):
        part = max(min(length, room, 2**12), 1)
        box.insert(0, slice((length - part) // 2, (length + part) // 2))
        room //= part
    return np.array_equal(load(one[tuple(box)]), load(other[tuple(box)]), equal_nan=True)
