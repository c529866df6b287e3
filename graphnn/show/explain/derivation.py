"""The steps of a derivation: sums of products of partial derivatives.

At first order a step is the chain rule, with a term for each successor k of the element n:

    ∂y/∂n = Σ ∂y/∂k · ∂k/∂n

At second order each successor has two terms, and each pair of successors k before l has cross terms.
The last kind arises only where k itself feeds l.

    ∂²y/∂n² = Σ ∂²y/∂k²·(∂k/∂n)² + ∂y/∂k·∂²k/∂n²  +  Σ 2·∂²y/∂k∂l·∂k/∂n·∂l/∂n + 2·∂y/∂l·∂²l/∂k∂n·∂k/∂n
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, NamedTuple

from graphnn.calculus import grad, jvp
from graphnn.calculus.paths import Paths
from graphnn.graph import Node
from graphnn.show.explain.elements import Element, reached
from graphnn.show.explain.links import Hop
from graphnn.show.explain.routes import Routes

_LONGEST_CHAIN = 4
"""The most factors in one term."""


class Goal(NamedTuple):
    """A derivative of y that a step may work out."""

    element: Element
    order: int


@dataclass(eq=False)
class Factor:
    """∂top/∂bottom, to some power.

    A local derivative has a `hop`, a derivative of y that is left to another step has a `goal`, and a mixed
    second derivative has neither.
    """

    top: Element
    bottom: tuple[Element, ...]
    power: int = 1
    hop: Hop | None = None
    goal: Goal | None = None
    node: Node | None = None
    """What computes it. A goal's comes later, so that one pass serves all goals."""
    value: Any = None


@dataclass(eq=False)
class Term:
    factors: list[Factor]
    is_cross: bool = False
    """A cross term counts twice, once for each order of its pair."""
    over_rows: bool = False
    value: Any = None
    size: Any = None
    """The value if nothing cancelled between rows, which is the scale of its rounding."""


@dataclass(eq=False)
class Step:
    goal: Goal
    terms: list[Term] = field(default_factory=list)
    more: int | None = 0
    """How many successors have no term of their own; None if they were not counted."""
    rest: Any = None
    """What those add; or, if there are none, the cross terms between rows."""
    value: Any = None
    engine_value: Any = None


class Derivation:
    """The first step works out the goal, and each later one a factor of an earlier one."""

    def __init__(self, routes: Routes, goal: Goal, most_steps: int | None, output_nodes: set[Node]) -> None:
        self._routes, self._output_nodes = routes, output_nodes
        self.y = Element(routes.y, (0,) * routes.y.ndim)
        self._adjoints: dict[Node, Node] = {}
        self.steps: dict[Goal, Step] = {}
        waiting = deque([goal])
        while waiting and len(self.steps) != most_steps:
            goal = waiting.popleft()
            if goal not in self.steps:
                step = self.steps[goal] = self._step(goal)
                waiting += [factor.goal for term in step.terms for factor in term.factors if factor.goal]
        self.factors = [f for step in self.steps.values() for term in step.terms for f in term.factors]
        self.is_cut = any(goal not in self.steps for goal in waiting)

    def _step(self, goal: Goal) -> Step:
        hops, more = self._routes.fan(goal.element)
        terms = [self._chain(hop) for hop in hops] if goal.order == 1 else list(self._second_order(hops))
        if not self.y.node.per_row and not goal.element.node.per_row:
            for term in terms:
                term.over_rows = any(map(_meets_rows, term.factors))
        return Step(goal, terms, more)

    def _chain(self, hop: Hop) -> Term:
        """The factors from a successor back toward y, as far as the next fork or neuron."""
        factors = [_slope(hop)]
        while (element := factors[0].top) != self.y:
            onward = self._routes.only_hop(element)
            needs_own_step = element.node in self._output_nodes or len(factors) + 1 == _LONGEST_CHAIN
            factors.insert(0, self._of_y(element, 1) if onward is None or needs_own_step else _slope(onward))
        return Term(factors)

    def _of_y(self, element: Element, order: int) -> Factor:
        """A derivative of y: in place if it is one hop away, and otherwise left to another step."""
        hop = self._routes.only_hop(element)
        if hop is not None and hop.target == self.y and (order == 1 or hop.curvature is not None):
            return _slope(hop) if order == 1 else _curvature(hop)
        return Factor(self.y, (element,) * order, goal=Goal(element, order))

    def _adjoint_factor(self, element: Element) -> list[Factor]:
        return [] if element == self.y else [self._of_y(element, 1)]

    def _second_order(self, hops: Sequence[Hop]) -> Iterator[Term]:
        for hop in hops:
            if self._adjoint_moves(hop.target, hop.target):
                yield Term([self._of_y(hop.target, 2), _slope(hop, power=2)])
            if hop.curvature is not None:
                yield Term([*self._adjoint_factor(hop.target), _curvature(hop)])
        for first, last in combinations(sorted(hops, key=lambda hop: hop.target.serial), 2):
            yield from self._cross_terms(first, last)

    def _cross_terms(self, first: Hop, last: Hop) -> Iterator[Term]:
        early, late = first.target, last.target
        # Where only one of the two has rows, its adjoint is the one that keeps them apart.
        moving, held = (late, early) if early.node.per_row > late.node.per_row else (early, late)
        if self._adjoint_moves(held, moving):
            mixed = _along(held.of(self._adjoint(held.node)), moving)
            yield Term(
                [Factor(self.y, (early, late), node=mixed), _slope(first), _slope(last)], is_cross=True
            )
        if early.node is not late.node and _depends(last.slope, (), early):
            mixed_factor = Factor(late, (early, last.source), node=_along(last.slope, early))
            yield Term([*self._adjoint_factor(late), mixed_factor, _slope(first)], is_cross=True)

    def _adjoint(self, node: Node) -> Node:
        if node not in self._adjoints:
            self._adjoints[node] = grad(self.y.node, node)
        return self._adjoints[node]

    def _adjoint_moves(self, element: Element, moving: Element) -> bool:
        """Whether ∂y/∂element depends on `moving`, and so has a derivative along it."""
        return element != self.y and _depends(self._adjoint(element.node), element.index, moving)


def _slope(hop: Hop, power: int = 1) -> Factor:
    return Factor(hop.target, (hop.source,), power, hop=hop, node=hop.slope)


def _curvature(hop: Hop) -> Factor:
    return Factor(hop.target, (hop.source,) * 2, hop=hop, node=hop.curvature)


def _meets_rows(factor: Factor) -> bool:
    links = factor.hop.links if factor.hop else []
    return factor.top.node.per_row or any(link.source.node.per_row for link in links)


def _along(node: Node, moving: Element) -> Node:
    """The node's derivative with respect to one element."""
    return jvp(node, {moving.node: moving.basis()}, unused="zero")


def _depends(node: Node, index: tuple[int, ...], source: Element) -> bool:
    """Whether node[index] depends on the source."""
    flags = reached(Paths(node, [source.node]), source)
    return node in flags and bool(flags[node][index])
