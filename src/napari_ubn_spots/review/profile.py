"""The data and the posterior along a line."""

import numpy as np
import pandas as pd

from ..arrays import Array
from ..detect import frame_reader
from ..image.layout import FrameIndex
from ..result import SpotResult
from .remeasure import crop
from .spots import box_around, corner

_CURVES = ("median", "lower", "upper", "lower80", "upper80")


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
    box = box_around(pixels[inside], 0, layout.frame_shape)
    where = tuple((pixels[inside] - corner(box)).T)
    curves = {name: frame[box] for name, frame in frames.items()}
    if result.image is not None:
        curves["data"] = crop(frame_reader(result.image, layout)(index), box).raw
    return pd.DataFrame(
        {"distance": distance[inside]} | {name: np.asarray(values)[where] for name, values in curves.items()}
    )
