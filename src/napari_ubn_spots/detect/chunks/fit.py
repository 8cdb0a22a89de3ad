"""Fitting an image in overlapping chunks, into an OME-Zarr."""

import math
import shutil
import weakref
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.storage import LocalStore

from ...compute.atomic import move_folder
from ...compute.progress import Progress
from ...compute.tasks import run_tasks
from ...files.container import Manifest, create_images, open_images, write_columns, write_input
from ...files.pyramid import create_pyramid, level_steps, open_pyramid
from ...files.results import read_manifest, read_result, refuse_to_replace
from ...files.stored import refuse_absurd
from ...image.layout import Layout
from ...image.memory import memory_budget, plan_memory
from ...image.noise import restore
from ...result import SpotResult
from ...settings import Settings
from ..frame import calibrate, frame_reader
from .joining import join
from .staging import stage
from .tile_tasks import Findings, Job, Tile
from .tiling import plan_tiles
from .workspace import (
    once,
    refuse_without_room,
    scratch_folder,
    start_or_resume,
    unfinished_folder,
    working_in,
)


@dataclass(frozen=True)
class Provenance:
    """What a batch knows of an image. With a `batch_key`, an interrupted fit goes on where it stopped."""

    name: str = ""
    unit: str | None = None
    source: str = ""
    series: int | None = None
    batch_key: str | None = None


def detect_in_chunks(
    image: Any,
    layout: Layout,
    settings: Settings,
    progress: Progress,
    *,
    mask: Any = None,
    cells: Any = None,
    output: str | Path | None = None,
    chunks: int | tuple[int, ...] | None = None,
    memory: int | None = None,
    provenance: Provenance | None = None,
) -> SpotResult:
    """A result whose images are read lazily from `output`, or from a folder that lasts as long as they do."""
    refuse_absurd(layout.shape)
    if settings.engine != "builtin":
        raise ValueError(
            f"the Stan engine cannot fit an image of shape {layout.shape} in chunks: "
            "use engine='builtin', or crop the image"
        )
    fit = _ChunkedFit(image, layout, settings, provenance or Provenance(), chunks, memory, mask)
    remove = None
    if output is None:
        scratch, remove = scratch_folder()
    output = Path(output or scratch / "result.ome.zarr").resolve()
    store = LocalStore(output, read_only=True)
    cleanup = weakref.finalize(store, remove) if remove else None
    inputs = {name: values for name, values in {"mask": mask, "cells": cells}.items() if values is not None}
    try:
        fit.write(output, {} if remove else inputs, progress)
    except BaseException:
        if cleanup is not None:
            cleanup()
        raise
    return read_result(output, store, read_manifest(output), lazy=True).replace(image=image, **inputs)


class _ChunkedFit:
    def __init__(
        self,
        image: Any,
        layout: Layout,
        settings: Settings,
        provenance: Provenance,
        chunks: int | tuple[int, ...] | None,
        memory: int | None,
        mask: Any,
    ) -> None:
        self.image, self.layout, self.settings, self.provenance = image, layout, settings, provenance
        self.read, self.memory = frame_reader(image, layout, mask), memory_budget(memory)
        pixels, self.workers = plan_memory(math.prod(layout.frame_shape), self.memory)
        self.tiling = plan_tiles(layout, pixels, chunks)

    def write(self, output: Path, inputs: dict[str, Any], progress: Progress) -> None:
        if not output.parent.is_dir():
            raise FileNotFoundError(f"cannot write {output}: there is no folder {output.parent}")
        if output.is_file() or output.suffix.lower() != ".zarr":
            raise ValueError(f"output={output} must name a folder that ends in .zarr")
        refuse_to_replace(output)
        folder = unfinished_folder(output)
        with working_in(folder, keep=self.provenance.batch_key is not None):
            written = sum(path.stat().st_size for path in folder.rglob("*"))
            refuse_without_room(self.layout, output.parent, written)
            job = self._prepare(folder, tuple(inputs), progress.part(0, 0.02))
            places = product(self.layout.frames, self.tiling.cores)
            tiles = [Tile(number, *place) for number, place in enumerate(places)]
            found = self._fit_tiles(job, tiles, progress.part(0.02, 0.85))
            table, paintings = join(job, tiles, found, progress.part(0.85, 0.9), self.workers)
            run_tasks(job.paint, paintings, progress.part(0.9, 0.96), "Labelling", workers=self.workers)
            median = job.images["median"]
            for level in range(2, len(median.levels)):
                blocks = [(level, box) for box in median.blocks(level)]
                part = progress.part(1 - 0.16 / 2**level, 1 - 0.08 / 2**level)
                run_tasks(job.coarsen, blocks, part, "Building the pyramid", workers=self.workers)
            top = zarr.open_group(folder / "result", mode="r+")
            write_columns(top, table)
            for name, values in inputs.items():
                write_input(top, name, values, progress)
            for left in list((folder / "result").rglob("*.partial")):  # by a worker that was killed
                left.unlink()
            progress.step(1, "Done")
            (folder / "plan.txt").unlink()  # what is left after the move is nothing to resume from
            move_folder(folder / "result", output, aside=folder / "old")

    def _prepare(self, folder: Path, inputs: tuple[str, ...], progress: Progress) -> Job:
        layout, tile, steps = self.layout, self.tiling.tile, level_steps(self.layout)
        key = self.provenance.batch_key
        start_or_resume(folder, key and f"{key} {self.tiling} {self.provenance}")
        read = stage(self.image, self.read, layout, self.tiling, folder, self.memory, progress.part(0, 0.7))
        calibrations = calibrate(read, layout, self.settings, progress.part(0.7, 1))
        manifest = Manifest(
            settings=self.settings,
            layout=layout,
            calibrations=[(*index, chosen) for index, chosen in calibrations.items()],
            inputs=inputs,
            **vars(self.provenance),
        )
        signal = np.result_type(*{restore(np.zeros(1), one.noise).dtype for one in calibrations.values()})
        with once(folder / "created") as is_new:
            if is_new:
                shutil.rmtree(folder / "result", ignore_errors=True)
                create_images(LocalStore(folder / "result"), manifest, steps, signal, tile)
                create_pyramid(
                    zarr.create_group(folder / "final", overwrite=True), np.int32, layout, steps[:1], tile
                )
        images = open_images(zarr.open_group(folder / "result", mode="r+"), layout, steps)
        final = open_pyramid(zarr.open_group(folder / "final", mode="r+"), layout, steps[:1])
        return Job(read, layout, calibrations, self.settings, self.tiling, folder, images, final)

    def _fit_tiles(self, job: Job, tiles: list[Tile], progress: Progress) -> list[Findings]:
        found = {
            tile.number: Findings.load(path) for tile in tiles if (path := job.checkpoint(tile)).exists()
        }
        left = [tile for tile in tiles if tile.number not in found]
        fitted = run_tasks(
            job.fit_tile,
            left,
            progress,
            "Fitting chunks",
            workers=self.workers,
            weights=[float(np.diff(tile.core, axis=0).prod()) for tile in left],
        )
        found.update(zip((tile.number for tile in left), fitted, strict=True))
        return [found[tile.number] for tile in tiles]
