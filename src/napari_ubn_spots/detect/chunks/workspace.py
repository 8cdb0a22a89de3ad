"""The folders in which chunked results grow."""

import math
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from ...compute.atomic import replacing
from ...image.layout import Layout

DISK_BYTES = 24
"""The disk space to allow for each pixel of a result, with its pyramid and after compression."""


def refuse_without_room(layout: Layout, folder: Path, written: int) -> None:
    """Refuse an image whose result does not fit in `folder`, where `written` bytes of it already are."""
    need, free = DISK_BYTES * math.prod(layout.result_shape), shutil.disk_usage(folder).free + written
    if need > free:
        raise MemoryError(
            f"an image of shape {layout.shape} is too large for memory, and in chunks its result needs "
            f"about {need / 1e9:,.1f} GB of disk, but {folder} has {free / 1e9:,.1f} GB free. "
            "Choose an output on a larger disk, pick one channel, or crop the image"
        )


def unfinished_folder(output: Path) -> Path:
    return output.with_name(f".{output.name}.unfinished")


@contextmanager
def working_in(folder: Path, keep: bool) -> Iterator[None]:
    """Hold `folder` alone. It is removed afterwards, unless the work fails and is to be kept for resuming."""
    lock = FileLock(folder.with_name(f"{folder.name}.lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise RuntimeError(f"another run is working in {folder}") from None
    try:
        yield
        keep = False
    finally:
        if not keep:
            shutil.rmtree(folder, ignore_errors=True)
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()


def start_or_resume(folder: Path, plan: str | None) -> None:
    """Keep what `folder` holds if it was made to the same `plan`, or else empty it."""
    record = folder / "plan.txt"
    if plan is not None and record.is_file() and record.read_text("utf-8") == plan:
        return
    record.unlink(missing_ok=True)
    if folder.exists():
        shutil.rmtree(folder)
    (folder / "tiles").mkdir(parents=True)
    with replacing(record) as partial:
        partial.write_text(plan or "", "utf-8")


@contextmanager
def once(marker: Path) -> Iterator[bool]:
    """Whether a step is still to be done. Its success is noted in the file `marker`."""
    yield not marker.exists()
    marker.touch()


def check_reachable(folder: Path) -> None:
    """A worker on another machine would otherwise write to a disk of its own."""
    if not folder.is_dir():
        raise FileNotFoundError(f"a worker cannot see {folder}: choose an output that all can reach")


def scratch_folder() -> tuple[Path, Callable[[], None]]:
    """A new folder in the user's cache, since the temporary one may be in memory, and what removes it."""
    cache = user_cache_path("napari-ubn-spots", appauthor=False, ensure_exists=True) / "results"
    cache.mkdir(exist_ok=True)
    for held in cache.glob("*/in-use"):  # those of processes that were killed are no longer locked
        with suppress(OSError):
            FileLock(held).acquire(timeout=0).lock.release()
            shutil.rmtree(held.parent)
    folder = Path(tempfile.mkdtemp(dir=cache))
    lock = FileLock(folder / "in-use", thread_local=False)
    lock.acquire()

    def remove() -> None:
        lock.release()
        shutil.rmtree(folder, ignore_errors=True)

    return folder, remove
