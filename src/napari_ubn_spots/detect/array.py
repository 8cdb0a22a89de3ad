"""`detect_spots`: from an array to a result, in memory if there is room."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from ..compute.parallel import parallel_map
from ..compute.progress import Progress
from ..image.layout import FrameIndex, read_layout
from ..image.lazy import is_lazy, load
from ..image.memory import needs_chunks
from ..result import SpotResult
from ..result.assemble import Assembly
from ..settings import Settings
from .frame import calibrate, detect_frame, frame_reader

_SMALLEST_SHARED = 128**2
_compiled: set[str] = set()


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
        from .chunks.fit import detect_in_chunks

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

    # Unless CmdStan fits them, small frames spend their time in Python, where threads hinder each other.
    in_python = settings.engine == "builtin" and math.prod(layout.frame_shape) < _SMALLEST_SHARED
    parallel_map(fit, calibrations, 0 if in_python else math.inf)
    return assembly.result().replace(image=image, mask=mask)


def compile_kernels(progress: Progress) -> None:
    """Compile the kernels, or load them from the disk cache, by fitting a small made-up image."""
    z, y, x = np.ogrid[:2, :96, :96]
    ring = abs(np.hypot(y - 60, x - 60) - 20) < 8
    points = np.exp(-((y % 24 - 8) ** 2 + (x - 9) ** 2) / 4)
    image = np.random.default_rng(0).poisson(20 + z + 200 * (ring + points))
    for kind, start, end in [("regions", 0.0, 0.7), ("puncta", 0.7, 1.0)]:
        if kind not in _compiled:
            detect_spots(image, kind=kind, progress=progress.part(start, end))
            _compiled.add(kind)
