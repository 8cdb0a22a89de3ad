"""The table of puncta, in the image's units."""

from statistics import NormalDist

import numpy as np

from ..compute.arrays import Array, Columns, Floats
from ..image.frame import Frame
from .model import Optics, Sources

_EDGE = 2.0  # widths
_SELECTION = 2.5  # restores the coverage of positions at the lowest scores


def _touches_edge(sources: Sources, frame: Frame, optics: Optics) -> Array:
    """Whether the image's border or missing data cut off a notable part of each source's light."""
    shape, touches = np.array(frame.present.shape), np.zeros(len(sources), bool)
    for axis in range(3 - optics.dims, 3):
        for side in (-_EDGE, _EDGE):
            rim = np.rint(sources["position"] + side * sources["width"] * (np.arange(3) == axis)).astype(int)
            inside = np.clip(rim, 0, shape - 1)
            touches |= (inside != rim).any(1) | ~frame.present[tuple(inside.T)]
    return touches


def tabulate(
    sources: Sources, chances: Floats, sizes: Array, frame: Frame, optics: Optics, level: float
) -> Columns:
    """One row for each source. `sizes` are their masks' pixel counts."""
    normal, noise, first = NormalDist().inv_cdf((1 + level) / 2), frame.noise, 3 - optics.dims

    def interval(name: str, value: Floats, sd: Floats) -> dict[str, Floats]:
        return {name: value, f"{name}_lower": value - normal * sd, f"{name}_upper": value + normal * sd}

    # A faint spot is found partly because noise made it look sharp.
    wider = sources["doubt"]
    vaguer = wider * np.hypot(1, _SELECTION / np.maximum(sources["score"], 3))
    amplitude = sources["amplitude"] * noise.sd
    flux = amplitude * (np.sqrt(2 * np.pi) * sources["width"][:, first:]).prod(1)
    columns: Columns = {axis: sources["position"][:, k] for k, axis in enumerate("zyx")}
    columns["probability"] = chances
    for k, axis in enumerate("zyx"):
        columns |= interval(axis, sources["position"][:, k], sources["position_sd"][:, k] * vaguer)
    columns |= interval("amplitude", amplitude, sources["amplitude_sd"] * wider * noise.sd)
    columns |= interval("net_intensity", flux, np.abs(flux) * sources["flux_sd"] * wider)
    columns["background"] = noise.level + noise.sd * sources["background"]
    columns |= {f"{axis}_width": sources["width"][:, k] for k, axis in enumerate("zyx")}
    columns |= {
        "score": sources["score"],
        "brightness": np.abs(amplitude),
        "size": sizes,
        "saturated": sources["saturated"],
        "touches_edge": _touches_edge(sources, frame, optics),
    }
    return columns
