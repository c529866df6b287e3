"""How values go into, and come out of, the plan for one pattern of rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from graphnn.graph import Array, Graph, Node
from graphnn.runtime.feed import in_c_order, require_equal_rows
from graphnn.runtime.plan import Backend, Plan
from graphnn.runtime.program import NO_ROWS, Rows, Shortcut, no_shortcut


class Layout:
    def __init__(
        self,
        graph: Graph,
        many: list[Node],
        backend: Backend,
        threads: int | None,
        leading: Sequence[Node] = (),
    ) -> None:
        """The `leading` parameters, if any, form the first pack, which the caller fills."""
        elsewhere = {*many, *leading}
        shared = [node for node in (*graph.inputs, *graph.parameters) if node not in elsewhere]
        self._many = many
        self._scalars = [node for node in shared if not node.shape]
        self._arrays = [node for node in shared if node.shape]
        self._scalar_parameters = [node for node in self._scalars if not node.per_row]
        packs = (
            [leading] * bool(leading) + [self._scalars] * bool(self._scalars) + [[n] for n in self._arrays]
        )
        self.plan = Plan(graph.outputs, packs, many, backend, threads)
        self._shortcut: Shortcut | None = no_shortcut if self._arrays else None

        self._places: list[tuple[int | slice | None, tuple[int, ...], type]] = []
        start = 0
        for node, has_rows in zip(graph.outputs, self.plan.has_rows, strict=True):
            place = None if has_rows else slice(start, start + node.size) if node.shape else start
            self._places.append((place, node.shape, node.dtype))
            start += 0 if has_rows else node.size
        self.one_float = self._places == [(0, (), float)]

    def packs(self, values: Mapping[Node, Array]) -> list[Any]:
        arrays = [values.get(node, node._value) for node in self._arrays]
        if not self._scalars:
            return arrays
        return [[values.get(node, node._value) for node in self._scalars], *arrays]

    def run_on_numbers(self, numbers: list[Any]) -> Array:
        """The shared results, given a number for each input and no override of a parameter."""
        for node in self._scalar_parameters:
            numbers.append(node._value)
        self._shortcut = shortcut = self._shortcut or self.plan.shortcut([], NO_ROWS)
        if shortcut and (results := shortcut(np.array(numbers, np.float64))):
            return results[1]
        packs = [numbers] * bool(numbers) + [node._value for node in self._arrays]
        return self.plan.run(packs, NO_ROWS, warn=True)[0]

    def rows(self, values: Mapping[Node, Array]) -> Rows:
        if not self._many:
            return NO_ROWS
        rows = Rows([in_c_order(values[node]) for node in self._many])
        require_equal_rows(self._many, self.plan.input_groups, rows.counts)
        return rows

    def split(self, shared: Array, by_row: list[Array]) -> list[Any]:
        """The value of each output."""
        results, arrays = [], iter(by_row)
        for place, shape, dtype in self._places:
            value = (
                next(arrays) if place is None else shared[place].reshape(shape) if shape else shared[place]
            )
            results.append(value if dtype is float else value.astype(dtype))
        return results
