"""Outputs bound to their data, as a function of one flat vector: the quickest way to call a graph often."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

from graphnn.graph import Array, Graph, Node
from graphnn.runtime.layout import Layout
from graphnn.runtime.plan import Backend
from graphnn.runtime.program import Shortcut, no_shortcut


class Recipe:
    """Outputs as a function of some parameters, the `variables`. What is prepared for one feed serves the next."""

    def __init__(self, outputs: Sequence[Node], variables: Sequence[Node]) -> None:
        self.outputs, self.variables = outputs, variables
        self._layouts: dict[object, Layout] = {}

    @cached_property
    def graph(self) -> Graph:
        return Graph(*self.outputs)

    @cached_property
    def other_parameters(self) -> set[Node]:
        return set(self.graph.parameters).difference(self.variables)

    def layout(self, many: list[Node], backend: Backend, threads: int | None) -> Layout:
        key = (backend, threads, *map(id, many))
        if key not in self._layouts:
            self._layouts[key] = Layout(self.graph, many, backend, threads, leading=self.variables)
        return self._layouts[key]


class Bound:
    """Calling it with the variables, flat and end to end, gives the shared outputs likewise.

    Other parameters are read at each call, unless `data` fixes them. The caller has checked the data, and
    checks the vector's length.
    """

    def __init__(
        self, recipe: Recipe, data: Mapping[Node, Array], backend: Backend, threads: int | None
    ) -> None:
        many = [node for node in recipe.graph.inputs if data[node].ndim > node.ndim]
        if all(len(data[node]) == 1 for node in many):
            # Totals of a single row need no sweep, and scalar code is faster than a vector with one lane used.
            data, many = {**data, **{node: data[node][0] for node in many}}, []
        self._data = data
        self._layout = recipe.layout(many, backend, threads)
        self._plan = self._layout.plan.restarted()
        self._rows = self._layout.rows(data)
        self._fixed = self._layout.packs(data) if recipe.other_parameters <= data.keys() else None
        self._shortcut: Shortcut | None = None

    @property
    def backend(self) -> str:
        return self._plan.plain.backend

    def expect_many_calls(self) -> None:
        self._plan.plain.skip_numpy()

    def __call__(self, vector: Array, warn: bool = True) -> Array:
        """The outputs may be followed by a few elements for the runtime's own use."""
        self._shortcut = shortcut = self._shortcut or self.shortcut()
        if shortcut and (results := shortcut(vector)):
            return results[1]
        others = self._layout.packs(self._data) if self._fixed is None else self._fixed
        return self._plan.run([vector, *others], self._rows, warn)[0]

    def shortcut(self, part: slice = slice(None)) -> Shortcut | None:
        """See `Plan.shortcut`."""
        return no_shortcut if self._fixed is None else self._plan.shortcut(self._fixed, self._rows, part)
