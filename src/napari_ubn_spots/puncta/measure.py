"""Measure: the table of puncta in the image's units, for those that were found and those that were placed."""

import numpy as np

from ..compute.arrays import Array, Columns, Floats, Labels, Mask, in_sds
from ..compute.filters import blur
from ..compute.kernels import kernel
from ..compute.progress import Progress
from ..image.frame import Frame
from ..settings import Calibration
from ..settings.puncta import PunctaReference
from .describe_fit import local_roughness
from .images import outline
from .model import Sources, copy_sources, flux, new_sources, pixels_of, plane_width
from .refine import fit_sources
from .signal import Signal, saturation_of

_EDGE = 2.0  # widths
_SAMPLING_ERROR = 1.2  # a roughness from a few dozen points is often this much too high
_SELECTION = 2.5  # restores the coverage of positions at the lowest scores
_FURTHEST_SNAP = 1.5  # widths; how far a point that the user placed may move to a spot
_LEAST_TO_SNAP = 3.0  # SDs of the background


def _score(sources: Sources) -> Floats:
    return np.asarray(sources["evidence"] / np.fmax(sources["roughness"], 1))


def with_honest_errors(sources: Sources) -> Sources:
    """Standard errors widened for the texture round each source, and for its own misfit."""
    widened = copy_sources(sources)
    factor = np.fmax(np.fmax(sources["roughness"] / _SAMPLING_ERROR, sources["misfit"]), 1)
    widened["amplitude_sd"] *= factor
    widened["flux_sd"] *= factor
    widened["width_sd"] *= factor[:, None]
    # A faint spot is found partly because noise made it look sharp.
    widened["position_sd"] *= (factor * np.hypot(1, _SELECTION / np.maximum(_score(sources), 3)))[:, None]
    return widened


@kernel
def _touches_edge(sources: Sources, present: Mask) -> Mask:
    """Whether the image's border or missing data cut off a notable part of each source's light."""
    touches, rim = np.zeros(len(sources), np.bool_), np.empty(3, np.int64)
    for n, source in enumerate(sources):
        for axis in range(int(len(present) == 1), 3):
            for side in (-_EDGE, _EDGE):
                for k in range(3):
                    rim[k] = np.rint(source.position[k] + side * source.width[k] * (k == axis))
                touches[n] |= not (0 <= rim[axis] < present.shape[axis] and present[rim[0], rim[1], rim[2]])
    return touches


def _against_the_typical(sources: Sources, light: Floats, calibration: Calibration, normal: float) -> Columns:
    """Empty for a result of format 1, which has no typical spot."""
    reference, width = calibration.learned, calibration.spot_width
    if not isinstance(reference, PunctaReference) or width is None:
        return {}
    molecules = np.abs(light) / (reference.single_intensity or np.nan)
    # Single molecules differ in their light, and the typical one is known only so well.
    spread = reference.single_spread**2 / np.maximum(molecules, 1) + calibration.count_error.unit_sd**2
    factor = np.exp(np.minimum(normal * np.sqrt(sources["flux_sd"] ** 2 + spread), 5))
    return {
        "molecules": molecules,
        "molecules_lower": molecules / factor,
        "molecules_upper": molecules * factor,
        "relative_brightness": np.abs(sources["amplitude"])
        * calibration.noise.sd
        / reference.single_amplitude,
        "relative_size": plane_width(sources) ** 2 / (width[1] * width[2]),
        "relative_texture": np.maximum(sources["roughness"], 0.5) / reference.background_roughness,
    }


def tabulate(
    sources: Sources, chances: Floats, sizes: Array, frame: Frame, calibration: Calibration, level: float
) -> Columns:
    """One row for each source. `sizes` are their masks' pixel counts."""
    normal, noise, dims = in_sds(level), frame.noise, 2 + (len(frame.values) > 1)

    def interval(name: str, value: Floats, sd: Floats) -> dict[str, Floats]:
        return {name: value, f"{name}_lower": value - normal * sd, f"{name}_upper": value + normal * sd}

    amplitude, light = sources["amplitude"] * noise.sd, flux(sources, dims) * noise.sd
    columns: Columns = {axis: sources["position"][:, k] for k, axis in enumerate("zyx")}
    columns["probability"] = chances
    for k, axis in enumerate("zyx"):
        columns |= interval(axis, sources["position"][:, k], sources["position_sd"][:, k])
    columns |= interval("amplitude", amplitude, sources["amplitude_sd"] * noise.sd)
    columns |= interval("net_intensity", light, np.abs(light) * sources["flux_sd"])
    columns["background"] = noise.level + noise.sd * sources["background"]
    columns |= {f"{axis}_width": sources["width"][:, k] for k, axis in enumerate("zyx")}
    columns |= {"score": _score(sources), "brightness": np.abs(amplitude), "size": sizes}
    columns |= _against_the_typical(sources, light, calibration, normal)
    return columns | {
        "saturated": sources["saturated"],
        "touches_edge": _touches_edge(sources, frame.present),
    }


def measure_points(
    frame: Frame, labels: Labels, positions: Floats, calibration: Calibration, level: float
) -> Columns:
    """The table of a `FrameResult` for puncta at `positions` (z, y, x), in order and with probability 1.

    A point settles on the spot under it, bright or dark. Where there is none, it stays where it is.
    """
    assert calibration.spot_width is not None
    depth, height, width = calibration.spot_width
    signal = Signal.of(frame, saturation_of(frame, calibration))
    places = np.clip(np.reshape(positions, (-1, 3)), -0.49, np.subtract(signal.values.shape, 0.51))
    seeds = new_sources(places, np.zeros(len(places)), np.array([depth or 1, height, width]), 0.2)
    centre, surround = (blur(signal.values, (0.0, k * height, k * width))[pixels_of(seeds)] for k in (1, 2))
    heights = (centre - surround) / 0.3  # what the two blurs leave of a spot: a half and a fifth
    seeds["amplitude"], seeds["leash"] = np.copysign(np.maximum(np.abs(heights), 1), heights), _FURTHEST_SNAP
    seeds["background"] = surround - heights / 5
    for _ in range(2):
        sources, residual = fit_sources(signal, signal.values, seeds, 1.0, Progress())
        sources["roughness"] = local_roughness(signal, residual, sources, width)
        shift = np.linalg.norm((sources["position"] - places) / seeds["usual"], axis=1)
        seeds["leash"][(shift >= 0.99 * _FURTHEST_SNAP) | ~(_score(sources) > _LEAST_TO_SNAP)] = 0
    sources, chances = with_honest_errors(sources), np.ones(len(places))
    sources["position_sd"][sources["leash"] == 0] = calibration.spot_width
    sizes = np.maximum(outline(sources, chances, frame.present)[2], 1)
    return tabulate(sources, chances, sizes, frame, calibration, level)
