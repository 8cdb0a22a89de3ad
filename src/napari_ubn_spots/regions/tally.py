"""One walk over the pixels of each reading, for the means that its features are made of."""

import numpy as np
from numpy import float32, float64, uint64

from ..compute.arrays import Array, Floats, Labels, Triple
from ..compute.kernels import inlined, kernel

SHAPE = ("z", "y", "x", "longest", "product", "trace", "in_depth", "flatness")
"""The centroid. Of the covariance: the largest eigenvalue, the determinant and the trace; the share of z
in the longest axis, and the variance along z."""
INSIDE = (
    *("mean", "square", "highest", "lowest", "grain", "median", "spread", "centre", "middle", "rim"),
    *("slope", "outward", "hollow", "deepest_hollow", "waist", "dip", "taper", "tilt", "dim_share"),
    *("seam", "seam_evidence"),
)
OUTLINE = (
    *("faces", "border", "nearest", "furthest", "ground", "reach", "reach_square", "level", "level_square"),
    *("drop", "drop_square", "wide_drop", "field_drop", "rim_spread", "near", "far", "far_square"),
    *("ground_rough", "gentle", "weak", "rising", "touching", "valley", "touch_spread", "touch_level"),
    *("touch_reach", "free_drop", "free_tail", "axial_drop", "axial_tail"),
)
TALLIES = (*SHAPE, *INSIDE, *OUTLINE)
_FIRST_INSIDE, _FIRST_OUTLINE = len(SHAPE), len(SHAPE) + len(INSIDE)
_SLICES = 7  # along the longest axis
_LINES = 21  # likewise, but each a pixel wide, and through the core only
_FIRST_LINE, _PARTS = 3 + _SLICES, 3 + _SLICES + _LINES  # after three shells and the slices
_AMPLE_FACES = 20  # on each side; of more, a sample is enough
_DEEP, _LAST, _FIRST, _SECOND, _BEYOND, _AREA, _FIELD_DROP, _SPREAD, _REACH = range(9)

Images = tuple[Floats, ...]
"""An octave's smooth, values, median and spread, flattened."""


@inlined
def _ellipsoid(points: Floats, count: int, steps: Triple, row: Floats) -> None:
    """Fill in `SHAPE` from `points`, whose rows are z, y and x.

    The first two rows become the squared radius on the ellipsoid of equal moments, and the place along its
    longest axis. Each is 1 at its surface.
    """
    is_volume, size = np.isfinite(steps[0]), uint64(count)
    scale = steps[0] if is_volume else 0.0, steps[1], steps[2]
    for axis in range(3):
        total = 0.0
        for i in range(size):
            total += points[axis, i]
        row[axis], centre, step = total / count, float32(total / count), float32(scale[axis])
        for i in range(size):
            points[axis, i] = (points[axis, i] - centre) * step
    zz, yy, xx = count * scale[0] ** 2 / 12, count * scale[1] ** 2 / 12, count * scale[2] ** 2 / 12
    zy = zx = yx = 0.0
    for i in range(size):
        p, q, r = points[0, i], points[1, i], points[2, i]
        zz, zy, zx, yy, yx, xx = zz + p * p, zy + p * q, zx + p * r, yy + q * q, yx + q * r, xx + r * r
    zz, zy, zx, yy, yx, xx = zz / count, zy / count, zx / count, yy / count, yx / count, xx / count
    z, y, x = zz + 0.6 * zy + 0.4 * zx, zy + 0.6 * yy + 0.4 * yx, zx + 0.6 * yx + 0.4 * xx
    for _ in range(12 if is_volume else 0):  # the power method
        z, y, x = zz * z + zy * y + zx * x, zy * z + yy * y + yx * x, zx * z + yx * y + xx * x
    if not is_volume:
        longest = (yy + xx) / 2 + np.sqrt((yy - xx) ** 2 / 4 + yx * yx) + 1e-6
        y, x = (longest - xx, yx) if yy > xx else (yx, longest - yy)
    scaled = 1 / np.sqrt(z * z + y * y + x * x)
    z, y, x = z * scaled, y * scaled, x * scaled
    longest = zz * z * z + yy * y * y + xx * x * x + 2 * (zy * z * y + zx * z * x + yx * y * x)
    row[3], row[5], row[6], row[7] = longest, zz + yy + xx, z * z, zz
    zz = zz if is_volume else 1.0
    a, b, c = yy * xx - yx * yx, zx * yx - zy * xx, zy * yx - zx * yy
    d, e, f = zz * xx - zx * zx, zy * zx - zz * yx, zz * yy - zy * zy
    row[4], surface = zz * a + zy * b + zx * c, 5 if is_volume else 4
    across, along = 1 / (row[4] * surface), 1 / np.sqrt(longest * surface)
    for i in range(size):
        p, q, r = points[0, i], points[1, i], points[2, i]
        square = a * p * p + d * q * q + f * r * r + 2 * (b * p * q + c * p * r + e * q * r)
        points[0, i], points[1, i] = max(square * across, 0), (z * p + y * q + x * r) * along


