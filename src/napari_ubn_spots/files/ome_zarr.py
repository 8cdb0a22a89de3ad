"""Reading OME-Zarr and plain zarr arrays."""

from pathlib import Path
from typing import Any

import dask.array as da
import zarr
from zarr.storage import LocalStore, ZipStore

from ..image.layout import AXIS_LETTERS
from .stored import Stored, refuse_absurd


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


def read_zarr(path: Path, series: int) -> Stored:
    node = zarr.open(open_store(path), mode="r")
    if isinstance(node, zarr.Array):
        check_array(node)
        names = getattr(node.metadata, "dimension_names", None) or node.attrs.get("_ARRAY_DIMENSIONS")
        unnamed = ("Q" * node.ndim + "YX")[-node.ndim :]
        return Stored(da.from_zarr(node), _letters(names) if isinstance(names, list | tuple) else unnamed)
    count = 1
    if "bioformats2raw.layout" in ome_attributes(node) and "plate" not in ome_attributes(node):
        count = sum(name.isdigit() for name in node.group_keys())
        node, path = zarr.open_group(node.store, path=str(series), mode="r"), path / str(series)
    if "multiscales" not in ome_attributes(node):
        raise ValueError(
            "it holds no image at its top. Name one of the images in it, such as plate.zarr/A/1/0"
        )
    # ngff-zarr's own arrays cannot be sent to other processes, so it reads only the metadata.
    arrays = [node[level["path"]] for level in ome_attributes(node)["multiscales"][0]["datasets"]]
    for array in arrays:
        check_array(array)
    data, *levels = map(da.from_zarr, arrays)

    import ngff_zarr

    image = ngff_zarr.from_ome_zarr(path.resolve()).images[0]
    units = image.axes_units or {}
    steps = {axis.upper(): (image.scale.get(axis), units.get(axis)) for axis in "zyx"}
    names = tuple(image.channel_names or ())
    return Stored(data, _letters(image.dims), dict(steps), names, count, levels=tuple(levels))


def _letters(names: Any) -> str:
    return "".join(AXIS_LETTERS.get(str(name).lower(), "Q") for name in names)
