"""Which nodes get their second derivative from their successors, and which need a sweep of their own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from graphnn.calculus.paths import Paths, Step
from graphnn.graph import Node
from graphnn.ops.kinds import Elementwise, Factorisation, Linear
from graphnn.ops.products import Contraction
from graphnn.ops.rows import RowSum

_DISTINCT_TERMS = 1024
"""Beyond this many additive terms, some share a bit. That can only cause a sweep that was not needed."""


class Structure:
    """y is a sum of terms, each topped by a nonlinear node. Paths interact only if they reach the same term."""

    def __init__(self, paths: Paths, is_bent: Callable[[Step], bool], cross_terms: bool) -> None:
        self.bent = {step.node for step in paths.steps if step.links and is_bent(step)}
        self.straight: set[Node] = set()
        """Nodes that are linear and have only linear nodes downstream."""
        self.couples_rows: set[Node] = set()
        """Nodes under a total in which y is nonlinear, so that their rows interact."""

        terms: dict[Node, int] = defaultdict(int)  # a bit for each term that a node's successors reach
        successors: dict[Node, list[Node]] = defaultdict(list)
        entangled: set[Node] = set()
        count = 0
        for step in reversed(paths.steps):
            node = step.node
            reached = downstream = terms[node]
            if not reached and node in self.bent:
                reached, count = 1 << count % _DISTINCT_TERMS, count + 1
            if not reached:
                self.straight.add(node)
                continue
            couples = cross_terms and (isinstance(step.op, RowSum) or node in self.couples_rows)
            for operand, position in _first_links(step).items():
                interacts = terms[operand] & reached or (downstream and _copies(step, position))
                if couples or _needs_sweep(step, operand) or (cross_terms and interacts):
                    entangled.add(operand)
                if couples:
                    self.couples_rows.add(operand)
                terms[operand] |= reached
                successors[operand].append(node)

        self.local: set[Node] = set()
        self.swept: list[Node] = []
        needed = set(paths.sources)
        for step in paths.steps:
            if step.node in needed and step.node in entangled:
                self.swept.append(step.node)
            elif step.node in needed:
                self.local.add(step.node)
                needed.update(successors[step.node])


def _first_links(step: Step) -> dict[Node, int]:
    """Each operand that moves, with its position, or −1 if it is in several."""
    positions: dict[Node, int] = {}
    for position, operand in step.links:
        positions[operand] = -1 if operand in positions else position
    return positions


def _copies(step: Step, position: int) -> bool:
    """Whether one element of an operand may reach several elements of the step."""
    if isinstance(step.op, Elementwise):
        return any(operand.size != step.node.size for at, operand in step.links if position in (at, -1))
    if isinstance(step.op, Linear):
        return position < 0 or (step.node.size > 1 and step.op.copies(step.node, position))
    return False


def _needs_sweep(step: Step, operand: Node) -> bool:
    """Whether the step bends in a way that is not element by element."""
    twice = isinstance(step.op, Contraction) and all(other is operand for other in step.operands)
    return twice or isinstance(step.op, Factorisation)
