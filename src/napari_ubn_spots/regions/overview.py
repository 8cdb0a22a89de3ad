"""The readings of the coarser octaves. They need neither the field nor the typical object, so the
calibration and the fit can share them."""

from dataclasses import dataclass
from typing import Self

from ..compute.arrays import Columns, Mask
from ..compute.parallel import parallel_map
from ..image.frame import Frame
from ..settings import NoiseModel
from .describe import describe, measure_readings
from .octaves import Octave, plain_octaves
from .propose import Readings, propose

Described = tuple[list[Readings], Columns]
"""The readings of some octaves, and the features of all of them in that order."""


@dataclass(frozen=True)
class Overview:
    """Of one frame and one polarity."""

    octaves: list[Octave]
    """From half the resolution down."""
    coarse: Described
    """From the coarsest octave up to a quarter of the resolution."""
    noise: NoiseModel

    @classmethod
    def of(cls, frame: Frame, sign: int) -> Self:
        octaves = plain_octaves(frame, sign)

        def read(octave: Octave) -> tuple[Readings, Columns]:
            readings = propose(octave, octave is octaves[-1])
            return readings, measure_readings(readings, octaves)

        each = parallel_map(read, octaves[1:], 100 * octaves[1].values.size)[::-1]
        found, measured = zip(*each, strict=True)
        return cls(octaves, (list(found), describe(list(measured), frame.noise)), frame.noise)

    def read(
        self, fine: Octave, negligible: float = 0.0, settled: Mask | None = None, is_quick: bool = False
    ) -> Described:
        """One of the two finest octaves, with the options of `propose`."""
        readings = propose(fine, False, negligible, settled, is_quick)
        return [readings], describe([measure_readings(readings, self.octaves)], self.noise)


def overviews(frame: Frame, signs: tuple[int, ...]) -> list[Overview]:
    """One for each polarity. The calibration's are taken, if it surveyed this very frame."""
    known = frame.surveyed if isinstance(frame.surveyed, dict) else {}
    return [known.pop(sign, None) or Overview.of(frame, sign) for sign in signs]
