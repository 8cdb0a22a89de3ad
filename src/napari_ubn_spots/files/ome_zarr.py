"""Reading OME-Zarr and plain zarr arrays."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.storage import LocalStore, ZipStore

from ..compute.arrays import Array, Box
from ..image.layout import AXIS_LETTERS
from .stored import Series, Stored, in_seconds, refuse_absurd
from .watched import ChangedError, Stamp, WatchedArray

_BY_TYPE = {"time": "T", "channel": "C"}


def open_store(path: Path) -> LocalStore | ZipStore:
    """A zarr folder or zip file, read-only."""
    path = path.resolve()
    return LocalStore(path, read_only=True) if path.is_dir() else ZipStore(path, mode="r")


def ome_attributes(node: Any) -> dict[str, Any]:
    """OME-Zarr 0.5 keeps under `ome` what earlier versions kept at the top."""
    return dict(node.attrs.get("ome", node.attrs))


def check_array(array: Any) -> None:
    """Refuse an absurd shape, and the one codec that would run code from the file."""
    refuse_absurd(array.shape)
    if any(getattr(codec, "codec_id", "") == "pickle" for codec in (*array.filters, *array.compressors)):
        raise ValueError("it holds pickled Python objects, which are not safe to open")


def chunk_files(folder: Path, array: Any, box: Box) -> Iterator[Path]:
    """Where a zarr folder keeps the chunks of `array` that `box` meets."""
    sizes = array.shards or array.chunks
    spans = [range(cut.start // n, -(-cut.stop // n)) for cut, n in zip(box, sizes, strict=True)]
    return (folder / array.path / array.metadata.encode_chunk_key(place) for place in product(*spans))


def zarr_series(path: Path) -> Series:
    node = zarr.open(open_store(path), mode="r")
    if isinstance(node, zarr.Array):
        return [partial(_read_array, path, node)]
    if "bioformats2raw.layout" in ome_attributes(node) and "plate" not in ome_attributes(node):
        names = sorted(filter(str.isdigit, node.group_keys()), key=int)
        return [partial(_read_multiscales, path, node[name]) for name in names]
    return [partial(_read_multiscales, path, node)]


def _read_array(path: Path, array: Any) -> Stored:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    if not isinstance(names, list | tuple):
        return Stored(_lazy(path, array), ("Q" * array.ndim + "YX")[-array.ndim :])
    return Stored(_lazy(path, array), _letters([{"name": name} for name in names]))


def _read_multiscales(path: Path, group: Any) -> Stored:
    attributes = ome_attributes(group)
    if "multiscales" not in attributes:
        raise ValueError(
            "it holds no image at its top. Name one of the images in it, such as plate.zarr/A/1/0"
        )
    image = attributes["multiscales"][0]
    data, *levels = (_lazy(path, group[level["path"]]) for level in image["datasets"])
    # Versions 0.1 and 0.2 have no axes, 0.3 has only their names, and 0.6 has coordinate systems.
    listed = image.get("coordinateSystems", [image])[0].get("axes", "tczyx")
    axes = [{"name": axis} if isinstance(axis, str) else axis for axis in listed]
    if len(axes) != data.ndim:
        raise ValueError(f"its metadata name {len(axes)} axes, but its array has {data.ndim}")
    scale = np.ones(data.ndim)
    for holder in (image["datasets"][0], image):
        scale = scale * _scale(holder.get("coordinateTransformations") or [])
    letters = _letters(axes)
    steps = {
        letter: (float(size), axis.get("unit"))
        for letter, size, axis in zip(letters, scale, axes, strict=True)
    }
    channels = (attributes.get("omero") or {}).get("channels", ())
    return Stored(
        data,
        letters,
        {axis: steps[axis] for axis in "ZYX" if axis in steps},
        tuple(channel.get("label") or "" for channel in channels),
        in_seconds(*steps.get("T", (None, None))),
        levels=tuple(levels),
    )


def _scale(transformations: list[dict[str, Any]]) -> Array:
    scale = np.ones(1)
    for one in transformations:
        scale = scale * (_scale(one["transformations"]) if "transformations" in one else one.get("scale", 1))
    return scale


def _letters(axes: list[dict[str, Any]]) -> str:
    """An axis's type decides, and else its name. Spatial axes with other names end in z, y and x."""
    letters = [
        _BY_TYPE.get(axis.get("type", "")) or AXIS_LETTERS.get(str(axis.get("name")).lower(), "Q")
        for axis in axes
    ]
    spatial = [position for position, axis in enumerate(axes) if axis.get("type") == "space"]
    if not all(letters[position] in "ZYX" for position in spatial):
        for position, letter in zip(reversed(spatial), "XYZ", strict=False):
            letters[position] = letter
    return "".join(letters)


def _lazy(path: Path, array: Any) -> Any:
    check_array(array)
    if path.is_dir():
        metadata = path / array.path / (".zarray" if array.metadata.zarr_format == 2 else "zarr.json")
        check = partial(_check_chunks, Stamp.of(metadata, path), array, time.time_ns())
    else:
        check = partial(Stamp.of(path).check)
    return WatchedArray(path, array.shape, array.dtype, array.__getitem__, check).in_chunks(array.chunks)


def _check_chunks(metadata: Stamp, array: Any, opened: int, box: Box) -> None:
    """zarr reads a missing chunk as zeros. That is right only if it was missing all along."""
    metadata.check()
    for chunk in chunk_files(metadata.owner, array, box):
        nearest = next(path for path in (chunk, *chunk.parents) if path.exists())
        if opened < nearest.stat().st_mtime_ns <= time.time_ns():  # a later date is from a wrong clock
            raise ChangedError(metadata.owner)
