import gc
from functools import cache

import dask.array as da
import ngff_zarr
import numpy as np
import pandas as pd
import pytest
import scenes
import zarr
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from napari_ubn_spots import Cancelled, Progress, detect_spots, load_result, save_result
from napari_ubn_spots.detect.chunks import staging, workspace
from napari_ubn_spots.detect.chunks.tiling import plan_tiles
from napari_ubn_spots.files import pyramid
from napari_ubn_spots.image import lazy, memory
from napari_ubn_spots.image.layout import Layout

SCENES = {
    ("regions", 2): lambda rng: scenes.camera((432, 480), rng).image,
    ("regions", 3): lambda rng: scenes.ellipsoids((64, 96, 96), 3, rng).image,
    ("puncta", 2): lambda rng: scenes.puncta((400, 432), 8, (1.4, 1.4), rng).image,
    ("puncta", 3): lambda rng: scenes.puncta((48, 96, 96), 8, (1.2, 1.4, 1.4), rng).image,
}


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(workspace, "user_cache_path", lambda *_, **__: tmp_path)
    return tmp_path / "results"


@cache
def whole_fit(kind, ndim, seed=0):
    return detect_spots(SCENES[kind, ndim](np.random.default_rng(seed)), kind=kind)


@pytest.mark.parametrize(("kind", "ndim"), SCENES)
@settings(max_examples=4, phases=[Phase.generate])
@given(data=st.data())
def test_chunks_give_the_spots_of_the_whole(assert_agree, kind, ndim, data):
    whole = whole_fit(kind, ndim, data.draw(st.integers(0, 2), label="seed"))
    chunks = data.draw(
        st.tuples(*(st.integers(n // 4 + 12, n * 2 // 3) for n in whole.image.shape)), label="chunks"
    )
    stored = da.from_array(whole.image, data.draw(st.integers(23, 200), label="stored chunks"))
    chunked = detect_spots(stored, kind=kind, chunks=chunks)
    assert chunked.calibrations == whole.calibrations
    assert_agree(chunked, whole)


@pytest.mark.parametrize(("shape", "radius", "chunks"), [((620, 640), 98, 150), ((110, 120, 120), 38, 48)])
def test_a_spot_larger_than_the_chunks_is_counted_once(assert_agree, shape, radius, chunks):
    offsets = np.indices(shape).T - np.array(shape) / 2
    image = 4.0 * (radius > np.linalg.norm(offsets, axis=-1).T) + np.random.default_rng(0).normal(size=shape)
    chunked = detect_spots(image, chunks=chunks)
    assert len(chunked.table) == 1
    assert not chunked.table["touches_edge"].any()
    assert_agree(chunked, detect_spots(image))
    assert np.asarray(chunked.probability)[np.asarray(chunked.labels) > 0].mean() > 0.95


@pytest.mark.parametrize("channel", [None, 1])
def test_frames_masks_and_any_axis_order(assert_agree, channel):
    rng = np.random.default_rng(0)
    frames = [[scenes.ellipsoids((96, 128), 5, rng).image for _ in range(2)] for _ in range(2)]
    image = np.transpose(frames, (3, 0, 2, 1))[:, :, None]
    mask = np.ones((128, 96), bool)
    mask[96:] = False
    options = {"axes": "XTYC", "channel": channel}
    chunked = detect_spots(zarr.array(image), mask=zarr.array(mask), chunks=(50, 61), **options)
    whole = detect_spots(image, mask=mask, **options)
    assert_agree(chunked, whole)
    assert np.array_equal(np.isnan(chunked.median), np.isnan(whole.median))
    assert np.nanmean(np.abs(np.asarray(chunked.median) - whole.median)) < 0.05


def test_the_output_is_a_saved_result_with_a_pyramid(tmp_path, monkeypatch):
    monkeypatch.setattr(pyramid, "_COARSEST", 1000)
    image, output = whole_fit("regions", 2).image[:281, :333], tmp_path / "a.ome.zarr"
    result = detect_spots(image, output=output, chunks=101, min_size=300)
    assert 0 < len(result.table) < len(result.candidate_table)
    for place, values in {"": result.median, "labels/spots": result.labels}.items():
        levels = ngff_zarr.from_ome_zarr(output / place, validate=True).images
        assert len(levels) == 5
        for level, coarse in enumerate(levels):
            np.testing.assert_array_equal(coarse.data, np.asarray(values)[:: 2**level, :: 2**level])
    assert [path.name for path in tmp_path.iterdir()] == ["a.ome.zarr"]
    save_result(load_result(output), tmp_path / "a.ubnspots")
    pd.testing.assert_frame_equal(load_result(tmp_path / "a.ubnspots").table, result.table)


def test_an_image_beyond_memory_takes_chunks_by_itself(assert_agree, monkeypatch, cache_folder):
    image = scenes.ellipsoids((640, 640), 5, np.random.default_rng(0), pitch=64).image
    whole = detect_spots(image)
    monkeypatch.setattr(memory, "_SURELY_FREE", 0)
    monkeypatch.setattr(memory, "free_memory", lambda: 26_000_000)
    fractions = []
    chunked = detect_spots(image, progress=Progress(lambda fraction, _: fractions.append(fraction)))
    assert chunked.is_lazy and not whole.is_lazy
    assert_agree(chunked, whole)
    assert fractions == sorted(fractions) and fractions[-1] == 1
    median = chunked.median
    del chunked
    gc.collect()
    assert np.isfinite(median).all()
    del median
    gc.collect()
    assert not list(cache_folder.iterdir())


def test_an_image_stored_in_large_pieces_is_read_once(assert_agree, monkeypatch):
    monkeypatch.setattr(lazy, "_SMALL_FRAME", 0)
    monkeypatch.setattr(staging, "_MOST_REREADING", 1)
    image, reads = scenes.ellipsoids((16, 192, 288), 5, np.random.default_rng(0), pitch=16).image, []
    planes = da.from_array(image, (1, -1, -1)).map_blocks(lambda plane: reads.append(1) or plane, meta=image)
    chunked = detect_spots(planes, chunks=96)
    assert len(reads) == 16 + 1  # and one to learn its type
    assert_agree(chunked, detect_spots(image))
    with pytest.raises(MemoryError, match=r"pieces of 0\.2 GB"):
        detect_spots(da.zeros((5000, 5000), chunks=-1), memory=10**8)


def test_a_blank_image_has_its_columns():
    blank = np.random.default_rng(0).normal(size=(90, 90))
    chunked = detect_spots(blank, chunks=40)
    assert chunked.table.empty and list(chunked.table) == list(detect_spots(blank).table)
    assert not np.asarray(chunked.labels).any()


def test_cancelling_leaves_nothing(tmp_path, cache_folder):
    for output in (None, tmp_path / "a.zarr"):
        progress = Progress()
        progress = Progress(
            lambda fraction, _, stop=progress: fraction > 0.3 and stop.cancel(), progress._stop
        )
        with pytest.raises(Cancelled):
            detect_spots(whole_fit("regions", 2).image, chunks=80, output=output, progress=progress)
    assert list(tmp_path.rglob("*")) == [cache_folder]


@pytest.mark.parametrize(
    ("shape", "options", "error", "message"),
    [
        ((3_000_000, 3_000_000), {}, MemoryError, r"needs about [\d,.]+ GB of disk.*crop"),
        ((10**9, 10**9), {}, ValueError, "the limit is"),
        ((10**9, 100, 100), {"axes": "TYX"}, MemoryError, "GB of disk"),
        ((100_000, 100_000), {"engine": "stan"}, ValueError, "Stan.*builtin"),
        ((2000, 2000), {"memory": 1000}, MemoryError, r"needs \d+ MB"),
        ((200, 200), {"output": "a.tif"}, ValueError, "ends in .zarr"),
        ((200, 200), {"chunks": 0}, ValueError, "at least 1"),
    ],
)
def test_what_cannot_be_done_is_refused_with_the_way_out(shape, options, error, message):
    with pytest.raises(error, match=message):
        detect_spots(np.broadcast_to(np.uint8(1), shape), **options)


@given(shape=st.tuples(st.integers(1, 3000), *[st.integers(1, 30_000)] * 2), pixels=st.integers(2**18, 2**24))
def test_windows_stay_within_their_budget(shape, pixels):
    assert plan_tiles(Layout("ZYX", shape), pixels).window.prod() <= pixels
