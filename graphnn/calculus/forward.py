"""Forward mode: the chain rule, from the sources on to y.

tangent of a node = Σ ∂node/∂predecessor · tangent of the predecessor,   over the node's predecessors.
"""

from __future__ import annotations

from collections.abc import Container, Mapping

from graphnn.calculus.local import contract_with, factorisation_tangent, if_selected, plus, times
from graphnn.calculus.paths import Paths, Step
from graphnn.calculus.scopes import sum_rows
from graphnn.graph import Node
from graphnn.graph.origin import TANGENT, engine_pass, working_for
from graphnn.ops.arrange import broadcast_to, zeros
from graphnn.ops.kinds import Elementwise, Factorisation, Linear
from graphnn.ops.products import Contraction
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
            tangent = _push_forward(paths, step, moving)
            if tangent is not None and isinstance(step.op, RowSum):
                tangent = sum_rows(tangent, RowSum.over(node), RowSum.unless(node), rows_apart)
        if node in seeds:
            tangent = plus([tangent, seeds[node]])
        if tangent is not None:
            tangents[node] = tangent
    return tangents


def _push_forward(paths: Paths, step: Step, tangents: dict[int, Node]) -> Node | None:
    """The tangent of this step, from those of its operands, by position."""
    node, op = step.node, step.op
    if isinstance(op, Elementwise):
        moved = plus([times(paths.partial(step, i), tangent) for i, tangent in tangents.items()])
        return None if moved is None else broadcast_to(moved, node.shape)
    if isinstance(op, Contraction):
        return plus([contract_with(step, {position: tangent}) for position, tangent in tangents.items()])
    if isinstance(op, Linear):
        varying = [tangents[i] if i in tangents else zeros(step.operands[i].shape) for i in op.varying(node)]
        return op.build([*varying, *step.operands[len(varying) :]], node.settings)
    if isinstance(op, Factorisation):
        return plus([if_selected(t, factorisation_tangent(node, {i: t})) for i, t in tangents.items()])
    return next(iter(tangents.values()))  # a marker, a composite or a total passes its one tangent on
