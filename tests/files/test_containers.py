"""Where nothing can be written, and where few of a machine's cores and little of its memory may be used."""

import os
import subprocess
import sys

import dask.system

from napari_ubn_spots.compute.parallel import cores
from napari_ubn_spots.image.memory import affordable_processes


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "__pycache__").touch()  # a file in a folder's place stops even root
    script = (
        "from napari_ubn_spots.compute.kernels import kernel\n@kernel\ndef f(x): return x + 1\nprint(f(1))"
    )
    (tmp_path / "script.py").write_text(script)
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "__pycache__"))
    assert (
        subprocess.check_output([sys.executable, tmp_path / "script.py"], env=os.environ | nowhere).strip()
        == b"2"
    )


def test_workers_keep_to_the_quota_and_the_memory(monkeypatch):
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    monkeypatch.setattr(dask.system, "CPU_COUNT", 77)
    assert cores.__wrapped__() == 77
    assert [affordable_processes(10**8, memory) for memory in (10**8, 10**9, 8 * 10**9)] == [0, 2, 16]
