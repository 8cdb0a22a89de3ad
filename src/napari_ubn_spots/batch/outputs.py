"""The output folder of a batch: where each file goes, and what may be replaced."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from ..compute.atomic import PARTIAL, replacing
from ..files.results import FOLDER_SUFFIX, SUFFIX, read_manifest

OVERVIEWS = ("spots.csv", "summary.csv", "cells.csv", "index.html")
"""The files that cover the whole batch."""
_OWNED = (*OVERVIEWS, "results", "overlays")
State = Literal["new", "outdated", "reselect", "done", "reviewed"]


@dataclass(frozen=True)
class Outputs:
    """`name` is always an image's name in the batch.

    `key` is a hash of all that its fit depends on, and then, after a space, its threshold and size limits.
    """

    folder: Path

    @property
    def _records(self) -> Path:
        return self.folder / ".ubn-spots"

    @property
    def is_marked(self) -> bool:
        """Whether a batch has written here before."""
        return self._records.is_dir()

    def owns(self, path: Path) -> bool:
        return any(path.resolve().is_relative_to(self.folder.resolve() / name) for name in _OWNED)

    def result(self, name: str, chunked: bool) -> Path:
        return self.folder / "results" / (name + (FOLDER_SUFFIX if chunked else SUFFIX))

    def overlay(self, name: str) -> Path:
        return self.folder / "overlays" / f"{name}.png"

    def saved(self, name: str) -> list[Path]:
        """An image's results, the latest first."""
        paths = (self.result(name, chunked) for chunked in (False, True))
        return sorted(filter(Path.exists, paths), key=lambda path: -path.stat().st_mtime_ns)

    def state(self, name: str, key: str) -> State:
        """What an earlier run left. Raises if that is out of date and holds a review."""
        keys = {path: read_manifest(path).batch_key for path in self.saved(name)}
        if not keys:
            return "new"
        reviewed = [path for path, made_from in keys.items() if made_from is None]
        if not reviewed:
            latest = str(next(iter(keys.values())))
            return (
                "done" if latest == key else "reselect" if latest.split()[0] == key.split()[0] else "outdated"
            )
        record = self._record(name)
        if not record.is_file() or record.read_text() != key:
            raise FileExistsError(
                f"{reviewed[0]} was reviewed, and is from another input, other settings or another version. "
                "It is left as it is: move it away, or choose another output folder"
            )
        return "reviewed"

    def record(self, name: str, key: str) -> None:
        """Note what a result was made from, which it forgets when a reviewer saves it."""
        self._record(name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(self._record(name)) as partial:
            partial.write_text(key)

    def _record(self, name: str) -> Path:
        return self._records / f"{name}.key"

    def forget(self, name: str) -> None:
        """Remove what describes a result that is about to change."""
        self._record(name).unlink(missing_ok=True)
        self.overlay(name).unlink(missing_ok=True)

    def clear(self, name: str) -> None:
        """Make way for a new result."""
        self.forget(name)
        for path in self.saved(name):
            if path.is_dir():
                with_partial = path.rename(path.with_name(f"{PARTIAL}{path.name}"))  # never half a result
                shutil.rmtree(with_partial)
            else:
                path.unlink(missing_ok=True)
        self.result(name, chunked=False).parent.mkdir(parents=True, exist_ok=True)

    def remove_overviews(self) -> None:
        for name in OVERVIEWS:
            (self.folder / name).unlink(missing_ok=True)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Create the folder, keep other runs out of it, and remove what a killed one left."""
        if not self.is_marked and (taken := [name for name in _OWNED if (self.folder / name).exists()]):
            raise FileExistsError(
                f"{self.folder} already has {', '.join(taken)}, which this command did not write: "
                "choose another output folder"
            )
        self._records.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self._records / "lock").acquire(timeout=0)
        except Timeout:
            raise RuntimeError(f"another run is writing to {self.folder}") from None
        with lock:
            for parent, folders, _ in os.walk(self.folder):
                for name in folders:
                    if name.startswith(PARTIAL):
                        shutil.rmtree(Path(parent, name))
                ours = parent != str(self.folder)
                folders[:] = [
                    name
                    for name in folders
                    if FOLDER_SUFFIX not in name and (ours or name in (*_OWNED, self._records.name))
                ]
            yield
