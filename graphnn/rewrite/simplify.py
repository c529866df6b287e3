"""Cheaper forms of single operations. Each gives the same value, to a rounding or two."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from graphnn.graph import Node, Op, Shape, scalar_of
from graphnn.graph.leaves import CONSTANT
from graphnn.ops.arithmetic import add, divide, multiply, negative, positive, power, sqrt, square, subtract
from graphnn.ops.arrange import embedded, reshape, reshaped, stretched
from graphnn.ops.logic import where


def _power(x: Node, y: Node) -> Node | None:
    match scalar_of(y):
        case 1:
            return x
        case 2:
            return x * x
        case 3:
            return x * x * x
        case 4:
            return (x * x) * (x * x)
        case 0.5:
            return sqrt(x)
        case -1:
            return 1 / x
        case -2:
            return (1 / x) * (1 / x)
    return None


def _is_power_of_two(number: float | None) -> bool:
    return number is not None and 2.0**-64 < abs(number) < 2.0**64 and abs(math.frexp(number)[0]) == 0.5


def _multiply(x: Node, y: Node) -> Node | None:
    """Scaling by a power of two is exact, so such factors can be gathered: (2·d)·½ is d."""
    if x.op is not CONSTANT and y.op is not CONSTANT:
        return None
    for factor, other in ((scalar_of(x), y), (scalar_of(y), x)):
        if factor == 1:
            return other
        if factor == -1:
            return -other
        if other.op is multiply and factor is not None and _is_power_of_two(factor):
            for inner, rest in (other.predecessors, other.predecessors[::-1]):
                if _is_power_of_two(scalar_of(inner)):
                    return rest * (factor * float(inner._value))
    return None


def _divide(x: Node, y: Node) -> Node | None:
    return x * (1 / y._value) if _is_power_of_two(scalar_of(y)) else None


def _embedded_alike(x: Node, y: Node) -> bool:
    return x.op is embedded and y.op is embedded and x.settings == y.settings


def _add(x: Node, y: Node) -> Node | None:
    # The inner sum is simplified in its turn, so without the second test this would recurse down two chains.
    if x.op is embedded and _embedded_alike(x, y) and not _embedded_alike(*x.predecessors, *y.predecessors):
        return embedded(x.predecessors[0] + y.predecessors[0], **x.settings)
    if y.op is negative:
        return x - y.predecessors[0]
    return y - x.predecessors[0] if x.op is negative else None


def _where(condition: Node, x: Node, y: Node) -> Node | None:
    holds = scalar_of(condition)
    if holds is None:
        return None
    return x if holds else y


_SIMPLER: dict[Op, Callable[..., Node | None]] = {
    add: _add,
    subtract: lambda x, y: x + y.predecessors[0] if y.op is negative else None,
    multiply: _multiply,
    divide: _divide,
    negative: lambda x: x.predecessors[0] if x.op is negative else None,
    positive: lambda x: x,
    square: lambda x: x * x,
    power: _power,
    where: _where,
}


def simplified(op: Op, operands: Sequence[Node], shape: Shape) -> Node | None:
    """A simpler node than `op` on these operands, if there is one. It may still need broadcasting to `shape`."""
    if op is reshaped and operands[0].op is reshaped:
        return reshape(operands[0].predecessors[0], shape)
    return _SIMPLER[op](*operands) if op in _SIMPLER else None


def unstretched(operand: Node) -> Node:
    """An elementwise operation broadcasts by itself, so it can do without an explicit broadcast."""
    return operand.predecessors[0] if operand.op is stretched else operand
