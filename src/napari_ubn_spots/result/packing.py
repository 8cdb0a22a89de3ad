"""A spot's other reading as a few bytes, which travel with its row wherever its crop or chunk lay."""

from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Literal, NamedTuple, get_args

import numpy as np

from ..compute.arrays import Array, Mask

PACKED = "other_reading"
"""The column of a `FrameResult` that holds them. It is kept beside the table, not in it."""
Change = Literal["split", "merge", "outline"]
CHANGES: tuple[Change, ...] = get_args(Change)
_HEADER = 9 * 4


class Stencil(NamedTuple):
    """One object of a reading, on a grid that may be coarser than the image's. All is in z, y and x."""

    corner: Array
    """In the image's pixels, from the one that holds the spot's centre."""
    factors: Array
    mask: Mask


def pack(changes: Array, counts: Array, boxes: Array, masks: Mask) -> Array:
    """The bytes of many other readings, each with its place in `CHANGES` and its count of stencils.

    `boxes` has each stencil's corner, factors and shape. `masks` has them flattened, each padded to a
    multiple of eight.
    """
    headers, bits = boxes.astype("<i4").tobytes(), np.packbits(masks).tobytes()
    spans = pairwise([0, *np.cumsum(-(-boxes[:, 2].prod(1) // 8)).tolist()])
    stencils = (headers[at * _HEADER : (at + 1) * _HEADER] + bits[a:b] for at, (a, b) in enumerate(spans))
    each = zip(changes.tolist(), counts.tolist(), strict=True)
    return np.array([b"".join([bytes([change]), *islice(stencils, count)]) for change, count in each], object)


def _stencils(packed: bytes) -> Iterator[Stencil]:
    while packed:
        corner, factors, shape = np.frombuffer(packed[:_HEADER], "<i4").reshape(3, 3).astype(int)
        end = _HEADER + -(-shape.prod() // 8)
        bits = np.unpackbits(np.frombuffer(packed[_HEADER:end], np.uint8), count=shape.prod())
        yield Stencil(corner, factors, bits.reshape(shape).view(bool))
        packed = packed[end:]


def unpack(packed: bytes) -> tuple[Change, list[Stencil]]:
    return CHANGES[packed[0]], list(_stencils(packed[1:]))


def joined(packed: list[bytes]) -> tuple[Array, Array]:
    """All the bytes, and where each entry ends, for files that hold plain arrays."""
    return np.frombuffer(b"".join(packed), np.uint8), np.cumsum([len(one) for one in packed], dtype=int)


def parted(data: Array, ends: Array) -> Array:
    """The inverse of `joined`, as an array of objects."""
    return np.array([part.tobytes() for part in np.split(data, ends)[:-1]], object)
