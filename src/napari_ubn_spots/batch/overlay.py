"""A picture of an image with its spots marked."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw
from PIL.PngImagePlugin import PngInfo

from ..compute.arrays import Array
from ..compute.atomic import replacing
from ..detect.kinds import kind_of
from ..image.layout import FrameIndex
from ..image.lazy import load
from ..result import SpotResult
from ..result.rows import rows_by_frame

_SIDE = 768  # pixels of each panel's longer side
_MOST_CHANNELS = 8
_MOST_SLICES = 64  # of the cells, to project
_MOST_RINGS = 20_000  # more would hide the image, so each gets a dot
_GAMMA = 0.7  # so that dim spots show beside bright ones
# Pictures have a palette, which is three times as quick to write as RGB: greys, and a colour for each mark.
_WHITE, _TRACK, _CELL, _MARK = 252, 253, 254, 255
_PINK, _BLUE, _YELLOW = (255, 90, 220), (0, 190, 255), (255, 200, 0)
_GREYS = np.repeat(np.linspace(0, 255, _WHITE + 1).round().astype(int), 3).tolist()
_PALETTE = [*_GREYS, *_PINK, *_BLUE, *_YELLOW]
_MADE_FROM = "made from"


class Shown(NamedTuple):
    result: SpotResult
    cells: Any
    tracked: pd.DataFrame | None
    """The spots of its tracks, in order of track and time."""


def is_drawn(path: Path, key: str) -> bool:
    """Whether the picture at `path` was saved with this key."""
    with suppress(OSError), Image.open(path) as picture:
        return bool(picture.info.get(_MADE_FROM) == key)
    return False


def save_overlay(shown: list[Shown], path: Path, key: str) -> None:
    """A panel for each channel of the middle time point. A stack is projected along z."""
    middle = shown[0].result.layout.length("T") // 2
    frames = [(one, index) for one in shown for index in one.result.layout.frames if index.t == middle]
    panels = [_panel(one, index) for one, index in frames[:_MOST_CHANNELS]]
    across, (width, height) = math.ceil(math.sqrt(len(panels))), panels[0].size
    picture = Image.new(
        "L", (across * (width + 4) - 4, math.ceil(len(panels) / across) * (height + 4) - 4), _WHITE
    )
    for position, panel in enumerate(panels):
        picture.paste(panel, (position % across * (width + 4), position // across * (height + 4)))
    picture.putpalette(_PALETTE)
    facts = PngInfo()
    facts.add_text(_MADE_FROM, key)
    with replacing(path) as partial:
        picture.save(partial, "PNG", compress_level=1, pnginfo=facts)


def _outline(pixels: Array, labels: Array, colour: int) -> None:
    flat = Image.fromarray(labels.max(axis=0).astype(np.int32))
    resized = np.asarray(flat.resize(pixels.shape[::-1], Image.Resampling.NEAREST))
    pixels[1:][resized[1:] != resized[:-1]] = pixels[:, 1:][resized[:, 1:] != resized[:, :-1]] = colour


def _panel(shown: Shown, index: FrameIndex) -> Image.Image:
    result, cells, tracked = shown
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
    if cells is not None:
        step = max(int(1 / scale), 1)
        outlines = layout.view(layout.fit_to_result(cells, "cells"), index)
        _outline(pixels, load(outlines[:: -(-len(outlines) // _MOST_SLICES), ::step, ::step]), _CELL)
    if not as_points:
        _outline(pixels, result.keep_in(load(layout.view(_coarse(result, "candidates"), index))), _MARK)
    panel = Image.fromarray(pixels)
    pen = ImageDraw.Draw(panel)
    if tracked is not None:
        own = tracked[tracked["c"] == index.c] if "c" in tracked else tracked
        starts = np.flatnonzero(np.diff(own["track_id"].to_numpy())) + 1
        for track in np.split((own[["x", "y"]].to_numpy() + 0.5) * scale, starts):
            pen.line(track.ravel().tolist(), _TRACK)
    if as_points:
        spots = result.table if tracked is None else tracked
        here = spots.iloc[rows_by_frame(spots).get(index, np.empty(0, int))]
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
