"""How spots move: the density of a step, given what the track did before it and does after it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from ...compute.arrays import Array
from ...compute.kernels import kernel

_FORGETTING = 0.75  # what a step counts for, against the one that is a frame nearer
_LEAST_STEP = 0.02  # pixels
_TAILS = 1.0, 60.0


class Steps(NamedTuple):
    """Moves from one spot to another, with the drift removed."""

    move: Array
    frames: Array
    error: Array
    """The variance that the two positions' errors add to each axis."""


@kernel
def _remember(source: Array, target: Array, news: Array, history: Array) -> None:
    for link in range(len(source)):
        for k in range(news.shape[1]):
            history[target[link], k] = news[link, k] + _FORGETTING * history[source[link], k]


def histories(source: Array, target: Array, steps: Steps, spots: int) -> tuple[Array, Array]:
    """For each spot, fading sums over the steps that lead to it, and over those that follow it.

    The columns are their number, their squared lengths, and their velocity on each axis. The links are in
    order of time within each track.
    """
    velocity = steps.move / steps.frames[:, None]
    news = np.column_stack([np.ones(len(source)), (velocity * steps.move).sum(1), velocity])
    past, future = np.zeros((2, spots, news.shape[1]))
    _remember(source, target, news, past)
    _remember(target[::-1].copy(), source[::-1].copy(), news[::-1].copy(), future)
    return past, future


@dataclass(frozen=True)
class Motion:
    """A step has a Student t density, since each particle has a pace of its own, which its track reveals."""

    step: float
    """The usual SD of a step on one axis."""
    tails: float = 4.0
    """The degrees of freedom. They are few if particles differ much."""
    memory: float = 0.5
    """How much a track's own steps count towards its pace."""
    persistence: float = 0.0
    """How much of its recent velocity a particle keeps."""
    depth: float = 1.0
    """A step in z against one in x, which also makes up for a voxel size that is not known."""
    speed: float = 0.0
    """The RMS of the tracks' recent velocities on one axis."""

    def velocity(self, history: Array) -> Array:
        return np.asarray(self.persistence * history[:, 2:] / np.maximum(history[:, :1], 1))

    def log_density(self, steps: Steps, history: Array) -> Array:
        dims, velocity, count = steps.move.shape[1], self.velocity(history), history[:, 0]
        move, shape = steps.move - velocity * steps.frames[:, None], np.array([self.depth**2, 1, 1])[-dims:]
        unforeseen = history[:, 1] - _dot(velocity, 2 * history[:, 2:] - velocity * count[:, None])
        freedom = self.tails + self.memory * dims * count
        pace = (
            self.tails * self.step**2 + self.memory * np.maximum(unforeseen, 0) * dims / shape.sum()
        ) / freedom
        unknown_heading = (count == 0) * (self.persistence * self.speed * steps.frames) ** 2
        variance = (pace * steps.frames + unknown_heading)[:, None] * shape + steps.error
        power = (freedom + dims) / 2
        scale = gammaln(power) - gammaln(freedom / 2) - dims / 2 * np.log(np.pi * freedom)
        spread = 0.5 * np.log(variance) @ np.ones(dims)
        return np.asarray(scale - spread - power * np.log1p(_dot(move, move / variance) / freedom))

    def reach(self, steps: Steps) -> float:
        """A distance that hardly any step of one frame exceeds."""
        lengths = np.sqrt(_dot(steps.move, steps.move) / steps.frames)
        return float(max(6 * self.step * max(self.depth, 1), 2 * lengths.max(initial=0), 2))

    def refitted(self, steps: Steps, past: Array, future: Array, hold_step: bool) -> "Motion":
        """The motion that best explains `steps`, given the history before and after each."""

        from scipy.optimize import minimize  # slow to import, and every batch would

        speed = float(np.sqrt(np.mean(Motion(0, persistence=1).velocity(past) ** 2)))

        def motion(values: Array) -> Motion:
            step, tails, depth = np.exp(values[:3])
            return Motion(step, tails, values[3], values[4], depth, speed)

        twice, history = Steps(*(np.concatenate([part, part]) for part in steps)), np.vstack([past, future])
        usual = np.array([*np.log([self.step, 4, 1]), 0.5, 0])

        def loss(values: Array) -> float:
            prior = np.square(values - usual) @ [0.5, 0.5, 1, 2, 2]  # steadies a movie with few steps
            return float(prior - motion(values).log_density(twice, history).sum() / 2) / len(past)

        start = np.array([*np.log([self.step, self.tails, self.depth]), self.memory, self.persistence])
        depths = (-3, 3) if steps.move.shape[1] == 3 else (0, 0)
        bounds: list[Any] = [(np.log(_LEAST_STEP), start[0] + 2), np.log(_TAILS), depths, (0, 1), (0, 1)]
        if hold_step:  # heavy tails or a pace of each track's own would get round it
            bounds[0], bounds[1], bounds[3] = ((value, value) for value in (start[0], np.log(_TAILS[1]), 0))
        return motion(minimize(loss, start, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-4}).x)


def _dot(first: Array, second: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", first, second))
