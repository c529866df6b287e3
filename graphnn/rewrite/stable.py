"""The table of written forms, and the forms that compute them without overflow or cancellation."""

from __future__ import annotations

from functools import cache

from graphnn.graph import Node, Op, scalar_of
from graphnn.ops.activations import logistic, logistic_slope, softplus
from graphnn.ops.arithmetic import absolute, power, square
from graphnn.ops.exponential import exp, log, log1p, sech_squared, tanh
from graphnn.rewrite.patterns import Lens, Rule, pattern


def _even_power_of_absolute(node: Node, lens: Lens) -> Node | None:
    """|x|² is smooth at 0, which the chain rule through |x| cannot see."""
    base, exponent = node.predecessors
    inner, even = lens.open(base, absolute), (scalar_of(exponent) or 1) % 2 == 0
    return inner.predecessors[0] ** exponent if inner is not None and even else None


def _rules() -> list[Rule]:
    return [
        pattern(lambda x: exp(x) / (1 + exp(x)), logistic),
        pattern(lambda x: 1 / (1 + exp(x)), lambda x: logistic(-x)),
        pattern(lambda x, a: a / (1 + exp(x)), lambda x, a: a * logistic(-x)),
        pattern(lambda x: 1 - logistic(x), lambda x: logistic(-x)),
        pattern(lambda x: logistic(x) - 1, lambda x: -logistic(-x)),
        pattern(lambda x: logistic(x) * logistic(-x), logistic_slope),
        pattern(lambda x: log(logistic(x)), lambda x: -softplus(-x)),
        pattern(lambda x: log(1 + exp(x)), softplus),
        pattern(lambda x: log1p(exp(x)), softplus),
        pattern(lambda x: 1 - tanh(x) ** 2, sech_squared),
        pattern(lambda x: 1 - tanh(x) * tanh(x), sech_squared),
        pattern(lambda x: abs(x) * abs(x), square),
        pattern(lambda x: square(abs(x)), square),
        Rule(power, absolute, _even_power_of_absolute),
    ]


@cache
def rules_by_operation() -> dict[Op, list[Rule]]:
    """The rules for each operation, in the order in which to try them."""
    table: dict[Op, list[Rule]] = {}
    for rule in _rules():
        table.setdefault(rule.op, []).append(rule)
    return table
