"""Frames of an array that is read only where it is sliced."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from ..compute.arrays import Array
from .layout import FrameIndex, Layout

Frames = Callable[[FrameIndex], Any]

_SMALL_FRAME = 2**22  # pixels; reading such a frame once is quicker than reading many patches of it


def is_lazy(array: Any) -> bool:
    """Whether `array` is a dask, zarr or like array, which may not be in memory."""
    return getattr(array, "chunks", None) is not None and hasattr(array, "dtype")


def _in_memory(array: Any) -> Array:
    """A plain array. What a masked array hides becomes NaN."""
    if isinstance(array, np.ma.MaskedArray) and array.dtype.kind in "iuf" and array.mask.any():
        return np.asarray(np.ma.filled(array.astype(np.result_type(array.dtype, np.float32)), np.nan))
    return np.asarray(array)


def as_array(array: Any) -> Any:
    """A dask array if `array` is lazy, or else a numpy array."""
    if not is_lazy(array):
        return _in_memory(array)
    import dask.array as da

    return da.asarray(array, name=False)


def load(array: Any) -> Array:
    """`array` in memory. It is read by this thread, unless it lives on a cluster.

    So a task reads its own input, and dask holds no chunk in memory for a neighbour's sake.
    """
    if hasattr(array, "compute"):
        on_cluster = "distributed" in sys.modules and import_module("distributed").futures_of(array)
        array = array.compute(scheduler=None if on_cluster else "synchronous")
    return _in_memory(array)


def frames_of(array: Any, layout: Layout) -> Frames:
    """A function that gives each ZYX frame of `array`, and can be sent to another process."""
    if is_lazy(array) or ("S" in layout.axes and math.prod(layout.frame_shape) > _SMALL_FRAME):
        return partial(LazyFrame, LazyImage(array, layout))
    return partial(layout.frame, array)


class LazyImage:
    """A dask, zarr or like array with its layout."""

    def __init__(self, array: Any, layout: Layout) -> None:
        self._array, self.layout = array, layout
        self._recent: dict[FrameIndex, Array] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_recent": {}}

    def read(self, index: FrameIndex, box: tuple[slice, ...]) -> Array:
        if math.prod(self.layout.frame_shape) > _SMALL_FRAME:
            return self._read(index, box)
        frame = self._recent.get(index)
        if frame is None:
            frame = self._read(index, (slice(None),) * 3)
            self._recent = dict([*self._recent.items(), (index, frame)][-4:])
        return frame[box]

    def _read(self, index: FrameIndex, box: tuple[slice, ...]) -> Array:
        cuts = dict(zip("ZYX", box, strict=True)) | {
            axis: slice(at, at + 1) for axis, at in zip("TC", index, strict=True)
        }
        block = self._array[tuple(cuts.get(axis, slice(None)) for axis in self.layout.axes)]
        return np.asarray(self.layout.frame(load(block), FrameIndex()))


@dataclass(frozen=True)
class LazyFrame:
    """Stands in for a ZYX array. Slicing it reads that part."""

    image: LazyImage
    index: FrameIndex
    ndim = 3

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.image.layout.frame_shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self[:1, :1, :1].dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, box: tuple[slice, ...]) -> Array:
        return self.image.read(self.index, box)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self[:, :, :], dtype, copy=copy)
