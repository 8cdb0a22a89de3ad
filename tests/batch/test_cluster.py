import dask.array as da
import numpy as np
import pandas as pd
import psutil
import pytest
import scenes
import tifffile
from distributed import Client, LocalCluster

from napari_ubn_spots import Cancelled, Progress, detect_spots
from napari_ubn_spots.cli import main

IMAGE = scenes.camera((240, 288), np.random.default_rng(0)).image


def assert_same_table(there, here):
    """Up to rounding, which differs between a kernel just compiled and one loaded from the cache."""
    pd.testing.assert_frame_equal(there, here, rtol=1e-3, atol=1e-3)


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as running:
        yield running


def test_the_command_gives_the_same_tables_on_a_cluster(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    for name, part in {"a": IMAGE[:96], "b": IMAGE[96:]}.items():
        tifffile.imwrite(f"in/{name}.tif", part, compression="zlib")
    for number, flags in enumerate([[], ["--chunks", "150"]]):
        before = cluster.scheduler.n_tasks
        assert main(["detect", "in", "-o", f"here{number}", *flags]) == 0
        assert (
            main(["detect", "in", "-o", f"there{number}", "--scheduler", cluster.scheduler_address, *flags])
            == 0
        )
        assert cluster.scheduler.n_tasks >= before + 4
        assert_same_table(*(pd.read_csv(f"{place}{number}/spots.csv") for place in ("there", "here")))


def test_an_array_that_lives_on_the_cluster_and_cancelling(cluster, tmp_path):
    expected = detect_spots(IMAGE, chunks=150, output=tmp_path / "here.zarr")
    with Client(cluster):
        persisted = da.from_array(IMAGE, 100).persist()
        result = detect_spots(persisted, chunks=150, output=tmp_path / "there.zarr")
        progress = Progress(lambda _, message: "chunks: 1 " in message and progress.cancel())
        with pytest.raises(Cancelled):
            detect_spots(IMAGE, chunks=60, output=tmp_path / "cancelled.zarr", progress=progress)
    assert_same_table(result.table, expected.table)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["here.zarr", "there.zarr"]


def test_a_worker_that_dies_changes_nothing(cluster, tmp_path):
    image = da.from_array(IMAGE, 100)
    expected = detect_spots(image, chunks=70, output=tmp_path / "here.zarr")
    victim = psutil.Process(cluster.workers[0].pid)

    def end_a_worker(_, message):
        if message.startswith("Fitting chunks: 4 of"):
            victim.kill()

    with Client(cluster):
        result = detect_spots(
            image, chunks=70, output=tmp_path / "there.zarr", progress=Progress(end_a_worker)
        )
    assert not victim.is_running() or victim.status() == psutil.STATUS_ZOMBIE
    assert_same_table(result.table, expected.table)
    np.testing.assert_array_equal(result.labels, expected.labels)
    np.testing.assert_allclose(result.median, expected.median, rtol=1e-3)
    np.testing.assert_allclose(result.probability, expected.probability, atol=0.01)
