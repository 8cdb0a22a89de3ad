"""A scorer: a few small neural networks over named features, whose log odds are averaged."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np

from ..compute.arrays import Array, Columns, Floats
from ..compute.kernels import kernel

WEIGHTS = Path(__file__).with_name("weights")
_BLOCK = 1024  # candidates at a time, so that the hidden layers stay in cache
# Multiplications in one product. For more, OpenBLAS wakes threads that then spin on the cores that we need.
_ONE_THREAD = 2**18
_FURTHEST = np.float32(6)  # SDs; beyond what it was fitted to, a network would extrapolate without bound


@kernel
def standardised(rows: Floats, centre: Floats, scale: Floats) -> Floats:
    """Candidates' features as the networks take them. One that is NaN counts as average."""
    values = np.empty(rows.shape, np.float32)
    for n in range(len(rows)):
        for k in range(np.uint64(len(centre))):
            value = (rows[n, k] - centre[k]) / scale[k]
            values[n, k] = min(max(value, -_FURTHEST), _FURTHEST) if value == value else np.float32(0)
    return values


def as_rows(columns: Iterable[Array]) -> Floats:
    """A row for each candidate, from a column for each feature."""
    return np.ascontiguousarray(np.array(list(columns), np.float32).T)


@dataclass(frozen=True)
class Scorer:
    """`weights` and `biases` have an entry for each layer, whose first axis runs over the networks."""

    names: tuple[str, ...]
    centre: Floats
    scale: Floats
    weights: tuple[Floats, ...]
    biases: tuple[Floats, ...]

    def log_odds(self, features: Columns, hopeless: float = -np.inf) -> Floats:
        """For each candidate, the log odds that it is one real spot.

        Where the first network gives less than `hopeless`, the others are not asked.
        """
        return self.judge(as_rows(features[name] for name in self.names), hopeless)

    def judge(self, features: Floats, hopeless: float = -np.inf) -> Floats:
        """As `log_odds`, for a float32 row of features for each candidate, in the order of `names`."""
        inputs, networks = standardised(features, self.centre, self.scale), len(self.weights[0])
        if hopeless == -np.inf:
            return self._ask(slice(None), inputs) / networks
        odds = self._ask(slice(1), inputs)
        rows = np.flatnonzero(odds > hopeless)
        odds[rows] = (odds[rows] + self._ask(slice(1, None), inputs[rows])) / networks
        return odds

    def _ask(self, networks: slice, inputs: Floats) -> Floats:
        """The sum of those networks' log odds."""
        most = max(_ONE_THREAD // max(layer[0].size for layer in self.weights), 1)
        whole, step = len(inputs) // most * most, max(_BLOCK // most, 1) * most
        out = np.empty(len(inputs))
        for start, stop in pairwise(sorted({*range(0, whole, step), whole, len(inputs)})):
            values = inputs[start:stop].reshape(-1, 1, min(most, stop - start), inputs.shape[1])
            for layer, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
                values = (np.maximum(values, 0, out=values) if layer else values) @ weights[networks]
                values += biases[networks, None]
            out[start:stop] = values.sum((1, 3)).ravel()
        return out

    def save(self, path: Path) -> None:
        layers = {f"weights{k}": values for k, values in enumerate(self.weights)}
        layers |= {f"biases{k}": values for k, values in enumerate(self.biases)}
        np.savez(path, allow_pickle=False, names=self.names, centre=self.centre, scale=self.scale, **layers)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path, allow_pickle=False) as file:
            layers = range(sum(name.startswith("weights") for name in file))
            weights, biases = (tuple(file[f"{part}{k}"] for k in layers) for part in ("weights", "biases"))
            return cls(tuple(file["names"].tolist()), file["centre"], file["scale"], weights, biases)


@cache
def shipped_scorer(name: str) -> Scorer:
    """One of the scorers that `python -m training` fitted."""
    return Scorer.load(WEIGHTS / f"{name}.npz")
