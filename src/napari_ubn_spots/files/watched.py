"""Dask arrays that read from a file, and fail if it has moved or changed since it was opened."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..compute.arrays import Array, Box, Shape


class ChangedError(ValueError):
    """A file is no longer what it was when it was opened."""

    def __init__(self, path: str | Path) -> None:
        super().__init__(path)

    def __str__(self) -> str:
        return f"{self.args[0]} was moved, removed or rewritten after it was opened. Open it again"


@dataclass(frozen=True)
class Stamp:
    """A file's date and size. `owner` is the file or folder that the user knows it by."""

    path: Path
    owner: Path
    modified: int
    size: int

    @classmethod
    def of(cls, path: Path, owner: Path | None = None) -> Self:
        status = path.stat()
        return cls(path, owner or path, status.st_mtime_ns, status.st_size)

    def check(self, box: Box = ()) -> None:
        if not self.path.exists() or self.of(self.path, self.owner) != self:
            raise ChangedError(self.owner)


def unreadable(path: Path, error: Exception) -> Exception:
    """`error` with the file's name. A library's failure may be its own, so no damage is claimed."""
    if isinstance(error, MemoryError | PermissionError | ChangedError):
        return error
    cause = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
    return ValueError(f"cannot read {path}: {cause}")


@dataclass(frozen=True, eq=False)
class WatchedArray:
    """It names its file instead of holding it open, so that it can travel to other processes."""

    path: Path
    shape: Shape
    dtype: np.dtype[Any]
    read: Callable[[Box], Array]
    check: Callable[[Box], None]
    """Raises `ChangedError` if what holds that box has changed."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, key: Any) -> Array:
        key = key if isinstance(key, tuple) else (key,)
        key += (slice(None),) * (self.ndim - len(key))
        picks = [range(n)[cut] for n, cut in zip(self.shape, key, strict=True)]
        spans = [pick if isinstance(pick, range) else range(pick, pick + 1) for pick in picks]
        if not all(spans):
            return np.asarray(np.broadcast_to(np.zeros((), self.dtype), self.shape)[key])
        box = tuple(slice(min(span[0], span[-1]), max(span[0], span[-1]) + 1) for span in spans)
        try:
            values = self.read(box)
        except Exception as error:
            self.check(box)
            raise unreadable(self.path, error) from error
        self.check(box)  # afterwards, so that a change during the reading counts too
        steps = tuple(slice(None, None, pick.step) if isinstance(pick, range) else 0 for pick in picks)
        return np.asarray(values[steps], self.dtype)

    def in_chunks(self, chunks: Shape, name: str | bool = False) -> Any:
        import dask.array as da

        return da.from_array(self, chunks, name=name, fancy=False, meta=np.empty(0, self.dtype))
