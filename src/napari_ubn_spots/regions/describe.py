"""Describe: features of each reading that have no units.

They tell its shape, its contrast against the noise, how its inside and its outline look as shares of
that contrast, what the posterior says there, and what lies around it.
"""

import math

import numpy as np

from ..compute.arrays import Array, Columns, Floats
from ..compute.filters import blur, local_maximum
from ..compute.parallel import in_ranges
from ..compute.resampling import halve
from ..image.noise import restore
from ..result.rows import join_rows
from ..settings import NoiseModel
from .octaves import Octave
from .propose import Readings
from .tally import TALLIES, tally

MEASURES = ("z", "y", "x", "sign", "ground", "brightness")
"""The columns that are no features: the centroid in the frame, the polarity, the level round the reading,
and the logarithm of its contrast without the square root that standardising took."""
_LOG_2 = np.float32(np.log(2))


def _cells(shape: tuple[int, ...], factors: tuple[int, ...], centres: Floats) -> Array:
    """The flat index of each centre on a grid whose pixels are `factors` of the frame's wide."""
    return np.asarray(np.ravel_multi_index(((centres.T + 0.5) / factors).astype(int).T, shape, mode="clip"))


def _surroundings(readings: Readings, octaves: list[Octave], centres: Floats) -> Columns:
    """At each centre: the texture of the band nearby, and the level on coarser octaves."""
    octave, band = readings.octave, readings.octave.band[:, ::2, ::2]
    size, (z, y, x), by = abs(band), octave.factors, 2 if octave.steps[0] < 2.5 else 1
    moments = {"busy": np.sqrt(size), "rise": band * size, "power": band * band}
    wide = round(4 / by / octave.steps[0], 1), 3.0, 3.0
    blurred = {name: blur(halve(one, (by, 2, 2)), wide) for name, one in moments.items()}
    cells = _cells(blurred["busy"].shape, (by * z, 4 * y, 4 * x), centres)
    found = {name: one.take(cells) for name, one in blurred.items()}
    for name, ahead in (("far_above", 3), ("above", 2)):
        other = octaves[min(octave.number + ahead, len(octaves)) - 1]
        cells = _cells(other.smooth.shape, other.factors, centres)
        found[name] = other.smooth.take(cells)
    for name, sign in (("peak_nearby", 1), ("floor_nearby", -1)):
        found[name] = sign * local_maximum(other.smooth, (round(2 / other.steps[0]), 4, 4), sign).take(cells)
    return found


def measure_readings(readings: Readings, octaves: list[Octave]) -> Columns:
    """The plain means of one octave's readings, with what they need of it and of the `plain_octaves`."""
    octave, count = readings.octave, len(readings.bounds)
    field = octave.field or (octave.smooth, octave.smooth)
    images = tuple(one.reshape(-1) for one in (octave.smooth, octave.values, *field))
    sizes, rows = readings.bounds[:, 1] - readings.bounds[:, 0], np.empty((count, len(TALLIES)))
    given = readings.pixels, readings.bounds, *images, *octave.links, octave.values.shape, octave.steps
    in_ranges(tally, count, 32 * int(sizes.sum()), *given, rows)
    rows[:, :3] = (rows[:, :3] + 0.5) * octave.factors - 0.5
    columns = np.ascontiguousarray(rows.T, np.float32)
    constants = {
        "octave": octave.number,
        "sign": octave.sign,
        "has_field": octave.field is not None,
        "dimensions": octave.dimensions,
        "noise": octave.noise,
        "depth_step": octave.steps[0] if octave.dimensions == 3 else 1.0,
        "planes": min(len(octave.values), 8),
        "cell": math.prod(octave.steps[3 - octave.dimensions :]),
    }
    return (
        dict(zip(TALLIES, columns, strict=True))
        | dict(zip(constants, np.array([*constants.values()], "f4")[:, None].repeat(count, 1), strict=True))
        | {
            "size": sizes.astype(np.float32),
            "is_blob": readings.is_blob,
            "inner_neck": readings.necks[:, 0],
            "outer_neck": readings.necks[:, 1],
        }
        | dict(zip("zyx", rows.T, strict=False))
        | _surroundings(readings, octaves, rows[:, :3].T)
    )


def _log(values: Floats, least: float = 1e-3) -> Floats:
    return np.log(np.maximum(values, least))


def _sd(square: Floats, mean: Floats) -> Floats:
    return np.sqrt(np.maximum(square - mean**2, 0))


def _shape(of: Columns) -> Columns:
    dimensions, volume = of["dimensions"], of["size"] * of["cell"]
    ball = (dimensions + 1) * (np.pi / 3)
    radius, spread = (volume / ball) ** (1 / dimensions), np.maximum(of["product"], 1e-12) ** (1 / dimensions)
    # Faces count a slanted outline as a staircase. `ball_surface` is a unit ball's for each of its volume.
    surface = (of["faces"] + of["border"]) * of["cell"]
    ball_surface = np.where(dimensions == 3, np.float32(4.5), np.float32(8 / np.pi))
    return {
        "radius": np.log(radius) + of["octave"] * _LOG_2,
        "grid_radius": np.log(radius),
        "ragged": _log(surface * radius / (volume * ball_surface)),
        "unfilled": _log(_log((dimensions + 2) * spread / radius**2) + 0.01),
        "elongation": _log(of["longest"] / spread),
        "unevenness": _log(of["trace"] / dimensions / spread),
        "depth_share": np.where(dimensions == 3, _log(of["flatness"] / spread), 0),
        "border": np.sqrt(of["border"] / (of["faces"] + of["border"])),
        "irregularity": _log(_sd(of["reach_square"], of["reach"]), 0.02),
        "thickness": np.log(volume * ball_surface / np.maximum(surface, 1e-6)) + of["octave"] * _LOG_2,
        "touch_reach": (of["touch_reach"] - of["reach"] * of["touching"]) / (of["touching"] + 0.02),
        "is_blob": of["is_blob"],
        "depth_step": np.log(of["depth_step"]),
        "inner_neck": np.sqrt(1 - of["inner_neck"].clip(0, 1)),
        "outer_neck": np.sqrt(1 - of["outer_neck"].clip(0, 1)),
    } | {
        name: of[name]
        for name in ("octave", "dimensions", "planes", "nearest", "furthest", "waist", "taper", "in_depth")
    }


