"""A quick fit of part of an image, which agrees with the fit of the whole."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Labels
from ..assemble import Assembly
from ..detect import calibrate, detect_frame, frame_reader
from ..image.frame import Pixels
from ..image.layout import FrameIndex, Layout, read_layout
from ..progress import Progress
from ..result import SpotResult
from ..settings import Calibration, Settings
from .remeasure import crop
from .spots import Box, box_around, corner

LIMITS = ("min_probability", "min_size", "max_size")
"""The settings that never refit."""
_MARGIN = 48  # pixels round the box at first
_WIDEST_MARGIN = 384


@dataclass(frozen=True)
class Preview:
    """The fit of a box and its margin."""

    fit: SpotResult
    inner: Box

    def labels(self, settings: Settings) -> Labels:
        """The mask of the box, ZYX, under the threshold and size limits of `settings`."""
        selected = self.fit.select(**{name: getattr(settings, name) for name in LIMITS})
        return selected.keep_in(self.fit.candidates[self.inner])


def fit_settings(settings: Settings) -> Settings:
    """`settings` with the defaults for those that never refit, to compare what two fits depend on."""
    return settings.replace(**{name: Settings.model_fields[name].default for name in LIMITS})


class Previewer:
    """Previews of one image under one set of settings. The whole image is calibrated once."""

    def __init__(self, image: Any, settings: Settings, mask: Any = None) -> None:
        self._image, self._mask, self.settings = image, mask, fit_settings(settings)
        self.layout = read_layout(np.shape(image), settings)
        self._calibrations: dict[FrameIndex, Calibration] = {}
        self._lock = threading.Lock()

    def preview(self, index: FrameIndex, box: Box, progress: Progress | None = None) -> Preview:
        """Fit a ZYX box of one frame. The margin grows until no spot in the box comes near its outer edge."""
        progress = progress or Progress()
        read = frame_reader(self._image, self.layout, self._mask)
        with self._lock:
            if not self._calibrations:
                self._calibrations = calibrate(read, self.layout, self.settings, progress.part(0, 0.5))
        ends = np.array([[side.start, side.stop - 1] for side in box]).T
        steps, margin = self.layout.spacing[2] / np.array(self.layout.spacing), _MARGIN
        while True:
            outer = box_around(ends, margin * steps, self.layout.frame_shape)
            fit = self._fit(crop(read(index), outer), self._calibrations[index], progress.part(0.5, 1))
            inner = box_around(ends - corner(outer), 0, fit.layout.shape)
            core = box_around(ends, margin * steps / 2, self.layout.frame_shape)
            beyond = fit.labels.copy()
            beyond[
                tuple(slice(c.start - o.start, c.stop - o.start) for c, o in zip(core, outer, strict=True))
            ] = 0
            if margin >= _WIDEST_MARGIN or not np.intersect1d(beyond[beyond > 0], fit.labels[inner]).size:
                return Preview(fit, inner)
            margin *= 2

    def _fit(self, pixels: Pixels, calibration: Calibration, progress: Progress) -> SpotResult:
        layout = Layout("ZYX", pixels.raw.shape, self.layout.spacing)
        assembly = Assembly(layout, {FrameIndex(): calibration}, self.settings)
        assembly.add(FrameIndex(), detect_frame(pixels, calibration, self.settings, progress))
        return assembly.result()