@inlined
def _seam(sizes: Floats, levels: Floats) -> tuple[float, float]:
    """How far the darkest line across the core lies below those on both sides, and the pixels in it."""
    depth = size = 0.0
    for at in range(_FIRST_LINE + 2, _PARTS - 2):
        if sizes[at - 1] * sizes[at] * sizes[at + 1]:
            before = max(levels[at - 1], levels[at - 1 - (sizes[at - 2] > 0)])
            after = max(levels[at + 1], levels[at + 1 + (sizes[at + 2] > 0)])
            below = min(before, after) - levels[at]
            if below * below * sizes[at] > depth * depth * size and below > 0:
                depth, size = below, sizes[at]
    return depth, size


@inlined
def _inside(
    own: Labels,
    points: Floats,
    images: Images,
    flags: Array,
    offsets: Array,
    faces: Floats,
    sizes: Floats,
    levels: Floats,
    row: Floats,
) -> None:
    """Fill in `INSIDE`: means overall, in three shells, in slices along the longest axis, and of the core."""
    smooth, values, median, spread = images
    mean = square = grain = field = width = slope = outward = radii = hollow = deepest = core = dim = 0.0
    highest, lowest, raw, raw_square = -np.inf, np.inf, 0.0, 0.0
    half_length = np.sqrt(row[3] * (5 if faces[0] else 4))
    for at in range(_PARTS):
        sizes[at] = levels[at] = 0
    for i in range(uint64(len(own))):
        pixel, radius = uint64(own[i]), points[0, i]
        value = float64(smooth[pixel])
        mean, square, highest = mean + value, square + value * value, max(highest, value)
        grain, field = grain + (values[pixel] - value) ** 2, field + median[pixel]
        outward, radii = outward + value * radius, radii + radius
        shell = uint64(np.int64(radius > 0.25) + np.int64(radius > 0.6))
        part = uint64(3 + min(max((points[1, i] + 1) * (_SLICES / 2), 0), _SLICES - 1))
        sizes[shell], levels[shell] = sizes[shell] + 1, levels[shell] + value
        sizes[part], levels[part] = sizes[part] + 1, levels[part] + value
        if radius < 0.55:
            bend = steepness = 0.0
            for side in range(0 if faces[0] else 2, 6):
                beside = uint64(own[i] + offsets[side] * (flags[pixel] >> side & 1))
                rise = (smooth[beside] - value) * faces[side]
                bend, steepness = bend + rise * faces[side], steepness + rise * rise
            core, slope, width = core + 1, slope + np.sqrt(steepness), width + spread[pixel]
            line = uint64(_FIRST_LINE + min(max(points[1, i] * half_length + _LINES / 2, 0), _LINES - 1))
            sizes[line], levels[line] = sizes[line] + 1, levels[line] + values[pixel]
            raw, raw_square = raw + values[pixel], raw_square + float64(values[pixel]) ** 2
            hollow, deepest, lowest = hollow + max(bend, 0), max(deepest, bend), min(lowest, value)
    count, core, mean = len(own), max(core, 1), mean / len(own)
    for i in range(uint64(count)):
        dim += smooth[uint64(own[i])] < mean
    for at in range(_PARTS):
        levels[at] = levels[at] / sizes[at] if sizes[at] else mean
    seam, in_seam = _seam(sizes, levels)
    seam_evidence = seam * np.sqrt(in_seam / (max(raw_square / core - (raw / core) ** 2, 0) + 1e-3))
    waist, dip = -1.0, -np.inf
    for at in range(5, 1 + _SLICES):
        wide_before = wide_after = 1.0
        high_before = high_after = -np.inf
        for other in range(3, 3 + _SLICES):
            if other < at:
                wide_before, high_before = max(wide_before, sizes[other]), max(high_before, levels[other])
            elif other > at:
                wide_after, high_after = max(wide_after, sizes[other]), max(high_after, levels[other])
        waist = max(waist, 1 - sizes[at] / min(wide_before, wide_after))
        dip = max(dip, min(high_before, high_after) - levels[at])
    taper = abs(sizes[3] + sizes[4] - sizes[8] - sizes[9]) / count
    tilt = abs(levels[3] + levels[4] + levels[5] - levels[7] - levels[8] - levels[9]) / 3
    found = (
        mean, square / count, highest, min(lowest, mean), grain / count, field / count, width / core,
        levels[0], levels[1], levels[2], slope / core, (outward - mean * radii) / count, hollow / core,
        deepest, waist, dip, taper, tilt, dim / count, seam, seam_evidence,
    )  # fmt: skip
    for column in range(len(found)):
        row[_FIRST_INSIDE + column] = found[column]


