"""The engine's side of a comparison."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np

from graphnn.calculus import grad, second
from graphnn.calculus.targets import find_targets
from graphnn.checking.kinks import Kink, find_kink, jumps
from graphnn.checking.points import Point
from graphnn.checking.variations import Variations
from graphnn.graph import Array, Node
from graphnn.ops.rows import total
from graphnn.runtime import Function

MOST_PER_ROW = 100_000
"""How many per-row derivatives are worth computing where their sum would do."""


def totalled(y: Node) -> Node:
    return total(y).named(y.name) if y.name else total(y)


def derive(y: Node, nodes: Sequence[Node], order: int) -> list[Node]:
    """The derivatives of one order; order 0 is y itself."""
    return [y] * len(nodes) if order == 0 else grad(y, nodes) if order == 1 else second(y, nodes)


class Truth:
    """The derivatives of y at some nodes. One pass serves them all, and each point is run once."""

    def __init__(self, y: Node, nodes: Sequence[Node], order: int) -> None:
        self.y, self.order = y, order
        derivatives = derive(y, nodes, order)
        self.derivative = dict(zip(nodes, derivatives, strict=True))
        bases = {t.node: t.base for t in find_targets(y, nodes, "refuse") if t.base is not None}
        function = Function(derivatives, "numpy")
        self._bases = bases
        self._values = cache(lambda point: dict(zip(nodes, point.evaluate(function), strict=True)))
        self._run = run = cache(lambda point: Variations(derivatives, point.feed))
        self._jumps = cache(lambda point: jumps(run(point), bases.values()))

    @cached_property
    def below(self) -> Truth:
        """The derivatives of one order less."""
        return Truth(self.y, list(self.derivative), self.order - 1)

    def value(self, node: Node, point: Point) -> Array:
        return np.asarray(self._values(point)[node])

    def rounding(self, node: Node, point: Point) -> Array:
        """The rounding of the derivative's formula as it prints, which a person's arithmetic shares."""
        return self._run(point).rounding(self.derivative[node])

    def kink(self, node: Node, point: Point) -> Kink | None:
        """A second derivative is missing where it jumps, and also where the first does."""
        if self.order > 1 and (kink := self.below.kink(node, point)):
            return kink
        derivative = self.derivative[node]
        if not self._jumps(point)(derivative).any():  # one look for all nodes clears nearly every point
            return None
        return find_kink(self._run(point), derivative, node, self._bases[node], self.order)
