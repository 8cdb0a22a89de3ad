"""One run of CmdStan's mean-field ADVI, and the Gaussian that it found."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ..cmdstan import run_model
from ..compute.arrays import Array
from ..compute.progress import Progress

_DRAWS = 3  # one would do, but for rounding where it falls very near the mean


@dataclass(frozen=True)
class Advi:
    """How ADVI is run. It does all its iterations, since its own stop moves with the density's constants."""

    iterations: int
    step_size: float
    gradient_draws: int = 1

    def means(self, program: str, data: Mapping[str, Any], seed: int, progress: Progress) -> Array:
        """The fitted mean of each parameter of `stan/<program>.stan`."""
        return np.asarray(self._run(program, data, seed, self.step_size, 1, progress)[0, 1:])

    def moments(
        self, program: str, data: Mapping[str, Any], seed: int, progress: Progress
    ) -> tuple[Array, Array]:
        """The fitted mean and variance of each parameter.

        CmdStan writes no variances, and to estimate them within 5% would take 800 draws on disk. But a draw
        is `mean + sd * z`, and the seed alone decides `z`. A second run that takes no steps keeps its first
        SD of 1, and so shows the same `z`. That gives `sd` with no sampling error.
        """
        fitted = self._run(program, data, seed, self.step_size, _DRAWS, progress.part(0, 0.75))
        unfitted = self._run(
            "ubn_mrf", _unlinked(fitted.shape[1] - 1), seed, 1e-30, _DRAWS, progress.part(0.75, 1)
        )
        if not np.allclose(fitted[:, 0], unfitted[:, 0], rtol=1e-8):
            raise RuntimeError(f"ADVI met values at which {program}.stan has no gradient: try another seed")
        squares = [np.square(rows[1:, 1:] - rows[0, 1:]).sum(0) for rows in (fitted, unfitted)]
        return fitted[0, 1:], squares[0] / squares[1]

    def _run(
        self,
        program: str,
        data: Mapping[str, Any],
        seed: int,
        step_size: float,
        draws: int,
        progress: Progress,
    ) -> Array:
        """A row of means and a row for each draw. The first column is the log density of the draw's `z`."""

        def follow(line: str) -> None:
            if match := re.match(r"\s*(\d+)\s+-?\d", line):
                progress.step(int(match[1]) / self.iterations, "Fitting the field with Stan")

        arguments = (
            f"output sig_figs=12 variational iter={self.iterations} eta={step_size} output_samples={draws} "
            f"grad_samples={self.gradient_draws} elbo_samples=1 eval_elbo=10 tol_rel_obj=1e-300 "
            "adapt engaged=0 init=0"
        )
        with TemporaryDirectory(prefix="ubn-spots-") as folder:
            output = run_model(program, data, arguments.split(), Path(folder), progress, follow, seed)
            with output.open() as lines:
                rows = [line for line in lines if not line.startswith("#")][1:]
        return np.loadtxt(rows, delimiter=",", ndmin=2)[:, 2:]


def _unlinked(pixels: int) -> dict[str, Any]:
    """Data that make `ubn_mrf.stan` a standard normal, which is cheap to run."""
    zeros = np.zeros(pixels, int)
    no_links = {"axes": 0, "length": [], "stride": [], "s": [], "u": []}
    return {"pixels": pixels, "y": zeros, "sigma": zeros + 1, "start": zeros, "start_sd": 1, **no_links}
