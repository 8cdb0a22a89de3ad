"""PROVISIONAL bodies; the signatures hold."""

import numpy as np

from ..arrays import Array, Floats
from ..settings import NoiseModel


def standardise(values: Array, noise: NoiseModel) -> Floats:
    """From the image's units to a scale with noise SD 1 everywhere, and 0 at `noise.level`."""
    return ((values - noise.level) / noise.sd).astype(np.float32)


def restore(values: Floats, noise: NoiseModel) -> Floats:
    """The inverse of `standardise`."""
    return values * noise.sd + noise.level


def noise_sd(signal: Array, noise: NoiseModel) -> Floats:
    """The noise SD at `signal`, in the image's units."""
    return np.sqrt(noise.sd**2 + noise.gain * np.maximum(signal - noise.level, 0))


def estimate_noise(raw: Array, mask: Array | None = None) -> NoiseModel:
    d = np.diff(raw.astype(float), axis=-1)
    return NoiseModel(sd=float(np.nanmedian(np.abs(d)) * 1.05) or 1.0, level=float(np.nanmedian(raw)))
