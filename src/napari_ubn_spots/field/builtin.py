"""The builtin engine: the ELBO, maximised without random numbers.

The UBN density has a great many local optima. `relax` finds a good one by graduated non-convexity, and
`maximise_elbo` finishes on the true density.
"""

from functools import lru_cache

import numpy as np

from ..compute.arrays import Array, Floats
from ..compute.parallel import copied, in_ranges
from ..compute.progress import Progress
from .model import Field, Links, Model
from .sweeps import CURVATURE, MOMENTUM, SLOPE, STEP, STIFFNESS, elbo_sweep, link_flags, relax_blocks

ELBO_SWEEPS = 3
"""More would gain little, and at low edge costs would drift to the optimum with every link broken."""
_SWEEPS_A_PASS = 8  # even, so that each pass ends in the buffer where it began
_BLOCK_PIXELS = 2**15  # what fits in a core's cache
_FIRST_CURVATURE = 0.4  # nearly convex, yet it takes little from an edge's height
_DAMPING = 1.5  # momentum suits modes this much stiffer than the data term, which stops ringing
_CLEAR_EDGE = 3.4  # noise SDs


class Grid:
    """A model's arrays in the flat form that the sweeps read."""

    def __init__(self, model: Model, flags: Array | None = None) -> None:
        self.shape, self.size = model.values.shape, model.values.size
        depth, height, width = self.shape
        self.strides = np.array([height * width if depth > 1 else 0, width])
        self.margin = int(self.strides.max())
        flags = link_flags(self.shape) if flags is None else flags
        self.spans = _spans(depth, height * width, width)
        self.data = model.values.reshape(-1), model.precision.reshape(-1), flags.reshape(-1)

    def blank(self) -> Floats:
        """A flat array for the unknowns, of which only the margins are set."""
        flat = np.empty((self.size + 2 * self.margin,), np.float32)
        flat[: self.margin] = flat[-self.margin :] = 0
        return flat

    def flatten(self, values: Floats) -> Floats:
        flat = self.blank()
        copied(values, out=self.unflatten(flat))
        return flat

    def unflatten(self, flat: Array) -> Array:
        return flat[self.margin : -self.margin].reshape(self.shape)


def _rows(
    sweeps: int, stiffness: Floats, slope: Floats, curvature: Floats, step: float, momentum: float
) -> Floats:
    rows = np.empty((sweeps, MOMENTUM + 1), np.float32)
    rows[:, STIFFNESS:SLOPE], rows[:, SLOPE:CURVATURE], rows[:, CURVATURE:STEP] = stiffness, slope, curvature
    rows[:, STEP], rows[:, MOMENTUM] = step, momentum
    return rows


@lru_cache(64)
def _schedule(links: Links) -> Floats:
    """One row for each sweep.

    The first pass smooths lightly, but not across clear edges, so that noise leaves no pixel stranded.
    In the rest, the potential turns from nearly convex into the UBN's own shape.
    """
    steps, stiffness = np.array(links.steps), links.hold
    light = np.minimum(stiffness, 4 / steps**2)
    first = _rows(_SWEEPS_A_PASS, light, 11 * _CLEAR_EDGE * light, 10 * light, 1.6 / (1 + 4 * light.sum()), 0)
    sweeps = _SWEEPS_A_PASS * int(np.ceil(1.2 + 0.36 / links.s))
    last = max(_FIRST_CURVATURE, 0.02 * stiffness.max(), min(stiffness.max(), 1.0))
    ramp = np.clip((np.arange(sweeps)[:, None] / sweeps - 0.2) / 0.6, 0, 1)
    curvature = _FIRST_CURVATURE * (last / _FIRST_CURVATURE) ** ramp / steps
    # The slope that gives a broken link the same cost as it has in the model.
    slope = np.sqrt(2 * links.barrier * curvature * (1 + curvature / (stiffness + 1e-9)))
    # The heavy-ball method's best step and momentum for curvatures between these two.
    stiff = np.sqrt(1 + 4 * stiffness.sum())
    soft = min(np.sqrt(_DAMPING), np.sqrt(stiff))
    step, momentum = 3.88 / (stiff + soft) ** 2, ((stiff - soft) / (stiff + soft)) ** 2
    return np.concatenate([first, _rows(sweeps, stiffness, slope, curvature, step, momentum)])


@lru_cache(16)
def _spans(depth: int, plane: int, line: int) -> tuple[Array, Array]:
    """The ranges of each plane that a pass sweeps: blocks that shrink by a row a sweep, then the gaps."""
    reach = np.arange(_SWEEPS_A_PASS) * line
    count = max(plane // max(_BLOCK_PIXELS // depth, 2 * _SWEEPS_A_PASS * line), 1)
    cuts = np.arange(count + 1)[:, None] * plane // count
    before, after = cuts - reach, cuts + reach
    after[0], before[-1] = cuts[0], cuts[-1]
    return np.stack([after[:-1], before[1:]], -1), np.stack([before[1:-1], after[1:-1]], -1)


def relax(model: Model, grid: Grid, progress: Progress) -> Floats:
    """Flat means near a good optimum, in which the pixels of each region are still linked."""
    even, odd, schedule = grid.flatten(model.values), grid.flatten(model.values), _schedule(model.links)
    for done in range(0, len(schedule), _SWEEPS_A_PASS):
        progress.step(done / len(schedule), "Fitting the field")
        rows = schedule[done : done + _SWEEPS_A_PASS]
        for spans in filter(len, grid.spans):
            in_ranges(
                relax_blocks, len(spans), 12 * grid.size, spans, even, odd, grid.data, grid.strides, rows
            )
    return even


def maximise_elbo(model: Model, grid: Grid, mean: Floats, progress: Progress) -> Field:
    """Coordinate ascent on the ELBO from flat means, which are overwritten."""
    links = np.array([model.links.stiffness, model.links.edge_costs], np.float32).T.copy()
    variance = np.full(len(mean), 1 / (1 + 2 * model.links.hold.sum()), np.float32)
    now, after = (mean, variance), (grid.blank(), grid.blank())
    for _ in range(ELBO_SWEEPS):
        progress.check()
        in_ranges(elbo_sweep, grid.size, 6 * grid.size, now, after, grid.data, grid.strides, links)
        now, after = after, now
    return Field(grid.unflatten(now[0]), grid.unflatten(now[1]))


def fit_builtin(model: Model, progress: Progress) -> Field:
    grid = Grid(model)
    return maximise_elbo(model, grid, relax(model, grid, progress), progress)