def _look(of: Columns, contrast: Floats) -> Columns:
    """The inside, the outline and the surroundings, as shares of the contrast."""
    mean, ground, touching, free = of["mean"], of["ground"], of["touching"] + 0.02, 1.02 - of["touching"]
    signed = {name: of[name] - mean for name in ("highest", "lowest", "centre", "middle", "rim")}
    signed |= {
        name: of[name] - ground
        for name in ("level", "near", "far", "above", "far_above", "peak_nearby", "floor_nearby")
    }
    signed |= {name: of[name] / touching for name in ("valley", "touch_level")}
    signed |= {name: of[name] / free for name in ("free_drop", "free_tail")}
    signed |= {name: of[name] for name in ("outward", "dip", "seam", "drop", "wide_drop")}
    signed |= {name: of[name] for name in ("axial_drop", "axial_tail")}
    sizes = {name: of[name] for name in ("slope", "hollow", "deepest_hollow", "tilt")}
    sizes |= {
        "level_sd": _sd(of["level_square"], of["level"]),
        "drop_sd": _sd(of["drop_square"], of["drop"]),
        "far_sd": _sd(of["far_square"], of["far"]),
        "ground_rough": of["ground_rough"] / free,
    }
    signed_shares = np.arcsinh(np.array([*signed.values()]) * (4 / contrast))
    shares = *signed_shares, *_log(np.array([*sizes.values()]) / contrast + 0.01)
    axial = _log(of["axial_drop"] / np.maximum(of["drop"], 0.01 * contrast), 0.1)
    return {
        **{f"{name}_share": share for name, share in zip(signed | sizes, shares, strict=True)},
        **{name: np.sqrt(of[name]) for name in ("gentle", "weak", "rising", "touching")},
        "dim_share": of["dim_share"],
        "texture": _log(_sd(of["square"], mean) / contrast + 0.01),
        "axial_sharpness": np.minimum(axial, 1),
        "sharpness": _log(of["drop"] * of["size"] ** (1 / of["dimensions"]) / contrast, 0.05),
    }


def describe(measured: list[Columns], model: NoiseModel) -> Columns:
    """The `MEASURES` and features of the readings of all octaves, in their order."""
    of = join_rows(measured)
    noise, contrast = of["noise"], np.maximum(of["mean"] - of["ground"], 0.05 * of["noise"])
    against_noise = {
        "contrast": np.log(contrast),
        "contrast_to_noise": np.log(contrast / noise).clip(max=5),
        "evidence": _log((of["mean"] - of["near"]) * np.sqrt(of["size"]) / noise, 1).clip(max=4.5),
        "seam_evidence": np.arcsinh(of["seam_evidence"]),
        "steepness": _log(of["drop"] / noise, 0.05).clip(max=4),
        "grain": _log(of["grain"] / noise**2, 0.05).clip(max=7),
        "busy": _log(of["busy"], 0.1).clip(max=3),
        "above_busy": _log(contrast / noise / (of["busy"] ** 2 + 0.01)).clip(max=6),
        "skew": of["rise"] / (of["power"] + 1e-6),
        "grey_levels": np.log(np.minimum(contrast / max(model.grey_step / model.sd, 1e-9), 20)),
        "correlation": np.log(noise) + of["octave"] * _LOG_2 * of["dimensions"] / 2,
    }
    spread = np.maximum(abs(of["spread"]), 1e-3)
    of_posterior = {
        "certainty": np.log(contrast / spread).clip(max=6),
        "inner_spread": np.log(spread),
        "rim_spread": _log(of["rim_spread"] / spread),
        "median_share": np.arcsinh(4 * (of["median"] - of["mean"]) / contrast),
        "field_drop_share": np.arcsinh(4 * of["field_drop"] / contrast),
        "cut_spread": _log((of["touch_spread"] + 0.02 * spread) / (of["touching"] + 0.02) / spread),
    }
    features = _shape(of) | _look(of, contrast) | against_noise
    features |= {name: values * of["has_field"] for name, values in of_posterior.items()}
    levels = np.array([np.maximum(of["mean"], of["middle"]), of["ground"]]) * of["sign"]
    level, ground = restore(levels, NoiseModel(sd=1, gain=model.gain / model.sd), overwrite=True) * of["sign"]
    measures = {name: of[name] for name in MEASURES[:-1]} | {"brightness": _log(level - ground, 0.01)}
    return {name: np.asarray(values, np.float32) for name, values in (measures | features).items()}


OF_POSTERIOR = ("certainty", "inner_spread", "rim_spread", "cut_spread", "median_share", "field_drop_share")
"""The features that are 0 on an octave without the field."""
