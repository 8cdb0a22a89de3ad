"""A bounded sample of a frame, from which its noise and settings are learned."""

from dataclasses import replace
from itertools import product

import numpy as np

from ..compute.arrays import Array
from .frame import Pixels

SAMPLE_PIXELS = 2**18


def sample_patches(pixels: Pixels, budget: int = SAMPLE_PIXELS, side: int | None = None) -> list[Pixels]:
    """The frame itself if it has at most `budget` pixels, or else equal patches on an even grid.

    Patches are `side` pixels wide and up to a quarter as deep. By default they are narrower in a volume,
    so that there are enough to span its levels. Only they are read from a lazy array.
    """
    shape = np.array(pixels.raw.shape)
    if shape.prod() <= budget:
        return [pixels.crop()]
    side = side or (64 if shape[0] < 4 else 32)
    size, counts = np.minimum(shape, (side // 4, side, side)), np.ones(3, int)
    while True:
        axis = np.argmax(shape / size / (counts + 1))
        more = counts + (np.arange(3) == axis)
        if (more * size).prod() > budget or more[axis] * size[axis] > shape[axis]:
            break
        counts = more
    starts = [
        ((np.arange(count) + 0.5) * length / count - extent / 2).astype(int)
        for count, length, extent in zip(counts, shape, size, strict=True)
    ]
    return [pixels.crop(tuple(map(slice, corner, corner + size))) for corner in product(*starts)]


def side_by_side(patches: list[Pixels]) -> Pixels:
    """Patches as one mosaic, for statistics that a few seams do not disturb."""
    mask = None if patches[0].mask is None else np.dstack([np.asarray(patch.mask) for patch in patches])
    return replace(patches[0], raw=np.dstack([patch.raw for patch in patches]), mask=mask)


def cut_tiles(array: Array, size: tuple[int, int, int]) -> Array:
    """A ZYX array as a stack of whole tiles of `size`, or of less on an axis that is shorter."""
    shape = np.minimum(size, array.shape)
    counts = array.shape // shape
    whole = array[tuple(map(slice, counts * shape))].reshape(np.stack([counts, shape], 1).ravel())
    return whole.transpose(0, 2, 4, 1, 3, 5).reshape(-1, *shape)
