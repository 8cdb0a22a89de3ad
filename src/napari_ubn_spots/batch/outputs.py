"""The output folder of a batch: where each file goes, and what may be replaced."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from ..compute.atomic import PARTIAL, replacing
from ..files.names import free_name
from ..files.results import FOLDER_SUFFIX, SUFFIX, DamagedError, read_manifest

_ALWAYS_OURS = ("spots.csv", "summary.csv", "cells.csv", "index.html")
_FOLDERS = ("results", "overlays")
COMPARISON, EXPORTS, SETTINGS_USED = "comparison", "exports", "settings_used.json"
State = Literal["new", "damaged", "outdated", "reselect", "done", "reviewed"]


@dataclass(frozen=True)
class Outputs:
    """`name` is always that of an image in the batch, or of one of its detections.

    `key` is a hash of all that a fit depends on, and then, after a space, the settings that never refit.
    Files that only some runs write are claimed first, so that a user's own of the same name are safe.
    """

    folder: Path

    @property
    def records(self) -> Path:
        return self.folder / ".ubn-spots"

    @property
    def _claims(self) -> Path:
        return self.records / ".claimed"

    @property
    def is_marked(self) -> bool:
        """Whether a batch has written here before."""
        return self.records.is_dir()

    def owns(self, path: Path) -> bool:
        inside, folder = path.resolve(), self.folder.resolve()
        return (
            inside != folder
            and inside.is_relative_to(folder)
            and self._is_ours(inside.relative_to(folder).parts[0])
        )

    def _is_ours(self, file: str) -> bool:
        return file in (*_ALWAYS_OURS, *_FOLDERS) or (self._claims / file).exists()

    def refuse_others(self, files: Iterable[str]) -> None:
        """Raise if any of `files` is there and is not ours."""
        self._refuse([file for file in files if (self.folder / file).exists() and not self._is_ours(file)])

    def _refuse(self, taken: list[str]) -> None:
        if taken:
            raise FileExistsError(
                f"{self.folder} already has {', '.join(taken)}, which this command did not write: "
                "choose another output folder"
            )

    def claim(self, file: str) -> Path:
        """The path of a file or folder that covers the whole batch, which is about to be written."""
        self.refuse_others([file])
        self._claims.mkdir(exist_ok=True)
        (self._claims / file).touch()
        return self.folder / file

    def remove_overviews(self) -> None:
        """Remove all that we wrote on the whole batch."""
        for file in {*_ALWAYS_OURS, *(claim.name for claim in self._claims.glob("*"))} - {EXPORTS}:
            if (self.folder / file).is_dir():
                shutil.rmtree(self.folder / file)
            (self.folder / file).unlink(missing_ok=True)
            (self._claims / file).unlink(missing_ok=True)

    def result(self, name: str, chunked: bool) -> Path:
        return self.folder / "results" / (name + (FOLDER_SUFFIX if chunked else SUFFIX))

    def overlay(self, name: str) -> Path:
        return self.folder / "overlays" / f"{name}.png"

    def export(self, name: str, what: str) -> Path:
        return self.folder / EXPORTS / f"{name}.{what}"

    def remove_exports(self, name: str, kinds: Iterable[str]) -> None:
        for what in kinds if self._is_ours(EXPORTS) else ():
            self.export(name, what).unlink(missing_ok=True)

    def _saved(self, name: str) -> list[Path]:
        """The results under a name, the latest first."""
        paths = (self.result(name, chunked) for chunked in (False, True))
        return sorted(filter(Path.exists, paths), key=lambda path: -path.stat().st_mtime_ns)

    def state(self, name: str, key: str) -> tuple[State, Path]:
        """What is there, and where. A result that a batch did not save counts as reviewed."""
        keys = {}
        for path in self._saved(name):
            try:
                keys[path] = read_manifest(path).batch_key
            except DamagedError:
                return "damaged", path
            if keys[path] is None:
                return "reviewed", path
        if not keys:
            return "new", self.result(name, chunked=False)
        path, latest = next(iter(keys.items()))
        same_fit = str(latest).split()[0] == key.split()[0]
        return "done" if latest == key else "reselect" if same_fit else "outdated", path

    def record(self, name: str, key: str) -> None:
        """Note what a result was made from, which it forgets when a reviewer saves it."""
        self._record(name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(self._record(name)) as partial:
            partial.write_text(key, "utf-8")

    def recorded(self, name: str) -> str:
        return self._record(name).read_text("utf-8") if self._record(name).is_file() else ""

    def _record(self, name: str) -> Path:
        return self.records / f"{name}.key"

    def set_aside(self, path: Path) -> Path:
        """Rename a damaged result, which may have held a review."""
        name = free_name(f"{path.name}.damaged", lambda name: path.with_name(name).exists())
        return path.rename(path.with_name(name))

    def clear(self, name: str, key: str) -> None:
        """Make way for a new result."""
        state, path = self.state(name, key)
        if state in ("reviewed", "damaged"):
            raise FileExistsError(f"{path} was saved while its image was being fitted, and is left as it is")
        self._record(name).unlink(missing_ok=True)
        for path in self._saved(name):
            if path.is_dir():
                with_partial = path.rename(path.with_name(f"{PARTIAL}{path.name}"))  # never half a result
                shutil.rmtree(with_partial)
            else:
                path.unlink(missing_ok=True)
        self.result(name, chunked=False).parent.mkdir(parents=True, exist_ok=True)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Create the folder, keep other runs out of it, and remove what a killed one left."""
        if not self.is_marked:
            self._refuse([name for name in (*_ALWAYS_OURS, *_FOLDERS) if (self.folder / name).exists()])
        self.records.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.records / "lock").acquire(timeout=0)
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
                    if FOLDER_SUFFIX not in name
                    and (ours or self._is_ours(name) or name == self.records.name)
                ]
            yield
