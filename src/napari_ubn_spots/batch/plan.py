"""What a batch has to do: the images in its files, and the detections of each."""

import errno
import hashlib
import json
import math
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ..analysis.recipe import Recipe
from ..analysis.tracks.tracking import require_movie
from ..compute.errors import describe
from ..compute.progress import Cancelled, Progress
from ..detect.chunks.workspace import check_reachable
from ..files.images import ImageFile, open_images
from ..files.stored import refuse_absurd
from ..image.layout import Layout, read_layout
from ..settings import LIMITS, Calibration, Settings, fit_settings
from .inputs import Input, as_text, fingerprint
from .outputs import Outputs, State

PLAIN = ""
"""The name of the one detection of a recipe that asks for no analysis."""
_VERSION = version("napari-ubn-spots")


def digest(*values: Any) -> str:
    """A hash of `values`, and of the version that works on them."""
    return hashlib.sha256(repr((_VERSION, values)).encode()).hexdigest()


@dataclass(frozen=True)
class Detection:
    """One fit of an image, which is saved and reviewed by itself."""

    name: str
    """That of its result."""
    given: Settings
    layout: Layout
    inputs: tuple[Any, ...]
    """All else that it depends on."""
    learned: dict[int, Calibration] | None = None
    """The calibration that the batch's images share."""
    state: State = "new"

    @property
    def settings(self) -> Settings:
        return self.given.replace(held=self.learned) if self.learned else self.given

    @property
    def limits(self) -> dict[str, Any]:
        """The settings that never refit, as JSON values."""
        return self.given.model_dump(mode="json", include=set(LIMITS))

    @property
    def key(self) -> str:
        fit = digest(self.name, fit_settings(self.settings).model_dump_json(), self.inputs)
        return f"{fit} {json.dumps(self.limits)}"


@dataclass(frozen=True)
class Item:
    """One image of an input file."""

    source: Input
    series: int | None
    """None if the file holds only this image."""
    files: tuple[Path, ...] = ()
    fingerprint: str = ""
    """Of its pixels and its masks."""
    detections: dict[str, Detection] = field(default_factory=dict)
    problem: str = ""

    @property
    def name(self) -> str:
        return self.source.name if self.series is None else f"{self.source.name}.series{self.series}"

    @property
    def pixels_to_do(self) -> int:
        busy = [one for one in self.detections.values() if one.state not in ("done", "reviewed")]
        return sum(math.prod(one.layout.result_shape) for one in busy)


@dataclass(frozen=True)
class Batch:
    """All that the images of a batch share."""

    recipe: Recipe
    outputs: Outputs
    unit: str | None = None
    """That of `recipe.spacing`."""
    chunks: tuple[int, ...] | None = None
    memory: int | None = None
    exports: tuple[str, ...] = ()

    def survey(self, source: Input, progress: Progress) -> list[Item]:
        """The images in a file."""
        check_reachable(self.outputs.folder)
        items, prints = [], dict[Path, str]()
        try:
            with open_images(source.path) as images:
                for series, read in enumerate(images):
                    progress.check()
                    item = Item(source, series if len(images) > 1 else None)
                    try:
                        file = read()
                        item = replace(item, files=file.files)
                        items.append(self._described(item, file, prints))
                    except Exception as error:
                        items.append(replace(item, problem=problem(error)))
        except Exception as error:
            return [Item(source, None, problem=problem(error))]
        return items

    def _described(self, item: Item, file: ImageFile, prints: dict[Path, str]) -> Item:
        def printed(paths: tuple[Path, ...]) -> list[str]:
            prints.update({path: fingerprint(path) for path in paths if path not in prints})
            return [prints[path] for path in paths]

        recipe, shape = file.complete(self.recipe), file.data.shape
        refuse_absurd(shape)
        masks = item.source.read_masks(item.series or 0)
        if "cells" in masks and recipe.grow:
            raise ValueError("give cell masks, or a distance to grow the nuclei by, not both")
        parts = {"image": file.files, **item.source.masks}
        known = {role: printed(paths) for role, paths in parts.items()}
        # An analysis counts in cells after its fits, so other cells need no new ones.
        inputs = (
            self.unit,
            item.series,
            {role: one for role, one in known.items() if recipe.is_plain or role != "cells"},
        )
        detections = {}
        for name, settings in (
            {PLAIN: recipe.settings} if recipe.is_plain else recipe.detections(shape)
        ).items():
            layout = read_layout(shape, settings)
            if recipe.track:
                require_movie(layout)
            for role, mask in masks.items():
                layout.fit_to_result(np.broadcast_to(0, mask.shape), f"the image given as --{role}")
            detections[name] = Detection(
                f"{item.name}.{name}" if name else item.name, settings, layout, inputs
            )
        return replace(item, fingerprint=digest(item.series, known), detections=detections)

    def with_states(self, item: Item, progress: Progress) -> Item:
        """`item`, with how far earlier runs got with each of its detections."""
        try:
            states = {name: self.outputs.state(one.name, one.key)[0] for name, one in item.detections.items()}
        except Exception as error:
            return replace(item, problem=problem(error))
        return replace(
            item, detections={name: replace(one, state=states[name]) for name, one in item.detections.items()}
        )


def each_image_once(items: list[Item]) -> list[Item]:
    """Every file of an OME-TIFF set opens the whole set. An image is named after the first that holds it."""
    first: dict[object, Item] = {}
    for item in sorted(items, key=lambda item: item.source.path.resolve() not in item.files):
        first.setdefault((item.files or item.source.path, item.series), item)
    kept = {item.name for item in first.values()}
    return [item for item in items if item.name in kept]


def problem(error: Exception) -> str:
    """Why an image failed. What would fail the others too is raised instead."""
    if isinstance(error, Cancelled):
        raise error
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        raise OSError("the disk is full. Make room, and the same command goes on where it stopped") from error
    return as_text(describe(error))
