"""A scorer: a few small neural networks over named features, whose log odds are averaged."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np

from ..compute.arrays import Columns, Floats

WEIGHTS = Path(__file__).with_name("weights")
_BLOCK = 2048  # candidates at a time, so that the hidden layers stay in cache
_FURTHEST = 6.0  # SDs; beyond what it was fitted to, a network would extrapolate without bound


def standardised(features: Columns, names: tuple[str, ...], centre: Floats, scale: Floats) -> Floats:
    """A row for each candidate, as the networks take it. A feature that is NaN counts as average."""
    values = np.array([features[name] for name in names], np.float32)
    values -= centre[:, None]
    values /= scale[:, None]
    values[np.isnan(values)] = 0
    return values.clip(-_FURTHEST, _FURTHEST, out=values).T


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
        inputs = standardised(features, self.names, self.centre, self.scale)
        odds = self._ask(0, inputs)
        rows = np.flatnonzero(odds > hopeless)
        inputs, networks = inputs[rows], len(self.weights[0])
        odds[rows] = sum((self._ask(other, inputs) for other in range(1, networks)), odds[rows]) / networks
        return odds

    def _ask(self, network: int, inputs: Floats) -> Floats:
        out = np.empty(len(inputs))
        for start in range(0, len(inputs), _BLOCK):
            values = inputs[start : start + _BLOCK]
            for layer, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
                values = (np.maximum(values, 0, out=values) if layer else values) @ weights[network]
                values += biases[network]
            out[start : start + _BLOCK] = values[:, 0]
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
