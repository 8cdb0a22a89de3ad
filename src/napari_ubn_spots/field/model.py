"""The UBN field of one frame: the data and constants that every engine is given.

log p(mu | y) = -sum over pixels  precision * (y - mu)**2 / 2
                +sum over links   log(1 + exp(edge_cost - (mu_i - mu_j)**2 / (2 s**2)))
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ..compute.arrays import Floats, Triple
from ..compute.parallel import pixelwise
from ..image.frame import Frame

# A UBN density alone is flat far from 0, so a missing pixel keeps a faint tie to its filled-in value.
_LEAST_PRECISION = 0.05
ARTICLE_U, ARTICLE_S = 0.1, 0.1
"""The article's `u`, and about where its fit leaves `s`."""


@dataclass(frozen=True)
class Links:
    """The prior. `s` and `edge_cost` are for the finest axis, and the properties for z, y and x."""

    s: float
    edge_cost: float
    steps: Triple

    @cached_property
    def stiffness(self) -> Floats:
        """`1 / s**2` for z, y and x. A longer link allows a larger difference."""
        return np.asarray(1 / (self.s * np.array(self.steps)) ** 2)

    @cached_property
    def barrier(self) -> Floats:
        """What breaking a link costs on each axis, in proportion to the area of the face it crosses."""
        return np.asarray(np.logaddexp(0, self.edge_cost) / np.array(self.steps))

    @cached_property
    def edge_costs(self) -> Floats:
        return np.asarray(np.log(np.expm1(np.maximum(self.barrier, 1e-9))))

    @cached_property
    def hold(self) -> Floats:
        """The stiffness of an unbroken link on each axis: `1 / s**2` times the chance that it holds."""
        return self.loosen(self.stiffness, 4, spread=1)

    def loosen(self, hold: Floats, steps: int, spread: float) -> Floats:
        """`hold` after `steps` updates of the variances in a level area, which count `spread` times."""
        stiffness, edge_cost = self.stiffness, self.edge_costs
        for _ in range(steps):
            hold = stiffness / (1 + np.exp(spread * stiffness / (1 + 2 * hold.sum()) - edge_cost))
        return hold


@lru_cache(64)
def links_of(smoothing: float, edge_cost: float, steps: Triple) -> Links:
    """Shared, since working out their properties is a notable part of a small frame's time."""
    return Links(1 / smoothing, edge_cost, steps)


@dataclass(frozen=True)
class Model:
    """`values` and `precision` are ZYX."""

    values: Floats
    precision: Floats
    links: Links


@dataclass(frozen=True)
class Field:
    """The mean-field Gaussian that an engine found."""

    mean: Floats
    variance: Floats
    links: Links | None = None
    """The prior, if the engine learned it."""


def edge_cost_of(u: float, s: float) -> float:
    return float(-np.log(u * s * np.sqrt(2 * np.pi)))


def build_model(frame: Frame, smoothing: float, edge_cost: float) -> Model:
    """The model in units of `independent_sd`, where correlated noise counts as white."""
    shared = np.float32(frame.noise.correlation)
    precision = pixelwise(lambda weight: (weight * shared).clip(_LEAST_PRECISION, np.inf), frame.weight)
    values = frame.values if shared == 1 else frame.values / np.float32(frame.independent_sd)
    return Model(
        np.ascontiguousarray(values, np.float32), precision, links_of(smoothing, edge_cost, frame.steps)
    )
