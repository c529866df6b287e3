"""How elements become floats in memory, once the height of a block is chosen."""

from __future__ import annotations

from typing import NamedTuple

from graphnn.runtime.native.assembler import Slot
from graphnn.runtime.native.places import ARRAY, BLOCK, LANES, SHARED, TOTALS, Place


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
