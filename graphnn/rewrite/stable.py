"""The table of written forms, and the forms that compute them without overflow or cancellation."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np

from graphnn.graph import Node, Op
from graphnn.ops.activations import logistic, logistic_slope, relu, softplus
from graphnn.ops.arithmetic import (
    absolute,
    divide,
    multiply,
    one_minus_square,
    power,
    power_slope,
    sqrt,
    square,
)
from graphnn.ops.exponential import exp, log, log1p, sech_squared, tanh
from graphnn.ops.logic import maximum, where
from graphnn.ops.norms import LENGTH, scaled_sqrt
from graphnn.ops.trigonometric import arctan_slope, direction_cosine, hypot
from graphnn.rewrite import softmax
from graphnn.rewrite.patterns import Lens, Rule, pattern

_ROOTS = (absolute, LENGTH, hypot, sqrt)


def _even_power(node: Node, lens: Lens) -> Node | None:
    """|x|² and (‖x‖/a)² are smooth at 0, which the chain rule through the kink or the root cannot see."""
    base, *other = node.predecessors
    if node.op is multiply:
        exponent = 2.0 if lens.same(base, other[0]) else None
    else:
        exponent = lens.number(other[0]) if other else 2.0
    if not exponent or exponent % 2 or (inner := lens.open(base, *_ROOTS, multiply, divide)) is None:
        return None
    if inner.op in _ROOTS:
        return _raised(_squared(inner), exponent / 2)
    a, b = inner.predecessors
    for root, scale in [(a, b), (b, a)] if inner.op is multiply else [(a, b)]:
        if (found := lens.open(root, *_ROOTS)) is not None and not scale.shape:
            return _raised(_squared(found, lambda x, scale=scale: inner.op(x, scale)), exponent / 2)
    return None


def _raised(x: Node, exponent: float) -> Node:
    return x if exponent == 1 else x**exponent


def _squared(root: Node, scaled: Callable[..., Node] = lambda x: x) -> Node:
    """The square of scaled(root). Scaling comes first, as it was written, so that nothing new overflows."""
    x = root.predecessors[0]
    if root.op is sqrt:
        return scaled(scaled(x * where(x < 0, np.nan, 1)))
    if root.op is hypot:
        return scaled(x) ** 2 + scaled(root.predecessors[1]) ** 2
    if root.op is LENGTH:
        return (scaled(x) ** 2).sum(root.settings["axes"], keepdims=root.settings["keepdims"])
    return scaled(x) ** 2


def _slope_of_power(x: Node, y: Node) -> Node:
    """y·xʸ⁻¹, as y·xʸ/x where both are small. There xʸ⁻² overflows long before the second derivative does."""
    small = (x > 0) & (x < 1) & (abs(y) < 0.5)
    return y * x ** where(small | (x == 0) & (y == 0), y, y - 1) / where(small, x, 1)


def _rules() -> list[Rule]:
    return [
        pattern(lambda x: exp(x) / (1 + exp(x)), logistic),
        pattern(lambda x, a: a * exp(x) / (1 + exp(x)), lambda x, a: a * logistic(x)),
        pattern(lambda x: 1 / (1 + exp(x)), lambda x: logistic(-x)),
        pattern(lambda x, a: a / (1 + exp(x)), lambda x, a: a * logistic(-x)),
        pattern(lambda x: (1 + exp(x)) ** -1, lambda x: logistic(-x)),
        pattern(lambda x: exp(x) / (1 + exp(x)) ** 2, logistic_slope),
        pattern(lambda x: 1 - logistic(x), lambda x: logistic(-x)),
        pattern(lambda x: -logistic(x) + 1, lambda x: logistic(-x)),
        pattern(lambda x: logistic(x) - 1, lambda x: -logistic(-x)),
        pattern(lambda x: logistic(x) * logistic(-x), logistic_slope),
        pattern(lambda x: log(logistic(x)), lambda x: -softplus(-x)),
        pattern(lambda x: log1p(-logistic(x)), lambda x: -softplus(x)),
        pattern(lambda x: log(1 + exp(x)), softplus),
        pattern(lambda x: log1p(exp(x)), softplus),
        # Softplus and cross-entropy as they are made safe by hand, with kinks that cancel.
        pattern(lambda x: maximum(x, 0) + softplus(-abs(x)), softplus),
        pattern(lambda x: relu(x) + softplus(-abs(x)), softplus),
        pattern(lambda x, a: softplus(-abs(x)) + (maximum(x, 0) - a), lambda x, a: softplus(x) - a),
        *softmax.rules(),
        pattern(lambda x: 1 - tanh(x) ** 2, sech_squared),
        pattern(lambda x: 1 - tanh(x) * tanh(x), sech_squared),
        pattern(lambda x: 1 - square(tanh(x)), sech_squared),
        pattern(power_slope, _slope_of_power),
        pattern(lambda x: 1 - x**2, one_minus_square),
        pattern(lambda x: 1 / (1 + x**2), arctan_slope),
        pattern(lambda x, y: x / hypot(x, y), direction_cosine),
        pattern(lambda x, y: y / hypot(x, y), lambda x, y: direction_cosine(y, x)),
        *(
            Rule(op, inner, _even_power)
            for op in (power, square, multiply)
            for inner in (absolute, hypot, sqrt, scaled_sqrt)
        ),
        *(Rule(op, inner, _even_power) for op in (power, square) for inner in (multiply, divide)),
    ]


class RuleTable(dict[tuple[Op | None, ...], list[Rule]]):
    """From the operations of a node and its operands to the rules that may match, in the order to try them."""

    def __init__(self, rules: list[Rule]) -> None:
        self._rules = rules
        self.outer = {rule.op for rule in rules}
        self.inner = {op: op for rule in rules for op in (rule.inner, rule.other) if op}
        """Any other operation is looked up as None, so that the table keeps no user's function alive."""

    def __missing__(self, ops: tuple[Op | None, ...]) -> list[Rule]:
        outer, *inner = ops
        self[ops] = [rule for rule in self._rules if rule.op is outer and rule.may_match(inner)]
        return self[ops]


@cache
def stable_forms() -> RuleTable:
    return RuleTable(_rules())
