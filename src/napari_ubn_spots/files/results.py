"""Saving and reopening a whole result."""

import json
import math
import os
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import zarr
from zarr.storage import LocalStore, ZipStore

from ..compute.arrays import Array, Box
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
    read_other_readings,
    whole_array,
    write_columns,
    write_input,
    write_other_readings,
)
from .images import read_image
from .migration import upgrade_manifest, upgrade_table
from .ome_zarr import check_array, chunk_files, ome_attributes, open_store
from .pyramid import from_stored, level_steps, to_stored
from .watched import Stamp, WatchedArray, unreadable

SUFFIX = ".ubnspots"
"""A result as one zip file."""
FOLDER_SUFFIX = ".ome.zarr"
"""The same contents as a folder."""
_INPUTS = ("image", "mask", "cells")
_FLAT_PIXELS = 2**24  # a file with frames up to this size has no pyramid
_DATED = "labels/zarr.json"  # never differs, so its date can say which fit a folder holds


class DamagedError(ValueError):
    """A saved result is cut short, or does not hold what a result does."""


def save_result(
    result: SpotResult, path: str | Path, progress: Progress | None = None, *, batch_key: str | None = None
) -> None:
    """Save all of a result, with its review and its image, whole or not at all.

    Parameters
    ----------
    result
        What `detect_spots` or `load_result` returned. Columns added to its `candidate_table` are kept.
    path
        A name that ends in .ubnspots for one file, or in .ome.zarr for a folder. An earlier result there
        is replaced once the new one is whole.
    progress
        Receives reports, and can cancel the saving.
    batch_key
        Set by `ubn-spots detect` alone, to know its own results from reviewed ones.

    Examples
    --------
    >>> from napari_ubn_spots import detect_spots
    >>> image = np.random.default_rng(0).normal(size=(40, 40))
    >>> image[10:20, 10:20] += 8
    >>> save_result(detect_spots(image), "nucleus.ubnspots")
    >>> len(load_result("nucleus.ubnspots").table)
    1
    """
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
        replacing(path) as new,
        closing(LocalStore(new) if as_folder else ZipStore(new, mode="w")) as store,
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
        write_other_readings(top, result.other_readings)
        if as_folder and _is_read_from(
            result, path
        ):  # the images stay the same, so `result` may go on reading
            os.utime(new / _DATED, ns=(Stamp.of(path / _DATED).modified,) * 2)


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
    except (zipfile.BadZipFile, EOFError, FileNotFoundError, KeyError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise DamagedError(f"{path} is damaged, or is not a saved result: {cause}") from error
    except Exception as error:
        raise unreadable(path, error) from error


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
    """Reopen a result that this release or an earlier one saved.

    Parameters
    ----------
    path
        A .ubnspots file or an .ome.zarr folder.
    lazy
        Whether its images are dask arrays, which are read when they are used. By default they are for
        a folder, and for a file too large for memory. They raise if the folder moves or is rewritten.

    Returns
    -------
    SpotResult
        As it was saved.

    Examples
    --------
    >>> from napari_ubn_spots import detect_spots
    >>> image = np.random.default_rng(0).normal(size=(40, 40))
    >>> save_result(detect_spots(image, min_size=5), "blank.ome.zarr")
    >>> result = load_result("blank.ome.zarr")
    >>> result.is_lazy, result.settings.min_size
    (True, 5)
    """
    path = Path(path)
    manifest = read_manifest(path)
    if lazy is None:
        need = RESULT_BYTES * math.prod(manifest.layout.result_shape)
        lazy = path.is_dir() or not has_room(need, on_disk=True)
    with _reading(path):
        store = open_store(path)
        result = read_result(path.resolve(), store, manifest, lazy)
    if not lazy:
        store.close()
    return result


def _fit_name(folder: Path) -> str:
    """How the names of the dask arrays start that read the fit which is now in `folder`."""
    return f"{folder.resolve()}@{Stamp.of(folder / _DATED).modified}:"


def _is_read_from(result: SpotResult, folder: Path) -> bool:
    if not result.is_lazy or not (folder / _DATED).exists():
        return False
    images: list[Any] = [getattr(result, name) for name in (*IMAGES, "candidates")]
    fit = _fit_name(folder)
    return all(any(name.startswith(fit) for name in image.dask.layers) for image in images)


def _read_folder(store: LocalStore, name: str, box: Box) -> Array:
    """The array is opened anew, since saving a result over itself may change its chunks."""
    array = zarr.open_array(store, path=name, mode="r")
    check_array(array)
    values = np.asarray(array[box])
    if not all(map(Path.exists, chunk_files(store.root, array, box))):  # zarr reads them as zeros
        raise ValueError(f"parts of {name} are missing")
    return values


def _lazy(path: Path, store: LocalStore | ZipStore, array: Any) -> Any:
    if isinstance(store, ZipStore):  # it stays open, and so outlasts its name
        watched = WatchedArray(path, array.shape, array.dtype, array.__getitem__, _never_changes)
        return watched.in_chunks(array.chunks)
    read, dated = partial(_read_folder, store, array.path), Stamp.of(path / _DATED, path)
    watched = WatchedArray(path, array.shape, array.dtype, read, dated.check)
    return watched.in_chunks(array.chunks, _fit_name(path) + uuid4().hex)


def _never_changes(box: Box) -> None:
    pass


def _source_image(path: Path, manifest: Manifest) -> Any:
    """The image that was too large to copy, unless its file has gone or has been written since."""
    with suppress(OSError, ValueError):  # the result is of use without its image
        file, saved = read_image(manifest.source, manifest.series or 0), path.stat().st_mtime_ns
        if file.data.shape == manifest.layout.shape and all(
            one.stat().st_mtime_ns <= saved for one in file.files
        ):
            return file.data
    return None


def read_result(path: Path, store: LocalStore | ZipStore, manifest: Manifest, lazy: bool) -> SpotResult:
    top, layout = zarr.open_group(store, mode="r"), manifest.layout

    def read(name: str) -> Any:
        array = whole_array(top, name)
        return _lazy(path, store, array) if lazy else array[...]

    count = len(ome_attributes(top)["multiscales"][0]["datasets"]) if lazy else 1
    levels = {
        name: [from_stored(read(f"{GROUPS[name]}/{level}"), layout) for level in range(count)]
        for name in (*IMAGES, "candidates")
    }
    if {images[0].shape for images in levels.values()} != {layout.result_shape}:
        raise ValueError(f"its images do not have the shape {layout.result_shape}")
    inputs = {name: read(f"inputs/{name}") for name in _INPUTS if name in manifest.inputs}
    if manifest.series is not None:
        inputs["image"] = _source_image(path, manifest)
    images = {name: each[0] if lazy else np.ascontiguousarray(each[0]) for name, each in levels.items()}
    table = upgrade_table(read_columns(top), manifest.format_version)
    review = ReviewState(images.pop("candidates"), table, inputs.pop("cells", None), read_other_readings(top))
    fit = Fit(
        **images,
        calibrations={FrameIndex(t, c): chosen for t, c, chosen in manifest.calibrations},
        layout=layout,
        pyramids={name: each[1:] for name, each in levels.items() if lazy},
    )
    known = manifest.model_dump(include={"name", "source", "unit", "placement"})
    return SpotResult(manifest.settings, fit, review, ImageOrigin(**inputs, **known))
