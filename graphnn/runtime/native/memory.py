"""The memory of a call in progress: the part that all its threads share, and each thread's own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphnn.graph import Array, Shape
from graphnn.runtime.native.assembler import Slot
from graphnn.runtime.native.encoding import Encoding
from graphnn.runtime.native.places import BLOCK, InPython, Place
from graphnn.runtime.native.steps import ALIGNMENT

_OVERRUN = 64
"""A kernel's last vector may reach this many floats past its last element."""


def aligned_zeros(size: int) -> Array:
    memory = np.zeros(size + _OVERRUN + ALIGNMENT)
    return memory[-memory.ctypes.data // 8 % ALIGNMENT :]


class Frame:
    """One thread's state while it runs a program's records."""

    def __init__(self, code: Encoding, block_floats: int, words: int) -> None:
        self.code = code
        self.block = aligned_zeros(block_floats)
        self.words = np.zeros(words, np.int64)
        self.address: int = self.words.ctypes.data
        self.block_address: int = self.block.ctypes.data
        self.words[Slot.BLOCK] = self.block_address

    def resume(self, status: int, shared: Array) -> int:
        """Compute the steps that have no machine code, until the program ends or begins a long sweep."""
        while isinstance(step := self.code.for_python.get(status), InPython):
            op: Any = step.node.op
            with np.errstate(all="ignore"):
                result = op.evaluate(step.node, [self._view(place, shared, False) for place in step.operands])
            self._view(step.target, shared, True)[...] = result
            status = self.code.enter(status + 8, self.address)
        return status

    def _view(self, place: Place, shared: Array, writeable: bool) -> Array:
        geometry = self.code.geometry
        if 0 in place.shape:
            return np.empty((self.words[Slot.COUNT] if place.buffer.region is BLOCK else 1, *place.shape))
        memory, rows = (self.block, self.words[Slot.COUNT]) if place.buffer.region is BLOCK else (shared, 1)
        strides = (8, *(8 * geometry.scale(place) * stride for stride in place.strides))
        view: Array = np.ndarray(
            (rows, *place.shape), np.float64, memory.data, 8 * geometry.start(place), strides
        )
        view.flags.writeable = writeable
        return view


class Workspace:
    """Shared memory, and the calling thread's frame. One call at a time uses it."""

    def __init__(
        self,
        floats: int,
        constants: Sequence[tuple[slice, Array | float]],
        packs: Sequence[tuple[slice, Shape]],
        results: slice,
        frame: Frame,
    ) -> None:
        self.shared = aligned_zeros(floats)
        self.frame = frame
        frame.words[Slot.SHARED] = self.shared.ctypes.data
        for span, value in constants:
            self.shared[span] = value
        self.packs = [self.shared[span].reshape(shape) for span, shape in packs]
        self.results = self.shared[results]
        self.token = -1
        """That of the rows to which the frame points."""
        self._subtotals = np.empty(0)
        self._subtotals_address = 0

    def subtotals(self, chunks: int, stride: int) -> tuple[Array, int]:
        """Room for the totals of some chunks, and its address."""
        if len(self._subtotals) < chunks * stride:
            self._subtotals = aligned_zeros(chunks * stride)
            self._subtotals_address = self._subtotals.ctypes.data
        return self._subtotals[: chunks * stride].reshape(chunks, stride), self._subtotals_address
