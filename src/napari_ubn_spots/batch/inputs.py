"""Finding the images of a batch and their names."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import zarr

from ..files.images import FILE_SUFFIXES, is_zarr, read_image
from ..files.ome_zarr import ome_attributes
from ..files.results import is_result, load_result
from .outputs import Outputs

_LARGEST_HASHED = 2**28  # bytes; larger inputs are known by their size and date
_OTHER_IMAGES = """
    .avi .bif .bmp .dcm .dib .dm3 .dm4 .dv .flex .gif .h5 .hdf5 .heic .ics .ims .jp2 .jxl .lei .lof .mov .mp4
    .mrc .mrxs .mvd2 .ndpi .nii .npy .nrrd .obf .oib .oif .oir .pgm .pic .ppm .psd .qptiff .r3d .scn .sld .svs
    .vsi .webp .xlef .zvi
""".split()  # noqa: SIM905
_MASK_NAMES = {"cells": "cell mask", "mask": "mask"}


@dataclass(frozen=True)
class Input:
    path: Path
    name: str
    """Its path from the folder that holds all inputs, which names its rows and its outputs."""
    masks: dict[str, tuple[Path, ...]] = field(default_factory=dict)
    """For `cells` and `mask`, where they were asked for: the files that could be this image's."""

    def read_masks(self, series: int) -> dict[str, Any]:
        """The label images that are paired with one of its images."""
        return {role: _read_mask(_MASK_NAMES[role], paths, series) for role, paths in self.masks.items()}


def find_inputs(
    given: Sequence[Path], outputs: Outputs, masks: dict[str, str]
) -> tuple[list[Input], list[str]]:
    """The images in the given files and folders, and the names of those whose format is not read.

    Each comes once, and masks and earlier outputs are left out. `masks` says where `cells` and `mask` are.
    """
    roots = [Path(os.path.abspath(path)) for path in given]  # noqa: PTH100 (links keep their own names)
    if missing := [str(path) for path in given if not path.exists()]:
        raise FileNotFoundError(f"there is no file or folder {', '.join(missing)}")
    seen: set[Path] = set()
    paths = [
        path for root in roots for path in (_walk(root, seen) if _is_folder(root) else _once(root, seen))
    ]
    for path in paths:
        if outputs.owns(path):
            raise ValueError(f"{path} is an input, but lies where outputs go: choose another output folder")
    for role, place in (
        (role, Path(text).resolve()) for role, text in masks.items() if _is_folder(Path(text))
    ):
        if any(root.resolve() == place for root in roots):
            raise ValueError(
                f"--{role} names the images' own folder: give a pattern, such as '{{stem}}_{role}.tif'"
            )
        paths, roots = (
            [one for one in some if not one.resolve().is_relative_to(place)] for some in (paths, roots)
        )
    top = _top(roots)
    skipped = [path for path in paths if not _is_image(path)]
    paths = list(filter(_is_image, paths))
    paired = {role: _pair(paths, top, role, text) for role, text in masks.items()}
    used = {mask.resolve() for pairs in paired.values() for found in pairs.values() for mask in found}
    paths = [path for path in paths if path.resolve() not in used]
    cells = masks.get("cells")
    if cells and "{stem}" not in cells and not _is_folder(Path(cells)) and len(paths) > 1:
        raise ValueError(f"--cells {cells} is one mask for {len(paths)} images: give a folder or a pattern")
    names = {path: as_text(path.relative_to(top).as_posix()) for path in (*paths, *skipped)}
    if not paths:
        others = f", only {', '.join(names[path] for path in skipped[:3])}" if skipped else ""
        raise ValueError(
            f"no images ({', '.join(FILE_SUFFIXES)} or .zarr) in {', '.join(map(str, given))}{others}"
        )
    inputs = [
        Input(path, names[path], {role: pairs[path] for role, pairs in paired.items()}) for path in paths
    ]
    return inputs, [names[path] for path in skipped]


def _is_image(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in FILE_SUFFIXES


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
            elif _is_image(path) or path.suffix.lower() in _OTHER_IMAGES:
                yield from _once(path, seen)


def _stem(path: Path) -> str:
    stem = Path(path.stem)
    return stem.stem if stem.suffix.lower() == ".ome" else path.stem


def _pair(paths: list[Path], top: Path, role: str, text: str) -> dict[Path, tuple[Path, ...]]:
    """`text` is a pattern with {stem}, a folder laid out like that of the images, or one file."""
    place = Path(text)
    if "{stem}" in text:
        beside = place.name == text
        return {
            path: ((path.parent if beside else Path.cwd()) / text.replace("{stem}", _stem(path)),)
            for path in paths
        }
    if not place.exists():
        raise FileNotFoundError(f"--{role}: there is no file or folder {place}")
    place = place.resolve()
    if not _is_folder(place):
        return dict.fromkeys(paths, (place,))
    named: dict[Path, list[Path]] = {}
    for mask in filter(_is_image, _walk(place, set())):
        named.setdefault(mask.parent.relative_to(place) / _stem(mask), []).append(mask)
    return {path: tuple(named.get(path.parent.relative_to(top) / _stem(path), ())) for path in paths}


def _read_mask(what: str, paths: tuple[Path, ...], series: int) -> Any:
    if len(paths) != 1:
        raise ValueError(
            f"it needs one {what} of the same name, but has {', '.join(map(str, paths)) or 'none'}"
        )
    if is_result(paths[0]):
        return load_result(paths[0], lazy=True).labels
    mask = read_image(paths[0], series)
    if "S" in (mask.axes or "") and mask.numbers.shape == mask.data.shape:
        raise ValueError(f"the {what} {paths[0]} is a colour picture, not a label image")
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
