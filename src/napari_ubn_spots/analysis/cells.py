"""Spots per cell: from an image's channels, or from their results, to a table of cells."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..compute.progress import Progress
from ..detect.array import detect_spots
from ..image.layout import Layout
from ..image.lazy import Frames, as_array, frames_of
from ..result import SpotResult
from ..settings import Settings
from .colocalisation import Colocalisation, colocalise
from .outlines import describe_cells, grow_nuclei, lacks_depth
from .recipe import NUCLEI, Recipe, channel_of, detection_name, given_fields


@dataclass(frozen=True, eq=False, repr=False)
class Measurements:
    """What a recipe found in one image.

    Attributes
    ----------
    labels
        The cells, with the image's shape without its channel axis. `None` if there are none to count in.
    cells
        A row for each cell, frame and spot channel `c`.
    spots
        A row for each spot of each spot channel, with its `cell`, or 0.
    summary
        A row for each frame and spot channel.
    pairs
        The colocalisation, if the recipe asks for one.
    results
        The result of each detection: `"nuclei"`, and `"c1"` for the spots of channel 1.
    notes
        What a user should know about these figures.
    """

    labels: Any
    cells: pd.DataFrame
    spots: pd.DataFrame
    summary: pd.DataFrame
    pairs: Colocalisation | None
    results: Mapping[str, SpotResult]
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        figures = f"{len(self.spots)} spots, {self.cells['cell'].nunique()} cells"
        return f"<Measurements: {' '.join([f'{figures}.', *self.notes])}>"


def measure_cells(
    image: Any,
    recipe: Settings | None = None,
    *,
    cells: Any = None,
    mask: Any = None,
    progress: Progress | None = None,
    **changes: Any,
) -> Measurements:
    """Find the nuclei and the spots of an image with several channels, and count the spots in each cell.

    Parameters
    ----------
    image
        An array with a channel axis, in 2D or 3D, with or without time.
    recipe, **changes
        A `Recipe`, and any of its fields by name: `axes`, the channels of the `nuclei` and the `spots`, a
        distance to `grow` the nuclei by, two channels to `colocalise`, and settings for the spots.
    cells
        A label image or a result to count in, in place of the nuclei. One plane stands for a whole stack.
    mask
        True where the image is to be used. It has the image's shape without the channel axis.
    progress
        Receives the progress, and can cancel the work.

    Returns
    -------
    Measurements

    Examples
    --------
    >>> from napari_ubn_spots.samples import foci_image
    >>> found = measure_cells(foci_image(), axes="CYX", nuclei=0, spots=[1])
    >>> len(found.cells), bool(found.cells["count"].mean() > 3)
    (12, True)
    """
    given = given_fields(recipe) if recipe else {}
    whole, progress = Recipe().replace(**given | changes), progress or Progress()
    if whole.nuclei is None and cells is None:
        raise ValueError("there are no cells to count in: give the channel of the nuclei, or cells")
    if whole.is_plain:
        whole = whole.replace(spots=_channels_of(whole, np.shape(image)), channel=None)
    results = detect_channels(image, whole, mask, progress.part(0, 0.9))
    return tabulate(whole, results, image, cells, progress.part(0.9, 1))


def _channels_of(recipe: Recipe, shape: tuple[int, ...]) -> list[int | None]:
    every = [settings.channel for settings in recipe.detections(shape).values()]
    return every if recipe.channel is None else [recipe.channel]


def detect_channels(image: Any, recipe: Recipe, mask: Any, progress: Progress) -> dict[str, SpotResult]:
    """Fit each of the recipe's detections."""
    detections = recipe.detections(np.shape(image))
    share = 1 / len(detections)
    return {
        name: detect_spots(image, settings, mask=mask, progress=progress.part(k * share, (k + 1) * share))
        for k, (name, settings) in enumerate(detections.items())
    }


