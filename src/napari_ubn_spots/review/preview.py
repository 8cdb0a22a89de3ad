"""A quick fit of part of an image, which agrees with the fit of the whole."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..compute.arrays import Array, Box, Labels
from ..compute.progress import Progress
from ..detect.frame import calibrate, frame_reader
from ..detect.kinds import kind_of
from ..image.frame import ALIGNMENT
from ..image.layout import FrameIndex, read_layout
from ..result import SpotResult
from ..settings import LIMITS, Calibration, Settings, fit_settings
from .refit import refit
from .spots import box_around, corner

_MARGIN = 48  # pixels round the box at first
_WIDEST_MARGIN = 384
_CLEARANCE = 24  # pixels round a spot from which its background is judged


@dataclass(frozen=True)
class Preview:
    """The fit of a box and its margin."""

    fit: SpotResult
    inner: Box

    def labels(self, settings: Settings) -> Labels:
        """The mask of the box, ZYX, under the threshold and size limits of `settings`."""
        selected = self.fit.select(**{name: getattr(settings, name) for name in LIMITS})
        return selected.keep_in(self.fit.candidates[self.inner])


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
        margin = _MARGIN
        while True:
            outer = self._surround(ends, margin)
            fit = refit(
                read(index).crop(outer), self._calibrations[index], self.settings, progress.part(0.5, 1)
            )
            inner = box_around(ends - corner(outer), 0, fit.layout.shape)
            if margin >= _WIDEST_MARGIN or not self._cuts_a_spot(fit.labels, inner, outer):
                return Preview(fit, inner)
            margin *= 2

    def _surround(self, ends: Array, margin: int) -> Box:
        reach = margin * self.layout.spacing[2] / np.array(self.layout.spacing)
        reach[1:] = np.maximum(
            reach[1:], (kind_of(self.settings).least_window - np.ptp(ends, axis=0)[1:]) / 2
        )
        box = box_around(ends, reach, self.layout.frame_shape)
        return tuple(slice(side.start - side.start % ALIGNMENT, side.stop) for side in box)

    def _cuts_a_spot(self, labels: Labels, inner: Box, outer: Box) -> bool:
        """Whether a spot that shows in `inner` comes close to an edge of the crop that is not the image's."""
        edges = labels.copy()
        steps = np.ceil(_CLEARANCE * self.layout.spacing[2] / np.array(self.layout.spacing)).astype(int)
        clear = tuple(
            slice(step * (side.start > 0), -step if side.stop < n else None)
            for side, n, step in zip(outer, self.layout.frame_shape, steps, strict=True)
        )
        edges[clear] = 0
        return bool(np.isin(labels[inner], edges[edges > 0], kind="table").any())
