"""Saving and reopening a whole result."""

import json
import math
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.abc.store import Store
from zarr.storage import LocalStore, ZipStore

from ..compute.atomic import replacing
from ..compute.progress import Progress
from ..image.layout import FrameIndex
from ..image.memory import RESULT_BYTES, has_room
from ..result import IMAGES, SpotResult
from ..result.parts import Fit, ImageOrigin, ReviewState
from .container import (
    FORMAT_VERSION,
    GROUPS,
    KEY,
    Manifest,
    create_images,
    read_columns,
    whole_array,
    write_columns,
    write_input,
)
from .images import read_image
from .migration import upgrade_manifest, upgrade_table
from .ome_zarr import ome_attributes, open_store
from .pyramid import from_stored, level_steps, to_stored

SUFFIX = ".ubnspots"
"""A result as one zip file."""
FOLDER_SUFFIX = ".ome.zarr"
"""The same contents as a folder."""
_INPUTS = ("image", "mask", "cells")
_FLAT_PIXELS = 2**24  # a file with frames up to this size has no pyramid


def save_result(
    result: SpotResult, path: str | Path, progress: Progress | None = None, *, batch_key: str | None = None
) -> None:
    """Save all of `result`, whole or not at all: as a folder if `path` ends in .zarr, or else as one file."""
    path, progress, layout = Path(path), progress or Progress(), result.layout
    refuse_to_replace(path)
    inputs = {name: values for name in _INPUTS if (values := getattr(result, name)) is not None}
    manifest = Manifest(
        settings=result.settings,
        layout=layout,
        calibrations=[(*index, chosen) for index, chosen in result.calibrations.items()],
        name=result.name,
        unit=result.unit,
        placement=result.placement,
        source=result.source,
        inputs=tuple(inputs),
        batch_key=batch_key,
    )
    as_folder = path.suffix.lower() == ".zarr"
    steps = level_steps(layout)[: None if as_folder or math.prod(layout.frame_shape) > _FLAT_PIXELS else 1]
    with (
        replacing(path) as partial,
        closing(LocalStore(partial) if as_folder else ZipStore(partial, mode="w")) as store,
    ):
        top, pyramids = create_images(store, manifest, steps, result.median.dtype)
        for done, (name, pyramid) in enumerate(pyramids.items()):
            values = to_stored(getattr(result, name), layout)
            blocks = pyramid.blocks(0, pixels=2**23)
            for count, box in enumerate(blocks):
                progress.step((done + count / len(blocks)) / len(pyramids), f"Saving {path.name}")
                pyramid.write(box, np.asarray(values[box]))
            for level in range(1, len(steps)):
                for box in pyramid.blocks(level):
                    progress.check()
                    pyramid.coarsen(level, box)
        for name, values in inputs.items():
            write_input(top, name, values, progress)
        write_columns(top, result.candidate_table)


def refuse_to_replace(path: Path) -> None:
    """A result may replace a result, but never a folder of other things, such as an image."""
    if path.is_dir() and any(path.iterdir()) and not is_result(path):
        raise FileExistsError(f"{path} is a folder that is not a saved result, so it is not replaced")


def is_result(path: str | Path) -> bool:
    """Whether `path` is meant to be a result, even a damaged or newer one."""
    path = Path(path)
    if not path.is_dir():
        return path.suffix.lower() == SUFFIX
    with suppress(OSError, ValueError, LookupError, TypeError):
        return KEY in json.loads((path / "zarr.json").read_bytes())["attributes"]
    return False


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # zip, JSON, zarr and its codecs each have their own
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged, or is not a saved result: {cause}") from error


def read_manifest(path: Path) -> Manifest:
    if not path.exists():
        raise FileNotFoundError(f"there is no file {path}")
    with _reading(path):
        if path.is_dir():
            text = (path / "zarr.json").read_bytes()
        else:
            with zipfile.ZipFile(path) as archive:
                text = archive.read("zarr.json")
        values = json.loads(text)["attributes"][KEY]
        if values["format_version"] <= FORMAT_VERSION:
            return Manifest.model_validate(upgrade_manifest(values))
    raise ValueError(
        f"{path} was saved by a newer napari-ubn-spots ({values.get('plugin_version')}), in format "
        f"{values['format_version']}. This one reads up to format {FORMAT_VERSION}: update the plugin"
    )


def load_result(path: str | Path, lazy: bool | None = None) -> SpotResult:
    """Reopen a result. With `lazy` its images are dask arrays: the default for folders and huge files."""
    path = Path(path)
    manifest = read_manifest(path)
    if lazy is None:
        need = RESULT_BYTES * math.prod(manifest.layout.result_shape)
        lazy = path.is_dir() or not has_room(need, on_disk=True)
    with _reading(path):
        store = open_store(path)
        result = read_result(store, manifest, lazy)
    if not lazy:
        store.close()
    return result


def read_result(store: Store, manifest: Manifest, lazy: bool) -> SpotResult:
    import dask.array as da

    top, layout = zarr.open_group(store, mode="r"), manifest.layout

    def read(path: str) -> Any:
        array = whole_array(top, path)
        return (
            da.from_array(array, array.chunks, name=False, meta=np.empty(0, array.dtype))
            if lazy
            else array[...]
        )

    count = len(ome_attributes(top)["multiscales"][0]["datasets"]) if lazy else 1
    levels = {
        name: [from_stored(read(f"{GROUPS[name]}/{level}"), layout) for level in range(count)]
        for name in (*IMAGES, "candidates")
    }
    if {images[0].shape for images in levels.values()} != {layout.result_shape}:
        raise ValueError(f"its images do not have the shape {layout.result_shape}")
    inputs = {name: read(f"inputs/{name}") for name in _INPUTS if name in manifest.inputs}
    if manifest.series is not None:
        with suppress(OSError, ValueError):  # the result is of use without its image
            if (image := read_image(manifest.source, manifest.series).data).shape == layout.shape:
                inputs["image"] = image
    images = {name: each[0] if lazy else np.ascontiguousarray(each[0]) for name, each in levels.items()}
    table = upgrade_table(read_columns(top), manifest.format_version)
    review = ReviewState(images.pop("candidates"), table, inputs.pop("cells", None))
    fit = Fit(
        **images,
        calibrations={FrameIndex(t, c): chosen for t, c, chosen in manifest.calibrations},
        layout=layout,
        pyramids={name: each[1:] for name, each in levels.items() if lazy},
    )
    known = manifest.model_dump(include={"name", "source", "unit", "placement"})
    return SpotResult(manifest.settings, fit, review, ImageOrigin(**inputs, **known))
