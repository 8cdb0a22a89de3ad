"""One frame, ready to fit."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, Floats, Mask, Triple
from ..settings import NoiseModel
from .noise import standardise


@dataclass(frozen=True)
class Pixels:
    """One frame as the user gave it, ZYX."""

    raw: Array
    spacing: Triple = (1.0, 1.0, 1.0)
    mask: Mask | None = None
    """False where the user excludes a pixel."""


@dataclass(frozen=True)
class Frame:
    """One frame on a scale where the noise SD is 1 at every level. Arrays are ZYX."""

    raw: Array
    values: Floats
    """float32, and filled from nearby pixels where `weight` is 0."""
    weight: Floats
    """Each value's precision: 0 where it is missing or a sensor fault, and below 1 under correlated noise."""
    present: Mask
    """False for NaN, padding and masked pixels, where there can be no spot."""
    noise: NoiseModel
    spacing: Triple


def prepare_frame(pixels: Pixels, noise: NoiseModel) -> Frame:
    present = np.isfinite(pixels.raw) & (True if pixels.mask is None else pixels.mask)
    values = np.where(present, standardise(pixels.raw, noise), 0).astype(np.float32)
    return Frame(pixels.raw, values, present.astype(np.float32), present, noise, pixels.spacing)
