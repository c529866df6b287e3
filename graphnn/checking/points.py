"""Where claims are tried: the given point, and seeded others at which the graph is finite."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from graphnn.graph import Array, Graph, Input, Node, upstream
from graphnn.graph.walk import with_definition
from graphnn.ops.rows import RowSum
from graphnn.runtime import Function
from graphnn.runtime.feed import checked, read_feed, require_inputs

_ATTEMPTS = 10
"""Draws of each kind, before a tamer kind is tried."""


@dataclass(eq=False)
class Point:
    """A value for each input and parameter."""

    feed: dict[Node, Array]
    given: bool = False

    @property
    def row_counts(self) -> list[int]:
        """The number of rows of each input that has many."""
        return [len(value) for node, value in self.feed.items() if value.ndim > node.ndim]

    def evaluate(self, function: Function) -> list[Any]:
        leaves = (*function.graph.inputs, *function.graph.parameters)
        return function.evaluate({node: self.feed[node] for node in leaves if node in self.feed}, warn=False)


class Points:
    """`given` is the user's point, if there is one. `others` are drawn around it, or from nothing."""

    def __init__(self, y: Node, graph: Graph, at: Any, hold: Collection[Node], seed: int) -> None:
        self._graph, self._seed = graph, seed
        self._drawn: list[Point | None] = []
        self._y = Function(y, "numpy")
        fed = read_feed(graph, [at], {})
        self.given: Point | None = None
        if at is not None or not graph.inputs:
            require_inputs(graph.inputs, fed)
        values = {node: node._value for node in graph.parameters} | fed
        self._centre = {node: checked(node, value).copy() for node, value in values.items()}
        if all(node in fed for node in graph.inputs):
            self.given = Point(self._centre.copy(), given=True)
            empty = [node for node, value in self._centre.items() if value.shape == (0, *node.shape)]
            self._centre |= {node: np.zeros((3, *node.shape)) for node in empty}  # no rows would test nothing
        else:
            self._centre |= {node: np.ones(shape) for node, shape in _input_shapes(y, graph).items()}
        for node in hold:
            if node not in values:
                raise ValueError(
                    f"hold keeps an input or a parameter at its given value, but {node.label} has none. "
                    "Name an input that `at` feeds, or a parameter."
                )
        self.varied = [n for n in self._centre if n not in hold and (n.dtype is float or not self.given)]
        self._distributions = {node for node in graph.inputs if self._is_distribution(node)}

    def _is_distribution(self, node: Node) -> bool:
        """Softmax homework relies on targets that sum to 1, so other points keep that."""
        if not node.shape or node.shape[-1] < 2 or node.dtype is int:
            return False
        if self.given is None:
            users = self._graph.successors(node)
            return any(n.op.name == "cross_entropy" and n.predecessors[1] is node for n in users)
        value = self._centre[node]
        return bool((value >= 0).all() and np.allclose(value.sum(axis=-1), 1, rtol=0, atol=1e-7))

    @cached_property
    def rows(self) -> int:
        """How many rows y has at the given point; 0 if it has no such axis."""
        value = np.asarray(self.given.evaluate(self._y)[0] if self.given else 0)
        return len(value) if value.ndim > self._graph.outputs[0].ndim else 0

    @cached_property
    def outside_the_domain(self) -> bool:
        """Whether y is NaN at the given point, where its derivative's formula may still give a number."""
        return self.given is not None and bool(np.isnan(self.given.evaluate(self._y)[0]).any())

    def is_finite(self, point: Point) -> bool:
        try:
            return bool(np.isfinite(point.evaluate(self._y)[0]).all())
        except IndexError:  # an index that is computed from a value has a domain too
            return False

    def others(self) -> Iterator[Point]:
        """Points at which y is finite, the boldest first. Each call gives the same ones."""
        for attempt in range(_ATTEMPTS * 5 if self.varied else 0):
            if attempt == len(self._drawn):
                point = Point(self._centre | self._draw(attempt))
                self._drawn.append(point if self.is_finite(point) else None)
            if (drawn := self._drawn[attempt]) is not None:
                yield drawn

    def _draw(self, attempt: int) -> dict[Node, Array]:
        """Attempts come in mirrored pairs, so that each element is seen with both signs."""
        random = np.random.default_rng([self._seed, attempt // 2])
        side, caution = (-1) ** attempt, attempt // _ATTEMPTS
        drawn = {}
        for node in self.varied:
            centre = self._centre[node]
            noise = side * random.choice([-1, 1], centre.shape) * random.uniform(0.2, 1.8, centre.shape)
            if node.dtype is int:
                value = self._labels(node, abs(noise))
            elif caution == 0:
                value = noise * (_own_scale(centre) if attempt % 4 >= 2 else _plain_scale(node))
            elif caution == 1:  # the graph has a limited domain: keep the signs
                value = np.where(centre < 0, -1, 1) * (1 + side * abs(noise) / 2) * _plain_scale(node)
            elif caution == 2:  # and stay below 1, as probabilities do
                value = np.where(centre < 0, -1, 1) * abs(noise) / 2 * _own_scale(centre)
            else:
                value = centre * (1 + noise * (0.1 if caution == 3 else 0.001))
            if node in self._distributions:
                weights = abs(value) * random.uniform(0.5, 1.5, centre.shape)
                value = weights / weights.sum(axis=-1, keepdims=True)
            free = node.settings.get("trainable", True)  # an absent link stays absent
            drawn[node] = np.where(free, value, centre)
        return drawn

    def _labels(self, node: Node, noise: Array) -> Array:
        """Whole numbers that are in range for any axis that they might index."""
        lengths = (length for other in self._graph if other is not node for length in other.shape)
        shortest = min((length for length in lengths if length > 1), default=1)
        return np.floor(noise * 1000) % shortest


def _own_scale(centre: Array) -> float:
    sizes = abs(centre[np.isfinite(centre)])
    return float(sizes.mean() if sizes.any() else 1)


def _plain_scale(node: Node) -> float:
    """About 1, but less for a matrix of weights, whose sums would otherwise saturate."""
    return float(max(node.shape[0], 1) ** -0.5) if node.ndim > 1 and not isinstance(node, Input) else 1.0


def _input_shapes(y: Node, graph: Graph) -> dict[Node, tuple[int, ...]]:
    """Inputs under totals get several rows, so that a mean differs from a sum. The others get one."""

    def within_a_row(node: Node) -> Sequence[Node]:
        return node.predecessors if node.per_row else ()

    totalled = any(isinstance(node.op, RowSum) for node in upstream([y], with_definition))
    single = set(upstream([y], within_a_row)) if totalled else set(graph.inputs)
    lengths = {length for node in graph for length in node.shape}
    rows = next(number for number in count(5) if number not in lengths)
    return {node: node.shape if node in single else (rows, *node.shape) for node in graph.inputs}
