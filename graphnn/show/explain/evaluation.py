"""The numbers of a derivation: each factor's from the engine, and each step's from its factors."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from graphnn.calculus import grad, second
from graphnn.graph import Node
from graphnn.ops.arithmetic import chain
from graphnn.ops.markers import derivative
from graphnn.show.explain.derivation import Derivation, Factor, Goal, Step
from graphnn.show.explain.elements import values_of


def evaluate(derivation: Derivation, feed: Mapping[Node, Any], others: Sequence[Node]) -> list[Any]:
    """Fill in the numbers. Returns the values of the other nodes, which are computed in the same run."""
    y, steps, factors = derivation.y.node, derivation.steps, derivation.factors
    engine = _engine_nodes(y, [*steps, *(factor.goal for factor in factors if factor.goal)])
    nodes = [engine[factor.goal] if factor.goal else _marked(factor.node, y) for factor in factors]
    values = iter(values_of([*nodes, *(engine[goal] for goal in steps), *others], feed))
    for factor in factors:
        factor.value = next(values)
    for step in steps.values():
        step.engine_value = next(values)

    unselected: dict[Factor, Any] = {}
    if not all(np.isfinite(factor.value).all() for factor in factors):
        # In the engine's product, only a zero that a selection made wins against a NaN.
        times_nan = values_of([_marked(chain.link(node, math.nan), y) for node in nodes], feed)
        unselected = {factor: value == 0 for factor, value in zip(factors, times_nan, strict=True)}
    with np.errstate(all="ignore"):
        for goal in sorted(steps, key=lambda goal: -goal.element.serial):  # from y backward
            _add_up(steps[goal], derivation, unselected)
    return list(values)


def _marked(node: Node | None, y: Node) -> Node:
    """Only a derivative may combine a total with many rows, as a slope under an average does."""
    return derivative.link(node, y, method="contribution")


def _engine_nodes(y: Node, goals: Sequence[Goal]) -> dict[Goal, Node]:
    found: dict[Goal, Node] = {}
    for order, derive in ((1, grad), (2, second)):
        wanted = [goal for goal in dict.fromkeys(goals) if goal.order == order]
        derivatives = derive(y, [goal.element.node for goal in wanted])
        found |= {goal: goal.element.of(node) for goal, node in zip(wanted, derivatives, strict=True)}
    return found


def _add_up(step: Step, derivation: Derivation, unselected: Mapping[Factor, Any]) -> None:
    for term in step.terms:
        product: Any = np.float64(2 if term.is_cross else 1)
        for factor in term.factors:
            if factor.goal in derivation.steps:
                factor.value = derivation.steps[factor.goal].value
            factor.value = factor.value**factor.power
            product = product * factor.value
        for factor in term.factors:
            product = np.where(unselected.get(factor, False), 0.0, product)[()]
        term.value, term.size = product, np.abs(product)
        if np.ndim(product) > np.ndim(step.engine_value):
            term.value, term.size, term.over_rows = product.sum(), term.size.sum(), True

    is_seed = step.goal == Goal(derivation.y, 1)  # ∂y/∂y = 1 has no terms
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
