"""Spots as a set of ImageJ ROIs."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi, roiwrite
from scipy.ndimage import find_objects
from skimage.measure import find_contours

from ..compute.arrays import Array
from ..compute.atomic import replacing
from ..compute.progress import Progress
from ..image.layout import FrameIndex, Layout
from ..image.lazy import load
from ..result import SpotResult
from ..result.rows import rows_by_frame

_WIDEST = 60_000  # pixels; the format holds coordinates in 16 bits
_VERSION = 228  # of the format; before 222 it had no subpixel coordinates
_MOVE, _LINE, _CLOSE = 0, 1, 4  # the steps of a composite ROI's path


def export_rois(result: SpotResult, path: str | Path, progress: Progress | None = None) -> None:
    """Write the spots as a zip file that ImageJ's ROI Manager opens.

    Parameters
    ----------
    result
        A punctum becomes a point. A region becomes an outline around its pixels, one in each slice.
        Each is named by its `label`, and knows its channel, slice and frame.
    path
        The file, whose name should end in .zip.
    progress
        Receives reports, and can cancel the writing.

    Examples
    --------
    >>> from napari_ubn_spots import detect_spots
    >>> from roifile import roiread
    >>> image = np.random.default_rng(0).normal(size=(40, 40))
    >>> image[10:20, 10:20] += 8
    >>> export_rois(detect_spots(image), "RoiSet.zip")
    >>> [(roi.left, roi.top) for roi in roiread("RoiSet.zip")]
    [(10, 10)]
    """
    if max(result.layout.frame_shape[1:]) > _WIDEST:
        raise ValueError(
            f"ImageJ's ROIs reach only {_WIDEST:,} pixels: export the labels or the table instead"
        )
    with replacing(path) as partial:
        archive = partial.with_suffix(".zip")  # or roifile would not write a set
        roiwrite(archive, _rois(result, progress or Progress()), mode="w")
        archive.replace(partial)


def _rois(result: SpotResult, progress: Progress) -> Iterator[ImagejRoi]:
    layout, rows_of = result.layout, rows_by_frame(result.table)
    for done, (index, rows) in enumerate(rows_of.items()):
        progress.step(done / len(rows_of), "Exporting the ROIs")
        if result.calibrations[index].spot_width:
            spots = result.table.iloc[rows].reindex(columns=["label", "z", "y", "x"], fill_value=0)
            for label, z, y, x in spots.itertuples(index=False):
                point = _roi(ROI_TYPE.POINT, np.array([[x, y]]))
                yield _placed(point, str(label), layout, index, min(max(round(z), 0), layout.length("Z") - 1))
            continue
        for z in range(layout.length("Z")):
            progress.check()
            for label, outline in _outlines(load(layout.view(result.labels, index)[z])):
                yield _placed(
                    outline, f"{label}-z{z + 1}" if layout.length("Z") > 1 else str(label), layout, index, z
                )


def _outlines(plane: Array) -> Iterator[tuple[int, ImagejRoi]]:
    """In ImageJ an outline holds the pixels whose centres it holds, and those lie at half coordinates."""
    before = int(plane.min(where=plane > 0, initial=plane.max())) - 1  # a late frame's labels start high
    for label, box in enumerate(find_objects(np.maximum(plane - max(before, 0), 0)), before + 1):
        if box is None:
            continue
        corner = np.array([box[1].start, box[0].start]) - 0.5
        loops = [loop[:-1, ::-1] + corner for loop in find_contours(np.pad(plane[box] == label, 1), 0.5)]
        yield label, _roi(ROI_TYPE.POLYGON, loops[0]) if len(loops) == 1 else _composite(loops)


def _roi(kind: ROI_TYPE, points: Array) -> ImagejRoi:
    (left, top), (right, bottom) = np.floor(points.min(axis=0)), np.ceil(points.max(axis=0))
    roi = ImagejRoi(
        version=_VERSION, roitype=kind, left=int(left), top=int(top), right=int(right), bottom=int(bottom)
    )
    roi.options, roi.n_coordinates = ROI_OPTIONS.SUB_PIXEL_RESOLUTION, len(points)
    roi.integer_coordinates = np.rint(points - (left, top)).astype(np.int32)
    roi.subpixel_coordinates = points.astype(np.float32)
    return roi


def _composite(loops: list[Array]) -> ImagejRoi:
    """One ROI for an object with holes, or in pieces."""
    bounds, path = _roi(ROI_TYPE.POLYGON, np.concatenate(loops)), []
    for loop in loops:
        path += [*np.column_stack([[_MOVE] + [_LINE] * (len(loop) - 1), loop]).ravel(), _CLOSE]
    roi = ImagejRoi(
        version=_VERSION,
        roitype=ROI_TYPE.RECT,
        left=bounds.left,
        top=bounds.top,
        right=bounds.right,
        bottom=bounds.bottom,
    )
    roi.multi_coordinates, roi.shape_roi_size = np.array(path, np.float32), len(path)
    return roi


def _placed(roi: ImagejRoi, name: str, layout: Layout, index: FrameIndex, z: int) -> ImagejRoi:
    """ImageJ counts from 1, and has a plain position for a stack with one axis."""
    lengths = [layout.length(axis) for axis in "CZT"]
    place = (index.c + 1 if lengths[0] > 1 else 1), z + 1, index.t + 1
    roi.name = name
    if math.prod(lengths) > max(lengths):
        roi.c_position, roi.z_position, roi.t_position = place
    elif max(lengths) > 1:
        roi.position = max(place)
    return roi
