"""How an Image layer is read: its axes, its pixel size, and the part of it to fit."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np

from ...files.images import FILE_SUFFIXES, ImageFile, is_zarr, read_image
from ...image.layout import AXIS_LETTERS, IGNORED, Layout, read_layout
from ...settings import Settings
from ..common.placement import Placement, placement_of, shifted, to_world, unit_symbol

ORIGIN = "ubn_spots_origin"
"""The key of an `Origin` in a layer's metadata."""


@dataclass(frozen=True)
class Origin:
    """What is known of a layer's data from the file that it came from."""

    axes: str | None = None
    steps: dict[str, float] = field(default_factory=dict)
    unit: str | None = None
    note: str = ""
    channel_names: tuple[str, ...] = ()
    path: str = ""
    code: str = ""
    """A Python expression for the layer's data."""
    frame_interval: float | None = None
    channel: int | None = None
    """Which of its file's channels the layer is, if it is only one."""
    series: int | None = None
    """Which of its file's images, if there are several."""

    @classmethod
    def of_file(cls, file: ImageFile, path: Path) -> "Origin":
        code = f"read_image({str(path)!r}).data"
        return cls(
            file.axes,
            file.steps,
            file.unit,
            file.note,
            file.channel_names,
            str(path),
            code,
            file.frame_interval,
        )


def origin_of(layer: Any) -> Origin:
    """napari's own reader drops a file's axes and pixel size, so they are read from the file again."""
    if isinstance(known := layer.metadata.get(ORIGIN), Origin):
        return known if known.axes is None or len(known.axes) == len(layer.data.shape) else Origin()
    parent = layer.source.parent and layer.source.parent()
    if layer.source.path is None:
        same = parent is not None and parent.data.shape == layer.data.shape
        return replace(origin_of(parent), code="") if same else Origin()
    path = Path(layer.source.path)
    if path.suffix.lower() not in FILE_SUFFIXES and not is_zarr(path):
        return Origin()
    try:
        file = read_image(path)
    except (ValueError, OSError):
        return Origin(note="its file could not be read for axes and pixel size")
    origin, shape = Origin.of_file(file, path), tuple(layer.data.shape)
    if file.axes is None or file.data.shape == shape:
        return origin
    if _are_positions(file, shape):
        rest = "".join(axis for axis, n in zip(file.axes, file.data.shape, strict=True) if n > 1)
        return replace(origin, axes=f"T{rest}", note="stage positions read as time points", code="")
    named = [(axis, n) for axis, n in zip(file.axes, file.data.shape, strict=True) if n > 1]
    for dropped in ("", "C", "S"):  # the layer may be one channel of the file, or have its colours last
        left = sorted((pair for pair in named if pair[0] != dropped), key=lambda pair: pair[0] == "S")
        if [n for _, n in left] == [n for n in shape if n > 1]:
            letters = iter(left)
            return replace(
                origin, axes="".join(next(letters)[0] if n > 1 else IGNORED for n in shape), code=""
            )
    return replace(origin, axes=file.axes if len(file.axes) == len(shape) else None, code="")


def _are_positions(file: ImageFile, shape: tuple[int, ...]) -> bool:
    """napari's reader stacks Micro-Manager's positions, which must be fitted one by one and not as z."""
    is_movie = any(axis == "T" and n > 1 for axis, n in zip(file.axes or "", file.data.shape, strict=False))
    return not is_movie and shape == (file.series_count, *(n for n in file.data.shape if n > 1))


@dataclass(frozen=True, eq=False)
class Source:
    """A layer at one level of its pyramid, whole or at one time point."""

    layer: Any
    origin: Origin
    settings: Settings
    """With the axes and the pixel size filled in."""
    unit: str | None
    note: str
    level: int = 0
    time: int | None = None
    spacing_is_typed: bool = False

    @property
    def _whole(self) -> Any:
        return self.layer.data[self.level] if self.layer.multiscale else self.layer.data

    @property
    def whole_layout(self) -> Layout:
        return read_layout(self._whole.shape, self.settings)

    @property
    def layout(self) -> Layout:
        whole = self.whole_layout
        one = self.time is not None
        shape = [1 if one and axis == "T" else n for axis, n in zip(whole.axes, whole.shape, strict=True)]
        return replace(whole, shape=tuple(shape))

    @property
    def data(self) -> Any:
        """The array to fit. A lazy one is not loaded."""
        return self._at_time(self._whole)

    @property
    def name(self) -> str:
        parts = {"c": self.settings.channel, "t": self.time}
        return " ".join([self.layer.name, *(f"{axis}{at}" for axis, at in parts.items() if at is not None)])

    @property
    def code(self) -> str:
        """A Python expression for `data`."""
        level = f"[{self.level}]" if self.layer.multiscale else ""
        whole = (self.level == 0 and self.origin.code) or f"viewer.layers[{self.layer.name!r}].data{level}"
        before = ":, " * self.whole_layout.axes.find("T")
        return whole if self.time is None else f"{whole}[{before}{self.time}:{self.time + 1}]"

    @property
    def placement(self) -> Placement:
        """Where `data` lies now."""
        factor = self.layer.downsample_factors[self.level]
        start = [(self.time or 0) * (axis == "T") for axis in self.whole_layout.axes[: self.layer.ndim]]
        return shifted(placement_of(self.layer), (np.add(start, 0.5) * factor) - 0.5, factor)

    def _at_time(self, array: Any) -> Any:
        if self.time is None:
            return array
        if not isinstance(array, np.ndarray):
            array = da.asarray(array)  # slicing a zarr array would load it
        return array[(slice(None),) * self.whole_layout.axes.index("T") + (slice(self.time, self.time + 1),)]


