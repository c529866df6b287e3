"""What is drawn: a graph, with the rows of data and the parameters to show it at."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from graphnn.graph import Array, Graph, Node, upstream
from graphnn.graph.walk import with_definition
from graphnn.ops.rows import RowSum
from graphnn.runtime.feed import checked, read_feed, require_equal_rows, require_inputs
from graphnn.runtime.trace import Trace
from graphnn.show.drawing.readings import Calculator, Sheet

MOST_ROWS, MOST_ITERATIONS = 150, 40
"""A page offers so many, evenly spaced."""


@runtime_checkable
class HasOutput(Protocol):
    """A network."""

    error: Node
    output: Node
    target: Node


@runtime_checkable
class HasHistory(Protocol):
    """The result of a fit."""

    node: Node
    data: Any
    history: Any


class Subject:
    """Copies what it needs, so that later training or changes to the data leave a drawing as it was."""

    def __init__(self, thing: Any, at: Any, row: int) -> None:
        self.errors: Array = np.zeros(0)
        """The error at each iteration of a fit."""
        self._iterations: dict[int, dict[Node, Array]] = {}
        own_feed: Mapping[Node, Any] = {}
        if isinstance(thing, Trace):
            own_feed, thing = thing.feed, thing.output
        elif not isinstance(thing, Node) and isinstance(thing, HasHistory):
            self._read_history(thing.history)
            own_feed, thing = thing.data, thing.node
        self.graph = graph = Graph(*_outputs(thing, at))
        given = {node: node._value for node in graph.parameters} | dict(own_feed) | read_feed(graph, [at], {})
        self.is_fed = at is not None or bool(own_feed) or not graph.inputs
        if self.is_fed:
            require_inputs(graph.inputs, given)
        feed = {node: checked(node, value) for node, value in given.items()}

        self._many = many = [node for node, value in feed.items() if value.ndim > node.ndim]
        counts = [len(feed[node]) for node in many]
        self.sums_rows = bool(many) and any(
            isinstance(n.op, RowSum) for n in upstream(graph.outputs, with_definition)
        )
        if not self.sums_rows:
            require_equal_rows(many, [0] * len(many), counts)
        self.row_count = min(counts, default=1)
        if not isinstance(row, int | np.integer) or not -self.row_count <= row < self.row_count:
            raise IndexError(f"There is no row {row!r}: the data has {self.row_count:,}, counted from 0.")
        self.row = int(row) % self.row_count
        self.rows = sorted({self.row, *evenly(range(self.row_count), MOST_ROWS)})
        self._feed = {
            node: value[self.rows] if value.ndim > node.ndim and not self.sums_rows else value.copy()
            for node, value in feed.items()
        }

    def _read_history(self, history: Any) -> None:
        self.errors = np.array(history.errors)
        if (kept := history.parameters) is not None:
            chosen = evenly(range(len(kept)), MOST_ITERATIONS)
            self._iterations = {at: {n: np.array(value) for n, value in kept[at].items()} for at in chosen}

    @property
    def iterations(self) -> list[int]:
        return list(self._iterations)

    def sheets(
        self, calculator: Calculator, rows: Sequence[int], iteration: int | None = None
    ) -> list[Sheet]:
        """The numbers at some of `self.rows`. A total needs all its rows, whichever is shown."""
        feed = self._feed | ({} if iteration is None else self._iterations[iteration])
        if self.sums_rows:
            return calculator.sheets(feed, rows)
        places = [self.rows.index(row) for row in rows]
        return calculator.sheets(feed | {node: feed[node][places] for node in self._many}, range(len(rows)))

    def notes(self, row: int | None) -> list[str]:
        """What the picture should say about its rows. A page, which shows no one row, passes None."""
        notes = []
        if self._many and row is not None:
            notes.append(f"Row {row:,} of {self.row_count:,}, counted from 0.")
        if self.sums_rows:
            notes.append("Totals, and the derivatives at weights, cover all rows.")
        return notes


def evenly(items: Sequence[int], most: int) -> list[int]:
    """All the items, or so many of them, evenly spaced from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(most, len(items))).round()
    return [items[int(place)] for place in places]


def _outputs(thing: Any, at: Any) -> Sequence[Node]:
    if isinstance(thing, Node):
        return [thing]
    if isinstance(thing, HasOutput):
        # With inputs but no target there is no error to show, but there is an estimate.
        names = at.columns if hasattr(at, "columns") else at if isinstance(at, Mapping) else ()
        has_target = thing.target.name in names or any(name is thing.target for name in names)
        return [thing.error if at is None or has_target else thing.output]
    outputs = thing.outputs if isinstance(thing, Graph) else thing
    outputs = list(outputs.values()) if isinstance(outputs, Mapping) else outputs
    if isinstance(outputs, list | tuple) and outputs and all(isinstance(node, Node) for node in outputs):
        return list(dict.fromkeys(outputs))
    raise TypeError(
        f"draw takes a node, a list of nodes, a graph, a network, a trace or the result of a fit, but got "
        f"{thing!r:.60}. Pass the node without calling it, and its values as at=."
    )
