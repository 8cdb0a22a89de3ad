"""Opening napari with files and the dock."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import napari
import numpy as np

from ...files.images import ImageFile, open_images
from ...files.results import is_result
from ...samples import LayerData, nuclei
from ..common.placement import calibrated
from .contributions import read_results
from .layers import contrast_limits, viewable
from .source import ORIGIN, Origin

_COLOURS = ("green", "magenta", "cyan", "yellow", "red", "blue")
_LOADED_BYTES = 2**28  # a smaller file is read at once, so that stepping through it is quick
_MOST_SERIES = 12  # napari slows down with every layer


def image_layers(path: Path, series: Sequence[int] = ()) -> list[LayerData]:
    """A layer for each channel of the file's images, or of those in `series`. The first image is on top."""
    with open_images(path) as images:
        if absent := [number for number in series if not 0 <= number < len(images)]:
            raise ValueError(f"{path} has no series {absent[0]}: it holds {len(images)}, counted from 0")
        files = {number: images[number]() for number in series or range(len(images))[:_MOST_SERIES]}
    more = "; `ubn-spots view --series` opens the rest" * (len(files) < len(images))
    layers = []
    for number, file in reversed(files.items()):
        origin, name = Origin.of_file(file, path.resolve()), path.resolve().stem.removesuffix(".ome")
        if len(images) > 1:
            note = "; ".join(filter(None, [origin.note, f"one of {len(images)} images in its file{more}"]))
            code = f"read_image({origin.path!r}, series={number}).data"
            origin, name = replace(origin, series=number, note=note, code=code), f"{name} series{number}"
        shown = {"visible": number == next(iter(files))}
        own = _channel_layers(file, origin, name, _LOADED_BYTES // len(files))
        layers += [(data, options | shown, kind) for data, options, kind in own]
    return layers


def _channel_layers(file: ImageFile, origin: Origin, name: str, loaded_bytes: int) -> list[LayerData]:
    data = file.data
    levels = [np.asarray(data)] if data.nbytes <= loaded_bytes else [data, *file.levels]
    axes = file.axes or ""
    if "C" not in axes or data.shape[axes.index("C")] == 1:
        return [_layer(levels, origin, name=name)]
    layers, before = [], axes.index("C")
    for c in range(data.shape[before]):
        own = replace(
            origin, channel=c, axes=axes.replace("C", ""), code=f"{origin.code}[{':, ' * before}{c}]"
        )
        title = dict(enumerate(file.channel_names)).get(c) or f"c{c}"
        style = {"colormap": _COLOURS[c % len(_COLOURS)], "blending": "additive"}
        layers.append(
            _layer(
                [level[(slice(None),) * before + (c,)] for level in levels],
                own,
                name=f"{name} {title}",
                **style,
            )
        )
    return layers


def _layer(levels: list[Any], origin: Origin, **options: Any) -> LayerData:
    rgb = origin.axes is not None and origin.axes.endswith("S")
    if origin.axes is not None:
        options |= calibrated(origin.axes.removesuffix("S"), origin.steps, origin.unit)
    if not rgb:
        options["contrast_limits"] = contrast_limits(levels[-1], top=99.98)
    return viewable(levels, rgb), options | {"rgb": rgb, "metadata": {ORIGIN: origin}}, "image"


def read_layers(paths: Sequence[Path], series: Sequence[int] = ()) -> list[LayerData]:
    """The layers of images and saved results, or of a sample if there are none."""
    return [
        layer
        for path in paths
        for layer in (read_results(path) if is_result(path) else image_layers(path, series))
    ] or nuclei()


def fill_viewer(viewer: Any, layers: list[LayerData]) -> Any:
    """Add the layers and the dock to a viewer, and return the dock's widget."""
    for layer in layers:
        viewer.add_layer(napari.layers.Layer.create(*layer))
    return viewer.window.add_plugin_dock_widget("napari-ubn-spots", "Detect spots")[1]


def view(paths: Sequence[Path], series: Sequence[int] = ()) -> None:
    try:
        import_module("qtpy")
    except ImportError:
        raise RuntimeError(
            'a window needs a Qt binding: install the plugin with its extra, as in pip install ".[all]"'
        ) from None
    layers = read_layers(paths, series)  # first, so that a bad file is an error and not an empty window
    viewer = napari.Viewer()
    fill_viewer(viewer, layers)
    viewer.reset_view()
    napari.run()
