"""All that the spot stages need to know of a frame as a whole. The rest is local, so crops agree."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..compute.filters import blur, in_pixels
from ..compute.labels import grow
from ..compute.resampling import halve
from ..image.frame import Frame
from ..image.sample import cut_tiles

_TILE = (16, 16, 16)


class Overview(NamedTuple):
    """On the standardised scale."""

    contrast: float
    """How far the clear structures stand out, leaving aside the one that stands out most."""
    percentile10: float
    percentile35: float
    percentile50: float
    percentile65: float
    percentile90: float

    def lowest(self, sign: int) -> float:
        """A level times `sign` at the bottom of the background, even if spots fill most of the frame."""
        return self.percentile10 if sign > 0 else -self.percentile90

    def background(self, sign: int) -> tuple[float, float]:
        """The range of the background times `sign`. It is very wide unless most pixels are background."""
        spread = self.percentile50 - self.percentile35 if sign > 0 else self.percentile65 - self.percentile50
        return sign * self.percentile50 - 6 * spread, sign * self.percentile50 + 6 * spread


def take_overview(frames: list[Frame]) -> Overview:
    steps = frames[0].steps
    smooth = np.dstack([blur(halve(frame.values, (1, 2, 2)), in_pixels(0.7, steps)) for frame in frames])
    present = np.dstack([frame.present[:, ::2, ::2] for frame in frames])
    ordered = np.sort(smooth[present][::3]) if present.any() else np.zeros(1)
    percentiles = ordered[(len(ordered) * np.array([0.1, 0.35, 0.5, 0.65, 0.9])).astype(int)].tolist()
    departure = np.abs(smooth - percentiles[2])
    parts, _ = ndimage.label(departure > 0.1 * departure.max())
    greatest = parts == parts.flat[departure.argmax()]
    ranges = np.ptp(cut_tiles(smooth, _TILE), (1, 2, 3))
    if greatest.mean() < 0.25:
        ranges *= ~cut_tiles(grow(greatest.astype(np.int32), 3, steps), _TILE).any((1, 2, 3))
    return Overview(float(np.sort(ranges)[-min(max(len(ranges) // 10, 4), len(ranges))]), *percentiles)
