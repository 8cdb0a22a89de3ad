"""The trend of uneven illumination, estimated from slopes so that objects of any size leave it alone."""

import numpy as np
from scipy import fft

from ..arrays import Floats, Mask, Triple
from ..image.filters import blur, in_pixels
from ..image.pyramid import enlarge, halve, interpolate

_REACH = 8.0  # pixels of the grid given
_GENTLE = 0.25  # noise SDs a pixel; a link much steeper than this is taken for an edge


def _integrate(slopes: dict[int, Floats], shape: tuple[int, ...]) -> Floats:
    """The surface whose differences along each axis are nearest to `slopes`, by a cosine transform."""
    divergence, stiffness = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    for axis, slope in slopes.items():
        lines, along = divergence.swapaxes(axis, 0), slope.swapaxes(axis, 0)
        between = (along[1:] + along[:-1]) / 2
        lines[1:] += between
        lines[:-1] -= between
        stiffness.swapaxes(axis, -1)[...] += 2 - 2 * np.cos(np.pi * np.arange(shape[axis]) / shape[axis])
    stiffness[0, 0, 0] = np.inf
    return np.asarray(fft.idctn(fft.dctn(divergence) / stiffness))


def illumination(values: Floats, present: Mask, steps: Triple, noise: float) -> Floats:
    """A smooth surface with the slope that `values` have away from edges."""
    axes = [axis for axis, length in enumerate(values.shape) if length > 1]
    slopes = {axis: np.gradient(values, axis=axis) for axis in axes}
    middle = tuple((length + 1) // 2 for length in values.shape)
    coarse = tuple((length + 1) // 2 for length in middle)
    typical = {axis: np.zeros(coarse, np.float32) for axis in axes}

    def local_mean(array: Floats) -> Floats:
        return blur(halve(halve(array)), in_pixels(_REACH / 4, steps))

    for _ in range(2):  # on a steep trend, the second round tells edges better
        surprise = np.ones_like(values)
        for axis in axes:
            departure = slopes[axis] - enlarge(typical[axis], (4, 4, 4), values.shape)
            surprise += (departure / np.float32(steps[axis] * _GENTLE * noise)) ** 2
        weight = present / surprise**2
        total = local_mean(weight) + np.float32(1e-20)
        typical = {axis: local_mean(slopes[axis] * weight) / total for axis in axes}
    # Illumination slopes one way over the whole reach. Texture and faint edges do not, and are left in.
    agreement = sum((typical[axis] / np.float32(steps[axis])) ** 2 for axis in axes)
    scatter = local_mean(weight * sum((slopes[axis] / np.float32(steps[axis])) ** 2 for axis in axes)) / total
    trust = np.clip(2.5 * agreement / (scatter + np.float32(1e-20)) - 0.75, 0, 1)
    typical = {axis: slope * trust for axis, slope in typical.items()}
    return interpolate(interpolate(4 * _integrate(typical, coarse), middle), values.shape)
