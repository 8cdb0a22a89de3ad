"""Learning the noise model from a sample of a frame.

Everything rests on mixed differences, `y[0, 0] - y[0, h] - y[h, 0] + y[h, h]`, which cancel slopes and
axis-parallel edges. Their squares are averaged in small blocks, and the blocks are compared.
"""

import numpy as np
from numpy import uint64

from ..compute.arrays import Floats, quantile
from ..compute.kernels import inlined, kernel
from ..compute.parallel import in_ranges
from ..settings import NoiseModel, Settings
from .faults import valid_range, zeros_are_cut_out, zeros_look_like_padding
from .frame import Pixels
from .patterns import find_patterns

_BLOCK, _LANES = 8, 256
_LEVEL, _SPREAD, _QUIET, _LAG1, _LAG2, _LAG4, _DEPTH = range(7)
# Each statistic's median ratio to that at lag 1, over the plainest blocks of white noise.
_WHITE_RATIO = {_LAG2: 1.0, _LAG4: 1.0, _DEPTH: 1.1}
_RHO = np.linspace(0, 0.85, 18)
_RATIOS_AT_RHO = {k: ((1 - _RHO**lag**2) / (1 - _RHO)) ** 2 for k, lag in [(_LAG2, 2), (_LAG4, 4)]}
_LEAST_CORRELATION = 0.1  # between neighbours; a weaker one cannot be told from faint texture


@inlined
def _at(planes: Floats, z: int, y: int, x: int) -> float:
    return float(planes[uint64(z), uint64(y), uint64(x)])


@inlined
def _mixed(planes: Floats, z: int, y: int, x: int, lag: int) -> float:
    first = _at(planes, z, y, x) - _at(planes, z, y, x + lag)
    return (first - _at(planes, z, y + lag, x) + _at(planes, z, y + lag, x + lag)) / 2


@kernel
def _block_statistics(start: int, stop: int, planes: Floats, depth: int, side: int) -> Floats:
    """A row for each block: its mean, and its variance by six measures. It is 0 where data are missing."""
    rows, columns, blocks = planes.shape[1] // side, planes.shape[2] // side, np.zeros((stop - start, 7))
    slopes = np.empty((side, side))
    for block in range(len(blocks)):
        z, place = divmod(start + block, rows * columns)
        top, left = place // columns * side, place % columns * side
        total, squares, least, second, most = 0.0, 0.0, np.inf, -np.inf, -np.inf
        for y in range(top, top + side):
            for x in range(left, left + side):
                value = _at(planes, z, y, x)
                total, squares, least = total + value, squares + value**2, min(least, value)
                second, most = max(second, min(most, value)), max(most, value)
        if total != total or (side > 2 and most - second > 3 * (second - least) > 0):  # or a hot pixel
            continue
        blocks[block, _LEVEL], blocks[block, _SPREAD] = (
            total / side**2,
            squares / side**2 - (total / side**2) ** 2,
        )
        for column in range(_LAG1, _DEPTH + (depth > 1)):
            lag, total = 1 if column == _DEPTH else 1 << (column - _LAG1), 0.0
            beside = z + 1 if (z + 1) % depth else z - 1
            for y in range(top, top + side - lag):
                for x in range(left, left + side - lag):
                    difference = _mixed(planes, z, y, x, lag)
                    if column == _DEPTH:
                        difference = (difference - _mixed(planes, beside, y, x, 1)) * 0.5**0.5
                    total += difference**2
            blocks[block, column] = total / max(side - lag, 1) ** 2
        # The ring round a 2 x 2 cell shows whether an edge crosses it, and shares none of its noise.
        inner, total = side - 3, 0.0
        for i in range(inner):
            for j in range(inner):
                y, x, down, right = top + i, left + j, 0.0, 0.0
                for k in range(4):
                    down += _at(planes, z, y + 3, x + k) - _at(planes, z, y, x + k)
                    right += _at(planes, z, y + k, x + 3) - _at(planes, z, y + k, x)
                slopes[i, j] = down**2 + right**2
                total += slopes[i, j]
        typical, total, quiet = 1.001 * total / max(inner, 1) ** 2, 0.0, 0
        for i in range(inner):
            for j in range(inner):
                calm = slopes[i, j] <= typical
                total += calm * _mixed(planes, z, top + i + 1, left + j + 1, 1) ** 2
                quiet += calm
        blocks[block, _QUIET] = total / quiet if quiet else blocks[block, _LAG1]
    return blocks


