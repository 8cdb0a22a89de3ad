"""Describe a fitted source: its shape, its neighbours, and the posterior of the field beneath it."""

import numpy as np
from numpy import float32, uint64

from ..compute.arrays import Columns, Floats, Mask
from ..compute.filters import blur
from ..compute.kernels import kernel
from ..field.intervals import Posterior
from ..settings import Calibration
from ..settings.puncta import PunctaReference
from .describe import RING, SURROUNDINGS, describe_ring, describe_surroundings
from .model import Sources, bell, elongation, pixels_of, plane_width, significance
from .neighbours import FAR, neighbours
from .scale_space import DEPTH_SIGMA, RATIO, USUAL, WIDTHS, white_response
from .signal import Signal

_NEAREST = 4
_MATCH_REACH, _WIDEST = 5.0, 64  # widths to each side, and pixels in all


@kernel
def _surroundings(centre: Floats, surround: Floats, present: Mask, positions: Floats, width: float) -> Floats:
    rows = np.empty((len(positions), len(SURROUNDINGS)), np.float32)
    for n, (depth, y, x) in enumerate(positions):
        z = int(depth + 0.5)
        describe_surroundings(centre[z], surround[z], present[z], y, x, width, np.float64(1), rows[n])
    return rows


def local_roughness(signal: Signal, residual: Floats, sources: Sources, width: float) -> Floats:
    """The SD of what lies round each source and is no source, over white noise's, at a spot's `width`."""
    centre = blur(residual, (DEPTH_SIGMA, width, width))
    surround = blur(centre, (0.0, 3**0.5 * width, 3**0.5 * width), every=max(round(width), 1))
    texture = _surroundings(centre, surround, signal.present, sources["position"].copy(), 0.8 * width)[:, 0]
    variance = np.maximum(1 + signal.gain * surround[pixels_of(sources)], signal.least_variance)
    return np.asarray(texture / (np.sqrt(variance) * white_response(width, 2 * width, len(residual) > 1)))


@kernel
def _matches(residual: Floats, sources: Sources, usual: Floats) -> Floats:
    """For each source, the height of a spot of the `usual` widths in what it left, and that height's SD.

    The background is a slope over a wide window of each plane, which passes less noise than a fit's does.
    """
    rows, box = np.empty((len(sources), 2)), np.empty((3, 2), np.int64)
    line, ramp = np.empty(_WIDEST, np.float32), np.empty(_WIDEST, np.float32)
    for n in range(len(sources)):
        centre = sources[n].position
        for axis in range(3):
            reach = min((_MATCH_REACH if axis else 2.2) * usual[axis], _WIDEST / 2 - 1)
            box[axis, 0] = max(int(centre[axis] - reach + 1), 0)
            box[axis, 1] = min(int(centre[axis] + reach + 1), residual.shape[axis])
        left, length, along, energy = uint64(box[2, 0]), uint64(box[2, 1] - box[2, 0]), 0.0, 1e-9
        for x in range(length):
            line[x] = bell(float32(((left + x - centre[2]) / usual[2]) ** 2))
            ramp[x] = (x - (length - 1.0) / 2) / np.sqrt((length**2 - 0.99) / 12)
        middle_y, spread_y = (
            (box[1, 0] + box[1, 1] - 1) / 2,
            np.sqrt(((box[1, 1] - box[1, 0]) ** 2 - 0.99) / 12),
        )
        for z in range(box[0, 0], box[0, 1]):
            light = light_x = light_y = squares = values = values_x = values_y = product = float32(0)
            for y in range(box[1, 0], box[1, 1]):
                height = bell(float32(((z - centre[0]) / usual[0]) ** 2 + ((y - centre[1]) / usual[1]) ** 2))
                down = float32((y - middle_y) / spread_y)
                for x in range(length):
                    shape, value = height * line[x], residual[z, y, left + x]
                    light, light_x, light_y = light + shape, light_x + shape * ramp[x], light_y + shape * down
                    values_x, values_y = values_x + value * ramp[x], values_y + value * down
                    values, squares, product = values + value, squares + shape**2, product + shape * value
            pixels = length * (box[1, 1] - box[1, 0])
            along += product - (light * values + light_x * values_x + light_y * values_y) / pixels
            energy += squares - (light**2 + light_x**2 + light_y**2) / pixels
        rows[n, 0], rows[n, 1] = along / max(energy, 1e-9), 1 / np.sqrt(max(energy, 1e-9))
    return rows


