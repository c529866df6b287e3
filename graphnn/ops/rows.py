"""The operations that cross rows: total and average, and the sums that their derivatives need."""

from __future__ import annotations

from collections.abc import Sequence

from graphnn.graph import Node, Op
from graphnn.graph.node import NO_SETTINGS, Settings, make_node
from graphnn.ops.kinds import Primitive, wrong_arguments
from graphnn.ops.markers import Marker
from graphnn.ops.public import PublicComposite


class RowSum(Primitive):
    """Sums its first operand over the rows of `over(node)`, unless `unless(node)` is itself fed many rows.

    Only the feed says which inputs have rows, so the choice waits until the graph is run.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name, lambda x: x.sum(axis=0, keepdims=True), tuple, symbol="Σ")

    def build(self, operands: Sequence[Node], settings: Settings = NO_SETTINGS) -> Node:
        per_row = len(operands) == 3 and operands[2].per_row
        return make_node(Node, self, operands[0].shape, operands, settings, per_row)

    @staticmethod
    def over(node: Node) -> Node:
        return node.predecessors[0 if node.op is total else 1]

    @staticmethod
    def unless(node: Node) -> Node | None:
        return node.predecessors[2] if len(node.predecessors) == 3 else None

    def varying(self, node: Node) -> Sequence[int]:
        return (0,)

    def stacked(self, node: Node, stacks: Sequence[Node | None]) -> Node:
        return row_sum.link(stacks[0], self.over(node), *node.predecessors[2:])


class _Total(RowSum):
    """The sum that users ask for, which is over the rows of its one operand."""

    def build(self, operands: Sequence[Node], settings: Settings = NO_SETTINGS) -> Node:
        if settings or len(operands) != 1:
            raise wrong_arguments(self.name, 1, operands, settings)
        if not operands[0].per_row:
            raise ValueError(
                f"A total sums one node over the rows fed to its inputs, but {operands[0].label} has no input "
                "under it, or only under another total. Use np.sum to add the elements of an array."
            )
        return super().build(operands)


total: RowSum = _Total("total").described(
    "total(node): the sum of a node over the rows fed to its own inputs."
)

row_sum = RowSum("row_sum")
"""row_sum(x, over) or row_sum(x, over, unless). An x that is the same for all rows counts once for each."""

rows_of_both = Marker("rows_of_both", follows=None)
"""Has many rows only if both operands have. It serves as an `unless`, never as a value."""

ROW_COUNT = Op("row_count")
"""A leaf of lowered graphs: the number of rows fed."""


def _average(node: Node) -> Node:
    """The mean of a node over the rows fed to its own inputs."""
    return total.link(node) / row_sum.link(1, node)


average = PublicComposite("average", _average)
