"""Operations that pass a value through, and only tell the engine something about it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphnn.graph import Node, Shape
from graphnn.graph.node import NO_SETTINGS, Settings, make_node
from graphnn.ops.kinds import Elementwise, Primitive, wrong_arguments


class Marker(Primitive):
    """Has the value of its first operand, and the derivative of the operand at `follows`, if any."""

    def __init__(self, name: str, follows: int | None = 0) -> None:
        super().__init__(name, lambda first, *others, **settings: first, tuple)
        self.follows = follows

    def shape(self, operands: Sequence[Node], settings: Settings) -> Shape:
        return operands[0].shape

    def varying(self, node: Node) -> Sequence[int]:
        return () if self.follows is None else (self.follows,)

    def stacked(self, node: Node, stacks: Sequence[Node | None]) -> Node:
        first: Any = stacks[0]
        return self.build([first, *node.predecessors[1:]], node.settings)


class Derivative(Marker):
    """derivative(expression, y, *wrt, *tangents, method=…) tops each derivative that a user asks for.

    It keeps the upstream of `y` even where the expression is constant, and records how to derive it again.
    """

    def build(self, operands: Sequence[Node], settings: Settings = NO_SETTINGS) -> Node:
        expression, y = operands[:2]
        return make_node(Node, self, expression.shape, operands, settings, expression.per_row or y.per_row)

    def variables(self, node: Node) -> Sequence[Node]:
        return node.predecessors[2:]


derivative = Derivative("derivative")

keeping = Marker("keeping")
"""keeping(x, *others) is x, with the rows and the upstream of the others too."""

probe = Marker("probe")
"""Stands between a node and its successors, where ε is added. No rewrite looks through it."""

differentiated_as = Marker("differentiated_as", follows=1)
"""differentiated_as(value, model) has the first's value and the derivatives of the second, of equal shape."""


class _StopGradient(Marker):
    """The one marker that users call themselves."""

    def build(self, operands: Sequence[Node], settings: Settings = NO_SETTINGS) -> Node:
        if settings or len(operands) != 1:
            raise wrong_arguments(self.name, 1, operands, settings)
        return super().build(operands)


stop_gradient = _StopGradient("stop_gradient", follows=None).described(
    "stop_gradient(node): the value of a node, with no derivative."
)

selected = Elementwise("selected", lambda x: x * 0 == 0, partials=None, dtype=bool)
"""False where selection has made the operand a zero. Lowering works it out; see `rewrite.masks`."""
