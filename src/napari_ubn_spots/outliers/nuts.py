"""The Stan engine: CmdStan's NUTS on `stan/outlier_regression.stan`."""

import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..cmdstan import executable, run_model
from ..compute.arrays import Floats
from ..compute.progress import Progress
from .model import COEFFICIENT_PRIOR_SCALE, SHARE, SHARE_PRIOR, SIGMA, SIGMA_PRIOR_SD, Model
from .modes import Mode

PROGRAM = "outlier_regression"
_ITERATION = re.compile(r"Iteration:\s*(\d+) / (\d+)")


def stan_data(model: Model, mode: Mode) -> dict[str, Any]:
    return {
        "N": len(model.response),
        "K": len(model.design),
        "X": model.design.T,
        "y": model.response,
        "width": model.width,
        "rounding": model.rounding,
        "learn_share": int(not model.given_share),
        "given_share": model.given_share,
        "coefficient_prior_scale": COEFFICIENT_PRIOR_SCALE,
        "sigma_prior_sd": SIGMA_PRIOR_SD,
        "share_prior": list(SHARE_PRIOR),
        "guess": mode.parameters[:SIGMA],
        "guess_sd": np.linalg.norm(np.linalg.inv(mode.factor), axis=0),
        "save_probabilities": 0,  # they follow from the draws, without gigabytes of text
    }


def stan_parameters(model: Model, parameters: Floats) -> dict[str, Any]:
    learned_share = [] if model.given_share else [parameters[SHARE]]
    return {"coefficients": parameters[:SIGMA], "sigma": parameters[SIGMA], "learned_share": learned_share}


def sample_nuts(
    model: Model, mode: Mode, starts: Floats, draws: int, seed: int, progress: Progress
) -> tuple[Floats, int]:
    """Draws of shape (chains, draws, parameters), and how many of their trajectories diverged."""
    executable(PROGRAM, progress)
    data, done = stan_data(model, mode), np.zeros(len(starts))

    def run_chain(chain: int) -> pd.DataFrame:
        def follow(line: str) -> None:
            if iteration := _ITERATION.search(line):
                done[chain] = int(iteration[1]) / int(iteration[2])
                progress.step(float(done.mean()), "Sampling with Stan")

        arguments = [
            f"id={chain + 1}",
            "output",
            "refresh=50",
            "sig_figs=17",
            "sample",
            f"num_samples={draws}",
        ]
        inits = stan_parameters(model, starts[chain])
        with tempfile.TemporaryDirectory(prefix="ubn-spots-") as folder:
            output = run_model(PROGRAM, data, arguments, Path(folder), progress, follow, seed, inits)
            return pd.read_csv(output, comment="#")

    # These threads only wait, for minutes at worst, so they must not occupy the kernels' shared pool.
    with ThreadPoolExecutor(len(starts)) as threads:
        chains = list(threads.map(run_chain, range(len(starts))))
    columns = [*(f"coefficients.{row + 1}" for row in range(len(model.design))), "sigma", "share"]
    divergences = sum(int(chain["divergent__"].sum()) for chain in chains)
    return np.array([chain[columns].to_numpy() for chain in chains]), divergences
