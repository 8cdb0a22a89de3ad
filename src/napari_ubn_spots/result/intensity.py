"""Intensities inside outlines and of the background beneath them, in the fitted image or in another."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..compute.arrays import Array, Floats, Labels
from ..compute.coarse import Coarse
from ..compute.filters import relative_spacing
from ..compute.labels import grow, relabel
from ..compute.resampling import fill_gaps, halve, interpolate
from ..compute.runs import Runs
from ..image.layout import Layout
from ..image.lazy import as_array
from ..image.noise import rescale
from .rows import rows_by_frame


@dataclass(frozen=True)
class Intensity:
    """For each label from 0, in the image's units."""

    mean: Floats
    background: Floats
    sd: Floats

    def columns(self, sizes: Floats) -> dict[str, Floats]:
        return {
            "mean_intensity": self.mean,
            "integrated_intensity": self.mean * sizes,
            "net_intensity": (self.mean - self.background) * sizes,
            "background": self.background,
            "contrast": self.mean - self.background,
        }


def measure_intensity(
    raw: Array, runs: Runs, coarse: Coarse, covered: Labels, origin: float, unit: float
) -> Intensity:
    """The background is that of the nearest `coarse` pixels not `covered`, continued beneath each spot."""
    values = rescale(raw, origin, unit)
    # In a crowd, pixels near a spot count for a little, so that the background is never from far away.
    weight = coarse.weigh_background(covered, grow(covered, 1, coarse.steps), 0.02)
    mean, binned = runs.mean(values), halve(values, coarse.factors)
    sd = np.sqrt(np.maximum(runs.sum(values, values) / np.maximum(runs.sizes, 1) - mean**2, 0))
    del values
    background = (
        runs.mean(interpolate(fill_gaps(binned, weight), raw.shape)) if weight.any() else mean * np.nan
    )
    return Intensity(origin + unit * mean, origin + unit * background, unit * sd)


def measure_other(
    table: pd.DataFrame, labels: Labels, candidates: Labels, layout: Layout, image: Any, name: str, mask: Any
) -> pd.DataFrame:
    """`table` with the intensities of `image` inside its rows' `labels`, in columns that start with `name`.

    No pixel of `candidates` counts as background, nor any where `mask` is false.
    """
    other = layout.fit_to_result(as_array(image), name)
    if other.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, but its type is {other.dtype}")
    used = None if mask is None else layout.fit_to_result(as_array(mask) != 0, "mask")
    empty = Intensity(*np.full((3, len(table)), np.nan))
    for index, rows in rows_by_frame(table).items():
        raw, spots = np.asarray(layout.view(other, index)), np.ascontiguousarray(layout.view(labels, index))
        wanted = table["label"].to_numpy()[rows]
        kept = np.zeros(max(spots.max(), wanted.max()) + 1, bool)
        kept[wanted] = True
        finite = np.isfinite(raw)
        if used is not None:
            finite &= np.asarray(layout.view(used, index))
        origin = float(raw[np.unravel_index(finite.argmax(), raw.shape)])
        coarse = Coarse.of(finite, relative_spacing(raw.shape, layout.spacing))
        covered = (halve(np.asarray(layout.view(candidates, index)) > 0, coarse.factors) > 0).astype(np.int32)
        raw, spots = np.where(finite, raw, origin), np.where(finite, spots, 0)
        found = measure_intensity(raw, Runs(relabel(spots, kept), len(rows)), coarse, covered, origin, 1.0)
        place = np.cumsum(kept)[wanted]
        empty.mean[rows], empty.background[rows] = found.mean[place], found.background[place]
    columns = empty.columns(table["size"].to_numpy(float))
    return table.assign(**{f"{name}_{column}": values for column, values in columns.items()})
