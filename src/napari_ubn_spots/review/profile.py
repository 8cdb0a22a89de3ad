"""The data and the posterior along a line."""

from typing import Any

import numpy as np
import pandas as pd

from ..compute.arrays import Array
from ..detect.frame import frame_reader
from ..image.layout import FrameIndex
from ..result import SpotResult
from .spots import box_around, corner

_CURVES = ("median", "lower", "upper", "lower80", "upper80")
_PIECE = 1024  # pixels of the line read at once, so that a diagonal never loads a whole lazy plane


def line_profile(result: SpotResult, index: FrameIndex, vertices: Array) -> pd.DataFrame:
    """The pixels nearest to a path through `vertices`, given as rows of z, y and x in one frame.

    The columns are `distance` from the start in the result's unit, `data` (if the result has its image),
    `median`, and the bounds of both intervals. Pixels are not interpolated, which would narrow the noise.
    """
    layout, vertices = result.layout, np.asarray(vertices, float)
    steps = np.abs(np.diff(vertices, axis=0)).max(axis=1)
    at_vertex = np.append(0, np.cumsum(steps))
    along = np.linspace(0, at_vertex[-1], round(at_vertex[-1]) + 1)
    path = np.transpose([np.interp(along, at_vertex, coordinate) for coordinate in vertices.T])
    distance = np.append(0, np.cumsum(np.linalg.norm(np.diff(path, axis=0) * layout.spacing, axis=1)))
    pixels = path.round().astype(int)
    inside = ((pixels >= 0) & (pixels < layout.frame_shape)).all(axis=1)
    if not inside.any():
        raise ValueError("the line lies outside the image")
    frames = {name: layout.view(getattr(result, name), index) for name in _CURVES}
    if result.image is not None:
        frames["data"] = frame_reader(result.image, layout)(index).raw
    pieces = np.array_split(pixels[inside], inside.sum() // _PIECE + 1)
    curves = {
        name: np.concatenate([_read(frame, piece) for piece in pieces]) for name, frame in frames.items()
    }
    return pd.DataFrame({"distance": distance[inside]} | curves)


def _read(frame: Any, pixels: Array) -> Array:
    box = box_around(pixels, 0, frame.shape)
    return np.asarray(np.asarray(frame[box])[tuple((pixels - corner(box)).T)])
