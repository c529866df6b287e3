"""compile: one callable for some nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from graphnn.graph import Graph, Node
from graphnn.graph.op import holds_nodes
from graphnn.runtime.feed import checked, read_feed, require_inputs
from graphnn.runtime.layout import Layout
from graphnn.runtime.plan import Backend, require_backend

_PLAIN_NUMBERS = frozenset((float, int, np.float64))


class Function:
    """Called like a node, it returns its outputs' values in their structure. Made by `compile`."""

    def __init__(self, outputs: Any, backend: Backend = "auto", threads: int | None = None) -> None:
        require_backend(backend, threads)
        self._keys = list(outputs) if isinstance(outputs, Mapping) else None
        self._container: Callable[[Iterable[Any]], Any] = tuple if isinstance(outputs, tuple) else list
        self._single = not isinstance(outputs, Iterable) or isinstance(outputs, Node)
        self.graph = Graph(*([outputs] if self._single else outputs.values() if self._keys else outputs))
        self._backend, self._threads = backend, threads
        self._layouts: dict[tuple[int, ...], Layout] = {}
        self._latest: Layout | None = None

        inputs = self.graph.inputs
        scalar_inputs = all(not node.shape and node.dtype is float for node in inputs)
        self._scalar_names = [node.name for node in inputs] if scalar_inputs else None

    @property
    def backend(self) -> str:
        """The backend that ran the latest call, or that will run the first."""
        if self._latest is not None:
            return self._latest.plan.plain.backend
        return "numpy" if self._backend == "auto" else self._backend

    def __call__(self, /, *feed: Any, **named: Any) -> Any:
        names = self._scalar_names
        if names is not None and () in self._layouts:
            # The call that loops make, with a plain number for each input, skips the general checks.
            by_name: Any = named
            if len(feed) == 1 and not named:
                by_name = feed[0] if type(feed[0]) is dict else dict(zip(names, feed))  # noqa: B905
            if len(by_name) == len(names) and (by_name is not named or not feed):
                numbers = list(map(by_name.get, names))
                if _PLAIN_NUMBERS.issuperset(map(type, numbers)) and (names or not feed):
                    layout = self._latest = self._layouts[()]
                    shared = layout.run_on_numbers(numbers)
                    return (
                        shared[0]
                        if self._single and layout.one_float
                        else self._shaped(layout.split(shared, []))
                    )
        given = read_feed(self.graph, feed, named)
        if any(map(_composes, given.values())):
            return self._shaped(self.graph.replaced_outputs(given.items()))
        return self._shaped(self.evaluate(given))

    def evaluate(self, given: Mapping[Node, Any], warn: bool = True) -> list[Any]:
        """The outputs' values, for a feed that is keyed by inputs and parameters."""
        inputs = self.graph.inputs
        require_inputs(inputs, given)
        values = {node: checked(node, value) for node, value in given.items()}
        pattern = tuple([i for i, node in enumerate(inputs) if values[node].ndim > len(node.shape)])
        layout = self._layouts.get(pattern)
        if layout is None:
            layout = Layout(self.graph, [inputs[i] for i in pattern], self._backend, self._threads)
            self._layouts[pattern] = layout
        self._latest = layout
        rows = layout.rows(values)
        return layout.split(*layout.plan.run(layout.packs(values), rows, warn))

    def _shaped(self, results: list[Any]) -> Any:
        if self._single:
            return results[0]
        return self._container(results) if self._keys is None else dict(zip(self._keys, results, strict=True))

    def __getstate__(self) -> dict[str, Any]:
        """Machine code stays behind, and is made again on the first call."""
        return vars(self) | {"_layouts": {}, "_latest": None}

    def __repr__(self) -> str:
        names = ", ".join(str(node.name) for node in self.graph.inputs[:8])
        return f"<compiled function of ({names}): {len(self.graph):,} nodes, on {self.backend!r}>"


def _composes(value: object) -> bool:
    """Whether a fed value is a node, or a short list with one. Long lists are data, and are not searched."""
    return isinstance(value, Node) or (
        isinstance(value, list | tuple) and len(value) <= 64 and holds_nodes(value)
    )


def compile(outputs: Any, backend: Backend = "auto", threads: int | None = None) -> Function:
    """One callable for a node, or a list or dict of nodes, which shares their common work.

    Parameters
    ----------
    outputs
        The results come back in the same structure.
    backend
        "numpy", "native" (machine code that starts in milliseconds), "compiled" (the graph's own machine
        code), or "auto", which moves along that list as the work done pays for it.
    threads
        The most threads that a long call uses; by default one for each core. Results do not depend on it.

    Examples
    --------
    >>> import graphnn as gn
    >>> x = gn.Input("x")
    >>> y = x**3
    >>> gn.compile({"y": y, "slope": gn.grad(y, x)}, backend="native")(x=[1, 2])
    {'y': array([1., 8.]), 'slope': array([ 3., 12.])}
    """
    return Function(outputs, backend, threads)
