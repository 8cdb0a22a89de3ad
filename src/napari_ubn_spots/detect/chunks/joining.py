"""From the findings of all windows to one table and one set of labels."""

from collections import defaultdict

import numpy as np
import pandas as pd
import zarr

from ...compute.arrays import Labels, Mask
from ...compute.progress import Progress
from ...compute.tasks import run_tasks
from ...files.container import write_other_readings
from ...image.layout import FrameIndex
from ...result.assemble import number_spots, readings_by_label
from ...result.rows import join_rows, row_count
from ...result.selection import kept_rows
from .seams import Sighting, choose, unexplained
from .tile_tasks import Findings, Job, Painting, Tile


def join(
    job: Job, tiles: list[Tile], found: list[Findings], progress: Progress, workers: int
) -> tuple[pd.DataFrame, list[Painting]]:
    """The candidate table of the whole image, and the labels that go with it in each tile.

    The spots' other readings, which need no tile, are written at once.
    """
    windows: dict[FrameIndex, list[Findings]] = defaultdict(list)
    for tile, findings in zip(tiles, found, strict=True):
        windows[tile.index].append(findings)
    chosen = _settle_seams(job, windows, progress, workers)
    settled = {index: [one.keeping(chosen[index]) for one in windows[index]] for index in windows}
    tables = {index: join_rows([one.table for one in parts]) for index, parts in settled.items()}
    table, labels = number_spots(tables, job.layout)
    write_other_readings(zarr.open_group(job.folder / "result", mode="r+"), readings_by_label(tables, labels))
    kept = kept_rows(table, job.settings)
    by_frame = np.split(labels, np.cumsum([row_count(rows) for rows in tables.values()])[:-1])
    count = len(tiles) // len(settled)
    return table, [
        painting
        for frame, (parts, own) in enumerate(zip(settled.values(), by_frame, strict=True))
        for painting in _paintings(job, tiles[frame * count : (frame + 1) * count], parts, own, kept)
    ]


def _settle_seams(
    job: Job, windows: dict[FrameIndex, list[Findings]], progress: Progress, workers: int
) -> dict[FrameIndex, set[Sighting]]:
    """One sighting of each spot at a seam. The windows that had to be refitted are added to `windows`."""
    whole, cut = {}, []
    for index, findings in windows.items():
        progress.check()
        seen = [sighting for one in findings for sighting in one.sightings]
        whole[index] = choose([one for one in seen if one.room >= 1])
        cut += [(index, group) for group in unexplained([one for one in seen if one.room < 1], whole[index])]
    refits = run_tasks(job.refit, cut, progress, "Refitting spots across seams", workers=workers)
    for (index, pieces), refit in zip(cut, refits, strict=True):
        if refit is None:
            whole[index] += pieces
        else:
            whole[index] += refit.sightings
            windows[index].append(refit)
    return {index: set(choose(seen)) for index, seen in whole.items()}


def _paintings(
    job: Job, tiles: list[Tile], parts: list[Findings], labels: Labels, kept: Mask
) -> list[Painting]:
    """The paintings of one frame. `parts` start with those of `tiles`, and `labels` follow their rows."""
    by_part = np.split(labels, np.cumsum([row_count(one.table) for one in parts])[:-1])
    sighted: dict[int, list[tuple[Sighting, int]]] = defaultdict(list)
    for one, own in zip(parts, by_part, strict=True):
        for sighting, label in zip(one.sightings, own[one.final :].tolist(), strict=True):
            for position in job.tiling.tiles_under(sighting.bounds):
                sighted[position].append((sighting, label))
    paintings = []
    for position, tile in enumerate(tiles):
        final = by_part[position][: parts[position].final]
        used = np.concatenate([final, np.array([label for _, label in sighted[position]], np.int32)])
        paintings.append(Painting(tile, final, sighted[position], dropped=used[~kept[used - 1]]))
    return paintings