def describe_match(
    signal: Signal, residual: Floats, sources: Sources, subtracted: int, calibration: Calibration
) -> Columns:
    """The response of the filter that matches the usual spot: the best evidence for a faint one."""
    assert calibration.spot_width is not None and isinstance(calibration.learned, PunctaReference)
    usual, dims = np.array([width or 1.0 for width in calibration.spot_width]), 2 + (len(residual) > 1)
    heights, errors = _matches(residual, sources, usual).T
    # What the filter would see of the light that was taken out.
    own = sources["width"][:subtracted, -dims:] ** 2
    heights[:subtracted] += sources["amplitude"][:subtracted] * np.sqrt(
        2 * own / (own + usual[-dims:] ** 2)
    ).prod(1)
    roughness = [level[USUAL] for level in calibration.learned.roughness]
    errors *= np.sqrt(np.maximum(1 + signal.gain * sources["background"], signal.least_variance))
    over_noise = np.sign(sources["amplitude"]) * heights / errors
    texture = np.interp(RATIO * usual[2], WIDTHS, roughness)  # so wide a window lets coarser texture in
    match, errors = (over_noise / texture).clip(-2, 10), errors * texture
    typical = np.minimum(calibration.learned.single_amplitude / calibration.noise.sd / errors, 14)
    likelihood = np.minimum(typical, 8) * (match - np.minimum(typical, 8) / 2)  # of that spot against none
    return {
        "match": match,
        "white_match": over_noise.clip(0, 10),
        "typical_match": typical,
        "likelihood": np.arcsinh(likelihood / 8),
    }


@kernel
def _rings(image: Floats, positions: Floats, radii: Floats, scales: Floats) -> Floats:
    rows, ring = np.empty((len(positions), len(RING)), np.float32), np.empty(12, np.float32)
    for n, (z, y, x) in enumerate(positions):
        describe_ring(image[int(z + 0.5)], y, x, radii[n], scales[n], ring, rows[n])
    return rows


def describe_field(signal: Signal, sources: Sources, posterior: Posterior) -> Columns:
    """The posterior under and round each source, against the source's own height. A line shows as a ridge."""
    pixels, positions = pixels_of(sources), sources["position"].copy()
    level = sources["background"] + sources["amplitude"] / 2
    scales = np.sqrt(np.maximum(1 + signal.gain * level, signal.least_variance)) / sources["amplitude"]
    features: Columns = {
        "field_interval": np.log(np.abs(scales) * posterior.sd[pixels] + 1e-3),
        "field_edge": np.arcsinh(3 * scales * posterior.jump[pixels]),
    }
    for radius in (2, 4):
        rings = np.arcsinh(3 * _rings(posterior.mean, positions, radius * plane_width(sources), scales))
        features |= {f"field{radius}_{name}": rings[:, RING.index(name)] for name in ("oval", "ridge")}
    return features


def _describe_neighbours(sources: Sources, chances: Floats) -> Columns:
    likely = np.flatnonzero(chances > 0.3)
    rows, distances = neighbours(sources, sources.take(likely), _NEAREST)
    rows, near = np.append(likely, 0)[rows], np.exp(distances**2 / -16)
    brighter = np.arcsinh(sources["amplitude"][rows[:, 0]] / sources["amplitude"])
    return {
        "gap": np.log(np.minimum(distances[:, 0] + 0.2, FAR)),
        "nearest_brightness": brighter * np.sqrt(near[:, 0]),
        "spots_touching": (chances[rows] * near).sum(1),
    }


def describe_sources(sources: Sources, chances: Floats, calibration: Calibration) -> Columns:
    """`chances` are those from before the fit."""
    assert calibration.spot_width is not None
    depth, height, width = calibration.spot_width
    evidence, own, widths = sources["evidence"] + 0.1, plane_width(sources), sources["width"]
    return _describe_neighbours(sources, chances) | {
        "evidence": np.log(np.minimum(evidence, 300)),
        "weak_evidence": np.minimum(evidence, 10),
        "score": np.log(np.minimum(evidence / np.maximum(sources["roughness"], 0.3), 300)),
        "significance": np.minimum(significance(sources), 8),
        "misfit": np.log(sources["misfit"] + 0.1),
        "relative_misfit": np.log((sources["misfit"] + 0.1) * np.sqrt(widths.prod(1)) / evidence),
        "fitted_width": np.log(own / np.sqrt(height * width)),
        "fitted_depth": np.log(widths[:, 0] / (depth or 1)),
        "stretched": np.log(own / plane_width(sources, "usual")),
        "oval": np.arcsinh(3 * elongation(sources, calibration.spot_width)),
        "shift": np.linalg.norm((sources["position"] - sources["start"]) / sources["usual"], axis=1),
    }
