"""The two steps of every fit: calibrate on a bounded sample, then fit a frame or any crop of it."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, Protocol, cast

import numpy as np

from .arrays import Triple
from .buffers import reusing_memory
from .image.frame import Frame, Pixels, prepare_frame
from .image.layout import FrameIndex, Layout
from .image.lazy import Frames, as_array, frames_of, is_lazy
from .parallel import frame_fit
from .progress import Progress
from .result import FrameResult
from .settings import Calibration, Settings

FrameReader = Callable[[FrameIndex], Pixels]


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
    with frame_fit(progress), reusing_memory():
        return _kind(settings).find(prepare_frame(pixels, calibration.noise), calibration, settings, progress)
