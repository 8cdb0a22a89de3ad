"""Opening image files, with their axes and pixel sizes."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, overload

from ..settings import Settings
from .stored import MICROMETRES, Series, Steps, Stored, short_unit
from .watched import unreadable

TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8", ".lsm", ".stk")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
VENDOR_SUFFIXES = (".czi", ".nd2", ".lif")
FILE_SUFFIXES = (*TIFF_SUFFIXES, *PICTURE_SUFFIXES, ".ozx", *VENDOR_SUFFIXES)
"""The files that `read_image` opens. It also opens zarr folders, whatever their name."""
Given = TypeVar("Given", bound=Settings)


@dataclass(frozen=True, eq=False)
class ImageFile:
    """An image, and what its file says about it."""

    data: Any
    """A dask array, or a numpy array for PNG and JPEG."""
    axes: str | None
    """As `Settings.axes`. None if the file leaves more axes unnamed than can be guessed."""
    spacing: tuple[float, ...] | None
    """As `Settings.spacing`. None if the file has no pixel size."""
    unit: str | None
    frame_interval: float | None
    """The seconds from one frame to the next, if the file says."""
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
    numbers: Any
    """The stored values, as a label image needs them: `data` before any inversion or palette."""

    @overload
    def complete(self, settings: None = None) -> Settings: ...
    @overload
    def complete(self, settings: Given) -> Given: ...
    def complete(self, settings: Settings | None = None) -> Settings:
        """`settings`, with the file's axes, pixel size and frame interval wherever it leaves them open."""
        given = settings or Settings()
        axes = given.axes or self.axes
        interval = self.frame_interval if "T" in (axes or "").upper() else None
        known: dict[str, Any] = {
            "axes": axes,
            "spacing": given.spacing or _spacing(self.steps, axes),
            "frame_interval": given.frame_interval or interval,
        }
        # New settings leave the kind of spot unsaid, so that `measure_cells` still counts puncta.
        return settings.replace(**known) if settings else Settings(**known)


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def read_image(path: str | Path, series: int = 0) -> ImageFile:
    """Open an image with its axes, pixel size and frame interval.

    Parameters
    ----------
    path
        A TIFF (also ImageJ's, OME, Micro-Manager's, LSM and STK), OME-Zarr, PNG, JPEG, CZI, ND2 or LIF.
    series
        Which of several images in the file, such as stage positions, counted from 0.

    Returns
    -------
    ImageFile
        Its `data` are read when they are used, and raise if the file has moved or changed by then.
        `complete()` gives the settings that describe them.

    Raises
    ------
    ValueError
        If the file cannot be read. The message names it and the cause.

    Examples
    --------
    >>> import numpy as np, tifffile
    >>> facts = {"axes": "TYX", "unit": "um", "finterval": 2}
    >>> movie = np.zeros((5, 8, 8), np.uint16)
    >>> tifffile.imwrite("movie.tif", movie, imagej=True, resolution=(4, 4), metadata=facts)
    >>> file = read_image("movie.tif")
    >>> file.axes, file.spacing, file.unit, file.frame_interval
    ('TYX', (0.25, 0.25), 'µm', 2.0)
    """
    with open_images(path) as images:
        if not 0 <= series < len(images):
            raise ValueError(f"{path} has no series {series}: it holds {len(images)}, counted from 0")
        return images[series]()


@contextmanager
def open_images(path: str | Path) -> Iterator[list[Callable[[], ImageFile]]]:
    """What reads each image of a file, whose header is parsed once for all of them."""
    path = Path(path)
    if not path.exists():
        raise FileNotFoundError(f"there is no file {path}")

    def read(one: Callable[[], Stored], count: int) -> ImageFile:
        with _naming(path):
            return _described(one(), path, count)

    with ExitStack() as opened:
        with _naming(path):
            series = opened.enter_context(_open(path.resolve(), path.suffix.lower()))
            if not series:
                raise ValueError("it is cut short, or holds no image")
        yield [partial(read, one, len(series)) for one in series]


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise unreadable(path, error) from error


def _open(path: Path, suffix: str) -> AbstractContextManager[Series]:
    if is_zarr(path) or suffix == ".ozx":
        from .ome_zarr import zarr_series

        return nullcontext(zarr_series(path))
    if path.is_dir():
        raise ValueError("it is a folder, and not a zarr store")
    if suffix in TIFF_SUFFIXES:
        from .tiff import open_tiff

        return open_tiff(path)
    if suffix in PICTURE_SUFFIXES:
        from .pictures import read_picture

        return nullcontext([partial(read_picture, path)])
    if suffix in VENDOR_SUFFIXES:
        try:
            reader = import_module(f".vendor{suffix}", __package__)
        except ModuleNotFoundError:
            raise ValueError(
                f"{suffix} files need the plugin's extra '{suffix[1:]}': "
                f"in its folder, pip install '.[{suffix[1:]}]'"
            ) from None
        opened: AbstractContextManager[Series] = reader.open_series(path)
        return opened
    raise ValueError(f"its name must end in one of {', '.join(FILE_SUFFIXES)} or .zarr")


def _described(stored: Stored, path: Path, series_count: int) -> ImageFile:
    axes, notes = _name_axes(stored.axes, stored.data.shape)
    steps, unit = _in_one_unit(stored.steps)
    if steps and axes and "Z" in axes and "Z" not in steps and stored.data.shape[axes.index("Z")] > 1:
        notes.append("no z step in the file, so it is taken to equal the pixel width")
    return ImageFile(
        data=stored.data,
        axes=axes,
        spacing=_spacing(steps, axes),
        unit=unit,
        frame_interval=stored.frame_interval,
        channel_names=stored.channel_names if any(stored.channel_names) else (),
        note="; ".join([*stored.notes, *notes]),
        series_count=series_count,
        steps=steps,
        levels=stored.levels,
        files=stored.files or (path.resolve(),),
        numbers=stored.data if stored.numbers is None else stored.numbers,
    )


def _name_axes(axes: str, shape: tuple[int, ...]) -> tuple[str | None, list[str]]:
    lengths = list(zip(axes, shape, strict=True))
    unnamed = [position for position, (axis, n) in enumerate(lengths) if axis not in "TCZYXS" and n > 1]
    if not unnamed:
        return axes, []
    if len(unnamed) > 1 or not ({"Y", "X"} <= set(axes) and "Z" not in axes):
        return None, []
    return f"{axes[: unnamed[0]]}Z{axes[unnamed[0] + 1 :]}", ["unnamed axis read as z"]


def _in_one_unit(steps: Steps) -> tuple[dict[str, float], str | None]:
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
