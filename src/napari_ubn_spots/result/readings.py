"""The best other way to read a spot: as several, as part of a larger one, or with another outline."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..compute.arrays import Array, Mask
from ..image.layout import FrameIndex
from .packing import Change, Stencil, unpack
from .spot_result import SpotResult


@dataclass(frozen=True)
class OtherReading:
    kind: Change
    pieces: list[Array]
    """For each of its objects, the flat indices of its pixels in `result.candidates`."""
    replaces: list[int]
    """The labels that it takes the place of."""
    probability: float


def _drawn(stencil: Stencil, corner: Array, shape: Array) -> Mask:
    """A stencil at full resolution, in a box whose `corner` is from the spot's centre too."""
    offset = (corner - stencil.corner + 0.5) / stencil.factors - 0.5
    share = ndimage.affine_transform(
        stencil.mask.astype(np.float32), 1 / stencil.factors, offset, tuple(shape), order=1, mode="nearest"
    )
    return np.asarray(share >= 0.5)


def other_reading(result: SpotResult, label: int) -> OtherReading | None:
    """The likeliest rival of a region, as the fit found it.

    Parameters
    ----------
    result
        A result of regions, which may have been saved and reopened.
    label
        A label of its `candidate_table`.

    Returns
    -------
    OtherReading or None
        Its pieces take no pixel from a kept spot that it does not replace. There is none for a spot without
        a rival, one that was edited, a punctum, or a result that release 0.1.0 saved.

    Examples
    --------
    >>> from napari_ubn_spots import detect_spots
    >>> y, x = np.ogrid[-32:32, -40:40]
    >>> image = 8 * (np.hypot(y, abs(x) - 5) < 12) + np.random.default_rng(0).normal(size=(64, 80))
    >>> other = other_reading(detect_spots(image), 1)
    >>> other.kind, other.replaces, len(other.pieces)
    ('split', [1], 2)
    """
    table, layout = result.candidate_table, result.layout
    rows = table[(table["label"] == label) & ~table["manual"]]
    if rows.empty or label not in result.other_readings:
        return None
    row, (kind, stencils) = rows.iloc[0], unpack(result.other_readings[label])
    centre = np.array([row.get(axis, 0) for axis in "zyx"]).astype(int)
    reach = np.ceil(row["axis_major_length"]).astype(int)
    ends = [end for one in stencils for end in (one.corner, one.corner + one.factors * one.mask.shape)]
    low = np.maximum(centre + np.min(ends, 0).clip(max=-reach), 0)
    high = np.minimum(centre + np.max(ends, 0).clip(min=reach), layout.frame_shape)
    index = FrameIndex(int(row.get("t", 0)), int(row.get("c", layout.channel or 0)))
    near = np.asarray(layout.view(result.candidates, index)[tuple(map(slice, low, high))])
    masks, replaces = [_drawn(one, low - centre, high - low) for one in stencils], [label]
    if kind == "split":
        distances = [ndimage.distance_transform_edt(~mask, layout.spacing) for mask in masks]
        nearest = np.argmin(distances, 0)
        masks = [(near == label) & (nearest == piece) for piece in range(len(masks))]
    elif kind == "merge":
        labels, covered = np.unique(near[masks[0] & (near > 0)], return_counts=True)
        sizes = table.set_index("label")["size"].reindex(labels).to_numpy()
        replaces += [other for other in labels[2 * covered > sizes].tolist() if other != label]
        parts = np.isin(near, replaces)
        masks = [parts | ndimage.binary_closing(parts, np.ones((1, 3, 3), bool), 2)]
    is_free = (result.keep_in(near) == 0) | np.isin(near, replaces)
    pieces = []
    for mask in filter(np.any, (mask & is_free for mask in masks)):
        places = dict(zip("ZYXTC", (*(np.argwhere(mask) + low).T, index.t, index.c), strict=True))
        points = [
            places[axis] if length > 1 else 0
            for axis, length in zip(layout.result_axes, layout.result_shape, strict=True)
        ]
        pieces.append(np.ravel_multi_index(points, layout.result_shape))
    if not pieces or (kind != "outline" and len(pieces) == len(replaces)):
        return None
    return OtherReading(kind, pieces, replaces, float(row["other_probability"]))
