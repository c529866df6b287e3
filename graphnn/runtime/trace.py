"""trace: one forward and one backward pass, with everything kept."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from html import escape
from typing import Any

import numpy as np

from graphnn.calculus import contributions, grad, second
from graphnn.graph import Constant, Graph, HasError, Node, error_node
from graphnn.runtime.feed import checked, read_feed
from graphnn.runtime.function import Function

_MOST_LINES = 60


class ByNode(Mapping[Node, Any]):
    """Values that can be looked up by node or by name."""

    def __init__(
        self, graph: Graph, values: dict[Node, Any], missing: Callable[[Node], Any] | None = None
    ) -> None:
        self._graph, self._values, self._missing = graph, values, missing

    def __getitem__(self, key: Node | str) -> Any:
        node = self._graph[key]
        if node in self._values:
            return self._values[node]
        if self._missing is None:
            raise KeyError(f"There is no entry for {node.label}.")
        return self._missing(node)

    def __iter__(self) -> Iterator[Node]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        shown = [f"{node.name or node.op.name}: {_cell(self[node])}" for node in list(self)[:_MOST_LINES]]
        return "{" + ", ".join(shown + ["…"] * (len(self) > _MOST_LINES)) + "}"


class Trace:
    """Each node's `value`, and `grad` and `second` of the traced node with respect to it. Made by `trace`.

    A derivative that was not asked for, or that does not exist because the node is an array, is left out.
    """

    def __init__(self, e: Node, at: Any, order: int) -> None:
        if order not in (0, 1, 2):
            raise ValueError(f"order is 1 or 2, or 0 for values alone, but got {order!r}.")
        self.output = e
        self.order = order if e.size == 1 else 0
        self.graph = graph = Graph(e)
        given = {node: node._value for node in graph.parameters} | read_feed(graph, [at], {})
        self.feed = {node: checked(node, value).copy() for node, value in given.items()}
        """A copy of the inputs and parameters as they were."""

        varied = [node for node in graph.nodes if not isinstance(node, Constant)]
        methods: list[Callable[..., Any]] = [grad, second]
        derivatives = [derive(e, varied) for derive in methods[: self.order]]
        results = iter(self._evaluate([*graph.nodes, *(node for nodes in derivatives for node in nodes)]))
        self.value = ByNode(graph, dict(zip(graph.nodes, results, strict=False)))
        self.grad, self.second = (
            ByNode(graph, dict(zip(varied, results, strict=False)), self._at_constant(derive, needs))
            for needs, derive in enumerate(methods, 1)
        )

        # An interior NaN may be on a branch that is not used; only one that reaches the ends is warned of.
        ends = [(e, self.value[e])]
        for nodes, table in zip(derivatives, (self.grad, self.second), strict=False):
            ends += [(d, table[n]) for n, d in zip(varied, nodes, strict=True) if not n.predecessors]
        self._evaluate([node for node, value in ends if not np.isfinite(value).all()][:1], warn=True)

    def _evaluate(self, nodes: Sequence[Node], warn: bool = False) -> list[Any]:
        function = Function(nodes, "numpy")
        return function.evaluate({n: v for n, v in self.feed.items() if n in function.graph}, warn)

    def _at_constant(self, derive: Callable[[Node, Node], Node], order: int) -> Callable[[Node], Any]:
        def evaluate(node: Node) -> Any:
            if order > self.order:
                fix = (
                    f"Pass order={order} to trace"
                    if self.output.size == 1
                    else "Trace a node with one element"
                )
                raise KeyError(f"This derivative at {node.label} was not computed. {fix}.")
            return self._evaluate([derive(self.output, node)])[0]

        return evaluate

    def contributions(self, node: Node | str) -> ByNode:
        """What each successor adds to `grad[node]`, by successor."""
        node = self.graph[node]
        whole, successors = self.grad[node], self.graph.successors(node)
        return ByNode(
            self.graph, self._forks[node] if len(successors) > 1 else dict.fromkeys(successors, whole)
        )

    @cached_property
    def _forks(self) -> dict[Node, dict[Node, Any]]:
        forks = contributions(self.output)
        values = iter(self._evaluate([term for terms in forks.values() for term in terms.values()]))
        return {node: dict(zip(terms, values, strict=False)) for node, terms in forks.items()}

    def _table(self) -> list[list[str]]:
        e = self.output.name or "y"
        nodes = [node for node in self.graph.nodes if node.name or not isinstance(node, Constant)]
        labels = {node: node.name or f"#{number}" for number, node in enumerate(nodes, 1)}
        lines = [["node", "operation", "value", f"∂{e}/∂node", f"∂²{e}/∂node²"][: 3 + self.order]]
        half = _MOST_LINES // 2
        for node in nodes if len(nodes) <= _MOST_LINES else nodes[:half] + nodes[-half:]:
            operands = [labels.get(n) or _cell(self.value[n]) for n in node.predecessors[:6]]
            listed = f"({', '.join(operands + ['…'] * (len(node.predecessors) > 6))})" if operands else ""
            numbers = [_cell(table[node]) for table in (self.value, self.grad, self.second)[: 1 + self.order]]
            lines.append([labels[node], node.op.name + listed, *numbers])
        if len(nodes) > _MOST_LINES:
            lines.insert(
                1 + half, ["…", f"{len(nodes) - _MOST_LINES:,} more nodes", *[""] * (1 + self.order)]
            )
        return lines

    def __repr__(self) -> str:
        lines = self._table()
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)

    def _repr_html_(self) -> str:
        head, *body = self._table()
        rows = [("th", head), *(("td", line) for line in body)]
        cells = ("".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in line) for tag, line in rows)
        rows_shown = "".join(f"<tr>{line}</tr>" for line in cells)
        return f'<table class="tex2jax_ignore mathjax_ignore">{rows_shown}</table>'  # a name's $ is not mathematics


def _cell(value: Any) -> str:
    numbers = np.asarray(value, np.float64) + 0.0  # adding 0 turns −0 into 0
    if numbers.size > 4:
        return f"shape {numbers.shape}, {numbers.min():.4g} to {numbers.max():.4g}"
    return f"[{', '.join(map(_cell, numbers))}]" if numbers.ndim else f"{numbers:.6g}"


def trace(e: Node | HasError, at: Any = None, order: int = 1) -> Trace:
    """Run e forward and backward, keeping every node's value and derivative.

    Parameters
    ----------
    e
        A node, or a network.
    at
        The feed, as for calling a node.
    order
        2 also keeps exact second derivatives.

    Examples
    --------
    >>> import graphnn as gn
    >>> a, b = gn.Input("a"), gn.Input("b")
    >>> e = (a + b).named("c") * (b + 1).named("d")
    >>> gn.trace(e, {"a": 2, "b": 1}).contributions("b")
    {c: 2, d: 3}
    """
    return Trace(error_node(e), at, order)
