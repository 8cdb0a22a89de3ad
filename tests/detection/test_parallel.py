"""Sharing work among threads, and memory among arrays."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from napari_ubn_spots import Progress
from napari_ubn_spots.compute.parallel import both, cores, flat_indices, frame_fit, parallel_map, pixelwise


@pytest.mark.parametrize("shape", [(0,), (3, 5), (3, 700, 501)])
def test_blocks_give_what_numpy_gives(shape):
    first, second = np.random.default_rng(0).normal(size=(2, *shape))
    np.testing.assert_array_equal(
        pixelwise(lambda a, b: a * b > 0, first.T, second.T), (first * second > 0).T
    )
    np.testing.assert_array_equal(flat_indices(np.greater, first, second), np.flatnonzero(first > second))
    expected = first - second
    pixelwise(np.subtract, first, second, out=first)
    np.testing.assert_array_equal(first, expected)


def test_nested_jobs_keep_their_order():
    table = parallel_map(lambda row: parallel_map(lambda column: (row, column), range(5)), range(7))
    assert table == [[(row, column) for column in range(5)] for row in range(7)]


def test_an_error_in_either_job_reaches_the_caller_after_the_other_has_ended():
    started, ended = threading.Event(), []

    def slow():
        started.set()
        ended.append(np.sort(np.random.default_rng(0).random(10**6)))

    def fail():
        assert started.wait(10)
        raise KeyError("lost")

    with pytest.raises(KeyError, match="lost"):
        both(slow, fail, 10**9)
    assert ended


def test_fits_that_fill_the_cores_take_no_helpers():
    together = threading.Barrier(cores(), timeout=10)

    def fit(_):
        with frame_fit(Progress()):
            together.wait()
            threads = parallel_map(lambda _: np.ones(10**6).sum() and threading.get_ident(), range(8))
            together.wait()
        return set(threads) == {threading.get_ident()}

    with ThreadPoolExecutor(cores()) as workers:
        assert all(workers.map(fit, range(cores())))
