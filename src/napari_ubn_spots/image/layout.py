"""Which axis of an array is what, and how to take one frame out of it."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..compute.arrays import Array, Triple
from ..settings import Settings

IGNORED = "-"
"""The name of an axis of length 1 that has no meaning."""
AXIS_LETTERS = {"time": "T", "frame": "T", "channel": "C"} | {axis.lower(): axis for axis in "TCZYX"}
"""The letter for each name that files and layers give an axis, in lower case."""
_LUMINANCE = np.array([0.2125, 0.7154, 0.0721], np.float32)


class FrameIndex(NamedTuple):
    t: int = 0
    c: int = 0


@dataclass(frozen=True)
class Layout:
    """The input's axes and shape, its pixel size in z, y and x, and the channel picked, if any."""

    axes: str
    shape: tuple[int, ...]
    spacing: Triple = (1.0, 1.0, 1.0)
    channel: int | None = None
    frame_interval: float | None = None
    """In seconds."""

    def length(self, axis: str) -> int:
        return self.shape[self.axes.index(axis)] if axis in self.axes else 1

    @property
    def channels(self) -> int:
        """How many there are to pick from: those on the C axis, or the colours of an RGB image."""
        return self.length("S" if "S" in self.axes else "C")

    @property
    def result_axes(self) -> str:
        """The input's axes without colour, and without C when one channel is picked."""
        return self.axes.replace("S", "").replace(self._picked_axis or "S", "")

    @cached_property
    def result_shape(self) -> tuple[int, ...]:
        return tuple(n for axis, n in zip(self.axes, self.shape, strict=True) if axis in self.result_axes)

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        return self.length("Z"), self.length("Y"), self.length("X")

    @cached_property
    def frames(self) -> list[FrameIndex]:
        channels = [self.channel or 0] if self._picked_axis == "C" else range(self.length("C"))
        return [FrameIndex(t, c) for t, c in product(range(self.length("T")), channels)]

    @cached_property
    def coordinates(self) -> list[str]:
        """The table's position columns: t, c and z where those axes are longer than 1, then y and x."""
        return [axis.lower() for axis in "TCZ" if self.length(axis) > 1] + ["y", "x"]

    @property
    def _picked_axis(self) -> str | None:
        return None if self.channel is None else "S" if "S" in self.axes else "C"

    def frame(self, image: Any, index: FrameIndex) -> Any:
        """One frame of the input as ZYX, not copied or loaded: `image` is a numpy or dask array."""
        if "S" not in self.axes:
            return _take(image, self.axes, index, "ZYX")
        colours = _take(image, self.axes, index, "ZYXS")
        if self.channel is not None:
            return colours[..., self.channel]
        return sum(colours[..., k] * weight for k, weight in enumerate(_LUMINANCE))

    def view(self, array: Any, index: FrameIndex) -> Any:
        """One frame of an array of `result_shape`, as a ZYX view."""
        return _take(array, self.result_axes, index, "ZYX")

    def to_zyx(self, values: tuple[float, ...], name: str, absent: float | None = None) -> Triple:
        """A setting given once, or for each spatial axis in the input's order, as z, y and x."""
        named = [axis for axis in self.axes if axis in "ZYX"]
        used = [axis for axis in named if axis != "Z" or self.length("Z") > 1]
        if len(values) == 1:
            values *= len(used)
        if len(values) not in (len(named), len(used)):
            raise ValueError(
                f"{name} has {len(values)} values, but the image's spatial axes are {''.join(used)}"
            )
        given = dict(zip(named if len(values) == len(named) else used, map(float, values), strict=True))
        depth = given["Z"] if "Z" in used else given["X"] if absent is None else absent
        return depth, given["Y"], given["X"]

    def from_zyx(self, values: Triple) -> tuple[float, ...]:
        """The inverse of `to_zyx`."""
        used = [axis for axis in self.axes if axis in "YX" or (axis == "Z" and self.length("Z") > 1)]
        return tuple(values["ZYX".index(axis)] for axis in used)

    def fit_to_result(self, array: Any, name: str) -> Array:
        """`array` with `result_shape`. One that has the spatial axes alone is repeated over the others."""
        values = array if hasattr(array, "dask") else np.asarray(array)
        pairs = list(zip(self.result_axes, self.result_shape, strict=True))
        for axes in ("TCZYX", "TZYX", "ZYX", "TYX", "YX"):
            shape = tuple(n if axis in axes else 1 for axis, n in pairs)
            if _long(shape) == _long(values.shape):
                return np.broadcast_to(values.reshape(shape), self.result_shape)
        raise ValueError(
            f"{name} has shape {values.shape}, which does not fit the image's {self.result_shape}"
        )


