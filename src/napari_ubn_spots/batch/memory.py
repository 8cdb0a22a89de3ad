"""How much memory a fit needs, and how much there is."""

import math
from typing import Any

import numba
import numpy as np

from ..image.layout import Layout

FIT_BYTES = 64
"""The peak memory of a fit, for each pixel of its frame."""
RESULT_BYTES = 28
"""The memory of a result, for each pixel."""
_SURELY_FREE = 2**27
_MOST_LOADED = 4 * 10**9  # an image that its owner keeps on disk is not loaded if it needs more than this


def cores() -> int:
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def free_memory() -> int:
    """The bytes that this process can take without swapping or passing a container's or a job's limit."""
    import psutil
    from distributed.system import MEMORY_LIMIT

    return int(min(psutil.virtual_memory().available, MEMORY_LIMIT - psutil.Process().memory_info().rss))


def memory_need(layout: Layout) -> int:
    """The peak bytes of fitting an image whole."""
    frame, frames = math.prod(layout.frame_shape), layout.length("T") * layout.length("C")
    return frame * (FIT_BYTES * min(frames, cores()) + (RESULT_BYTES * frames if frames > 1 else 0))


def has_room(need: int, on_disk: bool, memory: int | None = None) -> bool:
    """Whether `need` bytes fit in `memory`, or else well within what is free."""
    if memory is not None:
        return need <= memory
    return need <= _SURELY_FREE or (need <= 0.7 * free_memory() and not (on_disk and need > _MOST_LOADED))


def is_lazy(image: Any) -> bool:
    """Whether `image` is an array other than numpy's, which may not be in memory."""
    return hasattr(image, "shape") and hasattr(image, "chunks") and not isinstance(image, np.ndarray)


def needs_chunks(image: Any, layout: Layout, memory: int | None = None) -> bool:
    """Whether `detect_spots` fits `image` in chunks, for want of memory."""
    lazy = is_lazy(image)
    loading = math.prod(layout.shape) * np.dtype(image.dtype).itemsize if lazy else 0
    return not has_room(memory_need(layout) + loading, lazy, memory)
