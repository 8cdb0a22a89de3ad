"""A picture of an image with its spots marked."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from ..compute.arrays import Array
from ..compute.atomic import replacing
from ..detect.kinds import kind_of
from ..image.layout import FrameIndex
from ..image.lazy import load
from ..result import SpotResult
from ..result.rows import rows_by_frame

_SIDE = 768  # pixels of each panel's longer side
_MOST_CHANNELS = 8
_MOST_RINGS = 20_000  # more would hide the image, so each gets a dot
_GAMMA = 0.7  # so that dim spots show beside bright ones
# Pictures have a palette, which is three times as quick to write as RGB: greys, and one colour for marks.
_WHITE, _MARK = 254, 255
_PALETTE = [*np.repeat(np.arange(_MARK), 3).tolist(), 255, 200, 0]


def _shown_frames(result: SpotResult) -> list[FrameIndex]:
    """Each channel of the middle time point."""
    middle = result.layout.length("T") // 2
    return [index for index in result.layout.frames if index.t == middle][:_MOST_CHANNELS]


def save_overlay(result: SpotResult, path: Path) -> None:
    """One panel for each of `_shown_frames`. A stack is projected along z."""
    panels = [_panel(result, index) for index in _shown_frames(result)]
    across, (width, height) = math.ceil(math.sqrt(len(panels))), panels[0].size
    picture = Image.new(
        "L", (across * (width + 4) - 4, math.ceil(len(panels) / across) * (height + 4) - 4), _WHITE
    )
    for position, panel in enumerate(panels):
        picture.paste(panel, (position % across * (width + 4), position // across * (height + 4)))
    picture.putpalette(_PALETTE)
    with replacing(path) as partial:
        picture.save(partial, "PNG", compress_level=1)


def _panel(result: SpotResult, index: FrameIndex) -> Image.Image:
    layout = result.layout
    scale = _SIDE / max(layout.frame_shape[1:])
    size = max(round(layout.length("X") * scale), 1), max(round(layout.length("Y") * scale), 1)
    if result.is_lazy or result.image is None:
        values = load(layout.view(_coarse(result, "median"), index))
    else:
        values = layout.frame(result.image, index)
    flat = (np.fmin if result.settings.polarity == "dark" else np.fmax).reduce(values, axis=0)
    grey = Image.fromarray(_stretched(flat)).resize(size, Image.Resampling.BOX)
    pixels = np.array(grey)
    as_points = kind_of(result.settings).point_width is not None
    if not as_points:
        labels = result.keep_in(load(layout.view(_coarse(result, "candidates"), index))).max(axis=0)
        resized = np.asarray(Image.fromarray(labels).resize(size, Image.Resampling.NEAREST))
        pixels[1:][resized[1:] != resized[:-1]] = pixels[:, 1:][resized[:, 1:] != resized[:, :-1]] = _MARK
    panel = Image.fromarray(pixels)
    pen = ImageDraw.Draw(panel)
    if as_points:
        here = result.table.iloc[rows_by_frame(result.table).get(index, np.empty(0, int))]
        points = ((here[["x", "y"]].to_numpy() + 0.5) * scale).tolist()
        if len(points) > _MOST_RINGS:
            pen.point([tuple(point) for point in points], _MARK)
        else:
            for point in points:
                pen.circle(point, min(max(4 * scale, 2), 12), outline=_MARK)
    place = [f"{axis} = {at}" for axis, at in index._asdict().items() if axis in layout.coordinates]
    caption = ", ".join(place + ["projected along z"] * ("z" in layout.coordinates))
    pen.text((6, 4), caption, fill=_WHITE, font_size=20, stroke_width=2, stroke_fill=0)
    return panel


def _coarse(result: SpotResult, name: str) -> Any:
    return (result.pyramids.get(name) or [getattr(result, name)])[-1]


def _stretched(values: Array) -> Array:
    sample = values[:: max(len(values) // 512, 1)].astype(float)
    finite = sample[np.isfinite(sample)]
    low, high = np.percentile(finite, [0.5, 99.9]) if finite.size else (0, 1)
    with np.errstate(over="ignore", invalid="ignore"):
        shares = np.nan_to_num((values - low) / (high - low or 1)).clip(0, 1)
    return np.asarray(_WHITE * shares**_GAMMA, np.uint8)
