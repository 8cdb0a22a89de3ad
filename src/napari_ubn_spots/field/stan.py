"""The Stan engine: CmdStan's mean-field ADVI on `stan/ubn_mrf.stan`."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ..cmdstan import run_model
from ..compute.arrays import Floats
from ..compute.progress import Progress
from .builtin import Grid, maximise_elbo, relax
from .model import Field, Model

_ITERATIONS = 200
_STEP_SIZE = 0.3  # fixed, since ADVI's own search costs more than the fit and tries steps that break links


def stan_data(model: Model, start: Floats) -> dict[str, Any]:
    """The data block of `ubn_mrf.stan`."""
    number = np.arange(1, model.values.size + 1).reshape(model.values.shape)
    lines = [number.swapaxes(axis, 0) for axis in range(3)]
    s = 1 / np.sqrt(np.maximum(model.links.stiffness, 1e-12))
    return {
        "pixels": number.size,
        "y": model.values.ravel(),
        "sigma": model.precision.ravel() ** -0.5,
        "links": sum(line[1:].size for line in lines),
        "first": np.concatenate([line[:-1].ravel() for line in lines]),
        "second": np.concatenate([line[1:].ravel() for line in lines]),
        "axis": np.repeat([1, 2, 3], [line[1:].size for line in lines]),
        "s": s,
        "u": np.exp(-model.links.edge_costs) / (s * np.sqrt(2 * np.pi)),
        "start": start.ravel(),
        "start_sd": (1 + 2 * model.links.hold.sum()) ** -0.5,
    }


def run_advi(model: Model, start: Floats, seed: int, progress: Progress, draws: int = 1) -> Floats:
    """ADVI's means and then its draws, each a ZYX image. A draw takes about 11 bytes a pixel on disk."""

    def follow(line: str) -> None:
        if match := re.match(r"\s*(\d+)\s+-?\d", line):
            progress.step(int(match[1]) / _ITERATIONS, "Fitting the field with Stan")

    # A tolerance on the ELBO's relative change would depend on its constants, so all iterations are run.
    arguments = (
        f"variational iter={_ITERATIONS} eta={_STEP_SIZE} elbo_samples=1 eval_elbo=10 tol_rel_obj=1e-12 "
        f"output_samples={draws} adapt engaged=0 init=0"
    )
    with TemporaryDirectory(prefix="ubn-spots-") as folder:
        output = run_model(
            "ubn_mrf", stan_data(model, start), arguments.split(), Path(folder), progress, follow, seed
        )
        with output.open() as lines:
            rows = [line for line in lines if not line.startswith("#")][1:]
    means = np.loadtxt(rows, np.float32, delimiter=",", ndmin=2)[:, -start.size :]
    return np.asarray(means.reshape(-1, *start.shape))


def fit_stan(model: Model, seed: int, progress: Progress) -> Field:
    grid = Grid(model)
    start = grid.unflatten(relax(model, grid, progress.silent()))
    mean = run_advi(model, start, seed, progress)[0]
    # ADVI does not write its SDs. At its optimum they follow from the means.
    return Field(mean, maximise_elbo(model, grid, grid.flatten(mean), progress).variance)
