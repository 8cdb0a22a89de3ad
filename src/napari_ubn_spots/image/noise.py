"""The change of scale that makes the noise SD 1 at every level of signal.

With variance `v = sd**2 + gain * (signal - level)` this is a square root (Anscombe's transform). It
continues as a straight line below a knee, so that values under the background cannot make it undefined.
"""

import numpy as np
from numpy import float32, uint64

from ..compute.arrays import Array, Floats
from ..compute.kernels import kernel
from ..compute.parallel import each_pixel, in_ranges, pixelwise
from ..settings import NoiseModel

_BLOCK_PIXELS = 2**16  # so that float64 copies stay in cache
_KNEE = 0.25  # share of the background's variance


def _root(noise: NoiseModel) -> tuple[float, float, float]:
    """In units of `noise.sd`: the gain, and the transform's scale at `noise.level` and at the knee."""
    gain = noise.gain / noise.sd
    return gain, float(np.sqrt(1 + 3 / 8 * gain**2)), float(np.sqrt(_KNEE + 3 / 8 * gain**2))


@kernel
def _stabilise(start: int, stop: int, values: Floats, gain: float, base: float, knee: float) -> None:
    bend = float32((_KNEE - 1) / gain)
    for i in range(uint64(start), uint64(stop)):
        above = max(values[i], bend)
        root = np.sqrt(float32(base**2) + float32(gain) * above)
        values[i] = float32(2) * above / (root + float32(base)) + (values[i] - above) / float32(knee)


@kernel
def _destabilise(start: int, stop: int, values: Floats, gain: float, base: float, knee: float) -> None:
    quarter, bend = float32(gain / 4), float32(2 * (knee - base) / gain)
    for i in range(uint64(start), uint64(stop)):
        above = max(values[i], bend)
        signal = above * (float32(base) + quarter * above) + (values[i] - above) * float32(knee)
        # The mean of a root is below the root of the mean, by a quarter of a photon when there are many.
        variance = max(float32(1) + float32(gain) * signal, float32(0))
        values[i] = signal + quarter * variance / (variance + float32(0.4 * gain**2))


@kernel
def _stretch(start: int, stop: int, values: Floats, unit: float32, origin: float32) -> None:
    for i in range(uint64(start), uint64(stop)):
        values[i] = values[i] * unit + origin


def rescale(values: Array, origin: float, unit: float) -> Floats:
    """`(values - origin) / unit` as float32, which holds that precisely whatever the image's type."""
    out, precise = np.empty(values.shape, np.float32), np.result_type(values.dtype, np.float32)
    given, rows = (array.swapaxes(0, min(array.ndim - 1, 1)) for array in (values, out))
    step = max(_BLOCK_PIXELS * len(rows) // max(out.size, 1), 1)

    def fill(start: int, stop: int) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            for first in range(start, stop, step):
                block = slice(first, min(first + step, stop))
                shifted = given[block].astype(precise)  # quicker than to cast while subtracting
                shifted -= origin
                shifted /= unit
                rows[block] = shifted

    in_ranges(fill, len(rows), 4 * out.size)
    return out


def standardise(values: Array, noise: NoiseModel) -> Floats:
    """From the image's units to float32 values whose noise SD is 1 everywhere."""
    scaled = rescale(values, noise.level, noise.sd)
    if noise.gain:
        each_pixel(_stabilise, [scaled], *_root(noise))
    return scaled


def restore(values: Floats, noise: NoiseModel, overwrite: bool = False) -> Floats:
    """From means of standardised values back to the image's units, without bias."""
    signal = np.array(values, np.float32, copy=None if overwrite else True, order="C")
    if noise.gain:
        each_pixel(_destabilise, [signal], *_root(noise))
    if abs(noise.level) < 1e4 * noise.sd and 1e-30 < noise.sd < 1e30:  # float32 is precise enough
        each_pixel(_stretch, [signal], float32(noise.sd), float32(noise.level))
        return signal
    return pixelwise(lambda value: value.astype(float) * noise.sd + noise.level, signal)


def noise_sd(signal: Array, noise: NoiseModel) -> Floats:
    """The noise SD at `signal` in the image's units, and never below that of 3/8 of a photon."""
    gain, base, knee = _root(noise)
    return np.asarray(
        noise.sd * np.sqrt(np.maximum(base**2 + gain * (signal - noise.level) / noise.sd, knee**2))
    )
