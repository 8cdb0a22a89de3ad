"""Describe a fitted source: its shape, its neighbours, and the posterior of the field beneath it."""

import numpy as np

from ..compute.arrays import Columns, Floats, Mask
from ..compute.filters import blur, noise_gain
from ..compute.kernels import kernel
from ..field.intervals import Posterior
from ..settings import Calibration
from ..settings.puncta import PunctaReference
from .describe import RING, SURROUNDINGS, describe_ring, describe_surroundings
from .model import Sources, pixels_of, plane_width, significance
from .refine import neighbours
from .scale_space import DEPTH_SIGMA, white_response
from .signal import Signal

_NEAREST = 6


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
    surround = blur(centre, (0.0, np.sqrt(3) * width, np.sqrt(3) * width))
    texture = _surroundings(centre, surround, signal.present, sources["position"].copy(), 0.8 * width)[:, 0]
    variance = np.maximum(1 + signal.gain * surround[pixels_of(sources)], signal.least_variance)
    return np.asarray(texture / (np.sqrt(variance) * white_response(width, 2 * width, len(residual) > 1)))


def describe_match(signal: Signal, sources: Sources, calibration: Calibration) -> Columns:
    """The response of the filter that matches the usual spot: the best evidence for a faint one."""
    assert calibration.spot_width is not None and isinstance(calibration.learned, PunctaReference)
    depth, width = calibration.spot_width[0], max(min(calibration.spot_width[1:]), 0.7)
    centre = blur(signal.values, (depth, width, width))
    surround = blur(centre, (0.0, 3 * width, 3 * width))
    pixels, signs = pixels_of(sources), np.sign(sources["amplitude"])
    steps = (
        np.indices((3 if depth else 1, 3, 3)).reshape(3, -1, 1) - np.array([depth > 0, 1, 1])[:, None, None]
    )
    around = np.ravel_multi_index(tuple(steps + np.array(pixels)[:, None]), centre.shape, mode="clip")
    noise = np.sqrt(np.maximum(1 + signal.gain * surround[pixels], signal.least_variance))
    noise *= white_response(width, np.sqrt(10) * width, False) * noise_gain((depth, 0.0, 0.0))
    heights = (signs * (centre.take(around) - surround.take(around))).max(0) / noise
    typical = (
        0.41
        * calibration.learned.single_amplitude
        / (calibration.noise.sd * noise * (np.sqrt(2) if depth else 1))
    )
    return {"match": heights.clip(-2, 10), "typical_match": np.minimum(typical, 14)}


@kernel
def _rings(image: Floats, positions: Floats, radii: Floats, scales: Floats) -> Floats:
    rows, ring = np.empty((len(positions), len(RING)), np.float32), np.empty(12, np.float32)
    for n, (z, y, x) in enumerate(positions):
        describe_ring(image[int(z + 0.5)], y, x, radii[n], scales[n], ring, rows[n])
    return rows


def describe_field(signal: Signal, sources: Sources, posterior: Posterior) -> Columns:
    """The posterior under and round each source, against the source's own height."""
    pixels, positions = pixels_of(sources), sources["position"].copy()
    level = sources["background"] + sources["amplitude"] / 2
    scales = np.sqrt(np.maximum(1 + signal.gain * level, signal.least_variance)) / sources["amplitude"]
    features: Columns = {
        "field_interval": np.log(np.abs(scales) * posterior.sd[pixels] + 1e-3),
        "field_edge": np.arcsinh(3 * scales * posterior.jump[pixels]),
    }
    for radius in (2, 4):
        rings = np.arcsinh(3 * _rings(posterior.mean, positions, radius * plane_width(sources), scales))
        features |= {f"field{radius}_{name}": values for name, values in zip(RING, rings.T, strict=True)}
    return features


def _describe_neighbours(sources: Sources, chances: Floats) -> Columns:
    likely = chances > 0.3
    near: Floats = np.zeros((len(sources), 1))
    distances, brighter = near + np.inf, near
    if likely.any():
        rows, distances = neighbours(sources, sources[likely], 1 + _NEAREST)
        distances[distances == 0] = np.inf
        near = chances[likely][rows]
        brighter = np.arcsinh(sources["amplitude"][likely][rows] / sources["amplitude"][:, None])
    own, nearest = np.arange(len(sources)), distances.argmin(1)
    gap = distances[own, nearest]
    return {
        "gap": np.log(np.clip(gap, 0.5, 8)),
        "nearest_brightness": brighter[own, nearest] * np.exp(-((gap / 6) ** 2)),
        "spots_touching": (near * np.exp(-((distances / 4) ** 2))).sum(1),
        "spots_near": (near * np.exp(-((distances / 12) ** 2))).sum(1),
        "light_near": (near * brighter * np.exp(-((distances / 8) ** 2))).sum(1),
    }


def describe_sources(sources: Sources, chances: Floats, calibration: Calibration) -> Columns:
    """`chances` are those from before the fit."""
    reference, unit = calibration.learned, calibration.noise.sd
    assert calibration.spot_width is not None and isinstance(reference, PunctaReference)
    depth, height, width = calibration.spot_width
    evidence, own, widths = sources["evidence"] + 0.1, plane_width(sources), sources["width"]
    relative = np.abs(sources["amplitude"]) * unit / reference.single_amplitude
    oval = np.log(widths[:, 1] / widths[:, 2] * width / height)
    return _describe_neighbours(sources, chances) | {
        "evidence": np.log(np.minimum(evidence, 300)),
        "weak_evidence": np.minimum(evidence, 10),
        "score": np.log(np.minimum(evidence / np.maximum(sources["roughness"], 0.3), 300)),
        "relative_height": np.log(relative).clip(-4, 3),
        "relative_light": np.log(relative * own**2 / (height * width)).clip(-4, 4),
        "typical_evidence": np.log(evidence / relative * np.sqrt(height * width) / own).clip(0, 5),
        "significance": np.minimum(significance(sources), 8),
        "misfit": np.log(sources["misfit"] + 0.1),
        "relative_misfit": np.log((sources["misfit"] + 0.1) * np.sqrt(widths.prod(1)) / evidence),
        "fitted_width": np.log(own / np.sqrt(height * width)),
        "fitted_depth": np.log(widths[:, 0] / (depth or 1)),
        "fitted_pixels": np.log(own),
        "stretched": np.log(own / plane_width(sources, "usual")),
        "oval": np.arcsinh(3 * np.hypot(oval, sources["tilt"])),
        "shift": np.linalg.norm((sources["position"] - sources["start"]) / sources["usual"], axis=1),
    }