@inlined
def _profiles(
    own: Labels,
    points: Floats,
    is_own: Array,
    images: Images,
    flags: Array,
    offsets: Array,
    faces: Floats,
    out: Floats,
) -> tuple[uint64, uint64, float]:
    """The profile across each face of the outline: two pixels inside, and 1, 2 and 4 outside.

    Returns their number, how many of the first look along z, and the area of the faces on the image's border
    or on missing data.
    """
    smooth, _, median, spread = images
    found, axial, border = uint64(0), uint64(0), 0.0
    for side in range(0 if faces[0] else 2, 6):
        step, face, start = offsets[side], faces[side], found
        unlinked = 0
        for i in range(uint64(len(own))):  # without a branch, which could not be predicted
            linked = flags[uint64(own[i])] >> side & 1
            out[_REACH, found], unlinked = i, unlinked + 1 - linked
            found += uint64(is_own[uint64(own[i] + step * linked)] == 0)
        border += face * unlinked
        each = max((found - start) / _AMPLE_FACES, 1.0)
        found = min(found, start + uint64(_AMPLE_FACES))
        for k in range(start, found):
            at = uint64(out[_REACH, start + uint64((k - start + 0.5) * each)])
            pixel = own[at]
            last, first = uint64(pixel), uint64(pixel + step)
            second = pixel + step + step * (flags[first] >> side & 1) * (face > 0.4)
            beyond = second + step * (flags[uint64(second)] >> side & 1)
            beyond += step * (flags[uint64(beyond)] >> side & 1) * (face > 0.7)
            out[_DEEP, k] = smooth[uint64(pixel - step * (flags[last] >> (side ^ 1) & 1))]
            out[_LAST, k], out[_FIRST, k], out[_AREA, k] = smooth[last], smooth[first], face * each
            out[_SECOND, k], out[_BEYOND, k] = smooth[uint64(second)], smooth[uint64(beyond)]
            out[_FIELD_DROP, k], out[_SPREAD, k] = median[last] - median[first], spread[last] + spread[first]
            out[_REACH, k] = np.sqrt(points[0, at])
        axial = found if side < 2 else axial
    return found, axial, border


