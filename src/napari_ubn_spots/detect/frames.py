"""Fitting all frames of an image in memory, on as many cores as pay."""

import math
from functools import partial

from ..compute.parallel import parallel_map
from ..compute.processes import share_with_processes, suits_processes
from ..compute.progress import Progress
from ..image.frame import Pixels
from ..image.layout import FrameIndex, Layout
from ..result import FrameResult, SpotResult
from ..result.assemble import Assembly
from ..settings import Calibration, Settings
from .frame import FrameReader, detect_frame

_SMALLEST_FOR_THREADS = 128**2  # pixels; unless CmdStan fits it, a smaller frame spends its time in Python


def fit_frames(
    pixels: FrameReader,
    calibrations: dict[FrameIndex, Calibration],
    layout: Layout,
    settings: Settings,
    progress: Progress,
) -> SpotResult:
    assembly, indices = Assembly(layout, calibrations, settings), list(calibrations)

    def keep(index: FrameIndex, found: FrameResult) -> None:
        done = assembly.add(index, found)
        progress.step(done / len(indices), f"Fitted {done} of {len(indices)} frames")

    def fit(index: FrameIndex) -> None:
        own = progress if len(indices) == 1 else progress.silent()
        keep(index, detect_frame(pixels(index), calibrations[index], settings, own))

    size = math.prod(layout.frame_shape) if settings.engine == "builtin" else math.inf
    if suits_processes(len(indices), size):
        jobs = [(pixels(index), calibrations[index]) for index in indices]
        share_with_processes(partial(_fit_job, settings), jobs, lambda at, found: keep(indices[at], found))
    else:
        parallel_map(fit, indices, math.inf if size >= _SMALLEST_FOR_THREADS else 0)
    return assembly.result()


def _fit_job(settings: Settings, job: tuple[Pixels, Calibration]) -> FrameResult:
    return detect_frame(*job, settings, Progress())
