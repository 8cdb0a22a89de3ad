"""A result's images as one OME-TIFF, its mask as a label TIFF, and its spots as ImageJ ROIs."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ..compute.arrays import Array
from ..compute.atomic import replacing
from ..compute.progress import Progress
from ..image.layout import Layout
from ..result import SpotResult
from .pyramid import boxes, stored_axes, to_stored
from .rois import export_rois as export_rois
from .stored import MICROMETRES, short_unit

EXPORTED = ("median", "lower", "upper", "width", "probability", "labels")
"""The images of an export, in the order of its series."""
_TILE = 512
_LARGEST_PLANE = 2**24  # pixels; larger planes are tiled, so that none is ever in memory whole
_LARGEST_CLASSIC = 2**31  # bytes; a larger file is a BigTIFF


def export_images(result: SpotResult, path: str | Path, progress: Progress | None = None) -> None:
    """Write a result's images as one OME-TIFF, for Fiji and other programs.

    Parameters
    ----------
    result
        Its median, lower, upper, width, probability and labels each become a named series, with the
        image's axes, pixel size and frame interval.
    path
        The file, which is written whole or not at all. Its name should end in .ome.tif.
    progress
        Receives reports, and can cancel the writing.

    Examples
    --------
    >>> from napari_ubn_spots import detect_spots, read_image
    >>> image = np.random.default_rng(0).normal(size=(40, 40))
    >>> export_images(detect_spots(image), "fit.ome.tif")
    >>> read_image("fit.ome.tif").series_count
    6
    """
    images = {name: (getattr(result, name), np.float32) for name in EXPORTED}
    images["labels"] = result.labels, _label_type(result.table["label"].to_numpy().max(initial=0))
    _write_ome(images, result.layout, result.unit, path, progress or Progress())


def export_labels(result: SpotResult, path: str | Path, progress: Progress | None = None) -> None:
    """Write a result's mask as a plain label TIFF, with the image's pixel size and frame interval.

    Parameters
    ----------
    result
        Each spot's pixels hold its `label`, and all others 0.
    path
        The file. It is an ImageJ TIFF of 16 bits, or an OME-TIFF where labels or planes are too large.
    progress
        Receives reports, and can cancel the writing.

    Examples
    --------
    >>> from napari_ubn_spots import detect_spots
    >>> image = np.random.default_rng(0).normal(size=(40, 40))
    >>> image[10:20, 10:20] += 8
    >>> result = detect_spots(image)
    >>> export_labels(result, "mask.tif")
    >>> np.array_equal(tifffile.imread("mask.tif"), result.labels)
    True
    """
    write_labels(result.labels, result.layout, result.unit, path, progress or Progress())


def write_labels(labels: Any, layout: Layout, unit: str | None, path: str | Path, progress: Progress) -> None:
    """`export_labels` for any label image of `layout.result_shape`, such as cells."""
    dtype = _label_type(int(labels.max()))
    if dtype != np.uint16 or _is_tiled(layout) or 2 * labels.size > _LARGEST_CLASSIC:
        _write_ome({"labels": (labels, dtype)}, layout, unit, path, progress)
        return
    axes = "".join(axis for axis in "TZCYX" if axis in stored_axes(layout))
    values = to_stored(labels, layout).transpose([stored_axes(layout).index(axis) for axis in axes])
    depth, height, width = layout.spacing
    facts = {"axes": axes, "spacing": depth, "finterval": layout.frame_interval}
    facts["unit"] = (short_unit(unit) or "pixel").replace("µ", "u").encode("unicode_escape").decode()
    with replacing(path) as partial:
        tifffile.imwrite(
            partial,
            _pieces(values, dtype, False, progress),
            shape=values.shape,
            dtype=dtype,
            imagej=True,
            resolution=(1 / width, 1 / height),
            metadata={name: value for name, value in facts.items() if value},
        )


def _write_ome(
    images: dict[str, tuple[Any, Any]], layout: Layout, unit: str | None, path: str | Path, progress: Progress
) -> None:
    """A series for each of `images`, which come with the type to write them in."""
    axes, unit, tiled = stored_axes(layout), short_unit(unit), _is_tiled(layout)
    sizes: dict[str, Any] = {"TimeIncrement": layout.frame_interval} if layout.frame_interval else {}
    if unit in MICROMETRES or set(layout.spacing) != {1.0}:
        symbol = "in" if unit == "inch" else unit if unit in MICROMETRES else "pixel"
        for axis, step in zip("ZYX", layout.spacing, strict=True):
            if axis in axes:
                sizes |= {f"PhysicalSize{axis}": step, f"PhysicalSize{axis}Unit": symbol}
    big = 4 * len(images) * math.prod(layout.result_shape) > _LARGEST_CLASSIC
    with replacing(path) as partial, tifffile.TiffWriter(partial, bigtiff=big, ome=True) as writer:
        for done, (name, (image, dtype)) in enumerate(images.items()):
            values = to_stored(image, layout)
            writer.write(
                _pieces(values, dtype, tiled, progress.part(done / len(images), (done + 1) / len(images))),
                shape=values.shape,
                dtype=dtype,
                tile=(_TILE, _TILE) if tiled else None,
                photometric="minisblack",
                metadata={"axes": axes, "Name": name} | sizes,
            )


def _is_tiled(layout: Layout) -> bool:
    return math.prod(layout.frame_shape[1:]) > _LARGEST_PLANE


def _label_type(highest: int) -> Any:
    """Fiji turns 32-bit integers into floats, so they are used only when 16 bits are too few."""
    return np.uint16 if highest < 2**16 else np.uint32


def _pieces(values: Any, dtype: Any, tiled: bool, progress: Progress) -> Iterator[Array]:
    """The planes or tiles in the file's order."""
    *outer, height, width = values.shape
    bands = list(boxes(values.shape, [1] * len(outer) + [_TILE if tiled else height, width]))
    for done, box in enumerate(bands):
        progress.step(done / len(bands), "Exporting the images")
        band = np.asarray(values[box]).astype(dtype, copy=False).reshape(-1, width)
        yield from np.split(band, range(_TILE, width, _TILE), axis=1) if tiled else [band]