@inlined
def _outline(profiles: Floats, count: uint64, axial: uint64, border: float, row: Floats) -> None:
    """Fill in `OUTLINE`. `ground` is the level beyond its darker side, and a face is `touching` if
    something bright lies beyond it."""
    mean, total, darker, nearest = row[_FIRST_INSIDE], 1e-9, 1e-9, 9.0
    far = drop = ground = furthest = axial_drop = axial_tail = 0.0
    for k in range(axial):
        axial_drop += (profiles[_LAST, k] - profiles[_FIRST, k]) / axial
        axial_tail += (profiles[_FIRST, k] - profiles[_BEYOND, k]) / axial
    for k in range(uint64(count)):
        area = float64(profiles[_AREA, k])
        total, far = total + area, far + area * profiles[_BEYOND, k]
        drop += area * (profiles[_LAST, k] - profiles[_FIRST, k])
        nearest, furthest = min(nearest, profiles[_REACH, k]), max(furthest, profiles[_REACH, k])
    far, drop = far / total, drop / total
    for k in range(uint64(count)):
        area = float64(profiles[_AREA, k]) * (profiles[_BEYOND, k] <= far + 1e-6 * abs(far))
        ground, darker = ground + area * profiles[_BEYOND, k], darker + area
    ground = ground / darker if count else mean
    contrast = max(mean - ground, 1e-6)
    reach = reach_square = level = level_square = drop_square = wide = field = spread = near = 0.0
    rough = gentle = weak = rising = touching = valley = cut_spread = cut_level = cut_reach = 0.0
    free_drop = free_tail = far_square = 0.0
    for k in range(uint64(count)):
        deep, last, first = profiles[_DEEP, k], profiles[_LAST, k], profiles[_FIRST, k]
        second, beyond, area = profiles[_SECOND, k], profiles[_BEYOND, k], profiles[_AREA, k] / total
        radius, width, middle = profiles[_REACH, k], profiles[_SPREAD, k] / 2, float64(last + first) / 2
        cut = area * (max(second, beyond) > ground + 0.5 * contrast)
        reach, reach_square = reach + area * radius, reach_square + area * radius * radius
        level, level_square = level + area * middle, level_square + area * middle * middle
        drop_square, wide = drop_square + area * (last - first) ** 2, wide + area * (deep - second)
        field, spread = field + area * profiles[_FIELD_DROP, k], spread + area * width
        near, far_square = near + area * second, far_square + area * beyond * beyond
        rough += (area - cut) * abs(beyond - ground)
        gentle += area * (last - first < 0.35 * drop)
        weak, rising = weak + area * (deep - second < 0.2 * contrast), rising + area * (second > deep)
        valley += cut * (min(deep, max(second, beyond)) - min(last, first))
        touching, cut_spread = touching + cut, cut_spread + cut * width
        cut_level, cut_reach = cut_level + cut * (middle - mean), cut_reach + cut * radius
        free_drop += (area - cut) * (last - first)
        free_tail += (area - cut) * (second - beyond)
    found = (
        total, border, min(nearest, furthest), furthest, ground, reach, reach_square, level, level_square,
        drop, drop_square, wide, field, spread, near, far, far_square, rough, gentle, weak, rising, touching,
        valley, cut_spread, cut_level, cut_reach, free_drop, free_tail,
        axial_drop if axial else drop, axial_tail,
    )  # fmt: skip
    for column in range(len(found)):
        row[_FIRST_OUTLINE + column] = found[column]


@kernel
def tally(
    start: int,
    stop: int,
    pixels: Labels,
    bounds: Array,
    smooth: Floats,
    values: Floats,
    median: Floats,
    spread: Floats,
    flags: Array,
    offsets: Array,
    shape: tuple[int, ...],
    steps: Triple,
    out: Floats,
) -> None:
    """Fill some readings' rows of `out` with the `TALLIES`."""
    images = smooth, values, median, spread
    is_own, faces, largest = np.zeros(len(smooth), np.uint8), np.empty(6), 0
    for side in range(6):
        faces[side] = 1 / steps[side // 2]
    for number in range(start, stop):
        largest = max(largest, bounds[number, 1] - bounds[number, 0])
    sizes, levels = np.empty(_PARTS), np.empty(_PARTS)
    points, profiles = np.empty((3, largest), float32), np.empty((_REACH + 1, 6 * largest + 1), float32)
    for number in range(start, stop):
        own, row = pixels[bounds[number, 0] : bounds[number, 1]], out[number]
        for i in range(uint64(len(own))):
            line = uint64(own[i]) // uint64(shape[2])
            plane = line // uint64(shape[1]) if shape[0] > 1 else uint64(0)
            points[0, i], points[1, i] = plane, line - plane * uint64(shape[1])
            points[2, i], is_own[uint64(own[i])] = uint64(own[i]) - line * uint64(shape[2]), 1
        _ellipsoid(points, len(own), steps, row)
        _inside(own, points, images, flags, offsets, faces, sizes, levels, row)
        count, axial, border = _profiles(own, points, is_own, images, flags, offsets, faces, profiles)
        _outline(profiles, count, axial, border, row)
        for i in range(uint64(len(own))):
            is_own[uint64(own[i])] = 0
