"""Gaussian sources, which add to the background."""

import numpy as np

from ..compute.arrays import Array, Floats, Triple
from ..compute.kernels import inlined, kernel

SOURCE = np.dtype(
    [
        ("amplitude", "f8"),  # negative for a dark source
        ("position", "f8", 3),
        ("width", "f8", 3),  # the Gaussian's SD in pixels; 1 in z for a plane
        ("start", "f8", 3),  # the position that its fit began at
        ("usual", "f8", 3),  # the width that its prior expects
        ("spread", "f8"),  # that prior's SD, of the logarithm
        ("leash", "f8"),  # how far it may move from `start`, in usual widths; 0 if its position is given
        ("background", "f8"),
        ("amplitude_sd", "f8"),
        ("position_sd", "f8", 3),
        ("width_sd", "f8", 3),  # relative
        ("flux_sd", "f8"),  # relative
        ("oval", "f8", 2),  # of its light, the log ratio of y's width to x's, and the same for the diagonals
        ("evidence", "f8"),  # its amplitude in SDs of white noise
        ("misfit", "f8"),  # the root mean square of what it leaves of its own pixels, in noise SDs
        ("roughness", "f8"),  # of the background round it at a spot's scale, as a multiple of white noise's
        ("moved", "f8"),  # how much its last fit changed it, in standard errors
        ("saturated", "?"),
    ],
    align=True,
)
"""A source's record. Intensities are in the units of `Signal`."""

Sources = Array
"""An array of `SOURCE`."""

LONGEST_REACH = 32.0
"""No source's light is followed further than this many pixels."""


def new_sources(positions: Floats, amplitudes: Floats, widths: Floats, spread: Floats | float) -> Sources:
    sources = np.zeros(len(positions), SOURCE)
    sources["position"] = sources["start"] = positions
    sources["width"] = sources["usual"] = widths
    sources["amplitude"], sources["spread"], sources["leash"], sources["roughness"] = amplitudes, spread, 1, 1
    return sources


def copy_sources(*parts: Sources) -> Sources:
    """All in one new array. As bytes, since numpy would copy them field by field."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(SOURCE)


def pixels_of(sources: Sources) -> tuple[Array, ...]:
    """The z, y and x indices of the pixel under each source."""
    return tuple(np.rint(sources["position"]).astype(np.intp).T)


def plane_width(sources: Sources, name: str = "width") -> Floats:
    return np.asarray(np.sqrt(sources[name][:, 1] * sources[name][:, 2]))


def elongation(sources: Sources, usual: Triple) -> Floats:
    """The logarithm of each source's length over its breadth, beyond that of the `usual` widths."""
    return np.asarray(np.hypot(sources["oval"][:, 0] - np.log(usual[1] / usual[2]), sources["oval"][:, 1]))


def significance(sources: Sources) -> Floats:
    """Each amplitude in its standard errors, which are large if a neighbour could stand in for it."""
    return np.asarray(np.abs(sources["amplitude"]) / (sources["amplitude_sd"] + 1e-9))


def flux(sources: Sources, dims: int) -> Floats:
    """All of each source's light."""
    return np.asarray(sources["amplitude"] * (np.sqrt(2 * np.pi) * sources["width"][:, -dims:]).prod(1))


@inlined
def bell(square: np.float32) -> np.float32:
    """`exp(-square / 2)` to about 1e-5, as a 64th power. Unlike `exp`, it vectorises."""
    t = min(square, np.float32(64)) * np.float32(1 / 128)
    value = np.float32(1) - t * (np.float32(1) - t * (np.float32(1 / 2) - t * np.float32(1 / 6)))
    for _ in range(6):
        value *= value
    return value


@kernel
def bounds(sources: Sources, least: float, shape: tuple[int, ...], box: Array) -> None:
    """Set `box` to the pixels that hold the light of `sources`, and reach at least `least` usual widths."""
    for axis in range(3):
        start, stop = shape[axis], 0
        for source in sources:
            light = np.sqrt(2 * np.log(20 * abs(source.amplitude) + 20)) * source.width[axis]
            reach = min(max(light, least * source.usual[axis], 2.6), LONGEST_REACH)
            start = min(start, int(source.position[axis] - reach + 1))
            stop = max(stop, int(source.position[axis] + reach + 1))
        box[axis, 0], box[axis, 1] = max(start, 0), min(stop, shape[axis])


@kernel
def add_sources(image: Floats, sources: Sources, factor: float) -> None:
    """Add `factor` times the light of `sources` to `image`."""
    box, line = np.empty((3, 2), np.int64), np.empty(int(2 * LONGEST_REACH) + 2, np.float32)
    for k in range(len(sources)):
        bounds(sources[k : k + 1], np.float64(0), image.shape, box)
        centre, width = sources[k].position, sources[k].width
        left, length = np.uint64(box[2, 0]), np.uint64(max(box[2, 1] - box[2, 0], 0))
        for x in range(length):
            line[x] = (
                factor * sources[k].amplitude * bell(np.float32(((left + x - centre[2]) / width[2]) ** 2))
            )
        for z in range(box[0, 0], box[0, 1]):
            for y in range(box[1, 0], box[1, 1]):
                height = bell(
                    np.float32(((z - centre[0]) / width[0]) ** 2 + ((y - centre[1]) / width[1]) ** 2)
                )
                for x in range(length):
                    image[z, y, left + x] += height * line[x]
