"""A frame on a scale that is linear in light, under noise that grows with the signal."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..compute.arrays import Floats, Mask
from ..compute.kernels import inlined
from ..image.frame import Frame, Pixels
from ..image.noise import noise_sd, rescale, restore
from ..image.noise_estimate import find_saturation
from ..settings import Calibration, NoiseModel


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
    grey_step: float

    @classmethod
    def of(cls, frame: Frame, saturation: float | None) -> Self:
        noise, usable = frame.noise, frame.usable
        values, filled = rescale(frame.raw, noise.level, noise.sd), np.flatnonzero(~usable)
        if len(filled):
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
            noise.grey_step / noise.sd,
        )

    @property
    def noise(self) -> NoiseModel:
        """In the signal's own units."""
        return NoiseModel(sd=1.0, gain=float(self.gain))


def saturation_of(frame: Frame, calibration: Calibration) -> float | None:
    """Where the detector clips. The calibration's sample may have missed the few spots that show it."""
    top = np.unravel_index(frame.values.argmax(), frame.values.shape)
    box = tuple(slice(max(index - 12, 0), index + 13) for index in top)
    known = calibration.saturation
    if known is not None and frame.raw[top] >= known:
        return known
    seen = find_saturation([Pixels(frame.raw[box], mask=frame.present[box])])
    return seen if seen == frame.raw[top] else known


@inlined
def noise_variance(value: np.float32, gain: np.float32, least: np.float32) -> np.float32:
    """At a value of a `Signal` with that `gain` and `least_variance`."""
    variance = np.float32(1) + gain * value
    return variance if variance > least else least
