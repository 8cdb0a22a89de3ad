"""Finding the images of a batch, their names and their cell masks."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import zarr

from ..files.images import FILE_SUFFIXES, is_zarr, read_image
from ..files.ome_zarr import ome_attributes
from ..files.results import is_result
from .outputs import Outputs

_LARGEST_HASHED = 2**28  # bytes; larger inputs are known by their size and date


@dataclass(frozen=True)
class Input:
    path: Path
    name: str
    """Its path from the folder that holds all inputs, which names its rows and its outputs."""
    masks: tuple[Path, ...] | None = None
    """The files that could be its cell mask, if cells were asked for."""


def find_inputs(given: Sequence[Path], outputs: Outputs, cells: str | None) -> list[Input]:
    """The images in the given files and folders, each once, without cell masks and earlier outputs."""
    roots = [Path(os.path.abspath(path)) for path in given]  # noqa: PTH100 (links keep their own names)
    seen: set[Path] = set()
    paths = [
        path for root in roots for path in (_walk(root, seen) if _is_folder(root) else _once(root, seen))
    ]
    for path in paths:
        if outputs.owns(path):
            raise ValueError(f"{path} is an input, but lies where outputs go: choose another output folder")
    masks: dict[Path, tuple[Path, ...]] = {}
    if cells is not None:
        place = Path(cells)
        if _is_folder(place):
            if any(root.resolve() == place.resolve() for root in roots):
                raise ValueError(
                    "--cells names the images' own folder: give a pattern, such as '{stem}_cells.tif'"
                )
            paths = [path for path in paths if not path.resolve().is_relative_to(place.resolve())]
            roots = [root for root in roots if not root.resolve().is_relative_to(place.resolve())]
        masks = _pair(paths, _top(roots), cells)
        used = {mask.resolve() for found in masks.values() for mask in found if mask.exists()}
        paths = [path for path in paths if path.resolve() not in used]
        if "{stem}" not in cells and not _is_folder(place) and len(paths) > 1:
            raise ValueError(
                f"--cells {cells} is one mask for {len(paths)} images: give a folder or a pattern"
            )
    if not paths:
        raise ValueError(f"no images ({', '.join(FILE_SUFFIXES)} or .zarr) in {', '.join(map(str, given))}")
    top = _top(roots)
    return [Input(path, as_text(path.relative_to(top).as_posix()), masks.get(path)) for path in paths]


def as_text(name: str | Path) -> str:
    """A file name that can be written as UTF-8, whatever its bytes."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _top(roots: list[Path]) -> Path:
    folders = [root if _is_folder(root) else root.parent for root in roots]
    return Path(os.path.commonpath(folders)) if folders else Path()


def _is_folder(path: Path) -> bool:
    """Whether `path` is a place to look for images in. Plates and wells of OME-Zarr are."""
    if not path.is_dir() or not is_zarr(path):
        return path.is_dir() and path.suffix.lower() != ".zarr"
    try:
        node = zarr.open(path, mode="r")
    except (ValueError, TypeError, OSError):
        return False  # it is named when it fails to be read
    return bool({"plate", "well"} & set(ome_attributes(node)))


def _once(path: Path, seen: set[Path]) -> Iterator[Path]:
    if path.resolve() not in seen:
        seen.add(path.resolve())
        yield path


def _walk(root: Path, seen: set[Path]) -> Iterator[Path]:
    for folder in _once(root, seen):
        earlier = Outputs(folder)
        for path in sorted(folder.iterdir()):
            if path.name.startswith(".") or is_result(path) or (earlier.is_marked and earlier.owns(path)):
                continue
            if _is_folder(path):
                yield from _walk(path, seen)
            elif path.is_dir() or path.suffix.lower() in FILE_SUFFIXES:
                yield from _once(path, seen)


def _stem(path: Path) -> str:
    stem = Path(path.stem)
    return stem.stem if stem.suffix.lower() == ".ome" else path.stem


def _pair(paths: list[Path], top: Path, cells: str) -> dict[Path, tuple[Path, ...]]:
    """`cells` is a pattern with {stem}, a folder laid out like that of the images, or one file."""
    place = Path(cells)
    if "{stem}" in cells:
        beside = place.name == cells
        return {
            path: ((path.parent if beside else Path.cwd()) / cells.replace("{stem}", _stem(path)),)
            for path in paths
        }
    if not place.exists():
        raise FileNotFoundError(f"--cells: there is no file or folder {place}")
    place = place.resolve()
    if not _is_folder(place):
        return dict.fromkeys(paths, (place,))
    named: dict[Path, list[Path]] = {}
    for mask in _walk(place, set()):
        named.setdefault(mask.parent.relative_to(place) / _stem(mask), []).append(mask)
    return {path: tuple(named.get(path.parent.relative_to(top) / _stem(path), ())) for path in paths}


def read_cells(masks: tuple[Path, ...], series: int) -> Any:
    """The label image that is paired with an image."""
    if len(masks) != 1:
        raise ValueError(
            f"it needs one cell mask of the same name, but has {', '.join(map(str, masks)) or 'none'}"
        )
    mask = read_image(masks[0], series)
    if "S" in (mask.axes or "") and mask.numbers.shape == mask.data.shape:
        raise ValueError(f"the cell mask {masks[0]} is a colour picture, not a label image")
    return mask.numbers


def fingerprint(path: Path) -> str:
    """Changes when the file or the zarr folder does."""
    if path.is_file() and path.stat().st_size <= _LARGEST_HASHED:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    digest = hashlib.sha256()
    for part in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if part.is_file():
            status = part.stat()
            digest.update(repr((part.relative_to(path).parts, status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()
