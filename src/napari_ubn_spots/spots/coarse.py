"""The half-resolution grid on which all but a spot's final outline is decided."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, Floats, Mask, Triple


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
        return Coarse((z, y, x), coarse_steps, ~any_in_block(~present, (z, y, x)))

    def places(self, centres: list[Floats], further: int = 1) -> tuple[Array, ...]:
        """Where full-resolution `centres` lie on this grid, or on one that is `further` times coarser."""
        return tuple(
            (centre // (factor * further)).astype(int)
            for centre, factor in zip(centres, self.factors, strict=True)
        )


def any_in_block(mask: Mask, factors: tuple[int, ...]) -> Mask:
    for axis, factor in enumerate(factors):
        if factor == 2:
            lines = mask.swapaxes(axis, 0)
            either = lines[::2].copy(order="K")
            either[: len(lines) // 2] |= lines[1::2]
            mask = either.swapaxes(axis, 0)
    return np.ascontiguousarray(mask)
