"""One link of the chain rule, backward and forward, for each kind of operation."""

from __future__ import annotations

from collections.abc import Sequence

from graphnn.calculus.paths import Paths, Step
from graphnn.graph import Node, scalar_of
from graphnn.graph.leaves import CONSTANT
from graphnn.ops import reductions
from graphnn.ops.arithmetic import chain
from graphnn.ops.arrange import broadcast_to, zeros
from graphnn.ops.kinds import Elementwise, Factorisation, Linear
from graphnn.ops.logic import where
from graphnn.ops.markers import selected
from graphnn.ops.products import Contraction, chain_contract


def times(x: Node | None, y: Node | None) -> Node | None:
    """A product in the chain rule. None is a zero that is never built."""
    if x is None or y is None:
        return None
    if x.op is CONSTANT or y.op is CONSTANT:
        for factor, other in ((y, x), (x, y)):
            if (number := scalar_of(factor)) in (1, -1):
                return other if number == 1 else -other
    return chain.build((x, y))


def plus(terms: Sequence[Node | None]) -> Node | None:
    present = [term for term in terms if term is not None]
    return sum(present[1:], present[0]) if present else None


def pull_back(paths: Paths, step: Step, position: int, adjoint: Node) -> Node | None:
    """What the operand at `position` receives through this step."""
    received: Node | None = adjoint
    if isinstance(step.op, Elementwise):
        received = times(adjoint, paths.partial(step, position))
    elif isinstance(step.op, Linear):
        received = step.op.transposed(adjoint, step.node, position)
    return None if received is None else reductions.sum_to(received, step.operands[position].shape)


def push_forward(paths: Paths, step: Step, tangents: dict[int, Node]) -> Node | None:
    """The tangent of this step, from those of its operands, by position."""
    node, op = step.node, step.op
    if isinstance(op, Elementwise):
        moved = plus(
            [times(paths.partial(step, position), tangent) for position, tangent in tangents.items()]
        )
        return None if moved is None else broadcast_to(moved, node.shape)
    if isinstance(op, Contraction):
        return plus([contract_with(step, {position: tangent}) for position, tangent in tangents.items()])
    if isinstance(op, Linear):
        varying = [tangents[i] if i in tangents else zeros(step.operands[i].shape) for i in op.varying(node)]
        return op.build([*varying, *step.operands[len(varying) :]], node.settings)
    if isinstance(op, Factorisation):
        parts = [
            if_selected(tangent, factorisation_tangent(node, {i: tangent})) for i, tangent in tangents.items()
        ]
        return plus(parts)
    return next(iter(tangents.values()))


def contract_with(step: Step, replaced: dict[int, Node]) -> Node:
    """A contraction again, with other nodes in some positions."""
    operands = [replaced.get(position, operand) for position, operand in enumerate(step.operands)]
    return chain_contract.build(operands, step.node.settings)


def factorisation_tangent(node: Node, tangents: dict[int, Node]) -> Node:
    assert isinstance(node.op, Factorisation)
    given = [tangents.get(position) for position in range(len(node.predecessors))]
    return node.op.tangent(given, *node.predecessors, node, **node.settings)


def if_selected(cause: Node, effect: Node) -> Node:
    """A factorisation mixes all elements, so its effect is masked only if none of the cause is selected."""
    return where(reductions.any(selected(cause)), effect, 0)
