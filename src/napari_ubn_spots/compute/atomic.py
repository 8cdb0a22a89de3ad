"""Writing that happens whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PARTIAL = ".ubn-partial-"
"""How the folders that hold unfinished files start. Only a killed process leaves one behind."""


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """A temporary path of the same name, whose file or folder takes the place of `path` on success."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise OSError(f"cannot write {path}: it is a device or a pipe, not a file")
    with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=target.parent, ignore_cleanup_errors=True) as folder:
        partial = Path(folder, target.name)
        yield partial
        if partial.is_dir():
            move_folder(partial, target, aside=Path(folder, f"old-{target.name}"))
            return
        with partial.open("rb+") as file:  # or a power cut could leave the new name on an empty file
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, partial)
        partial.replace(target)


def move_folder(source: Path, target: Path, aside: Path) -> None:
    """Rename a folder. One cannot be renamed over another, so a folder at `target` goes `aside` first."""
    try:
        if target.is_dir():
            target.rename(aside)
        source.rename(target)
    except BaseException:
        if aside.exists() and not target.exists():
            aside.rename(target)
        raise
