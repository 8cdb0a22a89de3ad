"""The change of scale that makes the noise SD 1 at every level of signal.

With variance `v = sd**2 + gain * (signal - level)` this is a square root (Anscombe's transform). It
continues as a straight line below a knee, where too few photons are left for the root to work.
"""

import numpy as np

from ..arrays import Array, Floats
from ..parallel import in_ranges, kernel
from ..settings import NoiseModel


def _knee(noise: NoiseModel) -> tuple[float, float]:
    """The gain in noise SDs, and the SD at the knee as a multiple of `noise.sd`."""
    gain = noise.gain / noise.sd
    return gain, float(np.sqrt(max(3 / 8 * gain**2, 1 / 4))) if gain else 1.0


@kernel
def _stabilise(start: int, stop: int, values: Floats, gain: float, knee: float) -> None:
    bend, base = np.float32((knee**2 - 1) / gain), np.float32(max(knee, 1.0))
    origin = max(bend, np.float32(0))
    for i in range(np.uint64(start), np.uint64(stop)):
        above = max(values[i], bend)
        root = np.sqrt(np.float32(1) + np.float32(gain) * above)
        values[i] = np.float32(2) * (above - origin) / (root + base) + (values[i] - above) / np.float32(knee)


@kernel
def _destabilise(start: int, stop: int, values: Floats, gain: float, knee: float, out: Floats) -> None:
    slope, base = np.float32(gain / 4), np.float32(max(knee, 1.0))
    bend, origin = np.float32(2 * (knee - base) / gain), np.float32(max((knee**2 - 1) / gain, 0.0))
    at_bend = np.float32((knee**2 - 1) / gain - 3 / 8 * gain)
    for i in range(np.uint64(start), np.uint64(stop)):
        above = max(values[i], bend) if values[i] == values[i] else values[i]
        signal = origin + above * (base + slope * above) + (values[i] - above) * np.float32(knee)
        # The mean of a root is below the root of the mean, by a quarter of a photon when there are many.
        out[i] = signal + min(max((signal - at_bend) * np.float32(0.25), np.float32(0)), slope)


def standardise(values: Array, noise: NoiseModel) -> Floats:
    """From the image's units to float32 values whose noise SD is 1 everywhere."""
    precise = np.result_type(values.dtype, np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        centred = np.subtract(values, noise.level, dtype=precise, order="C")
        centred /= noise.sd
        scaled = centred.astype(np.float32, copy=False)
    if noise.gain:
        in_ranges(_stabilise, scaled.size, scaled.size, scaled.reshape(-1), *_knee(noise))
    return scaled


def restore(values: Floats, noise: NoiseModel) -> Floats:
    """From means of standardised values back to the image's units, without bias."""
    signal = np.ascontiguousarray(values, np.float32)
    if noise.gain:
        flat, signal = signal.reshape(-1), np.empty_like(signal)
        in_ranges(_destabilise, flat.size, flat.size, flat, *_knee(noise), signal.reshape(-1))
    single_is_enough = abs(noise.level) < 1e4 * noise.sd and 1e-30 < noise.sd < 1e30
    restored: Floats = np.multiply(signal, noise.sd, dtype=np.float32 if single_is_enough else np.float64)
    restored += noise.level
    return restored


def noise_sd(signal: Array, noise: NoiseModel) -> Floats:
    """The noise SD at `signal`, in the image's units."""
    gain, knee = _knee(noise)
    return np.asarray(noise.sd * np.sqrt(np.maximum(1 + gain * (signal - noise.level) / noise.sd, knee**2)))
