"""A result's images as one OME-TIFF."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ..compute.arrays import Array
from ..compute.atomic import replacing
from ..compute.progress import Progress
from ..result import SpotResult
from .pyramid import boxes, stored_axes, to_stored
from .stored import MICROMETRES, short_unit

EXPORTED = ("median", "lower", "upper", "width", "probability", "labels")
"""The images of an export, in the order of its series."""
_TILE = 512
_LARGEST_PLANE = 2**24  # pixels; larger planes are tiled, so that none is ever in memory whole


def export_images(result: SpotResult, path: str | Path, progress: Progress | None = None) -> None:
    """Write each of `EXPORTED` as a named series, with the image's axes and pixel size."""
    layout, progress = result.layout, progress or Progress()
    axes, unit = stored_axes(layout), short_unit(result.unit)
    sizes: dict[str, Any] = {}
    if unit in MICROMETRES or set(layout.spacing) != {1.0}:
        symbol = "in" if unit == "inch" else unit if unit in MICROMETRES else "pixel"
        for axis, step in zip("ZYX", layout.spacing, strict=True):
            if axis in axes:
                sizes |= {f"PhysicalSize{axis}": step, f"PhysicalSize{axis}Unit": symbol}
    tiled = math.prod(layout.frame_shape[1:]) > _LARGEST_PLANE
    big = 4 * len(EXPORTED) * math.prod(layout.result_shape) > 2**31
    with replacing(path) as partial, tifffile.TiffWriter(partial, bigtiff=big, ome=True) as writer:
        for done, name in enumerate(EXPORTED):
            values = to_stored(getattr(result, name), layout)
            dtype = _label_type(result) if name == "labels" else np.float32
            part = progress.part(done / len(EXPORTED), (done + 1) / len(EXPORTED))
            writer.write(
                _pieces(values, dtype, tiled, part),
                shape=values.shape,
                dtype=dtype,
                tile=(_TILE, _TILE) if tiled else None,
                photometric="minisblack",
                metadata={"axes": axes, "Name": name} | sizes,
            )


def _label_type(result: SpotResult) -> Any:
    """Fiji turns 32-bit integers into floats, so they are used only when 16 bits are too few."""
    return np.uint16 if result.table["label"].to_numpy().max(initial=0) < 2**16 else np.uint32


def _pieces(values: Any, dtype: Any, tiled: bool, progress: Progress) -> Iterator[Array]:
    """The planes or tiles in the file's order."""
    *outer, height, width = values.shape
    bands = list(boxes(values.shape, [1] * len(outer) + [_TILE if tiled else height, width]))
    for done, box in enumerate(bands):
        progress.step(done / len(bands), "Exporting the images")
        band = np.asarray(values[box]).astype(dtype, copy=False).reshape(-1, width)
        yield from np.split(band, range(_TILE, width, _TILE), axis=1) if tiled else [band]