def _long(shape: tuple[int, ...]) -> list[int]:
    return [n for n in shape if n != 1]


def _take(array: Any, axes: str, index: FrameIndex, wanted: str) -> Any:
    position = {"T": index.t, "C": index.c, IGNORED: 0}
    taken = array[tuple(position.get(axis, slice(None)) for axis in axes)]
    left = [axis for axis in axes if axis in wanted]
    ordered = taken.transpose([left.index(axis) for axis in wanted if axis in left])
    return ordered if "Z" in left else ordered[None]


def _guess_axes(shape: tuple[int, ...]) -> str:
    long = [position for position, n in enumerate(shape) if n > 1]
    colour = len(long) >= 3 and shape[long[-1]] in (3, 4)
    if len(long) > 3:
        raise ValueError(
            f"the image has {len(long)} axes longer than 1, {shape}: name them with axes, such as axes='TZYX'"
        )
    spare = [position for position in reversed(range(len(shape))) if position not in long]
    used = sorted(long + spare[: max(2 - len(long), 0)])
    names = dict(zip(used, "YXS" if colour else "ZYX"[-len(used) :], strict=True))
    return "".join(names.get(position, IGNORED) for position in range(len(shape)))


def _check_axes(axes: str, shape: tuple[int, ...]) -> str:
    names = axes.upper()
    if len(names) != len(shape) and len(names) == len(_long(shape)):
        letters = iter(names)
        names = "".join(IGNORED if n == 1 else next(letters) for n in shape)
    if len(names) != len(shape):
        raise ValueError(f"axes={axes!r} names {len(axes)} axes, but the image has {len(shape)}: {shape}")
    names = "".join(
        IGNORED if n == 1 and axis not in "TCZYX" else axis for axis, n in zip(names, shape, strict=True)
    )
    for axis, n in zip(names, shape, strict=True):
        if n > 1 and axis not in "TCZYXS":
            raise ValueError(f"axes={axes!r} has {axis!r}: use T, C, Z, Y, X or S (RGB)")
        if axis != IGNORED and names.count(axis) > 1:
            raise ValueError(f"axes={axes!r} names {axis} twice")
        if axis == "S" and n not in (3, 4):
            raise ValueError(f"axes={axes!r} calls an axis of length {n} RGB (S): name it C")
    if "Y" not in names or "X" not in names:
        raise ValueError(f"axes={axes!r} must name Y and X")
    return names


def read_layout(shape: tuple[int, ...], settings: Settings) -> Layout:
    """The layout of an array of `shape` under the settings' `axes`, `spacing` and `channel`."""
    shape = tuple(int(n) for n in shape)
    if len(shape) < 2:
        raise ValueError(f"an image needs at least 2 axes, but this has shape {shape}")
    if 0 in shape:
        raise ValueError(f"the image has no pixels: its shape is {shape}")
    axes = _guess_axes(shape) if settings.axes is None else _check_axes(settings.axes, shape)
    layout = Layout(axes, shape)
    channels = layout.channels
    if settings.channel is not None and settings.channel >= channels:
        raise ValueError(f"channel={settings.channel}, but the image has {channels}, counted from 0")
    spacing = layout.to_zyx(settings.spacing or (1.0,), "spacing")
    return Layout(axes, shape, spacing, settings.channel, settings.frame_interval)
