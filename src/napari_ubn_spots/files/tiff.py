"""Reading TIFF and its dialects lazily."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import zarr
from zarr.storage import WrapperStore

from ..compute.arrays import Array, Box, Shape
from .stored import Series, Stored, describe_place, each_place
from .tiff_metadata import with_metadata
from .watched import Stamp, WatchedArray

_CHUNK_BYTES = 2**23
_MOST_COMPRESSION = 10**5
_SERIES_AXES = {"R": "stage position", "P": "stage position", "M": "tile"}
_CUT_SHORT = "it is cut short, or lacks planes that its header names. Export or copy it again"


@dataclass(frozen=True)
class _Level:
    """Which array of which file."""

    stamp: Stamp
    as_stack: bool
    image: int
    level: int = 0

    def decode(self, box: Box) -> Array:
        return np.asarray(_decoder(self)[box])


class _WithRanges(WrapperStore[Any]):
    """zarr 3.5 asks for parts of chunks, which tifffile's store refuses."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        chunk = await self._store.get(key, prototype)
        return chunk if chunk is None or byte_range is None else chunk[byte_range.start : byte_range.end]


@lru_cache(maxsize=8)
def _decoder(level: _Level) -> Any:
    with _open(level.stamp.path, level.as_stack) as file:
        return zarr.open_array(_WithRanges(_images(file)[level.image].aszarr(level=level.level)), mode="r")


def _read_raw(path: Path, offset: int, dtype: np.dtype[Any], shape: Shape, box: Box) -> Array:
    return np.array(np.memmap(path, dtype, "r", offset, shape)[box])


def _open(path: Path, as_stack: bool) -> tifffile.TiffFile:
    return tifffile.TiffFile(path, is_shaped=False if as_stack else None)


def _images(file: tifffile.TiffFile) -> list[tifffile.TiffPageSeries]:
    return [one for one in file.series if not one.keyframe.is_reduced] or list(file.series)


@contextmanager
def open_tiff(path: Path, as_stack: bool = False) -> Iterator[Series]:
    stamp = Stamp.of(path)
    with _open(path, as_stack) as file:
        images = _images(file) if file.pages else []
        planes = {(one.kind, one.axes, one.shape, one.dtype) for one in images}
        if len(images) > 1 and len(planes) == 1 and (images[0].kind, images[0].axes) == ("shaped", "YX"):
            with open_tiff(path, as_stack=True) as series:  # written plane by plane
                yield series
            return
        readers = [_Image(file, image, _Level(stamp, as_stack, at)) for at, image in enumerate(images)]
        yield [partial(reader.read, place) for reader in readers for place in each_place(reader.apart)]


