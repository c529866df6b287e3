"""Exponentials, logarithms, powers and tanh, with the range reductions that make them vector code."""

from __future__ import annotations

import math

import numpy as np

from graphnn.graph import Node
from graphnn.ops.arithmetic import copysign, floor
from graphnn.ops.bits import (
    BIAS,
    FRACTION_BITS,
    ROUNDER,
    bits_add,
    bits_and,
    bits_of,
    bits_or,
    head,
    multiply_add,
    pattern,
    polynomial,
    rarely,
    shift_right,
    small_power_of_two,
    times_power_of_two,
)
from graphnn.ops.kinds import Elementwise
from graphnn.ops.logic import where

# ln 2 and log₁₀ 2 in two parts. The first ends in zeros, so that its product with an exponent is exact.
LN2_HIGH, LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_LOG10_2_HIGH, _LOG10_2_LOW = 0.301029995663157, 8.241712586023572e-13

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
_WIDE_LOG_TAIL = (
    0.6666666666666666,
    0.40000000000014585,
    0.2857142856710876,
    0.22222222717427864,
    0.18181789436132859,
    0.15385570064958623,
    0.13314144209654935,
    0.12001072809590713,
    0.08800738486144674,
    0.1616404561194353,
)
"""The same in s² ≤ 1/9."""


def _reduced(x: Node) -> tuple[Node, Node]:
    """Write x as k ln 2 + r, with k whole and |r| ≤ ½ ln 2."""
    k = multiply_add(x, 1 / math.log(2), ROUNDER) - ROUNDER
    return k, multiply_add(k, -LN2_LOW, multiply_add(k, -LN2_HIGH, x))


def _clamped(x: Node, low: float, high: float) -> Node:
    raised = where(x < low, low, x)
    return where(raised > high, high, raised)


def _scaled_exp(k: Node, r: Node) -> Node:
    return times_power_of_two(multiply_add(multiply_add(polynomial(r, _EXP_TAIL), r, 1), r, 1), k)


def _growth(r: Node) -> Node:
    """eʳ − 1."""
    return multiply_add(polynomial(r, _EXP_TAIL), r * r, r)


exp_in_range = Elementwise("exp_in_range", np.exp, partials=None, lowered=lambda x: _scaled_exp(*_reduced(x)))
"""exp(x) for |x| below a thousand, for lowered forms."""


def _exp(x: Node) -> Node:
    return exp_in_range(_clamped(x, -746, 710))


def _exp2(x: Node) -> Node:
    x = _clamped(x, -1076, 1025)
    k = (x + ROUNDER) - ROUNDER
    return _scaled_exp(k, (x - k) * math.log(2))


def below_zero(x: Node) -> Node:
    """−|x|, but no lower than where its exponential is 0."""
    below = -abs(x)
    return where(below < -746, -746, below)


def _decay_and_loss(x: Node) -> tuple[Node, Node]:
    """exp(−|x|) and 1 − exp(−|x|), from one polynomial."""
    k, r = _reduced(below_zero(x))
    power, growth = small_power_of_two(k), _growth(r)
    return multiply_add(growth, power, power), multiply_add(growth, -power, 1 - power)


decay = Elementwise(
    "decay", lambda x: np.exp(-abs(x)), partials=None, lowered=lambda x: _decay_and_loss(x)[0]
)
"""exp(−|x|), for lowered forms."""


def _expm1(x: Node) -> Node:
    k, r = _reduced(_clamped(x, -40, 710))
    half = times_power_of_two(0.5, k)  # the whole power may overflow where the result does not
    return where(abs(x) < 2.0**-54, x, 2 * multiply_add(_growth(r), half, half - 0.5))


def _split(x: Node) -> tuple[Node, Node]:
    """Write a finite normal x as 2ᵏ(1 + f), with 1 + f between √½ and √2. Return k and f."""
    root_half = math.sqrt(0.5)
    shifted = bits_add(x, pattern(bits_of(1.0) - bits_of(root_half)))
    k = bits_or(shift_right(shifted, FRACTION_BITS), 2.0**52) - (2.0**52 + BIAS)
    return k, bits_add(bits_and(shifted, pattern(2**52 - 1)), root_half) - 1


def _split_any(x: Node) -> tuple[Node, Node]:
    subnormal = x < 2.0**-1022
    k, f = _split(where(subnormal, x * 2.0**54, x))
    return k - where(subnormal, 54, 0), f


def _log_near_one(f: Node, correction: Node | float = 0) -> Node:
    """ln(1 + f) + correction, from ln(1 + f) = 2 atanh(f/(2 + f))."""
    s = f / (2 + f)
    return multiply_add(s, s * s * polynomial(s * s, _LOG_TAIL) - f, correction) + f


