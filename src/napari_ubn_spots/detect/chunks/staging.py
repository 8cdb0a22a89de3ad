"""A working copy of an image whose own chunks do not suit the windows.

A volume stored plane by plane would have every plane decoded again for each window that crosses it.
"""

from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ...compute.arrays import Box
from ...compute.progress import Progress
from ...compute.tasks import run_tasks
from ...files.pyramid import boxes, create_array
from ...image.frame import Pixels
from ...image.layout import FrameIndex, Layout
from ...image.lazy import LazyFrame, LazyImage, is_lazy
from ..frame import FrameReader
from .tiling import Tiling
from .workspace import check_reachable, once

_MOST_REREADING = 8  # pixels decoded for each pixel of a window
_SIDE = 128
_BLOCK_PIXELS = 2**25


@dataclass(frozen=True)
class _Copy:
    original: FrameReader
    folder: Path
    array: Any
    image: LazyImage

    def __call__(self, index: FrameIndex) -> Pixels:
        frame: Any = LazyFrame(self.image, index)
        return replace(self.original(index), raw=frame)

    def fill(self, block: tuple[FrameIndex, Box], progress: Progress) -> None:
        check_reachable(self.folder)
        index, box = block
        self.array[(*index, *box)] = self.original(index).raw[box]


def stage(
    image: Any,
    read: FrameReader,
    layout: Layout,
    tiling: Tiling,
    folder: Path,
    memory: int,
    progress: Progress,
) -> FrameReader:
    """`read`, or a reader of a copy in `folder` if that is quicker."""
    if not is_lazy(image):
        return read
    lengths = [int(np.max(sizes)) for sizes in image.chunks]
    chunk_bytes = int(np.prod(np.minimum(lengths, layout.shape), dtype=float)) * image.dtype.itemsize
    if chunk_bytes > memory:
        raise MemoryError(
            f"the image can only be read in pieces of {chunk_bytes / 1e9:.2g} GB, and there is memory for "
            f"{memory / 1e9:.2g} GB. Save it with smaller chunks or tiles, or uncompressed"
        )
    stored = np.array([dict(zip(layout.axes, lengths, strict=True)).get(axis, 1) for axis in "ZYX"])
    if np.prod(np.minimum(tiling.frame, tiling.window + stored) / tiling.window) <= _MOST_REREADING:
        return read
    height, width = -(-stored[1:] // _SIDE) * _SIDE
    depth = int(np.clip(_BLOCK_PIXELS // (height * width), 1, 32))
    block = -(-int(stored[0]) // depth) * depth, int(height), int(width)
    shape = (layout.length("T"), layout.length("C"), *tiling.frame)
    with once(folder / "copy.created") as is_new:
        if is_new:
            chunks = (1, 1, min(depth, shape[2]), _SIDE, _SIDE if shape[2] > 1 else block[2])
            top = zarr.create_group(folder / "copy", overwrite=True)
            create_array(top, "frames", shape, read(layout.frames[0]).raw.dtype, chunks)
    array = zarr.open_array(folder / "copy/frames", mode="r+")
    copy = _Copy(read, folder, array, LazyImage(array, Layout("TCZYX", shape)))
    with once(folder / "copy.filled") as is_new:
        if is_new:
            blocks = list(product(layout.frames, boxes(tiling.frame, block)))
            run_tasks(copy.fill, blocks, progress, "Rechunking", workers=max(memory // (4 * chunk_bytes), 1))
    return copy
