import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import psutil
import pytest

from napari_ubn_spots import Cancelled, Progress
from napari_ubn_spots.cmdstan import compile as compiling
from napari_ubn_spots.cmdstan import executable, run_model
from napari_ubn_spots.cmdstan.process import exclusive

SOURCE = "data { real m; } parameters { real a; } model { a ~ normal(m, 1); }"
COMPILE = """
import sys, pathlib
from napari_ubn_spots import Progress
from napari_ubn_spots.cmdstan import compile
compile.PROGRAMS = pathlib.Path(sys.argv[1])
compile.user_cache_path = lambda *_, **__: pathlib.Path(sys.argv[2])
compile.executable("normal", Progress(lambda _, message: print(message)))
"""


@pytest.fixture(scope="module")
def compiled_twice(cmdstan, tmp_path_factory):
    """Two processes that compile one program at once, from a read-only folder with a space in its name."""
    programs, cache = tmp_path_factory.mktemp("my programs"), tmp_path_factory.mktemp("my cache")
    (programs / "normal.stan").write_text(SOURCE)
    (programs / "other.stan").write_text(SOURCE)
    (programs / "broken.stan").write_text("model { a ~ normal(0, 1); }")
    programs.chmod(0o555)
    command = [sys.executable, "-c", COMPILE, programs, cache]
    children = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    said = "".join(child.communicate()[0] for child in children)
    assert [child.returncode for child in children] == [0, 0]
    yield programs, cache, said
    programs.chmod(0o755)


@pytest.fixture
def folders(compiled_twice, monkeypatch):
    programs, cache, _ = compiled_twice
    monkeypatch.setattr(compiling, "PROGRAMS", programs)
    monkeypatch.setattr(compiling, "user_cache_path", lambda *_, **__: cache)
    return programs, cache


def descendants():
    return set(psutil.Process().children(recursive=True))


def have_ended(processes):
    _, alive = psutil.wait_procs(processes, timeout=1)
    return all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


def test_two_processes_compile_once_and_write_nothing_beside_the_source(compiled_twice, folders):
    programs, _, said = compiled_twice
    assert said.count("Compiling") == 1
    assert {path.suffix for path in programs.iterdir()} == {".stan"}
    reports = []
    assert executable("normal", Progress(lambda *report: reports.append(report))).is_file()
    assert not reports


def test_a_changed_source_is_compiled_again(folders, tmp_path, monkeypatch):
    (tmp_path / "normal.stan").write_text(SOURCE + " not Stan")
    monkeypatch.setattr(compiling, "PROGRAMS", tmp_path)
    with pytest.raises(RuntimeError, match=r"could not compile normal\.stan"):
        executable("normal", Progress())


def test_a_run_gives_its_lines_and_draws_and_follows_the_seed(folders, tmp_path):
    lines, draws = [], []
    for seed in (1, 1, 2):
        output = run_model("normal", {"m": 7}, ["sample"], tmp_path, Progress(), lines.append, seed, {"a": 7})
        draws.append(pd.read_csv(output, comment="#")["a"])
    assert draws[0].mean() == pytest.approx(7, abs=0.25)
    assert draws[0].equals(draws[1]) and not draws[0].equals(draws[2])
    assert any("Iteration: 2000 / 2000" in line for line in lines)


def test_failures_quote_stan(folders, tmp_path):
    with pytest.raises(RuntimeError, match="variable name=m"):
        run_model("normal", {}, ["sample"], tmp_path, Progress(), print, 0)
    with pytest.raises(RuntimeError, match="not in scope"):
        executable("broken", Progress())


def test_cancel_ends_a_silent_run(folders, tmp_path):
    progress, before, seen = Progress(), descendants(), set()

    def cancel_soon(line):
        if "Gradient evaluation" in line:
            seen.update(descendants() - before)
            threading.Timer(0.2, progress.cancel).start()

    arguments = ["output", "refresh=0", "sample", "num_warmup=2000000000"]
    with pytest.raises(Cancelled):
        run_model("normal", {"m": 0}, arguments, tmp_path, progress, cancel_soon, 0)
    assert seen and have_ended(seen)


def test_cancel_ends_the_compiler_and_leaves_no_file(folders, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    progress, before = Progress(), descendants()
    with ThreadPoolExecutor() as threads:
        job = threads.submit(executable, "other", progress)
        threading.Event().wait(2)
        seen = descendants() - before
        progress.cancel()
        assert isinstance(job.exception(), Cancelled)
    assert len(seen) > 1 and have_ended(seen)
    assert not list(tmp_path.iterdir())
    assert all(path.suffix == ".lock" for path in folders[1].rglob("other-*"))


def test_the_wait_for_another_compilation_can_be_cancelled(tmp_path):
    progress = Progress(lambda *_: progress.cancel())

    def wait():
        with exclusive(tmp_path / "model", progress, "Waiting"):
            pass

    with exclusive(tmp_path / "model", Progress(), ""), ThreadPoolExecutor() as threads:
        assert isinstance(threads.submit(wait).exception(), Cancelled)
