"""The image model: Gaussian sources that add to a background, under noise that grows with the signal."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..compute.arrays import Array, Floats, Mask, Triple
from ..compute.kernels import inlined, kernel
from ..compute.parallel import flat_indices
from ..image.frame import Frame
from ..image.noise import noise_sd, rescale, restore
from ..settings import NoiseModel

SOURCE = np.dtype(
    [
        ("amplitude", "f8"),  # negative for a dark source
        ("position", "f8", 3),
        ("width", "f8", 3),  # the Gaussian's SD in pixels; 1 in z for a plane
        ("background", "f8"),
        ("amplitude_sd", "f8"),
        ("position_sd", "f8", 3),
        ("width_sd", "f8", 3),  # relative
        ("flux_sd", "f8"),  # relative
        ("shape", "f8", (3, 3)),  # second moments of its light, as multiples of the usual width squared
        ("evidence", "f8"),  # its amplitude in SDs of white noise
        ("score", "f8"),  # the part of that which no edge or line explains, in SDs of the local background
        ("line", "f8"),  # the part that one does explain
        ("roughness", "f8"),  # of the local background, as a multiple of the usual
        ("doubt", "f8"),  # what its standard errors are multiplied by, for all that lies round it
        ("moved", "f8"),  # how much its last fit changed it, in standard errors; infinite if a fit is due
        ("pinned", "?"),  # its position is given
        ("saturated", "?"),
    ],
    align=True,
)
"""A source's record. Intensities are in the units of `Signal`."""

Sources = Array
"""An array of `SOURCE`."""

WIDEST = 3.0
"""No source is fitted wider than this many usual widths."""
LONGEST_REACH = 8.0
"""No source's window reaches further than this many usual widths."""


@dataclass(frozen=True)
class Signal:
    """A ZYX frame in noise SDs at the background's level. Unlike `Frame.values`, it is linear in light."""

    values: Floats
    usable: Mask
    present: Mask
    gain: np.float32
    least_variance: np.float32
    ceiling: float
    """The value at which the detector saturates."""
    correlation: float
    """How many pixels share one independent value of the noise."""

    @classmethod
    def of(cls, frame: Frame, saturation: float | None) -> Self:
        noise, usable = frame.noise, frame.usable
        values, filled = rescale(frame.raw, noise.level, noise.sd), np.flatnonzero(~usable)
        values.put(filled, (restore(frame.values.take(filled), noise) - noise.level) / noise.sd)
        least_sd = float(noise_sd(np.array(noise.level - 1e6 * noise.sd), noise)) / noise.sd
        ceiling = np.inf if saturation is None else (saturation - noise.level) / noise.sd
        ceiling *= 1 - 1e-6 * np.sign(ceiling)  # below the rounding of `values`
        return cls(
            values,
            usable,
            frame.present,
            np.float32(noise.gain / noise.sd),
            np.float32(least_sd**2),
            ceiling,
            noise.correlation,
        )

    @property
    def noise(self) -> NoiseModel:
        """In the signal's own units."""
        return NoiseModel(sd=1.0, gain=float(self.gain))

    @cached_property
    def saturated(self) -> Array:
        """The flat indices of the saturated pixels."""
        return flat_indices(lambda value: value >= self.ceiling, self.values)

    @cached_property
    def hidden(self) -> Array:
        """The flat indices of the pixels whose value is not known: saturated, faulty or missing."""
        return flat_indices(lambda value, usable: ~usable | (value >= self.ceiling), self.values, self.usable)


@dataclass(frozen=True)
class Optics:
    """What a spot and its background look like in one image."""

    width: Triple
    """The usual Gaussian SD in pixels, and 0 in z for a plane."""
    spread: float = 0.15
    """The SD of the logarithm of a spot's width."""
    surround: float = 2.3
    """How far out a spot's background is taken, in widths. Texture calls for less."""
    roughness: float = 1.0
    """The SD of the background's response to the spot filter, as a multiple of white noise's."""
    error_scale: float = 1.0
    """The same for a whole fitting window. It widens the intervals."""
    least_score: float = 3.0
    """Weaker sources are not even candidates."""

    @property
    def dims(self) -> int:
        return 3 if self.width[0] else 2

    @cached_property
    def unit(self) -> Floats:
        """`width`, with 1 in place of 0."""
        return np.array([width or 1.0 for width in self.width])

    @property
    def reach(self) -> float:
        """The half side of a fitting window, in widths. Its background costs a tenth of the evidence."""
        return 3.1 if self.dims == 3 else min(max(2.5 * self.surround, 3.0), 4.0)

    @property
    def taper(self) -> float:
        """The precision, in widths, of the Gaussian weight that narrows a window down to `surround`."""
        return float(np.sqrt(max(self.surround**-4 - 9 * self.reach**-4, 0.0)))

    def widths(self, factor: float) -> Triple:
        return factor * self.width[0], factor * self.width[1], factor * self.width[2]


def new_sources(positions: Floats, amplitudes: Floats, optics: Optics) -> Sources:
    sources = np.zeros(len(positions), SOURCE)
    sources["position"], sources["amplitude"], sources["width"] = positions, amplitudes, optics.unit
    sources["moved"], sources["roughness"], sources["doubt"] = np.inf, 1.0, 1.0
    return sources


def pixels_of(sources: Sources) -> tuple[Array, ...]:
    """The z, y and x indices of the pixel under each source."""
    return tuple(np.rint(sources["position"]).astype(np.intp).T)


def stretch(sources: Sources, optics: Optics) -> Floats:
    """Each source's width in the plane, in usual widths."""
    return np.asarray(np.sqrt(sources["width"][:, 1] * sources["width"][:, 2] / optics.unit[1:].prod()))


@inlined
def noise_variance(value: np.float32, gain: np.float32, least: np.float32) -> np.float32:
    """At a value of a `Signal` with that `gain` and `least_variance`."""
    variance = np.float32(1) + gain * value
    return variance if variance > least else least


@inlined
def bell(square: np.float32) -> np.float32:
    """`exp(-square / 2)` to about 1e-5, as a 64th power. Unlike `exp`, it vectorises."""
    t = min(square, np.float32(64)) * np.float32(1 / 128)
    value = np.float32(1) - t * (np.float32(1) - t * (np.float32(1 / 2) - t * np.float32(1 / 6)))
    for _ in range(6):
        value *= value
    return value


@kernel
def bounds(sources: Sources, least: float, unit: Floats, shape: tuple[int, ...], box: Array) -> None:
    """Set `box` to the pixels that hold the light of `sources`, and reach at least `least` usual widths."""
    for axis in range(3):
        start, stop = shape[axis], 0
        for source in sources:
            light = np.sqrt(2 * np.log(20 * abs(source.amplitude) + 20)) * source.width[axis]
            reach = min(max(light, least * unit[axis]), LONGEST_REACH * unit[axis])
            start = min(start, int(source.position[axis] - reach + 1))
            stop = max(stop, int(source.position[axis] + reach + 1))
        box[axis, 0], box[axis, 1] = max(start, 0), min(stop, shape[axis])


@kernel
def add_sources(image: Floats, sources: Sources, factor: float, unit: Floats) -> None:
    """Add `factor` times the light of `sources` to `image`."""
    box, line = np.empty((3, 2), np.int64), np.empty(int(2 * LONGEST_REACH * unit[2]) + 2, np.float32)
    for k in range(len(sources)):
        bounds(sources[k : k + 1], np.float64(0), unit, image.shape, box)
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
