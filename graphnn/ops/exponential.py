"""Exponentials, logarithms and tanh, with the range reductions that make them vector code."""

from __future__ import annotations

import math

import numpy as np

from graphnn.graph import Node
from graphnn.ops.arithmetic import copysign
from graphnn.ops.bits import (
    ROUNDER,
    bits_add,
    bits_and,
    bits_of,
    bits_or,
    bits_subtract,
    multiply_add,
    pattern,
    polynomial,
    shift_left,
    shift_right,
)
from graphnn.ops.kinds import Elementwise
from graphnn.ops.logic import where

# ln 2 in two parts. The first ends in zeros, so that its product with an exponent is exact.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_BIAS, _FRACTION_BITS = 1023, pattern(52)

# Chebyshev fits, good to 2⁻⁵⁵: (eʳ − 1 − r)/r² for |r| ≤ ½ ln 2, and (2 atanh s − 2s)/s³ in s² ≤ 0.0295.
_EXP_TAIL = (
    0.5000000000000001,
    0.16666666666666669,
    0.04166666666662413,
    0.008333333333330062,
    0.0013888888917213717,
    0.00019841269863053618,
    2.4801521295954376e-05,
    2.7557268459997064e-06,
    2.7620088445409746e-07,
    2.510038549551032e-08,
)
_LOG_TAIL = (
    0.666666666666667,
    0.3999999999989819,
    0.28571428626570206,
    0.2222221103781659,
    0.18182896183483085,
    0.15331487235865734,
    0.14619343453512615,
)


def _reduced(x: Node, bias: int) -> tuple[Node, Node, Node]:
    """Write x as k ln 2 + r. Return a float with k + bias in its lowest bits, r, and (eʳ − 1 − r)/r²."""
    rounded = multiply_add(x, 1 / math.log(2), ROUNDER + bias)
    k = rounded - (ROUNDER + bias)
    r = multiply_add(k, -_LN2_LOW, multiply_add(k, -_LN2_HIGH, x))
    return rounded, r, polynomial(r, _EXP_TAIL)


def _exp(x: Node) -> Node:
    x = where(x < -746, -746, x)
    rounded, r, tail = _reduced(where(x > 710, 710, x), 2 * _BIAS)
    # 2ᵏ is applied in two halves, since alone it may overflow or be subnormal where eˣ is not.
    half = shift_right(rounded, pattern(1))
    first, second = shift_left(half, _FRACTION_BITS), shift_left(bits_subtract(rounded, half), _FRACTION_BITS)
    return multiply_add(multiply_add(tail, r, 1), r, 1) * first * second


def decay(x: Node) -> tuple[Node, Node]:
    """exp(−|x|) and 1 − exp(−|x|), for lowered forms. With no overflow to allow for, it takes fewer steps."""
    distance = abs(x)
    rounded, r, tail = _reduced(-where(distance > 746, 746, distance), _BIAS + 64)
    scale = shift_left(rounded, _FRACTION_BITS)
    growth = multiply_add(tail, r * r, r)
    power = scale * 2.0**-64
    return multiply_add(growth, scale, scale) * 2.0**-64, multiply_add(growth, -power, 1 - power)


def _expm1(x: Node) -> Node:
    bounded = where(x < -40, -40, x)
    rounded, r, tail = _reduced(where(bounded > 710, 710, bounded), _BIAS - 1)
    half_scale = shift_left(rounded, _FRACTION_BITS)
    result = 2 * multiply_add(multiply_add(tail, r * r, r), half_scale, half_scale - 0.5)
    return where(abs(x) < 2.0**-54, x, result)


def _log_plus(x: Node, correction: Node | float) -> Node:
    """ln x + correction, for finite normal x. With x = 2ᵏm and m near 1, ln m = 2 atanh((m − 1)/(m + 1))."""
    root_half = math.sqrt(0.5)
    shifted = bits_add(x, pattern(bits_of(1.0) - bits_of(root_half)))
    k = bits_or(shift_right(shifted, _FRACTION_BITS), 2.0**52) - (2.0**52 + _BIAS)
    f = bits_add(bits_and(shifted, pattern(2**52 - 1)), root_half) - 1
    s = f / (2 + f)
    small = multiply_add(s, s * s * polynomial(s * s, _LOG_TAIL) - f, multiply_add(k, _LN2_LOW, correction))
    return multiply_add(k, _LN2_HIGH, small + f)


def _at_the_edges(x: Node, logarithm: Node) -> Node:
    return where(x > 0, where(x < np.inf, logarithm, x), where(x == 0, -np.inf, np.nan))


def _log(x: Node) -> Node:
    subnormal = x < 2.0**-1022
    return _at_the_edges(
        x, _log_plus(where(subnormal, x * 2.0**54, x), where(subnormal, -54 * math.log(2), 0))
    )


def _log1p(x: Node) -> Node:
    rounded = 1 + x
    return _at_the_edges(rounded, where(x == 0, x, _log_plus(rounded, (x - (rounded - 1)) / rounded)))


def _tanh(x: Node) -> Node:
    remaining, lost = decay(2 * x)
    return copysign(lost * (1 / (1 + remaining)), x)


def _sech_squared(x: Node) -> Node:
    remaining, _ = decay(2 * x)
    share = 1 / (1 + remaining)
    return 4 * remaining * share * share


exp: Elementwise = Elementwise("exp", np.exp, lambda x, result: (result,), lowered=_exp)
expm1 = Elementwise("expm1", np.expm1, lambda x, result: (exp(x),), lowered=_expm1)
log = Elementwise("log", np.log, lambda x, result: (1 / x,), lowered=_log, symbol="ln")
log1p = Elementwise("log1p", np.log1p, lambda x, result: (1 / (1 + x),), lowered=_log1p)

tanh: Elementwise = Elementwise(
    "tanh", np.tanh, lambda x, result: (1 - result**2,), lowered=_tanh, span=(-1, 1)
)
sech_squared = Elementwise(
    "sech_squared",
    lambda x: np.square(1 / np.cosh(x)),
    lambda x, result: (-2 * tanh(x) * result,),
    lowered=_sech_squared,
    symbol="sech²",
)
"""1 − tanh², without the cancellation."""