class _Image:
    """One of tifffile's series."""

    def __init__(self, file: tifffile.TiffFile, image: tifffile.TiffPageSeries, where: _Level) -> None:
        self.file, self.image, self.where, self.page = file, image, where, image.keyframe
        sizes = zip(image.axes, image.shape, strict=True)
        self.apart = {axis: n for axis, n in sizes if axis in _SERIES_AXES}
        """The axes along which it holds separate images."""

    def read(self, place: dict[str, int]) -> Stored:
        _check_whole(self.file, self.image)
        key: list[Any] = [place.get(axis, slice(None)) for axis in self.image.axes]
        axes, notes = self._axes()
        if self.image.kind == "mmstack" and "T" in axes:  # its header has the frames that were planned
            taken = np.moveaxis(_holders(self._stamps, key).astype(bool), axes.index("T"), 0)
            if frames := int(taken.reshape(len(taken), -1).all(axis=1).argmin()):
                key[self.image.axes.index("T")] = slice(frames)
                notes += (f"only the first {frames} of {len(taken)} frames are whole, and are read",)
        if not (holders := _holders(self._stamps, key)).astype(bool).all():
            raise ValueError(_CUT_SHORT)
        numbers, *levels = (self._lazy(level)[tuple(key)] for level in range(len(self.image.levels)))
        stored = Stored(
            self._displayed(numbers),
            axes,
            notes=describe_place(place, self.apart, _SERIES_AXES) + notes,
            files=tuple(dict.fromkeys(stamp.path for stamp in holders.flat)),
            levels=tuple(map(self._displayed, levels)),
            numbers=numbers,
        )
        described = place.get("R", 0) if self.image.kind == "mmstack" else self.where.image
        return with_metadata(stored, self.file, self.page, described)

    def _axes(self) -> tuple[str, tuple[str, ...]]:
        """Samples are colours only in a colour picture."""
        axes, page = "".join(axis for axis in self.image.axes if axis not in self.apart), self.page
        if "S" not in axes:
            return axes, ()
        composite = (self.file.imagej_metadata or {}).get("channels") == page.samplesperpixel
        if "C" not in axes and (
            composite or page.photometric < tifffile.PHOTOMETRIC.RGB or page.samplesperpixel > 4
        ):
            return axes.replace("S", "C"), ()
        if axes.endswith("SYX") and page.bitspersample > 8:  # tifffile tags any 3 or 4 planes as RGB
            if "C" in axes:
                return axes.replace("S", "Q"), ()
            return axes.replace("S", "C"), (f"{page.samplesperpixel} planes tagged as RGB read as channels",)
        return axes, ()

    def _displayed(self, numbers: Any) -> Any:
        if self.page.photometric != tifffile.PHOTOMETRIC.MINISWHITE:
            return numbers
        if numbers.dtype.kind == "u":
            return numbers.dtype.type(2**self.page.bitspersample - 1) - numbers
        return -numbers if numbers.dtype.kind == "f" else ~numbers

    @cached_property
    def _stamps(self) -> Array:
        """The file of each plane, or None. It has the image's leading axes, or none if one file holds all."""
        image = self.image
        if image.kind not in ("ome", "mmstack") or image.is_truncated:
            return np.array(self.where.stamp, object)
        paths = [None if page is None else page.parent.filehandle.path for page in image]
        stamps = {path: path and Stamp.of(Path(path)) for path in set(paths)}
        planes = image.shape[: image.ndim - self.page.ndim]
        return np.array([stamps[path] for path in paths], object).reshape(planes)

    def _lazy(self, level: int) -> Any:
        """Chunks of whole strips or tiles of one plane, or of all planes of a small stack."""
        image, path = self.image.levels[level], self.where.stamp.path
        page, dtype = image.keyframe, image.dtype
        height, width = (
            (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)
        )
        read = partial(replace(self.where, level=level).decode)
        if not image.is_multifile and image.transform is None and image.dataoffset:
            read = partial(
                _read_raw, path, image.dataoffset, dtype.newbyteorder(self.file.byteorder), image.shape
            )
            height = width = 1
        sizes = {"Y": height * math.ceil(1024 / height), "X": width * math.ceil(1024 / width), "S": -1}
        chunks = [sizes.get(axis, 1) for axis in image.axes]
        if "Z" in image.axes and image.nbytes <= _CHUNK_BYTES:
            chunks[image.axes.index("Z")] = -1
        check = partial(_check_holders, self._stamps)
        return WatchedArray(path, image.shape, dtype, read, check).in_chunks(tuple(chunks))


def _holders(stamps: Array, key: Any) -> Array:
    return np.asarray(stamps[tuple(key[: stamps.ndim])], object)


def _check_holders(stamps: Array, box: Box) -> None:
    for stamp in filter(None, set(_holders(stamps, box).flat)):
        stamp.check()


def _check_whole(file: tifffile.TiffFile, image: tifffile.TiffPageSeries) -> None:
    """tifffile reads what is left of a truncated stack, or fills it with zeros, and only logs that."""
    handle = file.filehandle
    if image.nbytes > handle.size * _MOST_COMPRESSION and not image.is_multifile:
        raise ValueError(
            f"its header claims the shape {image.shape}, {image.nbytes / 1e9:,.1f} GB, "
            f"but it has only {handle.size:,} bytes. Export or copy it again"
        )
    if image.kind == "mmstack":  # its index of planes is written last, and only names whole ones
        return
    if image.dataoffset is not None:
        whole = image.dataoffset + image.nbytes <= handle.size
    else:
        last = image[-1]
        whole = (
            last is not None
            and len(last.dataoffsets) >= math.prod(image.keyframe.chunked)
            and max(np.add(last.dataoffsets, last.databytecounts)) <= last.parent.filehandle.size
        )
    if file.imagej_metadata is not None and image.kind != "ome":
        whole &= file.imagej_metadata.get("images", 1) <= image.size // image.keyframe.size
    elif whole and image.kind in ("generic", "uniform", "shaped") and not image.is_truncated:
        handle.seek(file.pages.next_page_offset or 0)
        link = handle.read(file.tiff.offsetsize)
        whole = len(link) == file.tiff.offsetsize and struct.unpack(file.tiff.offsetformat, link) == (0,)
    if not whole:
        raise ValueError(_CUT_SHORT)