@kernel
def _fit_line(heights: Floats, variances: Floats, base: float, slope: float) -> tuple[float, float, float]:
    """Robust `variance = base + slope * height`, and the slope in standard errors."""
    score = 0.0
    for _ in range(12):
        s0 = s1 = s2 = t0 = t1 = 0.0
        for i in range(len(heights)):
            expected = base + slope * heights[i]
            miss = variances[i] / expected - 1
            weight = 1 / (expected**2 * max(1.0, abs(miss) / 0.8))
            s0, s1, s2 = s0 + weight, s1 + weight * heights[i], s2 + weight * heights[i] ** 2
            t0, t1 = t0 + weight * variances[i], t1 + weight * variances[i] * heights[i]
        spread = max(s2 - s1**2 / s0, 0.0)
        # If all the weight is at one height, what is left of the spread is rounding.
        slope = max((t1 - t0 * s1 / s0) / spread, 0.0) if spread > 1e-9 * s2 else 0.0
        base, score = max((t0 - slope * s1) / s0, base / 3), slope * np.sqrt(spread) / 0.45
    return base, slope, score


def _variance_line(blocks: Floats) -> tuple[float, float, float]:
    """The background's level, the variance there, and the gain."""
    level = quantile(blocks[:, _LEVEL], 0.1)
    heights, variances = np.maximum(blocks[:, _LEVEL] - level, 0), blocks[:, _QUIET].copy()
    start = quantile(variances, 0.5) or float(variances.mean())
    if start == 0:
        return level, 0.0, 0.0
    # Bright yet quieter than the background is saturated or drawn in, and would flatten the line.
    noisy = (variances > 0.5 * start) | (heights < 10 * np.sqrt(start))
    heights, variances = heights[noisy], variances[noisy]
    base, gain, score = _fit_line(heights, variances, start, 0.0)
    if score < 5 or gain * heights.max() < 0.5 * base:
        base, gain, _ = _fit_line(0 * heights, variances, start, 0.0)
    return level, base * 1.03, gain * 1.03  # trimming the long upper tail loses 3%


def _neighbour_correlations(blocks: Floats, variances: Floats) -> tuple[float, float]:
    """The noise's correlation between neighbours in a plane and along z, from the plainest blocks."""
    if len(blocks) < 50:
        return 0.0, 0.0
    roughness = blocks[:, _SPREAD] / variances
    plain = blocks[roughness <= quantile(roughness, 0.3)]
    ratio = {k: quantile(plain[:, k] / plain[:, _LAG1], 0.5) / white for k, white in _WHITE_RATIO.items()}
    # Noise that falls off as rho**(lag**2) fixes both ratios. Where the longer lag asks for far
    # more, it is structure, such as a crowd of small spots.
    near, far = (np.interp(ratio[k], ratios, _RHO) for k, ratios in _RATIOS_AT_RHO.items())
    flat = far * min(max(5 * (near / max(far, 1e-9) - 0.5), 0), 1)
    deep = min(1 - ratio[_DEPTH], _RHO[-1]) if ratio[_DEPTH] else 0.0
    return float(flat * (flat > _LEAST_CORRELATION)), float(deep * (deep > _LEAST_CORRELATION))


def _shared_pixels(rho: float) -> float:
    return 1 + 2 * sum(rho ** (lag * lag) for lag in range(1, 8))


@kernel
def _smallest_step(line: Floats) -> float:
    """The least difference between neighbours other than 0, or 2 if there is none."""
    lanes, one = np.full(_LANES, 2.0), uint64(1)  # a single running minimum would not vectorise
    for first in range(uint64(0), uint64(len(line) - 1), uint64(_LANES)):
        for i in range(min(uint64(_LANES), uint64(len(line) - 1) - first)):
            step = abs(line[first + i + one] - line[first + i])
            lanes[i] = step if (step > 0) & (step < lanes[i]) else lanes[i]
    return float(lanes.min())


def _stack(patches: list[Pixels]) -> tuple[Floats, tuple[float, float] | None]:
    """The patches' planes with NaN for missing data, and the range of the values that are data."""
    planes = np.concatenate([patch.raw for patch in patches], dtype=float)
    if patches[0].raw.dtype.kind == "f":
        planes[np.isinf(planes)] = np.nan
    if patches[0].mask is not None:
        planes[~np.concatenate([np.asarray(patch.mask) for patch in patches])] = np.nan
    if valid := None if patches[0].raw.dtype in (np.uint8, np.uint16) else valid_range(planes):
        planes[(planes < valid[0]) | (planes > valid[1])] = np.nan
    return planes, valid


