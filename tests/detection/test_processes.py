"""Helper processes for many small frames, and for compiling."""

import multiprocessing
import os
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pandas as pd
import psutil
import pytest

from napari_ubn_spots import Cancelled, detect_spots
from napari_ubn_spots.compute import processes
from napari_ubn_spots.compute.parallel import single_thread
from napari_ubn_spots.compute.processes import FEWEST_JOBS, share_with_processes


@pytest.fixture(autouse=True)
def one_helper(monkeypatch):
    monkeypatch.setattr("napari_ubn_spots.compute.parallel.cores", lambda: 2)


def outcomes_of(function, count=FEWEST_JOBS):
    taken = []
    share_with_processes(function, range(count), lambda *outcome: taken.append(outcome))
    assert sorted(position for position, _ in taken) == list(range(count))
    return [outcome for _, outcome in sorted(taken)]


def wait_for_a_helper(marker, then=lambda: None):
    """A job that holds up the caller, after its first batch, until a helper has started."""

    def job(parent, item):
        if os.getpid() != parent:
            marker.touch()
            then()
        elif item > 10:
            deadline = time.monotonic() + 60
            while not marker.exists() and time.monotonic() < deadline:
                time.sleep(0.01)
            time.sleep(0.005)
        return item, os.getpid()

    return partial(job, os.getpid())


def test_each_outcome_is_taken_once_whichever_process_made_it(tmp_path):
    items, makers = zip(*outcomes_of(wait_for_a_helper(tmp_path / "started")), strict=True)
    assert list(items) == list(range(FEWEST_JOBS)) and len(set(makers)) == 2


def test_few_jobs_start_no_helper():
    assert set(outcomes_of(lambda _: os.getpid(), FEWEST_JOBS - 1)) == {os.getpid()}


def test_the_caller_does_the_work_of_a_helper_that_dies(tmp_path):
    outcomes = outcomes_of(wait_for_a_helper(tmp_path / "started", then=lambda: os._exit(1)))
    assert (tmp_path / "started").exists() and {maker for _, maker in outcomes} == {os.getpid()}


def test_an_error_in_a_helper_s_job_is_raised_as_itself():
    with pytest.raises(ZeroDivisionError):
        outcomes_of(lambda item: 1 / (item - 99))


def test_cancelling_ends_the_helpers(tmp_path):
    helpers = []

    def take(_, outcome):
        if outcome[1] != os.getpid():
            helpers.append(psutil.Process(outcome[1]))
            raise Cancelled

    with pytest.raises(Cancelled):
        share_with_processes(wait_for_a_helper(tmp_path / "started"), range(FEWEST_JOBS), take)
    assert not helpers[0].is_running()


def test_a_worker_process_takes_no_helpers_of_its_own():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert (processes.helper_count(), pool.apply(processes.helper_count)) == (1, 0)


@pytest.mark.parametrize("kind", ["regions", "puncta"])
def test_frames_that_a_helper_fits_give_the_same_spots(kind, monkeypatch):
    rng, (y, x) = np.random.default_rng(0), np.ogrid[:32, :32]
    places = rng.uniform(8, 24, (FEWEST_JOBS, 2, 1, 1))
    movie = 12 * np.exp(-((y - places[:, 0]) ** 2 + (x - places[:, 1]) ** 2) / 8)
    movie += rng.normal(size=movie.shape)
    with single_thread():
        alone = detect_spots(movie, axes="TYX", kind=kind)

    def all_in_the_helper(function, items, take):
        for position, outcome in enumerate(processes._pool(1).map(function, items)):
            take(position, outcome)

    monkeypatch.setattr("napari_ubn_spots.detect.frames.share_with_processes", all_in_the_helper)
    shared = detect_spots(movie, axes="TYX", kind=kind)
    tables = (
        one.table.sort_values(["t", "y"], ignore_index=True)[["t", "y", "x"]] for one in (alone, shared)
    )
    assert len(alone.table) >= FEWEST_JOBS
    pd.testing.assert_frame_equal(*tables, atol=0.05)  # a kernel that was just compiled rounds differently


FIRST_RUN = """
from numba.core import event
from napari_ubn_spots import Progress, detect_spots, samples
from napari_ubn_spots.detect.compiling import compile_kernels

for _ in range(2):
    said = []
    with event.install_recorder("numba:run_pass") as passes:
        compile_kernels(Progress(lambda _, text: said.append(text)), ["puncta"])
        detect_spots(samples.puncta()[1][0], kind="puncta").labels
    print(len(passes.buffer), bool(said))
"""


def test_after_installing_nothing_is_compiled_in_the_window_s_own_process(tmp_path):
    def first_run():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", FIRST_RUN], env=environment, text=True).split()

    assert first_run() == ["0", "True", "0", "False"]
    assert first_run() == ["0", "False", "0", "False"]
