"""Adding up the blocks of a sweep."""

from __future__ import annotations

import numpy as np

from graphnn.graph import Array, Shape


class PairwiseSum:
    """Adds terms as they come, in a balanced tree, so that rounding and memory grow only with log n."""

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self._subtotals: list[Array] = []
        self._count = 0

    def add(self, term: Array) -> None:
        self._count += 1
        carries = self._count
        while carries % 2 == 0:
            term, carries = self._subtotals.pop() + term, carries // 2
        self._subtotals.append(term)

    def result(self) -> Array:
        if not self._subtotals:
            return np.zeros(self._shape)
        smallest, *others = reversed(self._subtotals)
        return sum(others, smallest)
