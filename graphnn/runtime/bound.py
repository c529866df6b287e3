"""Outputs bound to their data, as a function of one flat vector: the quickest way to call a graph often."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from graphnn.graph import Array, Graph, Node
from graphnn.runtime.feed import checked, require_inputs
from graphnn.runtime.layout import Layout
from graphnn.runtime.plan import Backend, require_backend
from graphnn.runtime.program import Results, Shortcut, no_shortcut


class Bound:
    """Calling it with the `variables`, flat and end to end, gives the `Results`.

    The variables are parameters or inputs. Other parameters are read at each call, unless `data` fixes them.
    The data is not copied if it is float64 in C order. The caller checks the vector's length and type.
    """

    def __init__(
        self,
        outputs: Sequence[Node],
        variables: Sequence[Node],
        data: Mapping[Node, Any],
        backend: Backend = "auto",
        threads: int | None = None,
    ) -> None:
        require_backend(backend, threads)
        graph, varied = Graph(*outputs), set(variables)
        inputs = [node for node in graph.inputs if node not in varied]
        require_inputs(inputs, data)
        values = {node: checked(node, value) for node, value in data.items() if node in graph}
        many = [node for node in inputs if values[node].ndim > node.ndim]
        if all(len(values[node]) == 1 for node in many) and not any(node.per_row for node in outputs):
            # Totals of a single row need no sweep, and scalar code is faster than a vector with one lane used.
            values.update((node, values[node][0]) for node in many)
            many = []
        self._values = values
        self._layout = Layout(graph, many, backend, threads, leading=variables)
        self._leading = 1 if variables else 0
        self._plan = self._layout.plan
        self._rows = self._layout.rows(values)
        self._fixed = self._layout.packs(values)
        self._reads_parameters = any(node not in varied and node not in values for node in graph.parameters)
        self._shortcut: Shortcut | None = None

    @property
    def backend(self) -> str:
        return self._plan.plain.backend

    def __call__(self, vector: Array, warn: bool = True) -> Results:
        """The shared results may be followed by a few elements for the runtime's own use."""
        self._shortcut = shortcut = self._shortcut or self.shortcut()
        if shortcut and (results := shortcut(vector)):
            return results[1], []
        others = self._layout.packs(self._values) if self._reads_parameters else self._fixed
        return self._plan.run([vector, *others] if self._leading else others, self._rows, warn)

    def shortcut(self, part: slice = slice(None)) -> Shortcut | None:
        """See `Plan.shortcut`."""
        if self._reads_parameters or not self._leading:
            return no_shortcut
        return self._plan.shortcut(self._fixed, self._rows, part)
