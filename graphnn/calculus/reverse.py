"""Reverse mode: the chain rule, from y back to its sources.

    ∂y/∂node = Σ ∂y/∂successor · ∂successor/∂node,   over the node's successors.

The left side is the node's adjoint. `pull_back` makes one term of the sum, and a `Tally` adds them up.
"""

from __future__ import annotations

from collections import defaultdict

from graphnn.calculus.local import factorisation_tangent, if_selected, times
from graphnn.calculus.paths import Paths, Step
from graphnn.calculus.scopes import Tally
from graphnn.graph import Node, Placeholder
from graphnn.graph.origin import BACKWARD, engine_pass, working_for
from graphnn.ops.kinds import Elementwise, Factorisation, Linear
from graphnn.ops.reductions import sum_to


@engine_pass
def backward(paths: Paths, seed: Node) -> dict[Node, Tally]:
    """The adjoint of each node on the paths, where `seed` is that of y itself: 1, for a gradient."""
    adjoints: dict[Node, Tally] = defaultdict(Tally)
    adjoints[paths.y].add(None, seed)
    for step in reversed(paths.steps):  # so that a node has heard from all its successors before its turn
        working_for.set((step.node, BACKWARD))  # a NaN in what is built next is blamed on this node
        # A scope is a sum over rows that is still owed. Without totals, there is just one adjoint.
        for scope, adjoint in adjoints[step.node].passed_on(step.node, paths).items():
            for position, predecessor in step.links:
                adjoints[predecessor].add(scope, pull_back(paths, step, position, adjoint))
    return adjoints


def pull_back(paths: Paths, step: Step, position: int, adjoint: Node) -> Node | None:
    """∂y/∂node · ∂node/∂predecessor, for the predecessor at `position`. None is zero."""
    term: Node | None
    if isinstance(step.op, Elementwise):
        term = times(adjoint, paths.partial(step, position))
    elif isinstance(step.op, Linear):
        term = step.op.transposed(adjoint, step.node, position)
    elif isinstance(step.op, Factorisation):
        term = _transposed_tangent(step, position, adjoint)
    else:  # a marker, a composite or a total, whose partial is 1
        term = adjoint
    # An element that was broadcast has many successors, so it receives their sum.
    return None if term is None else sum_to(term, step.operands[position].shape)


def _transposed_tangent(step: Step, position: int, adjoint: Node) -> Node | None:
    """A factorisation states only its forward rule. That rule is linear, so a backward pass transposes it."""
    tangent = Placeholder(step.operands[position].shape)
    rule = Paths(factorisation_tangent(step.node, {position: tangent}), [tangent])
    received = backward(rule, adjoint)[tangent].whole(tangent)
    return None if received is None else if_selected(adjoint, received)
