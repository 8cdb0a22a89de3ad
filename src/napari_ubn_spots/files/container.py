"""The layout of a saved result: a zarr hierarchy whose top is the median as an OME-Zarr image."""

from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import zarr
from pydantic import Field
from zarr.abc.store import Store
from zarr.core.sync import collect_aiterator

from ..compute.arrays import Shape
from ..compute.progress import Progress
from ..image.layout import Layout
from ..result import IMAGES
from ..result.packing import joined, parted
from ..settings import Calibration, Record, Settings
from .ome_zarr import check_array
from .pyramid import Pyramid, boxes, create_array, create_pyramid, multiscales, open_pyramid

FORMAT_VERSION = 2
KEY = "ubn_spots"
"""The attribute of the top group that holds the `Manifest`."""
GROUPS = {name: name for name in IMAGES} | {
    "median": "",
    "candidates": "labels/candidates",
    "labels": "labels/spots",
}
"""Where each image of a result is."""
_CHUNK_VALUES = 2**21


class Manifest(Record):
    """All of a result that is not an array."""

    format_version: int = FORMAT_VERSION
    plugin_version: str = version("napari-ubn-spots")
    settings: Settings
    layout: Layout
    calibrations: list[tuple[int, int, Calibration]]
    """t, c and the calibration of each frame."""
    name: str = ""
    unit: str | None = None
    placement: dict[str, Any] = Field(default_factory=dict)
    inputs: tuple[str, ...] = ()
    """Which of image, mask and cells are stored."""
    source: str = ""
    series: int | None = None
    """Which image of the file `source` stands in for one that was too large to copy."""
    batch_key: str | None = None
    """What `ubn-spots detect` made this from. A result that anything else has saved has none."""


def create_images(
    store: Store, manifest: Manifest, steps: list[Shape], signal: Any, tile: Shape | None = None
) -> tuple[zarr.Group, dict[str, Pyramid]]:
    """The top group, and the images' empty pyramids. The median and its bands have type `signal`."""
    pyramids = {}
    for name, place in sorted(GROUPS.items(), key=lambda item: item[1]):
        attributes = {"ome": multiscales(name, manifest.layout, manifest.unit, steps)}
        if name not in IMAGES:
            attributes["ome"]["image-label"] = {"source": {"image": "../../"}}
        if not place:
            attributes[KEY] = manifest.model_dump(mode="json")
        group = zarr.create_group(store, path=place, attributes=attributes)
        if not place:
            top = group
            top.create_group(
                "labels", attributes={"ome": {"version": "0.5", "labels": ["spots", "candidates"]}}
            )
        dtype = np.float32 if name == "probability" else signal if name in IMAGES else np.int32
        pyramids[name] = create_pyramid(group, dtype, manifest.layout, steps, tile)
    return top, pyramids


def open_images(top: zarr.Group, layout: Layout, steps: list[Shape]) -> dict[str, Pyramid]:
    return {name: open_pyramid(top[place] if place else top, layout, steps) for name, place in GROUPS.items()}


def write_input(top: zarr.Group, name: str, values: Any, progress: Progress) -> None:
    """Store the image, the mask or the cells, in their own shape and type."""
    from dask.array.core import normalize_chunks

    values = values if hasattr(values, "shape") else np.asarray(values)
    chunks = tuple(
        sizes[0] for sizes in normalize_chunks("auto", values.shape, _CHUNK_VALUES, np.dtype("u1"))
    )
    dtype = np.dtype(values.dtype).newbyteorder("=")
    array = create_array(
        top, f"inputs/{name}", values.shape, dtype, chunks, overwrite=top.store.supports_deletes
    )
    for box in boxes(values.shape, chunks):
        progress.check()
        array[box] = np.asarray(values[box], dtype)


def write_columns(top: zarr.Group, table: pd.DataFrame) -> None:
    """Store a table as one array of columns for each type, which is exact and quick."""
    columns: dict[str, list[Any]] = {}
    index = []
    for name, column in table.items():
        if column.dtype.kind not in "biuf":
            kind, values = "text", column.fillna("").to_numpy(str)
        else:
            values = (
                column.to_numpy()
                if isinstance(column.dtype, np.dtype)
                else column.to_numpy(float, na_value=np.nan)
            )
            kind = values.dtype.name
        index.append(
            {
                "name": name,
                "array": kind,
                "row": len(columns.setdefault(kind, [])),
                "dtype": str(column.dtype),
            }
        )
        columns[kind].append(values)
    group = top.create_group("table", attributes={"columns": index}, overwrite=top.store.supports_deletes)
    for kind, same in columns.items():
        shape, chunks = (len(same), len(table)), (len(same), min(max(len(table), 1), 2**16))
        array = create_array(group, kind, shape, str if kind == "text" else kind, chunks)
        array[...] = np.stack(same)


def read_columns(top: zarr.Group) -> pd.DataFrame:
    index: Any = top["table"].attrs["columns"]
    arrays = {kind: whole_array(top, f"table/{kind}")[...] for kind in {column["array"] for column in index}}
    columns = {}
    for column in index:
        values = arrays[column["array"]][column["row"]]
        columns[column["name"]] = pd.Series(values.tolist() if column["array"] == "text" else values).astype(
            column["dtype"]
        )
    return pd.DataFrame(columns)


def write_other_readings(top: zarr.Group, readings: dict[int, bytes]) -> None:
    if readings:
        data, ends = joined(list(readings.values()))
        for name, values in {"labels": np.array(list(readings)), "ends": ends, "bytes": data}.items():
            path, chunks = f"other_readings/{name}", (min(len(values), _CHUNK_VALUES),)
            array = create_array(
                top, path, values.shape, values.dtype, chunks, overwrite=top.store.supports_deletes
            )
            array[...] = values


def read_other_readings(top: zarr.Group) -> dict[int, bytes]:
    """There are none for puncta, or in format 1."""
    if "other_readings" not in top:
        return {}
    labels, ends, data = (
        whole_array(top, f"other_readings/{name}")[...] for name in ("labels", "ends", "bytes")
    )
    return dict(zip(labels.tolist(), parted(data, ends), strict=True))


def whole_array(top: zarr.Group, path: str) -> Any:
    """An array that has all its chunks. zarr would read a missing one as zeros."""
    array: Any = top[path.lstrip("/")]
    check_array(array)
    # zarr's own count of them takes quadratic time.
    if array.size and len(collect_aiterator(top.store.list_prefix(f"{array.path}/c/"))) < array.nchunks:
        raise ValueError(f"parts of {path} are missing")
    return array
