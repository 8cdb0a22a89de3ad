"""The spot table: measurements of the raw pixels inside each outline."""

import numpy as np

from ..compute.arrays import Columns, Floats, Labels, Mask, in_sds
from ..compute.coarse import Coarse
from ..compute.parallel import flat_indices
from ..compute.runs import Runs
from ..image.frame import Frame
from ..image.noise import noise_sd
from ..result.intensity import measure_intensity
from ..settings import Calibration
from ..settings.regions import RegionReference
from .shape import measure_shapes

_NO_BACKGROUND = 0.1
"""A candidate likelier than this may well be real, if in another shape, so it is not taken as background."""


def _beside_missing_data(labels: Labels, present: Mask, count: int) -> Mask:
    touching, complete = np.zeros(count + 1, bool), present.all()
    for axis in np.flatnonzero(np.array(labels.shape) > 1):
        lines = labels.swapaxes(axis, 0)
        touching[lines[[0, -1]]] = True
        if not complete:
            missing = ~present.swapaxes(axis, 0)
            touching[lines[1:][missing[:-1]]] = touching[lines[:-1][missing[1:]]] = True
    return touching


def size_variance(zones: Runs, inside: Floats, glow: Floats) -> Floats:
    """For each zone, given its pixels' chances of lying `inside` its spot, and its `Levels.glow`."""
    size = zones.sum(inside)
    # Neighbouring rim pixels move together, and a soft edge leaves the outline's place open.
    from_rim = 9 * np.maximum(size - zones.sum(inside, inside), 0)
    return np.asarray(from_rim + (0.5 * glow.clip(0, 1) * (zones.sizes - size)) ** 2)


def _against_typical(frame: Frame, sizes: Floats, brightness: Floats, calibration: Calibration) -> Columns:
    """Ratios to the image's typical object, which a result of format 1 does not know."""
    typical, dimensions = calibration.learned, 3 if len(frame.raw) > 1 else 2
    if not isinstance(typical, RegionReference):
        return dict.fromkeys(("relative_size", "relative_brightness"), np.full(len(sizes), np.nan))
    ball = (4 / 3 if dimensions == 3 else 1) * np.pi * typical.radius**dimensions
    pixel = np.prod(frame.steps, where=np.isfinite(frame.steps))
    return {"relative_size": sizes * pixel / ball, "relative_brightness": brightness / typical.brightness}


def measure_regions(
    frame: Frame,
    labels: Labels,
    calibration: Calibration,
    level: float,
    probability: Floats | None = None,
    variance: Floats | None = None,
) -> Columns:
    """The table of a `FrameResult` for labels 1 to n. `frame` may be a crop.

    Without a `probability` and a `variance` of the size for each label, the outlines are taken as certain.
    """
    labels = np.ascontiguousarray(labels, np.int32)
    count, noise, normal = int(labels.max()), frame.noise, in_sds(level)
    runs, real = Runs(labels, count), np.append(0, np.ones(count) if probability is None else probability)
    coarse = Coarse.of(frame.usable, frame.steps)
    intensity = measure_intensity(
        frame.raw, runs, coarse, runs.cover(real > _NO_BACKGROUND, coarse), noise.level, noise.sd
    )
    size, contrast = np.maximum(runs.sizes, 1), intensity.mean - intensity.background
    size_sd = np.sqrt(np.append(0, np.zeros(count) if variance is None else variance))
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
        "brightness": np.abs(contrast),
        "score": np.abs(contrast) / from_noise,
        "texture": intensity.sd / np.maximum(np.abs(contrast), from_noise),
        **_against_typical(frame, runs.sizes, np.abs(contrast), calibration),
        **measure_shapes(labels, runs, frame.steps),
        "saturated": saturated,
        "touches_edge": _beside_missing_data(labels, frame.present, count),
    }
    return {name: values[1:] for name, values in columns.items()}
