"""Reading TIFF, ImageJ TIFF and OME-TIFF lazily."""

import math
import re
import struct
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal
from xml.etree import ElementTree

import dask.array as da
import numpy as np
import tifffile
import zarr

from ..compute.arrays import Array
from .stored import Stored

_COARSEST_MICROSCOPE = 20.0  # µm; plain TIFFs with larger pixels carry a screen's or a printer's resolution
_CHUNK_BYTES = 2**23
_MOST_COMPRESSION = 10**5


@dataclass(frozen=True)
class _Pixels:
    """An array that names its file instead of holding it open, so that it can travel to other processes."""

    path: Path
    modified: int
    series: int
    level: int
    as_stack: bool
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    block: tuple[int, Literal["<", ">"]] | None
    """Where the pixels start and their byte order, if they are stored raw and in one piece."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, key: Any) -> Array:
        if self.path.stat().st_mtime_ns != self.modified:
            raise ValueError(f"{self.path} has changed since it was opened")
        if self.block is None:
            try:
                return np.asarray(_decoder(self)[key])
            except (ValueError, RuntimeError) as error:
                raise ValueError(f"{self.path} is damaged: {error}") from error
        offset, order = self.block
        mapped = np.memmap(self.path, self.dtype.newbyteorder(order), "r", offset, self.shape)
        return np.array(mapped[key], self.dtype)


@lru_cache(maxsize=8)
def _decoder(pixels: _Pixels) -> Any:
    with _open(pixels.path, pixels.as_stack) as file:
        return zarr.open_array(_images(file)[pixels.series].aszarr(level=pixels.level), mode="r")


def _open(path: Path, as_stack: bool) -> tifffile.TiffFile:
    return tifffile.TiffFile(path, is_shaped=False if as_stack else None)


def _images(file: tifffile.TiffFile) -> list[tifffile.TiffPageSeries]:
    return [one for one in file.series if not one.keyframe.is_reduced] or file.series


def read_tiff(path: Path, series: int, as_stack: bool = False) -> Stored:
    with _open(path, as_stack) as file:
        if not file.pages:
            raise ValueError("it is cut short, or holds no image")
        images = _images(file)
        planes = {(one.kind, one.axes, one.shape, one.dtype) for one in images}
        if len(images) > 1 and len(planes) == 1 and (images[0].kind, images[0].axes) == ("shaped", "YX"):
            return read_tiff(path, series, as_stack=True)  # written plane by plane
        image = images[series]
        _check_whole(file, image)
        page, axes = image.keyframe, image.axes
        if "C" not in axes and (page.photometric < tifffile.PHOTOMETRIC.RGB or page.samplesperpixel > 4):
            axes = axes.replace("S", "C")
        data, *levels = (_lazy(file, series, level, as_stack) for level in range(len(image.levels)))
        steps, names = _ome_metadata(file, series) if file.is_ome else (_tag_steps(file, page), ())
        spread = image.kind in ("ome", "mmstack")
        files = (
            dict.fromkeys(one.parent.filehandle.path for one in image if one is not None) if spread else {}
        )
        return Stored(data, axes, steps, names, len(images), tuple(map(Path, files)), tuple(levels))


def _lazy(file: tifffile.TiffFile, series: int, level: int, as_stack: bool) -> Any:
    """Chunks of whole strips or tiles of one plane, or of all planes of a small stack."""
    path, image = Path(file.filehandle.path), _images(file)[series].levels[level]
    raw = not image.is_multifile and image.transform is None
    block = (image.dataoffset, file.byteorder) if raw and image.dataoffset else None
    pixels = _Pixels(path, path.stat().st_mtime_ns, series, level, as_stack, image.shape, image.dtype, block)
    page = image.keyframe
    height, width = (
        (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)
    )
    if block is not None:
        height = width = 1
    sizes = {"Y": height * math.ceil(1024 / height), "X": width * math.ceil(1024 / width), "S": -1}
    chunks = [sizes.get(axis, 1) for axis in image.axes]
    if "Z" in image.axes and image.nbytes <= _CHUNK_BYTES:
        chunks[image.axes.index("Z")] = -1
    return da.from_array(pixels, tuple(chunks), name=False, fancy=False, meta=np.empty(0, pixels.dtype))


def _check_whole(file: tifffile.TiffFile, image: tifffile.TiffPageSeries) -> None:
    """tifffile reads what is left of a truncated stack, or fills it with zeros, and only logs that."""
    handle = file.filehandle
    if image.nbytes > handle.size * _MOST_COMPRESSION and not image.is_multifile:
        raise ValueError(
            f"its header claims the shape {image.shape}, {image.nbytes / 1e9:,.1f} GB, "
            f"but it has only {handle.size:,} bytes. Export or copy it again"
        )
    if image.dataoffset is not None:
        whole = image.dataoffset + image.nbytes <= handle.size
    else:
        last = image[-1]
        whole = (
            last is not None
            and (image.kind != "ome" or all(page is not None for page in image))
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
        raise ValueError("it is cut short, or lacks planes that its header names. Export or copy it again")


def _ome_metadata(
    file: tifffile.TiffFile, series: int
) -> tuple[dict[str, tuple[float | None, str | None]], tuple[str, ...]]:
    images = ElementTree.fromstring(file.ome_metadata or "").findall("{*}Image/{*}Pixels")
    if series >= len(images):
        return {}, ()
    pixels = images[series]
    steps: dict[str, tuple[float | None, str | None]] = {
        axis: (float(size), pixels.get(f"PhysicalSize{axis}Unit", "µm"))
        for axis in "ZYX"
        if (size := pixels.get(f"PhysicalSize{axis}"))
    }
    return steps, tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))


def _tag_steps(
    file: tifffile.TiffFile, page: tifffile.TiffPage
) -> dict[str, tuple[float | None, str | None]]:
    across, down = (1 / value if value > 0 else None for value in page.resolution)
    if (imagej := file.imagej_metadata) is not None:
        # ImageJ leaves out a spacing of 1, and escapes letters beyond ASCII.
        sizes = {"X": across, "Y": down, "Z": abs(float(imagej.get("spacing", 1)))}
        units = {axis: str(imagej.get(f"{axis.lower()}unit", imagej.get("unit", ""))) for axis in sizes}
        if "spacing" not in imagej and "slices" not in imagej:
            del sizes["Z"]
        return {
            axis: (size, re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), units[axis]))
            for axis, size in sizes.items()
        }
    unit = {2: 25400.0, 3: 1e4, 4: 1e3, 5: 1.0}.get(page.resolutionunit)
    if unit is None or across is None or down is None or across * unit > _COARSEST_MICROSCOPE:
        return {}
    return {"X": (across * unit, "µm"), "Y": (down * unit, "µm")}
