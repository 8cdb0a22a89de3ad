"""How much memory a fit needs, and how much there is."""

import math
from typing import Any

import numpy as np

from ..compute.parallel import cores
from ..compute.tasks import active_client
from .layout import Layout
from .lazy import is_lazy

FIT_BYTES = 75
"""The peak memory of a fit, for each pixel of its frame."""
RESULT_BYTES = 28
"""The memory of a result, for each pixel."""
WINDOW_BYTES = 700_000_000
"""The most memory for the fit of one window."""
_PROCESS_BYTES = 400_000_000  # of a worker process before it fits anything
_SMALLEST_WINDOW = 424**2
_SURELY_FREE = 2**27
_MOST_LOADED = 4 * 10**9  # an image that its owner keeps on disk is not loaded if it needs more than this


def free_memory() -> int:
    """The bytes that this process can take without swapping or passing a container's or a job's limit."""
    import psutil
    from distributed.system import MEMORY_LIMIT

    return int(min(psutil.virtual_memory().available, MEMORY_LIMIT - psutil.Process().memory_info().rss))


def memory_budget(memory: int | None) -> int:
    """The bytes that fits may use: `memory`, or else most of what is free."""
    return int(0.7 * free_memory()) if memory is None else memory


def memory_need(layout: Layout, threads: int | None = None) -> int:
    """The peak bytes of fitting an image whole."""
    frame, frames = math.prod(layout.frame_shape), layout.length("T") * layout.length("C")
    return frame * (
        FIT_BYTES * min(frames, threads or cores()) + (RESULT_BYTES * frames if frames > 1 else 0)
    )


def has_room(need: int, on_disk: bool, memory: int | None = None) -> bool:
    """Whether `need` bytes fit in `memory`, or else well within what is free."""
    if memory is not None:
        return need <= memory
    return need <= _SURELY_FREE or (need <= memory_budget(None) and not (on_disk and need > _MOST_LOADED))


def task_memory(memory: int | None) -> int:
    """The bytes that one task may take when every core, here or on the cluster, has one."""
    if (client := active_client()) is None:
        return int(min(memory_budget(memory) / cores(), _MOST_LOADED))
    workers = client.scheduler_info()["workers"].values()
    shares = [0.5 * one["memory_limit"] / one["nthreads"] for one in workers if one["memory_limit"]]
    return int(min(min(shares, default=WINDOW_BYTES), memory or _MOST_LOADED))


def affordable_processes(need: int, memory: int | None) -> int:
    """How many worker processes have room, if each fit takes `need` bytes."""
    return memory_budget(memory) // (_PROCESS_BYTES + need)


def plan_memory(frame_pixels: int, budget: int) -> tuple[int, int]:
    """The pixels in a window, and how many windows to fit at once. Short memory first costs workers."""
    pixels = min(frame_pixels, min(WINDOW_BYTES, budget) // FIT_BYTES)
    if pixels < min(frame_pixels, _SMALLEST_WINDOW):
        raise MemoryError(
            f"even in chunks a fit needs {_SMALLEST_WINDOW * FIT_BYTES / 1e6:.0f} MB of memory, "
            f"but it may use only {budget / 1e6:.0f} MB. Allow it more, or close other programs"
        )
    return pixels, min(cores(), budget // (pixels * FIT_BYTES))


def needs_chunks(image: Any, layout: Layout, memory: int | None = None) -> bool:
    """Whether `detect_spots` fits `image` in chunks: for want of memory, or to use an active cluster."""
    pixels, lazy = math.prod(layout.shape), is_lazy(image)
    if lazy and pixels * FIT_BYTES > WINDOW_BYTES and active_client() is not None:
        return True
    loading = pixels * np.dtype(image.dtype).itemsize if lazy else 0
    return not has_room(memory_need(layout) + loading, lazy, memory)
