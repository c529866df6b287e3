"""Forward mode: each node's tangent follows from those of its operands."""

from __future__ import annotations

from collections.abc import Container, Mapping

from graphnn.calculus.local import plus, push_forward
from graphnn.calculus.paths import Paths
from graphnn.calculus.scopes import sum_rows
from graphnn.graph import Node
from graphnn.graph.origin import TANGENT, engine_pass, working_for
from graphnn.ops.rows import RowSum


@engine_pass
def forward(
    paths: Paths, seeds: Mapping[Node, Node], rows_apart: Node | None = None, skip: Container[Node] = ()
) -> dict[Node, Node]:
    """The tangent of each node that moves when the seeded nodes move along their seeds.

    If `rows_apart` is fed many rows, each of them moves by itself, so totals keep their tangents per row.
    """
    tangents: dict[Node, Node] = {}
    for step in paths.steps:
        node, tangent = step.node, None
        moving = {position: tangents[operand] for position, operand in step.links if operand in tangents}
        if moving and node not in skip:
            working_for.set((node, TANGENT))
            tangent = push_forward(paths, step, moving)
            if tangent is not None and isinstance(step.op, RowSum):
                tangent = sum_rows(tangent, RowSum.over(node), RowSum.unless(node), rows_apart)
        if node in seeds:
            tangent = plus([tangent, seeds[node]])
        if tangent is not None:
            tangents[node] = tangent
    return tangents
