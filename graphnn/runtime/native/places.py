"""Where values lie in memory, and the steps that read and write them.

Offsets and strides count elements. A value with rows keeps the rows of a block side by side in each of its
elements, so any view of it is still read a vector at a time.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from graphnn.graph import Node, Op, Shape
from graphnn.ops.kinds import Linear
from graphnn.runtime.program import Rows


class Region(IntEnum):
    SHARED = 0
    BLOCK = 1
    """A thread's own memory, in which an element is a block of rows."""
    LANES = 2
    """A thread's running totals, in which an element is one vector."""
    TOTALS = 3
    """The totals of the thread's current chunk of rows."""
    ARRAY = 4
    """A caller's array, with its rows one after another."""


SHARED, BLOCK, LANES, TOTALS, ARRAY = Region  # a plain name is read several times faster than a member


class Buffer:
    __slots__ = ("array", "literal", "offset", "region", "row_stride", "size")

    def __init__(self, region: Region, size: int, offset: int | None = None) -> None:
        self.region, self.size = region, size
        self.offset = offset
        """None until memory is shared out, and for good if the value never leaves its kernel's registers."""
        self.row_stride = 1 if region is BLOCK else size if region is ARRAY else 0
        self.array = 0
        """Which of the caller's arrays, in that region."""
        self.literal: float | None = None


class Place(NamedTuple):
    buffer: Buffer
    start: int
    shape: Shape
    strides: Shape

    def stretched(self, shape: Shape) -> Place:
        if shape == self.shape:
            return self
        kept = [stride * (size > 1) for size, stride in zip(self.shape, self.strides, strict=True)]
        return Place(self.buffer, self.start, shape, (0,) * (len(shape) - len(kept)) + tuple(kept))

    def squeezed(self) -> Place:
        """Without axes of length 1, so that loops over the same elements have the same shape."""
        kept = [axis for axis, size in enumerate(self.shape) if size != 1]
        return Place(self.buffer, self.start, *(tuple(field[axis] for axis in kept) for field in self[2:]))

    def part(self, axis: int, start: int, count: int) -> Place:
        shape = list(self.shape)
        shape[axis] = count
        return Place(self.buffer, self.start + start * self.strides[axis], tuple(shape), self.strides)

    def labelled(self, labels: Sequence[int], sizes: dict[int, int]) -> Place:
        """This place within a loop over all the labels in `sizes`."""
        strides = dict(zip(labels, self.strides, strict=True))
        return Place(self.buffer, self.start, tuple(sizes.values()), tuple(strides.get(n, 0) for n in sizes))

    def viewed(self, op: Linear, settings: dict[str, object]) -> Place:
        """The view that the operation's own NumPy function makes. The stand-in array is never read."""
        stand_in = np.lib.stride_tricks.as_strided(_BYTE, (1, *self.shape), (0, *self.strides))
        view = op.value(stand_in, **settings)
        shift = view.ctypes.data - stand_in.ctypes.data
        strides = tuple(stride * (size > 1) for size, stride in zip(view.shape, view.strides, strict=True))
        return Place(self.buffer, self.start + shift, view.shape[1:], strides[1:])

    def reshaped(self, shape: Shape) -> Place | None:
        """None if the elements would have to be moved."""
        runs = coalesced([(size, (stride,)) for size, stride in zip(self.shape, self.strides, strict=True)])
        strides, taken = [], 1
        for size in reversed(shape):
            if size <= 1 or not runs:
                strides.append(0)
                continue
            length, (stride,) = runs[-1]
            strides.append(stride * taken)
            taken *= size
            if length % taken:
                return None
            if taken == length:
                runs, taken = runs[:-1], 1
        return Place(self.buffer, self.start, shape, tuple(strides[::-1]))


_BYTE = np.zeros(1, np.int8)


def whole(buffer: Buffer, shape: Shape) -> Place:
    return Place(buffer, 0, shape, shape and _strides_in_c_order(shape))


@lru_cache(maxsize=256)
def _strides_in_c_order(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) * (size > 1) for axis, size in enumerate(shape))


Axis: TypeAlias = tuple[int, tuple[int, ...]]
"""The length of a loop, and the stride of each place along it."""


def axes_of(places: Sequence[Place]) -> list[Axis]:
    return list(zip(places[0].shape, zip(*[place.strides for place in places], strict=True), strict=True))


def coalesced(axes: Sequence[Axis]) -> list[Axis]:
    """As few loops as will do: axes of length 1 are dropped, and those that continue each other are joined."""
    loops: list[Axis] = []
    for size, strides in axes:
        if size == 1:
            continue
        if loops and loops[-1][1] == tuple(stride * size for stride in strides):
            size *= loops.pop()[0]
        loops.append((size, strides))
    return loops


class Mode(IntEnum):
    """How a result enters its target."""

    STORE = 0
    ADD = 1
    MAX = 2


STORE, ADD, MAX = Mode


class Apply(NamedTuple):
    """An elementwise operation. The places have one shape, with strides of 0 to broadcast or reduce."""

    target: Place
    operands: Sequence[Place]
    op: Op
    mode: Mode = STORE


class Transfer(NamedTuple):
    """A copy between one of the caller's arrays and the block. Both places are in C order."""

    target: Place
    operands: Sequence[Place]


class Move(NamedTuple):
    """A "gather" or "scatter" at `size` indices that lie `stride` apart."""

    target: Place
    operands: Sequence[Place]
    kind: str
    size: int
    stride: int


class Product(NamedTuple):
    """A contraction for BLAS. The places have one shape, with a stride of 0 for each label that they lack."""

    target: Place
    operands: Sequence[Place]


class Tiled(NamedTuple):
    """A contraction in a sweep that graphnn's own kernels compute. The places are as for a `Product`."""

    target: Place
    operands: Sequence[Place]


class InPython(NamedTuple):
    """A node with no machine code, which NumPy computes for each block."""

    target: Place
    operands: Sequence[Place]
    node: Node


Step: TypeAlias = Apply | Transfer | Move | Product | Tiled | InPython

_CHUNK_WORK, _CHUNK_WORK_PER_TOTAL = 10_000, 8
"""In counted nanoseconds."""
VECTORS_PER_RUN, _RUNS_PER_CHUNK = 64, 8
"""Running totals are emptied into the chunk's after each run of rows. Any more in sequence would lose accuracy."""


class Section(NamedTuple):
    """The steps of one stage. A sweep leaves `totals` floats at `offset`, the first `lanes` of them by vector."""

    group: int | None
    steps: list[Step]
    work: float = 0
    offset: int = 0
    lanes: int = 0
    totals: int = 0
    length: int = 0
    height: int = 0
    """For a sweep along an axis of a shared array: its length, and that of a block."""

    def rows(self, fed: Rows) -> int:
        return self.length if self.group is None else fed.counts[self.group]

    def chunk_rows(self, height: int, width: int) -> int:
        """Enough rows to pay for a chunk's own totals, in whole blocks."""
        rows = (_CHUNK_WORK + _CHUNK_WORK_PER_TOTAL * self.totals) / max(self.work, 0.1)
        accurate = _RUNS_PER_CHUNK * VECTORS_PER_RUN * width
        return height * math.ceil(min(rows, max(accurate, self.totals / 8)) / height)