def _pooled(blocks: Floats, group: int) -> Floats:
    """Small blocks of like level averaged in groups, which makes each as reliable as a large one."""
    ordered = blocks[np.argsort(blocks[:, _LEVEL])][: len(blocks) // group * group]
    ordered[:, _QUIET] = ordered[:, _LAG1]
    return np.asarray(ordered.reshape(-1, group, blocks.shape[1]).mean(1))


def fit_noise(planes: Floats, depth: int) -> NoiseModel:
    """The noise of float64 `planes`, which are patches of `depth` each, with NaN for missing data."""
    low, high = float(np.fmin.reduce(planes, None)), float(np.fmax.reduce(planes, None))
    if not high > low:
        return NoiseModel(sd=1e-6 * abs(low) or 1.0, level=low) if low == low else NoiseModel(sd=1.0)
    scaled, span = planes - low, high - low
    scaled *= 1 / span
    for side in (_BLOCK, 4, 2):  # smaller blocks fit in a tiny image, or between missing pixels
        count = len(scaled) * (scaled.shape[1] // side) * (scaled.shape[2] // side)
        blocks = np.concatenate(in_ranges(_block_statistics, count, 8 * scaled.size, scaled, depth, side))
        blocks = blocks[(blocks[:, _LAG1] > 0) & np.isfinite(blocks[:, _DEPTH])]
        if len(blocks) >= min(50, max(scaled.size / 2000, 4)):
            break
    if side < _BLOCK and len(blocks):
        blocks = _pooled(blocks, min((_BLOCK // side) ** 2, len(blocks)))
    if len(blocks):
        level, variance, gain = _variance_line(blocks)
    else:  # a single line of pixels, or flat areas without noise
        steps = np.abs(np.diff(scaled[np.isfinite(scaled)]))
        level, variance, gain = 0.0, 1.1 * quantile(steps, 0.5) ** 2, 0.0
    expected = max(variance, 1e-12) + gain * np.maximum(blocks[:, _LEVEL] - level, 0)
    flat, deep = _neighbour_correlations(blocks, expected) if side == _BLOCK else (0.0, 0.0)
    variance, gain = variance / (1 - flat) ** 2, gain / (1 - flat) ** 2
    step = _smallest_step(scaled.reshape(-1))
    return NoiseModel(
        sd=span * max(np.sqrt(variance), step / np.sqrt(12) if step <= 1 else 0, 1e-6),
        level=low + span * level,
        gain=span * gain,
        grey_step=span * step if step <= 1 else 0,
        correlation=_shared_pixels(flat) ** 2 * _shared_pixels(deep),
    )


def estimate_noise(patches: list[Pixels], settings: Settings, within_cells: bool = False) -> NoiseModel:
    """The noise model of the frame that `patches` sample, unless `settings.noise` gives it.

    If the spots lie `within_cells`, zeros that cut the cells out are missing data too.
    """
    if isinstance(settings.noise, NoiseModel):
        return settings.noise
    (planes, valid), depth = _stack(patches), len(patches[0].raw)
    zeros = planes == 0
    noise = fit_noise(np.where(zeros, np.nan, planes) if zeros.any() else planes, depth)
    # A background that is clipped or subtracted comes down to zero; one beside padding stays clear of it.
    clear = noise.level > 3 * noise.sd and noise.sd > 2e-6 * noise.level
    padded = clear and zeros_look_like_padding(zeros)
    masked = clear and not padded and within_cells and zeros_are_cut_out(planes, noise.level)
    if zeros.any() and not padded and not masked:
        noise = fit_noise(planes, depth)
    if settings.noise is not None:
        noise = noise.replace(sd=settings.noise, gain=0, correlation=1)
    return find_patterns(
        planes, noise.replace(zero_is_padding=padded, zero_is_masked=masked, valid_range=valid)
    )


def find_saturation(patches: list[Pixels]) -> float | None:
    """Where the detector clips: the greatest value if pixels pile up there, or else the type's limit."""
    planes = _stack(patches)[0]
    top = np.fmax.reduce(planes, None)
    at_top = planes == top
    if np.count_nonzero(at_top[..., 1:] & at_top[..., :-1]) >= 2:
        below = np.fmax.reduce(planes[~at_top], initial=-np.inf)
        if np.isfinite(below) and np.count_nonzero(at_top) > 2 * np.count_nonzero(planes == below):
            return float(top)
    dtype = patches[0].raw.dtype
    return float(np.iinfo(dtype).max) if dtype.kind in "iu" else None
