"""Opening image files, with their axes and pixel sizes."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..settings import Settings
from .stored import MICROMETRES, Stored, short_unit

TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8")
VENDOR_SUFFIXES = (".czi", ".nd2", ".lif")
FILE_SUFFIXES = (*TIFF_SUFFIXES, ".png", ".ozx", *VENDOR_SUFFIXES)
"""The files that `read_image` opens. It also opens zarr folders, whatever their name."""


@dataclass(frozen=True, eq=False)
class ImageFile:
    """An image, and what its file says about it."""

    data: Any
    """A dask array, or a numpy array for PNG."""
    axes: str | None
    """As `Settings.axes`. None if the file leaves more axes unnamed than can be guessed."""
    spacing: tuple[float, ...] | None
    """As `Settings.spacing`. None if the file has no pixel size."""
    unit: str | None
    channel_names: tuple[str, ...]
    note: str
    """What had to be assumed, such as "unnamed axis read as z"."""
    series_count: int
    """How many images the file holds, such as stage positions."""
    steps: dict[str, float]
    """The pixel sizes that the file states, by axis."""
    files: tuple[Path, ...]
    """Where the pixels are. An OME-TIFF may spread them over several files."""
    levels: tuple[Any, ...]
    """The coarser levels of a pyramid, for viewing."""

    def complete(self, settings: Settings | None = None) -> Settings:
        """`settings`, with the file's axes and pixel size wherever it leaves them open."""
        settings = settings or Settings()
        axes = settings.axes or self.axes
        return settings.replace(axes=axes, spacing=settings.spacing or _spacing(self.steps, axes))


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def read_image(path: str | Path, series: int = 0) -> ImageFile:
    """Open a TIFF, ImageJ TIFF, OME-TIFF, OME-Zarr, PNG, CZI, ND2 or LIF image.

    Pixels are read when they are used. `series` picks one of several images in a file, counted from 0.
    """
    path = Path(path)
    if not path.exists():
        raise FileNotFoundError(f"there is no file {path}")
    try:
        stored = _read(path, series)
    except PermissionError:
        raise
    except Exception as error:  # each decoder has its own ways to fail on a damaged file
        raise ValueError(f"cannot read {path}: {str(error) or type(error).__name__}") from error
    axes, notes = _name_axes(stored.axes, stored.data.shape)
    steps, unit = _in_one_unit(stored.steps)
    if steps and axes and "Z" in axes and "Z" not in steps and stored.data.shape[axes.index("Z")] > 1:
        notes.append("no z step in the file, so it is taken to equal the pixel width")
    names = stored.channel_names if any(stored.channel_names) else ()
    return ImageFile(
        data=stored.data,
        axes=axes,
        spacing=_spacing(steps, axes),
        unit=unit,
        channel_names=names,
        note="; ".join(notes),
        series_count=stored.series_count,
        steps=steps,
        levels=stored.levels,
        files=stored.files or (path.resolve(),),
    )


def _read(path: Path, series: int) -> Stored:
    suffix = path.suffix.lower()
    if is_zarr(path) or suffix == ".ozx":
        from .ome_zarr import read_zarr

        return read_zarr(path, series)
    if path.is_dir():
        raise ValueError("it is a folder, and not a zarr store")
    if suffix in TIFF_SUFFIXES:
        from .tiff import read_tiff

        return read_tiff(path, series)
    if suffix == ".png":
        return _read_png(path)
    if suffix in VENDOR_SUFFIXES:
        return _read_vendor(path, series)
    raise ValueError(f"its name must end in one of {', '.join(FILE_SUFFIXES)} or .zarr")


def _read_png(path: Path) -> Stored:
    import imagecodecs

    data = imagecodecs.png_decode(path.read_bytes())
    if data.ndim == 3 and data.shape[-1] == 2:  # grey with transparency
        data = data[..., 0]
    return Stored(data, "YXS"[: data.ndim])


def _read_vendor(path: Path, series: int) -> Stored:
    try:
        from bioio import BioImage
    except ImportError:
        raise ValueError(
            f"{path.suffix} files need the plugin's extra 'vendor': in its folder, pip install '.[vendor]'"
        ) from None
    image = BioImage(path.resolve())
    image.set_scene(series)
    data, order, sizes = image.dask_data, image.dims.order, image.physical_pixel_sizes
    used = [axis in "YX" or n > 1 for axis, n in zip(order, data.shape, strict=True)]
    return Stored(
        data[tuple(slice(None) if use else 0 for use in used)],
        "".join(axis for axis, use in zip(order, used, strict=True) if use),
        {axis: (size and abs(size), "µm") for axis, size in zip("ZYX", sizes, strict=True)},
        tuple(map(str, image.channel_names)),
        len(image.scenes),
    )


def _name_axes(axes: str, shape: tuple[int, ...]) -> tuple[str | None, list[str]]:
    lengths = list(zip(axes, shape, strict=True))
    unnamed = [position for position, (axis, n) in enumerate(lengths) if axis not in "TCZYXS" and n > 1]
    if not unnamed:
        return axes, []
    if len(unnamed) > 1 or not ({"Y", "X"} <= set(axes) and "Z" not in axes):
        return None, []
    return f"{axes[: unnamed[0]]}Z{axes[unnamed[0] + 1 :]}", ["unnamed axis read as z"]


def _in_one_unit(steps: dict[str, tuple[float | None, str | None]]) -> tuple[dict[str, float], str | None]:
    """The sizes in the unit of x. Sizes of 1 without a unit say nothing, and are dropped."""
    stated = {
        axis: (float(size), short_unit(unit))
        for axis, (size, unit) in steps.items()
        if size and 0 < size < math.inf
    }
    if "X" not in stated or set(stated.values()) == {(1.0, None)}:
        return {}, None
    common = stated["X"][1]
    sizes = {}
    for axis, (size, unit) in stated.items():
        if unit == common:
            sizes[axis] = size
        elif unit in MICROMETRES and common in MICROMETRES:
            sizes[axis] = size * MICROMETRES[unit] / MICROMETRES[common]
    return sizes, common


def _spacing(steps: dict[str, float], axes: str | None) -> tuple[float, ...] | None:
    if not steps or axes is None:
        return None
    return tuple(steps.get(axis, steps["X"]) for axis in axes.upper() if axis in "ZYX")
