"""The engine's side of a comparison."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np

from graphnn.calculus import grad, second
from graphnn.checking.points import Point
from graphnn.checking.variations import Variations
from graphnn.graph import Array, Node
from graphnn.runtime import Function


def derive(y: Node, nodes: Sequence[Node], order: int) -> list[Node]:
    """The derivatives of one order; order 0 is y itself."""
    return [y] * len(nodes) if order == 0 else grad(y, nodes) if order == 1 else second(y, nodes)


class Truth:
    """The derivatives of y at some nodes. One pass serves them all, and each point is run once."""

    def __init__(self, y: Node, nodes: Sequence[Node], order: int) -> None:
        self.y, self.order = y, order
        derivatives = derive(y, nodes, order)
        self.derivative = dict(zip(nodes, derivatives, strict=True))
        self._position = {node: position for position, node in enumerate(nodes)}
        function = Function(derivatives, "numpy")
        self._values = cache(lambda point: point.evaluate(function))
        self._variations = cache(lambda point: Variations(derivatives, point.feed))

    def value(self, node: Node, point: Point) -> Array:
        return np.asarray(self._values(point)[self._position[node]])

    def rounding(self, node: Node, point: Point) -> Array:
        """The rounding of the derivative's formula as it prints, which a person's arithmetic shares."""
        return self._variations(point).rounding(self._position[node])
