"""The products and sums that the chain rule is built from, in both modes and at both orders."""

from __future__ import annotations

from collections.abc import Sequence

from graphnn.calculus.paths import Step
from graphnn.graph import Node, scalar_of
from graphnn.graph.leaves import CONSTANT
from graphnn.ops import reductions
from graphnn.ops.arithmetic import chain
from graphnn.ops.kinds import Factorisation
from graphnn.ops.logic import where
from graphnn.ops.markers import selected
from graphnn.ops.products import chain_contract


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
