"""The height of a block, and how elements then become floats in memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from graphnn.runtime.native.assembler import Slot
from graphnn.runtime.native.places import (
    ARRAY,
    BLOCK,
    LANES,
    SHARED,
    TOTALS,
    VECTORS_PER_RUN,
    InPython,
    Place,
    Product,
    Section,
    Tiled,
)

SHORTEST_BLOCK = 8
"""One vector of rows, on the widest processors."""


class Geometry(NamedTuple):
    height: int
    """The rows in a block."""
    width: int
    """The floats in a vector register."""
    block_start: int
    """Where a thread's blocks begin, after its running totals."""

    def scale(self, place: Place) -> int:
        """The floats that one element takes."""
        region = place.buffer.region
        return self.height if region is BLOCK else self.width if region is LANES else 1

    def start(self, place: Place) -> int:
        buffer = place.buffer
        assert buffer.offset is not None
        element = buffer.offset + place.start
        if not buffer.region:  # shared, the commonest by far in large scalar graphs
            return element
        return element * self.scale(place) + self.block_start * (buffer.region is BLOCK)

    def anchor(self, place: Place) -> list[int]:
        """The frame's slot for the place's memory, its start there, and how that moves with the first row."""
        buffer = place.buffer
        if buffer.region is ARRAY:
            return [Slot.ARRAYS + buffer.array, place.start, buffer.size]
        return [
            _SLOTS[buffer.region],
            self.start(place),
            0 if buffer.region is BLOCK else buffer.row_stride,
        ]


_SLOTS = {SHARED: Slot.SHARED, BLOCK: Slot.BLOCK, TOTALS: Slot.TOTALS}


def best_height(sections: Sequence[Section], block_elements: int, fused: bool, width: int) -> int:
    """Tall blocks spread each instruction's overhead, and short ones stay in the cache."""
    steps = [step for section in sections if section.group is not None for step in section.steps]
    products = [step for step in steps if isinstance(step, Product)]
    matrix = max((place.buffer.size for s in products for place in (s.target, *s.operands)), default=0)
    if any(isinstance(step, InPython) for step in steps):
        height, room = 4096, 1 << 19
    elif matrix:
        height, room = (256, 1 << 20) if matrix > 1 << 15 else (64, 1 << 17)
    elif any(
        isinstance(s, Tiled) and all(p.buffer.row_stride for p in (s.target, *s.operands)) for s in steps
    ):
        height, room = 32, 1 << 17  # each row has matrices of its own, which crowd the cache
    elif block_elements <= 32:
        height, room = min(128 if fused else 256, VECTORS_PER_RUN * width), 1 << 12
    else:
        height, room = 128, 1 << 17
    while height > SHORTEST_BLOCK and height * block_elements > room:
        height //= 2
    return height
