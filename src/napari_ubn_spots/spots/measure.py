"""The spot table: measurements of the raw pixels inside each outline."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array, Columns, Floats, Labels, Mask
from ..image.filters import relative_spacing
from ..image.frame import Frame
from ..image.layout import Layout
from ..image.noise import noise_sd, rescale
from ..image.pyramid import fill_gaps, halve, interpolate
from ..parallel import flat_indices
from ..settings import Calibration
from .coarse import Coarse
from .grid import grow, relabel
from .rows import rows_by_frame
from .runs import Runs


@dataclass(frozen=True)
class _Intensity:
    """For each label from 0, in the image's units."""

    mean: Floats
    background: Floats

    def columns(self, sizes: Floats) -> dict[str, Floats]:
        return {
            "mean_intensity": self.mean,
            "integrated_intensity": self.mean * sizes,
            "net_intensity": (self.mean - self.background) * sizes,
            "background": self.background,
            "contrast": self.mean - self.background,
        }


def _intensity(
    raw: Array, runs: Runs, coarse: Coarse, covered: Labels, origin: float, unit: float
) -> _Intensity:
    """The background is that of the nearest `coarse` pixels not `covered`, continued beneath each spot."""
    values = rescale(raw, origin, unit)
    # In a crowd, pixels near a spot count for a little, so that the background is never from far away.
    weight = coarse.weigh_background(covered, grow(covered, 1, coarse.steps), 0.02)
    mean, binned = runs.mean(values), halve(values, coarse.factors)
    del values
    background = (
        runs.mean(interpolate(fill_gaps(binned, weight), raw.shape)) if weight.any() else mean * np.nan
    )
    return _Intensity(origin + unit * mean, origin + unit * background)


def _beside_missing_data(labels: Labels, present: Mask, count: int) -> Mask:
    touching, complete = np.zeros(count + 1, bool), present.all()
    for axis in np.flatnonzero(np.array(labels.shape) > 1):
        lines = labels.swapaxes(axis, 0)
        touching[lines[[0, -1]]] = True
        if not complete:
            missing = ~present.swapaxes(axis, 0)
            touching[lines[1:][missing[:-1]]] = touching[lines[:-1][missing[1:]]] = True
    return touching


def measure_regions(
    frame: Frame,
    labels: Labels,
    calibration: Calibration,
    level: float,
    probability: Floats | None = None,
    size_variance: Floats | None = None,
) -> Columns:
    """The table of a `FrameResult` for labels 1 to n. `frame` may be a crop.

    Without a `probability` and `size_variance` for each label, the outlines are taken as certain.
    """
    labels = np.ascontiguousarray(labels, np.int32)
    count, noise, normal = int(labels.max()), frame.noise, NormalDist().inv_cdf((1 + level) / 2)
    runs, real = Runs(labels, count), np.append(0, np.ones(count) if probability is None else probability)
    coarse = Coarse.of(frame.usable, frame.steps)
    intensity = _intensity(frame.raw, runs, coarse, runs.cover(real > 0.5, coarse), noise.level, noise.sd)
    size, contrast = np.maximum(runs.sizes, 1), intensity.mean - intensity.background
    size_sd = np.sqrt(np.append(0, np.zeros(count) if size_variance is None else size_variance))
    # The background comes from a band round the outline, of about this many pixels.
    band = 8 * size ** (2 / 3 if len(labels) > 1 else 1 / 2)
    spot_sd, background_sd = (noise_sd(signal, noise) for signal in (intensity.mean, intensity.background))
    from_noise = np.hypot(spot_sd / np.sqrt(size), background_sd / np.sqrt(band)) * frame.independent_sd
    contrast_sd = np.hypot(from_noise, 0.5 * contrast * size_sd / size)
    saturated = np.zeros(count + 1, bool)
    if (ceiling := calibration.saturation) is not None:
        saturated[labels.take(flat_indices(lambda value: value >= ceiling, frame.raw))] = True
    columns = dict(zip("zyx", runs.centres, strict=True)) | {
        "probability": real,
        "size": runs.sizes.astype(int),
        "size_lower": np.maximum(runs.sizes - normal * size_sd, 0),
        "size_upper": runs.sizes + normal * size_sd,
        "physical_size": runs.sizes * np.prod(frame.spacing[0 if len(labels) > 1 else 1 :]),
        **intensity.columns(runs.sizes),
        "contrast_lower": contrast - normal * contrast_sd,
        "contrast_upper": contrast + normal * contrast_sd,
        "saturated": saturated,
        "touches_edge": _beside_missing_data(labels, frame.present, count),
    }
    return {name: values[1:] for name, values in columns.items()}


def measure_other(
    table: pd.DataFrame, labels: Labels, candidates: Labels, layout: Layout, image: Any, name: str
) -> pd.DataFrame:
    """`table` with the intensities of `image` inside its rows' `labels`, in columns that start with `name`.

    No pixel of `candidates` counts as background.
    """
    other = layout.fit_to_result(image, name)
    if other.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, but its type is {other.dtype}")
    empty = _Intensity(np.full(len(table), np.nan), np.full(len(table), np.nan))
    for index, rows in rows_by_frame(table).items():
        raw, spots = np.asarray(layout.view(other, index)), np.ascontiguousarray(layout.view(labels, index))
        wanted = table["label"].to_numpy()[rows]
        kept = np.zeros(max(spots.max(), wanted.max()) + 1, bool)
        kept[wanted] = True
        finite = np.isfinite(raw)
        origin = float(raw[np.unravel_index(finite.argmax(), raw.shape)])
        coarse = Coarse.of(finite, relative_spacing(raw.shape, layout.spacing))
        covered = (halve(np.asarray(layout.view(candidates, index)) > 0, coarse.factors) > 0).astype(np.int32)
        found = _intensity(raw, Runs(relabel(spots, kept), len(rows)), coarse, covered, origin, 1.0)
        place = np.cumsum(kept)[wanted]
        empty.mean[rows], empty.background[rows] = found.mean[place], found.background[place]
    columns = empty.columns(table["size"].to_numpy(float))
    return table.assign(**{f"{name}_{column}": values for column, values in columns.items()})
