"""The steps of a derivation: sums of products of partial derivatives, and their numbers.

At first order a step is the chain rule, with a term for each successor k of the element n:

    ∂y/∂n = Σ ∂y/∂k · ∂k/∂n

At second order each successor has two terms, and each pair of successors k before l has cross terms.
The last kind arises only where k itself feeds l.

    ∂²y/∂n² = Σ ∂²y/∂k²·(∂k/∂n)² + ∂y/∂k·∂²k/∂n²  +  Σ 2·∂²y/∂k∂l·∂k/∂n·∂l/∂n + 2·∂y/∂l·∂²l/∂k∂n·∂k/∂n
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from graphnn.calculus import grad, jvp, second
from graphnn.calculus.paths import Paths
from graphnn.graph import Node
from graphnn.ops.arithmetic import chain
from graphnn.ops.markers import derivative
from graphnn.runtime.function import Function
from graphnn.show.explain.elements import Place, reached
from graphnn.show.explain.routes import Hop, Routes

_LONGEST_CHAIN = 4


class Goal(NamedTuple):
    """A derivative of y that a step may work out."""

    place: Place
    order: int


@dataclass(eq=False)
class Factor:
    """∂top/∂bottom, to some power. It is that of a `hop`, or else the `goal` of another step, or mixed."""

    top: Place
    bottom: tuple[Place, ...]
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
        self.y = Place(routes.y, (0,) * routes.y.ndim)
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
        hops, more = self._routes.fan(goal.place)
        terms = [self._chain(hop) for hop in hops] if goal.order == 1 else list(self._second_order(hops))
        if not self.y.node.per_row and not goal.place.node.per_row:
            for term in terms:
                term.over_rows = any(map(_meets_rows, term.factors))
        return Step(goal, terms, more)

    def _chain(self, hop: Hop) -> Term:
        """The factors from a successor back toward y, as far as the next fork or neuron."""
        factors = [_slope(hop)]
        while (place := factors[0].top) != self.y:
            onward = self._routes.only_hop(place)
            needs_own_step = place.node in self._output_nodes or len(factors) + 1 == _LONGEST_CHAIN
            factors.insert(0, self._of_y(place, 1) if onward is None or needs_own_step else _slope(onward))
        return Term(factors)

    def _of_y(self, place: Place, order: int) -> Factor:
        """A derivative of y: in place if it is one hop away, and otherwise left to another step."""
        hop = self._routes.only_hop(place)
        if hop is not None and hop.target == self.y and (order == 1 or hop.bend is not None):
            return _slope(hop) if order == 1 else _bend(hop)
        return Factor(self.y, (place,) * order, goal=Goal(place, order))

    def _adjoint_factor(self, place: Place) -> list[Factor]:
        return [] if place == self.y else [self._of_y(place, 1)]

    def _second_order(self, hops: Sequence[Hop]) -> Iterator[Term]:
        for hop in hops:
            if self._adjoint_moves(hop.target, hop.target):
                yield Term([self._of_y(hop.target, 2), _slope(hop, power=2)])
            if hop.bend is not None:
                yield Term([*self._adjoint_factor(hop.target), _bend(hop)])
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

    def _adjoint_moves(self, place: Place, moving: Place) -> bool:
        return place != self.y and _depends(self._adjoint(place.node), place.index, moving)

    def evaluate(self, feed: Mapping[Node, Any], others: Sequence[Node]) -> list[Any]:
        """Fill in the numbers, each step's from those of its factors. Returns the values of other nodes."""
        goals = list(dict.fromkeys([*self.steps, *(factor.goal for factor in self.factors if factor.goal)]))
        engine = self._engine_nodes(goals)
        nodes = [engine[factor.goal] if factor.goal else self._marked(factor.node) for factor in self.factors]
        values = iter(values_of([*nodes, *(engine[goal] for goal in self.steps), *others], feed))
        for factor in self.factors:
            factor.value = next(values)
        for step in self.steps.values():
            step.engine_value = next(values)

        # In the engine's product, only a zero that a selection made wins against a NaN.
        probed: list[Any] = [math.nan] * len(nodes)
        if not all(np.isfinite(factor.value).all() for factor in self.factors):
            probed = values_of([self._marked(chain.link(node, math.nan)) for node in nodes], feed)
        unselected = {factor: value == 0 for factor, value in zip(self.factors, probed, strict=True)}
        with np.errstate(all="ignore"):
            for goal in sorted(self.steps, key=lambda goal: -goal.place.serial):
                self._add_up(self.steps[goal], unselected)
        return list(values)

    def _marked(self, node: Node | None) -> Node:
        """Only a derivative may combine a total with many rows, as a slope under an average does."""
        return derivative.link(node, self.y.node, method="contribution")

    def _engine_nodes(self, goals: Sequence[Goal]) -> dict[Goal, Node]:
        found: dict[Goal, Node] = {}
        for order, derive in ((1, grad), (2, second)):
            wanted = [goal for goal in goals if goal.order == order]
            derivatives = derive(self.y.node, [goal.place.node for goal in wanted])
            found |= {goal: goal.place.of(node) for goal, node in zip(wanted, derivatives, strict=True)}
        return found

    def _add_up(self, step: Step, unselected: Mapping[Factor, Any]) -> None:
        for term in step.terms:
            product: Any = np.float64(2 if term.is_cross else 1)
            for factor in term.factors:
                known = self.steps[factor.goal].value if factor.goal in self.steps else factor.value
                factor.value = known**factor.power
                product = product * factor.value
            for factor in term.factors:
                product = np.where(unselected[factor], 0.0, product)[()]
            term.value, term.size = product, np.abs(product)
            if np.ndim(product) > np.ndim(step.engine_value):
                term.value, term.size, term.over_rows = product.sum(), term.size.sum(), True

        is_seed = step.goal == Goal(self.y, 1)
        step.value = sum((term.value for term in step.terms), np.zeros_like(step.engine_value)[()] + is_seed)
        rows_may_cross = step.goal.order == 2 and any(term.over_rows for term in step.terms)
        if step.more != 0 or (rows_may_cross and np.isfinite(step.value).all() and not agrees(step)):
            step.rest = 0 * step.value if agrees(step) else step.engine_value - step.value
            step.value = step.value + step.rest