def read_source(layer: Any, origin: Origin, settings: Settings, level: int = 0) -> Source:
    """`settings` overrule the layer's axis labels and scale, which overrule its file."""
    shape = tuple((layer.data[level] if layer.multiscale else layer.data).shape)
    colour = "S" * layer.rgb
    labelled = "".join(AXIS_LETTERS.get(str(label).lower(), "?") for label in layer.axis_labels) + colour
    axes, note = settings.axes, ""
    if axes is None:
        axes = origin.axes if "?" in labelled else labelled
        note = origin.note if axes == origin.axes else ""
    if axes is None:
        if sum(n > 1 for n in shape[: layer.ndim]) > 3:
            raise ValueError(f"Name the layer's axes, {shape}, under Axes, such as {'TZCYX'[-layer.ndim :]}.")
        axes = read_layout(shape[: layer.ndim], Settings()).axes + colour
        note = note or "unnamed axis read as z" * ("Z" in axes)
    if layer.rgb:
        axes = axes[: layer.ndim] + colour
    layout = read_layout(shape, Settings(axes=axes))
    spacing, unit = layer_spacing(layer, layout.axes, origin, level)
    has_channels = layout.length("C") > 1 or "S" in layout.axes
    complete = settings.replace(
        axes=layout.axes,
        spacing=settings.spacing or spacing,
        frame_interval=settings.frame_interval or _frame_interval(layer, layout.axes, origin),
        channel=settings.channel if has_channels else None,
    )
    read_layout(shape, complete)
    return Source(layer, origin, complete, unit, note, level, spacing_is_typed=bool(settings.spacing))


def _frame_interval(layer: Any, axes: str, origin: Origin) -> float | None:
    if "T" not in axes:
        return None
    step = abs(layer.scale[axes.index("T")]) * layer.units[axes.index("T")]
    return float(step.m_as("second")) if step.is_compatible_with("second") else origin.frame_interval


def layer_spacing(
    layer: Any, axes: str, origin: Origin, level: int
) -> tuple[tuple[float, ...] | None, str | None]:
    spatial = [position for position, axis in enumerate(axes[: layer.ndim]) if axis in "ZYX"]
    lengths = np.linalg.norm(to_world(placement_of(layer)).linear_matrix, axis=0)
    steps = {axes[position]: lengths[position] for position in spatial}
    common = layer.units[spatial[-1]]
    unit = unit_symbol(common)
    for position in spatial:
        if layer.units[position].is_compatible_with(common):
            steps[axes[position]] *= (1 * layer.units[position]).m_as(common)
    if unit is None and origin.steps and np.allclose(list(steps.values()), 1):
        steps, unit = {axis: origin.steps.get(axis, origin.steps["X"]) for axis in steps}, origin.unit
    factors = layer.downsample_factors[level][spatial]
    spacing = tuple(
        float(f"{step * factor:.12g}") for step, factor in zip(steps.values(), factors, strict=True)
    )
    return (None if unit is None and set(spacing) == {1} else spacing), unit


def describe_source(source: Source) -> str:
    """Such as "41 z slices of 512 x 512, pixel 0.3 x 0.1 x 0.1 µm"."""
    layout = source.whole_layout
    words = {"T": "time points", "C": "channels", "Z": "z slices"}
    parts = [f"{layout.length(a)} {words[a]}" for a in layout.axes if a in words and layout.length(a) > 1]
    parts.append(f"{layout.length('Y')} x {layout.length('X')}" + " RGB" * ("S" in layout.axes))
    steps = " x ".join(f"{step:.3g}" for step in layout.spacing[layout.length("Z") == 1 :])
    size = f"pixel {steps} {source.unit or ''}".strip() if source.settings.spacing else "no pixel size"
    if source.settings.frame_interval and layout.length("T") > 1:
        size += f"; every {source.settings.frame_interval:.3g} s"
    return f"{', '.join(parts)}; {size}" + (f" ({source.note})" if source.note else "")