def log1p_of_fraction(f: Node) -> Node:
    """ln(1 + f) for f from 0 to 1, in a lowered form. Taking f²/2 out leaves less to the rounded quotient."""
    s, half_square = f / (2 + f), 0.5 * f * f
    rest = multiply_add(s * s, polynomial(s * s, _WIDE_LOG_TAIL), half_square)
    return multiply_add(s, rest, f - half_square)


def _at_the_edges(x: Node, logarithm: Node) -> Node:
    return where(x > 0, where(x < np.inf, logarithm, x), where(x == 0, -np.inf, np.nan))


def _log(x: Node) -> Node:
    k, f = _split_any(x)
    return _at_the_edges(x, multiply_add(k, LN2_HIGH, _log_near_one(f, k * LN2_LOW)))


def _log1p(x: Node) -> Node:
    rounded = 1 + x
    k, f = _split(rounded)
    lost = multiply_add(k, LN2_LOW, (x - (rounded - 1)) / rounded)
    return _at_the_edges(rounded, where(x == 0, x, multiply_add(k, LN2_HIGH, _log_near_one(f, lost))))


def _log2(x: Node) -> Node:
    k, f = _split_any(x)
    return _at_the_edges(x, multiply_add(_log_near_one(f), 1 / math.log(2), k))


def _log10(x: Node) -> Node:
    k, f = _split_any(x)
    small = multiply_add(_log_near_one(f), math.log10(math.e), k * _LOG10_2_LOW)
    return _at_the_edges(x, multiply_add(k, _LOG10_2_HIGH, small))


def _long_log(x: Node) -> tuple[Node, Node]:
    """ln x to about 58 bits, as a head and the rest, for finite normal x."""
    k, f = _split(x)
    inverse, divisor = 1 / (2 + f), head(2 + f)
    s_head = head(f * inverse)
    s_rest = (f - s_head * divisor - s_head * (f - (divisor - 2))) * inverse
    s = s_head + s_rest
    small = multiply_add(s * s * s, polynomial(s * s, _LOG_TAIL), multiply_add(k, LN2_LOW, 2 * s_rest))
    leading = head(k * LN2_HIGH + 2 * s_head + small)
    return leading, k * LN2_HIGH - leading + 2 * s_head + small


def vector_power(x: Node, y: Node) -> Node:
    """exp(y ln x), which magnifies any error in y ln x, so that is kept in two parts.

    The C library serves beyond e^±40, for bases that are not positive, and for whole numbers, to be exact.
    """
    leading, rest = _long_log(x)
    large, small = head(y) * leading, multiply_add(y - head(y), leading, y * rest)
    k, r = _reduced(large)
    usual = (x >= 2.0**-1022) & (x < np.inf) & (abs(large) < 40) & ((x != floor(x)) | (y != floor(y)))
    return rarely(~usual, far_power(x, y), where(y == 1, x, _scaled_exp(k, r + small)))


def _tanh(x: Node) -> Node:
    remaining, lost = _decay_and_loss(2 * x)
    return copysign(lost * (1 / (1 + remaining)), x)


def _sech_squared(x: Node) -> Node:
    remaining, _ = _decay_and_loss(2 * x)
    share = 1 / (1 + remaining)
    return 4 * remaining * share * share


exp: Elementwise = Elementwise("exp", np.exp, lambda x, result: (result,), lowered=_exp).described(
    "exp(x): eˣ, as np.exp."
)
expm1 = Elementwise("expm1", np.expm1, lambda x, result: (exp(x),), lowered=_expm1)
log = Elementwise("log", np.log, lambda x, result: (1 / x,), lowered=_log, symbol="ln").described(
    "log(x): the natural logarithm, as np.log."
)
log1p = Elementwise("log1p", np.log1p, lambda x, result: (1 / (1 + x),), lowered=_log1p)

# Each is exact at whole powers of its base, where users take the floor.
exp2 = Elementwise("exp2", np.exp2, lambda x, result: (result * math.log(2),), lowered=_exp2)
log2 = Elementwise("log2", np.log2, lambda x, result: (1 / math.log(2) / x,), lowered=_log2)
log10 = Elementwise("log10", np.log10, lambda x, result: (1 / math.log(10) / x,), lowered=_log10)

far_power = Elementwise("far_power", np.power, partials=None, c_name="pow")

tanh: Elementwise = Elementwise(
    "tanh", np.tanh, lambda x, result: (1 - result**2,), lowered=_tanh, span=(-1, 1)
).described("tanh(x): the hyperbolic tangent, as np.tanh.")
sech_squared = Elementwise(
    "sech_squared",
    lambda x: np.square(1 / np.cosh(x)),
    lambda x, result: (-2 * tanh(x) * result,),
    lowered=_sech_squared,
    symbol="sech²",
)
"""1 − tanh², without the cancellation."""