def agrees(step: Step) -> bool:
    """Whether a step comes to the engine's value, but for rounding."""
    scale = sum(term.size for term in step.terms) + np.abs(step.engine_value)
    with np.errstate(all="ignore"):
        close = np.isfinite(scale) & (np.abs(step.value - step.engine_value) <= 1e-10 * scale)
    both_missing = np.isnan(step.value) & np.isnan(step.engine_value)
    return bool(np.all(close | both_missing | (step.value == step.engine_value)))


def _slope(hop: Hop, power: int = 1) -> Factor:
    return Factor(hop.target, (hop.source,), power, hop=hop, node=hop.slope)


def _bend(hop: Hop) -> Factor:
    return Factor(hop.target, (hop.source,) * 2, hop=hop, node=hop.bend)


def _meets_rows(factor: Factor) -> bool:
    links = factor.hop.links if factor.hop else []
    return factor.top.node.per_row or any(link.source.node.per_row for link in links)


def _along(node: Node, moving: Place) -> Node:
    return jvp(node, {moving.node: moving.basis()}, unused="zero")


def _depends(node: Node, index: tuple[int, ...], source: Place) -> bool:
    flags = reached(Paths(node, [source.node]), source)
    return node in flags and bool(flags[node][index])


def values_of(nodes: Sequence[Node], feed: Mapping[Node, Any]) -> list[Any]:
    function = Function(nodes, "numpy")
    return function.evaluate(
        {node: value for node, value in feed.items() if node in function.graph}, warn=False
    )
