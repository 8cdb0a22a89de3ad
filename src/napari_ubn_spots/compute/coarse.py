"""The half-resolution grid on which all but a spot's final outline is decided."""

from dataclasses import dataclass

import numpy as np

from .arrays import Floats, Labels, Mask, Triple
from .parallel import pixelwise
from .resampling import halve


@dataclass(frozen=True)
class Coarse:
    """Only the finest axes are halved. `steps` are in units of its own finest step."""

    factors: tuple[int, ...]
    steps: Triple
    present: Mask

    @staticmethod
    def of(present: Mask, steps: Triple) -> "Coarse":
        z, y, x = (2 if step < 1.5 else 1 for step in steps)
        coarse_steps = steps[0] * z / 2, steps[1] * y / 2, steps[2] * x / 2
        return Coarse((z, y, x), coarse_steps, _whole_blocks(present, (z, y, x)))

    def weigh_background(self, spots: Labels, around: Labels, share: float) -> Floats:
        """How much each pixel says of the background: nothing in `spots`, `share` `around` them, else 1."""
        weights = np.float32(share), np.float32(1 - share)
        return pixelwise(
            lambda spot, near, present: (
                ((spot == 0) & present) * weights[0] + ((near == 0) & present) * weights[1]
            ),
            spots,
            around,
            self.present,
        )


def _whole_blocks(present: Mask, factors: tuple[int, ...]) -> Mask:
    if present.all():
        return np.ones(-(-np.array(present.shape) // factors), bool)
    return np.asarray(halve(pixelwise(lambda known: known.astype(np.float32), present), factors) == 1)
