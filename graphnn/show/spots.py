"""Finding the node, or the elements of one, that a caller points at."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from graphnn.calculus.targets import find_targets
from graphnn.graph import Constant, Graph, Node


class Spot(NamedTuple):
    """A node of the graph, or those of its elements that are at some flat places."""

    node: Node
    elements: frozenset[int] | None

    def covers(self, element: int | None) -> bool:
        return self.elements is None or element is None or element in self.elements


def find_spot(graph: Graph, key: Node | str) -> Spot:
    """`key` is a node of the graph, its name, or an index of it such as W[0, 1]."""
    if not isinstance(key, Node | str):
        raise TypeError(f"Expected one node, its name, or an element such as W[0, 1], but got {key!r:.60}.")
    if isinstance(key, str) or key in graph:
        return Spot(graph[key], None)
    for output in graph.outputs:
        [target] = find_targets(output, [key], "refuse" if output is graph.outputs[-1] else "zero")
        if target.base is not None:
            places = target.pick(Constant(np.arange(target.base.size).reshape(target.base.shape)))()
            return Spot(target.base, frozenset(map(int, np.ravel(places))))
    raise AssertionError("find_targets refuses a node that is not upstream")
