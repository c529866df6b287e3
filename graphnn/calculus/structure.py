"""Which nodes get their second derivative from their successors, and which need a sweep of their own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from graphnn.calculus.bends import Bends
from graphnn.calculus.paths import Paths, Step
from graphnn.graph import Node
from graphnn.ops.kinds import Elementwise, Factorisation, Linear
from graphnn.ops.products import Contraction
from graphnn.ops.rows import RowSum

_DISTINCT_TERMS = 1024
"""Beyond this many additive terms, some share a bit. That can only cause a sweep that was not needed."""


class Structure:
    """y is a sum of terms, each topped by a nonlinear node. Paths interact only if they reach the same term."""

    def __init__(self, paths: Paths, cross_terms: bool, stop_at_totals: bool = False) -> None:
        """With `stop_at_totals`, y is taken to be linear in its totals."""
        self._steps = paths.steps
        self.bends = Bends()
        self.bent = {step.node for step in paths.steps if step.links and self.bends.is_bent(step)}
        self.straight: set[Node] = set()
        """Nodes that are linear and have only linear nodes downstream."""
        self.under_total: set[Node] = set()
        self.couples_rows: set[Node] = set()
        """Nodes under a total in which y is nonlinear, so that their rows interact."""
        self._terms: dict[Node, int] = defaultdict(int)  # a bit for each term that a node's successors reach
        self._successors: dict[Node, list[Node]] = defaultdict(list)
        self._entangled: set[Node] = set()

        # From y backward, each node learns which terms it reaches. An operand is entangled, and so needs a
        # sweep, if it reaches one term by two ways: two successors, two elements of one, or two rows.
        count = 0
        for step in reversed(paths.steps):
            node, is_total = step.node, isinstance(step.op, RowSum)
            if is_total or node in self.under_total:
                self.under_total.update(operand for _, operand in step.links)
            reached = downstream = 0 if is_total and stop_at_totals else self._terms[node]
            if not reached and node in self.bent:
                reached, count = 1 << (count % _DISTINCT_TERMS), count + 1
            if not reached:
                self.straight.add(node)
                continue
            couples = cross_terms and (is_total or node in self.couples_rows)
            for operand, position in _first_links(step).items():
                interacts = self._terms[operand] & reached or (downstream and _copies(step, position))
                if couples or _needs_sweep(step, operand) or (cross_terms and interacts):
                    self._entangled.add(operand)
                if couples:
                    self.couples_rows.add(operand)
                self._terms[operand] |= reached
                self._successors[operand].append(node)

    def interact(self, node: Node, others: Iterable[Node]) -> bool:
        """Whether the node's successors reach a term that those of one of the others reach too."""
        return any(self._terms[node] & self._terms[other] for other in others)

    def plan(self, sources: Iterable[Node]) -> tuple[set[Node], list[Node]]:
        """Of the nodes whose second derivatives the sources need: those to pass back to, and those to sweep."""
        local, swept, needed = set(), [], set(sources)
        for step in self._steps:
            if step.node in needed and step.node in self._entangled:
                swept.append(step.node)
            elif step.node in needed:
                local.add(step.node)
                needed.update(self._successors[step.node])
        return local, swept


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
