"""One frame, ready to fit."""

from dataclasses import dataclass, field

import numpy as np

from ..compute.arrays import Array, Box, Floats, Mask, Triple
from ..compute.filters import relative_spacing
from ..compute.parallel import pixelwise
from ..compute.resampling import fill_gaps
from ..settings import NoiseModel
from .faults import find_padding, mark_drawn_border, mend_faults
from .noise import rescale, standardise
from .patterns import measure_patterns

ALIGNMENT = 16
"""A crop that starts at a multiple of this has its coarser grids where the whole frame has them."""
_GREATEST_VALUE = 1e15  # noise SDs; more is a marker for missing data, and its square would overflow


@dataclass(frozen=True)
class Pixels:
    """One frame as the user gave it, ZYX."""

    raw: Array
    spacing: Triple = (1.0, 1.0, 1.0)
    mask: Mask | None = None
    """False where the user excludes a pixel."""
    prepared: "dict[NoiseModel, Frame]" = field(default_factory=dict, init=False, repr=False, compare=False)
    """Where a calibration whose sample was this whole frame leaves its work, for `prepare_frame` to take."""

    def crop(self, box: Box = (slice(None),) * 3) -> "Pixels":
        """A part of the frame, in memory. Only that part is read from a lazy array."""
        mask = None if self.mask is None else np.asarray(self.mask[box])
        return Pixels(np.asarray(self.raw[box]), self.spacing, mask)

    def middle(self, shape: Array) -> "Pixels":
        """The central part that has `shape`. A frame of that shape is not read."""
        starts = (self.raw.shape - shape) // 2
        return (
            self if self.raw.shape == tuple(shape) else self.crop(tuple(map(slice, starts, starts + shape)))
        )


@dataclass(frozen=True)
class Frame:
    """One frame on a scale where the noise SD is 1 at every level. Arrays are ZYX."""

    raw: Array
    """In the image's units, without the sensor's patterns."""
    values: Floats
    """float32, and filled from nearby pixels where `weight` is 0."""
    weight: Floats
    """Each value's precision: 0 where it is missing or a sensor fault, and below 1 under correlated noise."""
    present: Mask
    """False for NaN, padding and masked pixels, where there can be no spot."""
    noise: NoiseModel
    spacing: Triple
    surveyed: object = None
    """What the calibration found in this very frame, which need not be found again."""

    @property
    def usable(self) -> Mask:
        """The present pixels that are no fault of the sensor."""
        return pixelwise(lambda weight: weight > 0, self.weight)

    @property
    def steps(self) -> Triple:
        """Each axis's step as a multiple of the finest, and infinite for an axis of length 1."""
        return relative_spacing(self.values.shape, self.spacing)

    @property
    def independent_sd(self) -> float:
        """The SD of white noise that would average out as slowly as the frame's own."""
        return float(np.sqrt(self.noise.correlation))


def _without_patterns(raw: Array, present: Mask, noise: NoiseModel) -> Array:
    scaled = fill_gaps(rescale(raw, noise.level, noise.sd), present)
    patterns = measure_patterns(scaled, present, noise)
    patterns[raw == raw.max(where=present, initial=0)] = 0  # what the detector clipped stays clipped
    return np.asarray(raw - patterns * noise.sd)


def prepare_frame(pixels: Pixels, noise: NoiseModel) -> Frame:
    """Standardise a frame and set aside the pixels that are not data."""
    if pixels.prepared and (frame := pixels.prepared.pop(noise, None)):
        return frame
    raw = np.asarray(pixels.raw)
    values = standardise(raw, noise)
    present = pixelwise(lambda value: np.abs(value) < _GREATEST_VALUE, values)
    if noise.valid_range:
        low, high = map(np.float64, noise.valid_range)
        present &= pixelwise(lambda value: (value >= low) & (value <= high), raw)
    mark_drawn_border(raw, values, present)
    if pixels.mask is not None:
        present &= np.asarray(pixels.mask)
    if noise.zero_is_padding and not raw.all():
        present &= ~find_padding(raw == 0)
    if noise.zero_is_masked:
        present &= raw != 0
    if noise.ripple or noise.striped_rows or noise.striped_columns:
        raw = _without_patterns(raw, present, noise)
        values = standardise(raw, noise)
    if not present.all():
        values = fill_gaps(values, present)
    usable = mend_faults(values, present)
    weight = pixelwise(lambda counts: counts * np.float32(1 / noise.correlation), usable)
    return Frame(raw, values, weight, present, noise, pixels.spacing)
