"""Reverse mode: each node receives the sum of what comes back through its successors."""

from __future__ import annotations

from collections import defaultdict

from graphnn.calculus.local import factorisation_tangent, if_selected, pull_back
from graphnn.calculus.paths import Paths, Step
from graphnn.calculus.scopes import Tally
from graphnn.graph import Node, Placeholder
from graphnn.graph.origin import BACKWARD, engine_pass, working_for
from graphnn.ops.kinds import Factorisation
from graphnn.ops.rows import RowSum


@engine_pass
def backward(paths: Paths, seed: Node) -> dict[Node, Tally]:
    """The adjoint ∂y/∂node of each node on the paths, where `seed` is that of y itself."""
    adjoints: dict[Node, Tally] = defaultdict(Tally)
    adjoints[paths.y].add(None, seed)
    for step in reversed(paths.steps):
        working_for.set((step.node, BACKWARD))
        pull = _transposed_tangent if isinstance(step.op, Factorisation) else pull_back
        for scope, adjoint in passed_on(step, adjoints[step.node]).items():
            for position, predecessor in step.links:
                adjoints[predecessor].add(scope, pull(paths, step, position, adjoint))
    return adjoints


def passed_on(step: Step, received: Tally) -> Tally:
    """What a step hands to its operands, once all its successors have been heard."""
    received.settle(step.node)
    return received.through(step.node) if isinstance(step.op, RowSum) else received


def _transposed_tangent(paths: Paths, step: Step, position: int, adjoint: Node) -> Node | None:
    """A factorisation states only its forward rule. That rule is linear, so a backward pass transposes it."""
    tangent = Placeholder(step.operands[position].shape)
    rule = Paths(factorisation_tangent(step.node, {position: tangent}), [tangent])
    received = backward(rule, adjoint)[tangent].whole(tangent)
    return None if received is None else if_selected(adjoint, received)
