"""Getting the kernels ready without holding up a window.

Compiling is mostly Python, which would take the GIL from the window for many seconds. So each kind of spot
is compiled in a process of its own, side by side, and this one only loads the outcome from the disk.
"""

import gc
import sys
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np

from ..cmdstan.process import run_process
from ..compute.kernels import runs_from_disk
from ..compute.progress import Progress
from ..field.fit import fit_field
from ..field.intervals import marginals, quantile_images
from ..image.frame import Frame
from ..settings import Calibration, NoiseModel, Settings
from .array import detect_spots
from .kinds import KINDS

_COMPILING = "Getting ready. The first time, the detector is compiled, which takes about 20 seconds."
_POLL_SECONDS = 0.05
_locks = {kind: threading.Lock() for kind in KINDS}
_ready: set[str] = set()


def compile_kernels(progress: Progress, kinds: Iterable[str] = KINDS) -> None:
    """Return once the kernels for `kinds` are loaded. A second caller waits for the first."""
    with ThreadPoolExecutor(len(KINDS), "ubn-spots-compile") as pool:
        list(pool.map(partial(_get_ready, progress), kinds))


def _get_ready(progress: Progress, kind: str) -> None:
    rehearsal = partial(_rehearse, kind, progress.silent())
    while not _locks[kind].acquire(timeout=_POLL_SECONDS):
        progress.step(0, _COMPILING)
    try:
        if kind not in _ready and not runs_from_disk(rehearsal):
            progress.step(0, _COMPILING)
            with suppress(OSError, RuntimeError):  # what it leaves undone is compiled here
                run_process([sys.executable, "-P", "-m", __name__, kind], "Compiling failed", progress)
            rehearsal()
        _ready.add(kind)
    finally:
        _locks[kind].release()


def _rehearse(kind: str, progress: Progress) -> None:
    """Fit a small made-up image that needs every kernel."""
    z, y, x = np.ogrid[:2, :96, :96]
    ring = abs(np.hypot(y - 60, x - 60) - 20) < 8
    points = np.exp(-((y % 24 - 8) ** 2 + (x - 9) ** 2) / 4)
    image = np.random.default_rng(0).poisson(20 + z + 200 * (ring + points))
    result = detect_spots(image, kind=kind, progress=progress)
    _ = result.labels, result.summary


def _rehearse_the_field(progress: Progress) -> None:
    values, noise, settings = np.zeros((2, 8, 8), np.float32), NoiseModel(sd=1, gain=1), Settings()
    frame = Frame(values, values, values + 1, values == 0, noise, (1.0, 1.0, 1.0))
    calibration = Calibration(noise=noise, smoothing=2, edge_cost=2)
    posterior = marginals(frame, fit_field(frame, calibration, settings, progress), calibration, progress)
    quantile_images(frame, posterior, settings.level)


if __name__ == "__main__":
    gc.disable()  # a tenth of the time, in a process that ends at once
    # Both kinds need the noise's kernels first, and the field's later. So that neither are compiled twice,
    # one process begins with the field's, and each then finds the other's on the disk.
    if sys.argv[1] == "puncta":
        _rehearse_the_field(Progress())
    _rehearse(sys.argv[1], Progress())
    gc.freeze()