def tabulate(
    recipe: Recipe,
    results: Mapping[str, SpotResult],
    image: Any,
    cells: Any = None,
    progress: Progress | None = None,
) -> Measurements:
    """The tables of an image, given a result for each of `recipe.detections`. Nothing is fitted.

    `image`, or a mapping of its channels, is read for the cells' mean intensities. `cells` is a label image
    or a result.
    """
    progress, nuclei = progress or Progress(), results.get(NUCLEI)
    channels = {channel_of(name): one for name, one in results.items() if name != NUCLEI}
    first = next(iter(channels.values()))
    outlines = _outlines(recipe, nuclei, cells)
    labels = None if outlines is None else first.layout.fit_to_result(outlines, "cells")
    inner = nuclei.labels if nuclei and (cells is not None or recipe.grow) else None
    spots, counts = {}, {}
    for channel, result in channels.items():
        progress.check()
        spots[channel], counts[channel] = _count(result, labels, inner)
    summaries = {channel: result.summary for channel, result in channels.items()}
    pairs = None
    if recipe.colocalise:
        a, b = (results[detection_name(channel)] for channel in recipe.colocalise)
        pairs = colocalise(a, b, within=labels, shift=recipe.shift, max_distance=recipe.max_distance)
        _add_pairs(pairs, recipe.colocalise[0], spots, counts, summaries)
    table = _by_channel(counts)
    if labels is not None:
        flat, frames = lacks_depth(outlines, first.layout), _frames(image, first.layout)
        shapes = describe_cells(
            labels, first.layout, flat=flat, fitted=first.median, channels=frames, progress=progress
        )
        if nuclei and cells is None:
            cut = nuclei.table["label"][nuclei.table["touches_edge"]]
            shapes["touches_edge"] |= shapes["cell"].isin(cut)
        table = _joined(shapes, table.drop(columns="cell_size"))
    notes = [*_notes(table, labels is not None, cells is None, spots), *(pairs.notes if pairs else ())]
    return Measurements(
        labels, table, _by_channel(spots), _by_channel(summaries), pairs, dict(results), tuple(notes)
    )


def _outlines(recipe: Recipe, nuclei: SpotResult | None, cells: Any) -> Any:
    if cells is not None:
        if recipe.grow:
            raise ValueError("give cells, or a distance to grow the nuclei by, not both")
        return cells.labels if isinstance(cells, SpotResult) else as_array(cells)
    if nuclei is None:
        return None
    return grow_nuclei(nuclei.labels, nuclei.layout, recipe.grow) if recipe.grow else nuclei.labels


def _frames(image: Any, layout: Layout) -> dict[int, Frames]:
    if isinstance(image, Mapping):
        return {channel: frames_of(one, layout) for channel, one in image.items()}
    count = layout.channels
    return {channel: frames_of(image, replace(layout, channel=channel)) for channel in range(count)}


def _count(result: SpotResult, labels: Any, nuclei: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The spots with their cells, and the cells' totals: whole, and inside and outside any `nuclei`."""
    if labels is None:
        return result.table, pd.DataFrame({"cell": np.empty(0, int)})
    spots, cells = result.count_in_cells(labels)
    if nuclei is None:
        return spots, cells
    for part, where in (("nuclear", nuclei > 0), ("cytoplasmic", nuclei == 0)):
        there, totals = result.count_in_cells(labels * where)
        if part == "nuclear":
            spots["in_nucleus"] = there["cell"] > 0
        keys = [name for name in ("t", "cell") if name in cells]
        totals = cells[keys].merge(totals.drop(columns="c", errors="ignore"), how="left", on=keys)
        for name in cells.columns.intersection(totals.columns).difference(keys, sort=False):
            # A cell without this part has no spots there, and so no mean of them.
            values = totals[name] if name.startswith("mean_") else totals[name].fillna(0)
            cells[f"{part}_{name.removeprefix('cell_')}"] = values.astype(cells[name].dtype)
    return spots, cells


def _add_pairs(
    pairs: Colocalisation,
    channel: int,
    spots: dict[int, pd.DataFrame],
    counts: dict[int, pd.DataFrame],
    summaries: dict[int, pd.DataFrame],
) -> None:
    """Give the rows of the first of the paired channels the columns of the colocalisation."""
    paired = pairs.table.groupby("label_a")["probability"].sum()
    spots[channel] = spots[channel].assign(colocalised=spots[channel]["label"].map(paired).fillna(0.0))
    frames = pairs.frames.drop(columns=["t", "count"], errors="ignore")
    summaries[channel] = pd.concat([summaries[channel], frames], axis=1)
    if len(counts[channel]):
        counts[channel] = counts[channel].merge(pairs.cells.drop(columns="count"), how="left")


def _by_channel(tables: dict[int, pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat([rows.assign(c=channel) for channel, rows in tables.items()], ignore_index=True)
    leading = [name for name in ("label", "cell", "t", "c") if name in table]
    return table[leading + [name for name in table if name not in leading]]


def _joined(shapes: pd.DataFrame, counts: pd.DataFrame) -> pd.DataFrame:
    keys = [name for name in ("cell", "t", "c") if name in counts]
    shapes = shapes if "t" in keys else shapes.drop(columns="t")
    return pd.concat([counts[keys].merge(shapes, how="left"), counts.drop(columns=keys)], axis=1)


def _notes(
    cells: pd.DataFrame, has_cells: bool, from_nuclei: bool, spots: dict[int, pd.DataFrame]
) -> list[str]:
    notes = [f"No spots were found in channel {c}." for c, rows in spots.items() if not len(rows)]
    if has_cells and not len(cells):
        notes.append(
            "No nuclei were found: is their channel right?" if from_nuclei else "The cells are empty."
        )
    return notes
