"""Fitting a scorer to labelled candidates."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.utils.parallel import Parallel, delayed

from napari_ubn_spots.compute.arrays import Array, Columns, Floats
from napari_ubn_spots.scoring.scorer import Scorer, as_rows, standardised

# Adam's step, the batch, and the share of the epochs. Small steps at the end settle the probabilities.
_SCHEDULE = [(2e-3, 512, 0.55), (6e-4, 1024, 0.3), (1e-4, 2048, 0.15)]


@dataclass(frozen=True)
class Run:
    """The options of one training command."""

    output: Path
    data: Path | None = None
    share: float = 1.0
    seed: int = 0
    workers: int = 1

    def map(self, function: Callable[..., Any], items: Iterable[Any]) -> list[Any]:
        return list(Parallel(self.workers)(delayed(function)(item) for item in items))


def fit_scorer(
    features: Columns,
    real: Array,
    weight: Floats,
    run: Run,
    hidden: tuple[int, ...] = (96, 48),
    networks: int = 2,
    epochs: int = 14,
    decay: float = 1e-2,
) -> Scorer:
    """Networks that give the log odds of `real`, with each candidate counting by its `weight`."""
    names = tuple(features)
    centre, scale = (
        np.array([measure(features[name][np.isfinite(features[name])]) for name in names], np.float32)
        for measure in (np.mean, np.std)
    )
    scale[scale == 0] = 1
    inputs = standardised(as_rows(features.values()), centre, scale)
    weight = (weight / weight.mean()).astype(np.float32)

    def fit(number: int) -> MLPClassifier:
        state = np.random.RandomState([run.seed, number])
        network = MLPClassifier(
            hidden, alpha=decay, random_state=state, warm_start=True, n_iter_no_change=epochs
        )
        for step, batch, share in _SCHEDULE:
            passes = max(round(share * epochs), 1)
            network.set_params(learning_rate_init=step, batch_size=min(batch, len(inputs)), max_iter=passes)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                network.fit(inputs, real, weight)
        return network

    fitted = run.map(fit, range(networks))
    weights, biases = (
        tuple(
            np.stack(layer, dtype=np.float32)
            for layer in zip(*(getattr(one, part) for one in fitted), strict=True)
        )
        for part in ("coefs_", "intercepts_")
    )
    # Weight decay drives the weights of dead units to subnormal numbers, which are slow to multiply.
    return Scorer(names, centre, scale, tuple(np.where(abs(one) < 1e-12, 0, one) for one in weights), biases)
