"""Circular and hyperbolic functions, and their inverses."""

from __future__ import annotations

import math

import numpy as np

from graphnn.graph import Node
from graphnn.ops.arithmetic import copysign, floor, sqrt
from graphnn.ops.bits import (
    ROUNDER,
    bits_add,
    multiply_add,
    pattern,
    polynomial,
    rarely,
    shift_left,
    shift_right,
)
from graphnn.ops.dispatch import NUMPY, implements
from graphnn.ops.exponential import exp, expm1, log1p
from graphnn.ops.kinds import Composite, Elementwise
from graphnn.ops.logic import where

# π/2 in parts. The first three have 33 bits, so their products with a count below 2²⁰ are exact.
_HALF_PI = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487111665e-21, 8.4784276603689e-32)
_FAR = 2.0**20


def _taylor(first: int, last: int) -> list[float]:
    """The coefficients in x² of sin(x)/x, from `first` = 1, or of cos x, from 0."""
    return [(-1) ** (power // 2) / math.factorial(power) for power in range(first, last + 1, 2)]


def _phased_sine(x: Node, phase: int) -> Node:
    """sin(x + phase·π/2). With x = kπ/2 + r, that is ±sin r or ±cos r, so sin and cos share their work."""
    rounded = multiply_add(x, 2 / math.pi, ROUNDER)
    k, r = rounded - ROUNDER, x
    for part in _HALF_PI:
        r = multiply_add(k, -part, r)
    sine, cosine = r * polynomial(r * r, _taylor(1, 17)), polynomial(r * r, _taylor(0, 16))
    even = floor(k / 2) == k / 2
    size = where(even, cosine, sine) if phase else where(even, sine, cosine)
    sign_bit = shift_left(shift_right(rounded + phase, pattern(1)), pattern(63))
    return rarely(abs(x) > _FAR, (far_cos if phase else far_sin)(x), bits_add(size, sign_bit))


far_sin = Elementwise("far_sin", np.sin, partials=None, c_name="sin")
far_cos = Elementwise("far_cos", np.cos, partials=None, c_name="cos")

sin: Elementwise = Elementwise(
    "sin", np.sin, lambda x, result: (cos(x),), lowered=lambda x: _phased_sine(x, 0)
)
cos: Elementwise = Elementwise(
    "cos", np.cos, lambda x, result: (-sin(x),), lowered=lambda x: _phased_sine(x, 1)
)
tan = Elementwise("tan", np.tan, lambda x, result: (1 + result**2,), lowered=lambda x: sin(x) / cos(x))

# A Chebyshev fit, good to 2⁻⁵⁴: (arctan t − t)/t³ in t² ≤ tan²(π/8).
_ARCTAN_TAIL = (
    -0.3333333333333333,
    0.19999999999995513,
    -0.1428571428466518,
    0.11111111015146714,
    -0.0909090457366906,
    0.07692183087342026,
    -0.06664509989818045,
    0.058581362519061465,
    -0.05085383488842831,
    0.03922974453661223,
    -0.019174543572021332,
)
_QUARTER_PI_LOW = 3.061616997868383e-17


def _arctan(x: Node) -> Node:
    """Turn back by π/4 once or twice, which leaves an angle within π/8 of 0."""
    size = abs(x)
    once, twice = size > math.tan(math.pi / 8), size > math.tan(3 * math.pi / 8)
    t = where(twice, -1, where(once, size - 1, size)) / where(twice, size, where(once, size + 1, 1))
    turns = once + twice
    small = multiply_add(t * t * t, polynomial(t * t, _ARCTAN_TAIL), turns * _QUARTER_PI_LOW)
    return copysign(multiply_add(turns, math.pi / 4, t + small), x)


arcsin = Elementwise(
    "arcsin",
    np.arcsin,
    lambda x, result: (1 / sqrt(1 - x**2),),
    lowered=lambda x: _arctan(x / sqrt((1 - x) * (1 + x))),
)
arccos = Elementwise(
    "arccos",
    np.arccos,
    lambda x, result: (-1 / sqrt(1 - x**2),),
    lowered=lambda x: 2 * _arctan(sqrt((1 - x) / (1 + x))),
)
arctan = Elementwise("arctan", np.arctan, lambda x, result: (1 / (1 + x**2),), lowered=_arctan)


def _arctan_slope_partials(x: Node, result: Node) -> tuple[Node]:
    written = 1 / (1 + x**2)
    return (-2 * x * written * written,)


arctan_slope = Elementwise(
    "arctan_slope",
    lambda x: 1 / (1 + x * x),
    _arctan_slope_partials,
    lowered=lambda x: 1 / multiply_add(x, x, 1),
    symbol="arctan′",
)
"""1 / (1 + x²), whose derivative by the quotient rule underflows too soon."""


def _hypot(x: Node, y: Node) -> Node:
    square = x * x + y * y
    return rarely(~((square > 1e-290) & (square < np.inf)), far_hypot(x, y), sqrt(square))


far_hypot = Elementwise("far_hypot", np.hypot, partials=None, c_name="hypot")
hypot = Elementwise("hypot", np.hypot, lambda x, y, result: (x / result, y / result), lowered=_hypot)


def _cosine_partials(x: Node, y: Node, result: Node) -> tuple[Node, Node]:
    radius = hypot(x, y)
    sine = y / radius
    return sine * (sine / radius), -(x / radius) * (sine / radius)


direction_cosine = Elementwise(
    "direction_cosine",
    lambda x, y: x / np.hypot(x, y),
    _cosine_partials,
    lowered=lambda x, y: x / hypot(x, y),
)
"""x / hypot(x, y), whose derivative by the quotient rule cancels where y is small."""


def _arctan2_partials(y: Node, x: Node, result: Node) -> tuple[Node, Node]:
    radius = hypot(x, y)
    return x / radius / radius, -(y / radius) / radius


def _arctan2(y: Node, x: Node) -> Node:
    angle = _arctan(y / x)
    return rarely(
        ~(abs(y / x) < np.inf), far_arctan2(y, x), where(x < 0, angle + copysign(math.pi, y), angle)
    )


far_arctan2 = Elementwise("far_arctan2", np.arctan2, partials=None, c_name="atan2")
arctan2 = Elementwise("arctan2", np.arctan2, _arctan2_partials, lowered=_arctan2)

implements("deg2rad", "radians")(lambda x: x * (math.pi / 180))
implements("rad2deg", "degrees")(lambda x: x * (180 / math.pi))
implements("angle")(lambda z: arctan2(0, z))


def _sinc(x: Node) -> Node:
    """Near 0, the derivatives of the quotient cancel, and those of the series do not."""
    angle = math.pi * x
    near = abs(angle) < 1
    small, large = where(near, angle, 0), where(near, 1, angle)
    return where(near, np.polyval(_taylor(1, 25)[::-1], small * small), sin(large) / large)


SINC = Composite("sinc", _sinc)
NUMPY["sinc"] = SINC.link


def _half_exp(size: Node, usual: Node) -> Node:
    """Far out, sinh and cosh are exp(size)/2, which is finite a little beyond where exp is."""
    return rarely(size > 700, exp(size - 32) * (math.exp(32) / 2), usual)


def _sinh(x: Node) -> Node:
    growth = expm1(abs(x))
    return copysign(_half_exp(abs(x), (growth + growth / (growth + 1)) / 2), x)


def _cosh(x: Node) -> Node:
    growth = exp(abs(x))
    return _half_exp(abs(x), (growth + 1 / growth) / 2)


sinh: Elementwise = Elementwise("sinh", np.sinh, lambda x, result: (cosh(x),), lowered=_sinh)
cosh: Elementwise = Elementwise("cosh", np.cosh, lambda x, result: (sinh(x),), lowered=_cosh)

arcsinh = Elementwise("arcsinh", np.arcsinh, lambda x, result: (1 / hypot(1, x),), c_name="asinh")
arccosh = Elementwise(
    "arccosh", np.arccosh, lambda x, result: (1 / sqrt(x - 1) / sqrt(x + 1),), c_name="acosh"
)
arctanh = Elementwise(
    "arctanh",
    np.arctanh,
    lambda x, result: (1 / (1 - x**2),),
    lowered=lambda x: copysign(log1p(2 * abs(x) / (1 - abs(x))) / 2, x),
)
