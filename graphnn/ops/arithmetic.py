"""Arithmetic, powers and rounding."""

from __future__ import annotations

import numpy as np

from graphnn.graph import Node, scalar_of
from graphnn.ops.dispatch import NUMPY
from graphnn.ops.kinds import Elementwise
from graphnn.ops.logic import where

add = Elementwise("add", np.add, lambda x, y, result: (1, 1), symbol="+")
subtract = Elementwise("subtract", np.subtract, lambda x, y, result: (1, -1), symbol="−")
multiply = Elementwise("multiply", np.multiply, lambda x, y, result: (y, x), symbol="·")
# Not −x/y², whose denominator overflows long before the result does.
divide = Elementwise("divide", np.divide, lambda x, y, result: (1 / y, -result / y), symbol="/")
negative = Elementwise("negative", np.negative, lambda x, result: (-1,), symbol="−")
positive = Elementwise("positive", np.positive, lambda x, result: (1,), lowered=lambda x: x, symbol="+")

chain = Elementwise("chain", np.multiply, lambda x, y, result: (y, x), symbol="·")
"""The product in the chain rule. A factor that was not selected makes it 0, even if the other is NaN."""

floor = Elementwise("floor", np.floor, partials=None)
ceil = Elementwise("ceil", np.ceil, partials=None)
trunc = Elementwise("trunc", np.trunc, partials=None)
rint = Elementwise("rint", np.rint, partials=None)
sign = Elementwise("sign", np.sign, partials=None, lowered=lambda x: where(x > 0, 1, where(x < 0, -1, x + 0)))

absolute = Elementwise("absolute", np.absolute, lambda x, result: (sign(x),), symbol="abs")
copysign: Elementwise = Elementwise(
    "copysign", np.copysign, lambda x, y, result: (sign(x) * copysign(1, y), None)
)

square = Elementwise("square", np.square, lambda x, result: (2 * x,), lowered=lambda x: x * x)
sqrt = Elementwise("sqrt", np.sqrt, lambda x, result: (1 / (2 * result),), symbol="√")
cbrt = Elementwise("cbrt", np.cbrt, lambda x, result: (1 / (3 * result**2),), c_name="cbrt", symbol="∛")

one_minus_square = Elementwise(
    "one_minus_square",
    lambda x: (1 - x) * (1 + x),
    lambda x, result: (-2 * x,),
    lowered=lambda x: (1 - x) * (1 + x),
)
"""1 − x², without the cancellation."""


def power_slope(x: Node, y: Node) -> Node:
    """∂xʸ/∂x. x⁰ is constant, where the plain rule would give 0·∞."""
    return y * x ** where((x == 0) & (y == 0), 0, y - 1)


def _power_partials(x: Node, y: Node, result: Node) -> tuple[Node | float | None, Node | None]:
    exponent = scalar_of(y)
    if exponent in (0, 1):
        return exponent, None
    if exponent is not None:
        return exponent * (x if exponent == 2 else x ** (exponent - 1)), None
    if (scalar_of(x) or 0) > 0:
        return y * x ** (y - 1), result * NUMPY["log"](x)
    return power_slope(x, y), result * NUMPY["log"](where((x == 0) & (y > 0), 1, x))  # 0ʸ is constant too


def _lowered_power(x: Node, y: Node) -> Node:
    from graphnn.ops.exponential import vector_power  # that module is built on this one

    return vector_power(x, y)


power = Elementwise("power", np.power, _power_partials, lowered=_lowered_power, symbol="^")

NUMPY.update(fabs=absolute.link, float_power=power.link, reciprocal=lambda x: 1 / x)
