"""The pipeline: array -> frames -> field -> spots -> result."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np

from .arrays import Triple
from .assemble import Assembly
from .batch.lazy import Frames, as_array, frames_of, is_lazy, load
from .batch.memory import needs_chunks
from .buffers import reusing_memory
from .image.frame import Frame, Pixels, prepare_frame
from .image.layout import FrameIndex, Layout, read_layout
from .parallel import frame_fit, parallel_map
from .progress import Progress
from .result import FrameResult, SpotResult
from .settings import Calibration, Settings

FrameReader = Callable[[FrameIndex], Pixels]

_compiled: set[str] = set()


class Kind(Protocol):
    """What the modules `regions` and `puncta` each provide."""

    def calibrate(
        self, frames: list[Pixels], settings: Settings, spot_width: Triple | None, progress: Progress
    ) -> list[Calibration]:
        """A calibration for each frame of one channel. All but the noise is shared among them."""

    def find(
        self, frame: Frame, calibration: Calibration, settings: Settings, progress: Progress
    ) -> FrameResult:
        """The posterior and the candidate spots of one frame, or of a crop of it."""


def _kind(settings: Settings) -> Kind:
    return cast(Kind, import_module(f".{settings.kind}", __package__))


def detect_spots(
    image: Any,
    settings: Settings | None = None,
    *,
    mask: Any = None,
    progress: Progress | None = None,
    output: str | Path | None = None,
    chunks: int | tuple[int, ...] | None = None,
    memory: int | None = None,
    **changes: Any,
) -> SpotResult:
    """Find the spots of an image, with the posterior of its noise-free signal.

    Parameters
    ----------
    image
        Any real-valued array. It is never changed. Each frame and channel is fitted alone.
    settings, **changes
        A `Settings`, and any of its fields by name, such as `kind="puncta"` or `axes="TYX"`.
    mask
        True where the image is to be used. It has the image's shape, or that of its spatial axes.
    progress
        Receives the progress, and can cancel the fit.
    output, chunks, memory
        An image too large for `memory` bytes, or for what is free, is fitted in chunks on dask, and the
        result's images are dask arrays. So is any image if `output` names an OME-Zarr folder to keep the
        result in, or `chunks` gives their size in pixels: once, or for each spatial axis.
    """
    settings, progress = (settings or Settings()).replace(**changes), progress or Progress()
    layout = read_layout(np.shape(image), settings)
    image = image if is_lazy(image) else np.asarray(image)
    if output is not None or chunks is not None or needs_chunks(image, layout, memory):
        from .batch.chunked import detect_in_chunks

        return detect_in_chunks(
            image, layout, settings, progress, mask=mask, output=output, chunks=chunks, memory=memory
        )
    image, mask = load(image), None if mask is None else load(mask)
    pixels = frame_reader(image, layout, mask)
    calibrations = calibrate(pixels, layout, settings, progress.part(0, 0.1))
    assembly, fitting = Assembly(layout, calibrations, settings), progress.part(0.1, 1)

    def fit(index: FrameIndex) -> None:
        alone = len(calibrations) == 1
        found = detect_frame(
            pixels(index), calibrations[index], settings, fitting if alone else fitting.silent()
        )
        done = assembly.add(index, found)
        fitting.step(done / len(calibrations), f"Fitted {done} of {len(calibrations)} frames")

    parallel_map(fit, calibrations)
    return replace(assembly.result(), image=image, mask=mask)


def frame_reader(image: Any, layout: Layout, mask: Any = None) -> FrameReader:
    """A function that gives each frame of `image`. Frames of a lazy array are read only where sliced."""
    array = image if is_lazy(image) else np.asarray(image)
    if array.dtype.kind not in "biuf":
        kind = {"c": "complex", "U": "text", "S": "text"}.get(array.dtype.kind, "not numbers")
        raise ValueError(f"the image must hold real numbers, but its values are {kind} ({array.dtype})")
    masks = None
    if mask is not None:
        used = layout.fit_to_result(as_array(mask) != 0, "mask")
        masks = frames_of(used, Layout(layout.result_axes, layout.result_shape))
    return partial(_pixels, frames_of(array, layout), masks, layout.spacing)


def _pixels(frames: Frames, masks: Frames | None, spacing: Triple, index: FrameIndex) -> Pixels:
    return Pixels(frames(index), spacing, masks(index) if masks else None)


def calibrate(
    pixels: FrameReader, layout: Layout, settings: Settings, progress: Progress
) -> dict[FrameIndex, Calibration]:
    """The noise of each frame, and the smoothing and edge cost that the frames of each channel share."""
    width = layout.to_zyx(settings.spot_width, "spot_width", absent=0.0) if settings.spot_width else None
    channels = sorted({index.c for index in layout.frames})
    calibrations: dict[FrameIndex, Calibration] = {}
    for done, channel in enumerate(channels):
        part = progress.part(done / len(channels), (done + 1) / len(channels))
        part.step(0, "Measuring the noise")
        indices = [index for index in layout.frames if index.c == channel]
        chosen = _kind(settings).calibrate([pixels(index) for index in indices], settings, width, part)
        calibrations.update(zip(indices, chosen, strict=True))
    return dict(sorted(calibrations.items()))


def detect_frame(
    pixels: Pixels, calibration: Calibration, settings: Settings, progress: Progress
) -> FrameResult:
    """Fit one ZYX frame, or a crop or chunk of the frame that `calibration` was made for."""
    with frame_fit(progress), reusing_memory(math.prod(pixels.raw.shape)):
        return _kind(settings).find(prepare_frame(pixels, calibration.noise), calibration, settings, progress)


def warm_up(progress: Progress) -> None:
    """Compile the kernels, or load them from the disk cache, by fitting a small made-up image."""
    z, y, x = np.ogrid[:2, :96, :96]
    ring = abs(np.hypot(y - 60, x - 60) - 20) < 8
    points = np.exp(-((y % 24 - 8) ** 2 + (x - 9) ** 2) / 4)
    image = np.random.default_rng(0).poisson(20 + z + 200 * (ring + points))
    for kind, start, end in [("regions", 0.0, 0.7), ("puncta", 0.7, 1.0)]:
        if kind not in _compiled:
            detect_spots(image, kind=kind, progress=progress.part(start, end))
            _compiled.add(kind)
