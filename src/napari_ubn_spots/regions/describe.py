"""Describe: features of each reading that have no units.

They tell its shape, its contrast against the noise, how its inside and its outline look as shares of
that contrast, what the posterior says there, and what lies around it.
"""

import numpy as np

from ..compute.arrays import Columns, Floats
from ..compute.filters import blur, local_maximum
from ..compute.parallel import in_ranges
from ..compute.resampling import halve
from ..result.rows import join_rows
from ..settings import NoiseModel
from .octaves import Octave
from .propose import Readings, middle_band_sd
from .tally import TALLIES, tally

MEASURES = ("z", "y", "x", "sign", "level", "ground")
"""The columns that are no features: the centroid in the frame, the polarity, and the levels in and round."""


def _under(image: Floats, factors: tuple[int, ...], centres: Floats) -> Floats:
    places = np.minimum((centres + 0.5) // factors, np.array(image.shape) - 1).astype(int)
    return np.asarray(image[tuple(places.T)])


def _surroundings(readings: Readings, octaves: list[Octave], centres: Floats) -> Columns:
    """At each centre: the texture of the band nearby, and the level on coarser octaves."""
    octave = readings.octave
    band = np.ascontiguousarray(readings.band[:, ::2, ::2]) / np.float32(middle_band_sd(octave))
    root, factors = np.sqrt(abs(band)), tuple(np.multiply(octave.factors, (1, 4, 4)).tolist())
    wide = round(12 / octave.steps[0], 1) / 2, 4.0, 4.0
    moments = {"busy": root, "rise": band * abs(band), "power": band * band}
    found = {
        name: _under(blur(halve(one, (1, 2, 2)), wide), factors, centres) for name, one in moments.items()
    }
    coarser = [one for one in octaves if one.number >= octave.number]
    for name, ahead in (("above", 2), ("far_above", 3)):
        other = coarser[min(ahead, len(coarser) - 1)]
        found[name] = _under(other.smooth, other.factors, centres)
    other = coarser[min(2, len(coarser) - 1)]
    for name, sign in (("peak_nearby", 1), ("floor_nearby", -1)):
        extreme = local_maximum(other.smooth, (round(2 / other.steps[0]), 4, 4), sign)
        found[name] = sign * _under(extreme, other.factors, centres)
    return found


def measure_readings(readings: Readings, octaves: list[Octave]) -> Columns:
    """The plain means of one octave's readings, with what they need of the octave."""
    octave, count = readings.octave, len(readings.bounds)
    images = tuple(one.reshape(-1) for one in (octave.smooth, octave.values, octave.median, octave.spread))
    sizes, rows = np.diff(readings.bounds)[:, 0], np.empty((count, len(TALLIES)))
    given = readings.pixels, readings.bounds, images, octave.links, octave.values.shape, octave.steps
    in_ranges(tally, count, 32 * int(sizes.sum()), *given, rows)
    centres = (rows[:, :3] + 0.5) * octave.factors - 0.5
    rows[:, :3] = centres
    constants = {
        "octave": octave.number,
        "sign": octave.sign,
        "dimensions": octave.dimensions,
        "noise": octave.noise,
        "depth_step": octave.steps[0] if octave.dimensions == 3 else 1.0,
        "planes": min(len(octave.values), 8),
        "cell": np.prod(octave.steps[3 - octave.dimensions :]),
    }
    return (
        dict(zip(TALLIES, rows.T, strict=True))
        | {name: np.full(count, value) for name, value in constants.items()}
        | {
            "size": sizes,
            "blur": readings.blur,
            "inner_neck": readings.necks[:, 0],
            "outer_neck": readings.necks[:, 1],
        }
        | _surroundings(readings, octaves, centres)
    )


def _log(values: Floats, least: float = 1e-3) -> Floats:
    return np.log(np.maximum(values, least))


def _sd(square: Floats, mean: Floats) -> Floats:
    return np.sqrt(np.maximum(square - mean**2, 0))


def _shape(of: Columns) -> Columns:
    dimensions, volume = of["dimensions"], of["size"] * of["cell"]
    ball = np.where(dimensions == 3, 4 * np.pi / 3, np.pi)
    radius, spread = (volume / ball) ** (1 / dimensions), np.maximum(of["product"], 1e-12) ** (1 / dimensions)
    surface = (of["faces"] + of["border"]) * of["cell"]
    return {
        "radius": np.log(radius) + of["octave"] * np.log(2),
        "grid_radius": np.log(radius),
        "ragged": _log(surface * radius / (volume * dimensions * np.where(dimensions == 3, 1.5, 4 / np.pi))),
        "unfilled": _log(_log((dimensions + 2) * spread / radius**2) + 0.01),
        "elongation": _log(of["longest"] / spread),
        "unevenness": _log(of["trace"] / dimensions / spread),
        "depth_share": np.where(dimensions == 3, _log(of["flatness"] / spread), 0),
        "border": np.sqrt(of["border"] / (of["faces"] + of["border"])),
        "irregularity": _log(_sd(of["reach_square"], of["reach"]), 0.02),
        "touch_reach": (of["touch_reach"] - of["reach"] * of["touching"]) / (of["touching"] + 0.02),
        "is_blob": of["blur"] > 0,
        "blur": of["blur"] / radius,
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
    signed = {name: of[name] - mean for name in ("highest", "lowest", "centre", "middle", "rim", "median")}
    signed |= {
        name: of[name] - ground
        for name in ("level", "near", "far", "above", "far_above", "peak_nearby", "floor_nearby")
    }
    signed |= {name: of[name] / touching for name in ("valley", "touch_level")}
    signed |= {name: of[name] / free for name in ("free_drop", "free_tail")}
    signed |= {name: of[name] for name in ("outward", "dip", "drop", "wide_drop", "field_drop", "inner_rise")}
    sizes = {name: of[name] for name in ("slope", "hollow", "deepest_hollow", "tilt")}
    sizes |= {
        "level_sd": _sd(of["level_square"], of["level"]),
        "drop_sd": _sd(of["drop_square"], of["drop"]),
        "far_sd": _sd(of["far_square"], of["far"]),
        "ground_rough": of["ground_rough"] / free,
    }
    return (
        {f"{name}_share": np.arcsinh(4 * values / contrast) for name, values in signed.items()}
        | {f"{name}_share": _log(values / contrast + 0.01) for name, values in sizes.items()}
        | {name: np.sqrt(of[name]) for name in ("gentle", "weak", "rising", "touching")}
        | {"dim_share": of["dim_share"], "texture": _log(_sd(of["square"], mean) / contrast + 0.01)}
        | {"sharpness": _log(of["drop"] * of["size"] ** (1 / of["dimensions"]) / contrast, 0.05)}
    )


def describe(measured: list[Columns], model: NoiseModel) -> Columns:
    """The `MEASURES` and features of the readings of all octaves, in their order."""
    of = join_rows(measured)
    noise, contrast = of["noise"], np.maximum(of["mean"] - of["ground"], 0.05 * of["noise"])
    against_noise = {
        "contrast": np.log(contrast),
        "contrast_to_noise": np.log(contrast / noise).clip(max=5),
        "evidence": _log((of["mean"] - of["near"]) * np.sqrt(of["size"]) / noise, 1).clip(max=4.5),
        "steepness": _log(of["drop"] / noise, 0.05).clip(max=4),
        "grain": _log(of["grain"] / noise**2, 0.05).clip(max=7),
        "busy": _log(of["busy"], 0.1).clip(max=3),
        "above_busy": _log(contrast / noise / (of["busy"] ** 2 + 0.01)).clip(max=6),
        "skew": of["rise"] / (of["power"] + 1e-6),
        "grey_levels": np.log(np.minimum(contrast * model.sd / (model.grey_step or 1e-9 * model.sd), 20)),
        "correlation": np.log(noise) + of["octave"] * np.log(2) * of["dimensions"] / 2,
    }
    spread = np.maximum(abs(of["spread"]), 1e-3)
    of_posterior = {
        "certainty": np.log(contrast / spread).clip(max=6),
        "inner_spread": np.log(spread),
        "rim_spread": _log(of["rim_spread"] / spread),
        "cut_spread": _log((of["touch_spread"] + 0.02 * spread) / (of["touching"] + 0.02) / spread),
    }
    features = _shape(of) | _look(of, contrast) | against_noise | of_posterior
    measures = {axis: of[axis] for axis in (*"zyx", "sign")} | {
        "level": np.maximum(of["mean"], of["middle"]),
        "ground": of["ground"],
    }
    return {name: np.asarray(values, np.float32) for name, values in (measures | features).items()}


OF_POSTERIOR = ("certainty", "inner_spread", "rim_spread", "cut_spread", "median_share", "field_drop_share")
"""The features that mean nothing before the field is fitted."""
