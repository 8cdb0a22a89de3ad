"""The trend of uneven illumination, estimated from slopes so that objects of any size leave it alone."""

from collections.abc import Iterable
from functools import reduce

import numpy as np
from scipy import fft

from ..compute.arrays import Floats, Mask, Triple
from ..compute.filters import blur, in_pixels
from ..compute.parallel import pixelwise
from ..compute.resampling import enlarge, halve, interpolate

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


def _slope(values: Floats, axis: int) -> Floats:
    """`np.gradient` without its temporaries."""
    slope = np.empty(values.shape, np.float32)
    lines, out = values.swapaxes(axis, 0), slope.swapaxes(axis, 0)
    np.subtract(lines[2:], lines[:-2], out=out[1:-1])
    out[1:-1] *= 0.5
    out[0], out[-1] = lines[1] - lines[0], lines[-1] - lines[-2]
    return slope


def illumination(values: Floats, present: Mask, steps: Triple, noise: float) -> Floats:
    """A smooth surface with the slope that `values` have away from edges."""
    axes = [axis for axis, length in enumerate(values.shape) if length > 1]
    if not axes:
        return np.zeros_like(values)
    slopes = [_slope(values, axis) for axis in axes]
    middle = tuple((length + 1) // 2 for length in values.shape)
    coarse = tuple((length + 1) // 2 for length in middle)
    units = [np.float32(1 / steps[axis]) for axis in axes]

    def local_mean(array: Floats) -> Floats:
        return blur(halve(halve(array)), in_pixels(_REACH / 4, steps))

    def squared_length(vector: Iterable[Floats]) -> Floats:
        squares = (np.square(part * unit) for part, unit in zip(vector, units, strict=True))
        return np.asarray(reduce(np.add, squares))

    def gentleness(known: Mask, *departures: Floats) -> Floats:
        surprise = 1 + squared_length(departures) / np.float32((_GENTLE * noise) ** 2)
        return np.asarray(known / np.square(surprise))

    def weighted_means(weight: Floats, *arrays: Floats) -> list[Floats]:
        total = local_mean(weight) + np.float32(1e-20)
        return [local_mean(pixelwise(np.multiply, array, weight)) / total for array in arrays]

    first = weighted_means(pixelwise(gentleness, present, *slopes), *slopes)
    # On a steep trend, the departures from that first guess tell edges better.
    departures = (
        pixelwise(np.subtract, slope, enlarge(guess, (4, 4, 4), values.shape))
        for slope, guess in zip(slopes, first, strict=True)
    )
    weight = pixelwise(gentleness, present, *departures)
    scatter, *typical = weighted_means(
        weight, pixelwise(lambda *parts: squared_length(parts), *slopes), *slopes
    )
    # Illumination slopes one way over the whole reach. Texture and faint edges do not, and are left in.
    trust = np.clip(2.5 * squared_length(typical) / (scatter + np.float32(1e-20)) - 0.75, 0, 1)
    trusted: dict[int, Floats] = {axis: slope * trust for axis, slope in zip(axes, typical, strict=True)}
    return interpolate(interpolate(4 * _integrate(trusted, coarse), middle), values.shape)
