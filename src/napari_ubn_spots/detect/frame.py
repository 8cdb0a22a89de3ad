"""The two steps of every fit: calibrate on a bounded sample, then fit a frame or any crop of it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ..compute.arrays import Triple
from ..compute.parallel import frame_fit
from ..compute.progress import Progress
from ..image.frame import Pixels, prepare_frame
from ..image.layout import FrameIndex, Layout
from ..image.lazy import Frames, as_array, frames_of, is_lazy
from ..result import FrameResult
from ..settings import Calibration, Settings
from .held import calibrate_channel, completed
from .kinds import kind_of

FrameReader = Callable[[FrameIndex], Pixels]


def frame_reader(image: Any, layout: Layout, mask: Any = None) -> FrameReader:
    """A function that gives each frame of `image`. Frames of a lazy array are read only where sliced."""
    array = image if is_lazy(image) else as_array(image)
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
    """The noise of each frame, and all else that the frames of each channel share."""
    channels = sorted({index.c for index in layout.frames})
    calibrations: dict[FrameIndex, Calibration] = {}
    for done, channel in enumerate(channels):
        part = progress.part(done / len(channels), (done + 1) / len(channels))
        part.step(0, "Measuring the noise")
        indices = [index for index in layout.frames if index.c == channel]
        chosen = calibrate_channel([pixels(index) for index in indices], channel, layout, settings, part)
        calibrations.update(zip(indices, chosen, strict=True))
    return dict(sorted(calibrations.items()))


def detect_frame(
    pixels: Pixels, calibration: Calibration, settings: Settings, progress: Progress
) -> FrameResult:
    """Fit one ZYX frame, or a crop or chunk of the frame that `calibration` was made for."""
    with frame_fit(progress):
        (calibration,) = completed(calibration, [pixels], settings, progress.silent())
        return kind_of(settings).find(
            prepare_frame(pixels, calibration.noise), calibration, settings, progress
        )
