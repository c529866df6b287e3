"""erf and erfc as vector code."""

from __future__ import annotations

from graphnn.graph import Node
from graphnn.ops.arithmetic import copysign
from graphnn.ops.bits import head, multiply_add, polynomial
from graphnn.ops.exponential import exp_in_range
from graphnn.ops.logic import where

# Chebyshev fits, good to 2⁻⁵⁵: erf(x)/x − 1 in x² ≤ 1, and (1 + 2x)·exp(x²)·erfc(x) − 1 in (x − 4)/(x + 4), for
# 0 ≤ x ≤ 28. That variable and that scaling are Shepherd and Laframboise's (1981).
_NEAR_ZERO = (
    0.12837916709551256,
    -0.37612638903183543,
    0.11283791670945006,
    -0.02686617064323777,
    0.0052239776071164225,
    -0.0008548325975389692,
    0.00012055294904839707,
    -1.492473690741966e-05,
    1.6447424703317362e-06,
    -1.6208483801871705e-07,
    1.3720064546777686e-08,
    -7.795898827002142e-10,
)
_TAIL = (
    0.2329951186255525,
    -0.1396211168405629,
    0.01537965210262074,
    0.06809705425473732,
    -0.10103906603635213,
    0.09373283499679412,
    -0.06633036581152939,
    0.03716751556249286,
    -0.016197734059115006,
    0.005031969755895426,
    -0.00075777334141333,
    -0.00019925550755614952,
    0.000150622243948303,
    -2.4403169244974074e-05,
    -1.1224789135154701e-05,
    5.7178872846321855e-06,
    3.0135049944875397e-07,
    -8.351619688696847e-07,
    6.270727157198311e-08,
    1.1534943745754157e-07,
    -7.71541861441783e-09,
    -1.3670989863347383e-08,
    -1.8206098680308682e-09,
)
_VANISHES = 28


def _tail(x: Node) -> Node:
    """erfc |x|. The exponential would magnify the rounding of x², so that square is kept in two parts."""
    size = where(abs(x) > _VANISHES, _VANISHES, abs(x))
    excess = polynomial((size - 4) / (size + 4), _TAIL)
    rest = (head(size) - size) * (head(size) + size)
    corrected = multiply_add((1 + excess) * rest, polynomial(rest, (1, 1 / 2, 1 / 6)), excess)
    bell = exp_in_range(-head(size) * head(size))
    return multiply_add(corrected, bell, bell) / (1 + 2 * size)


def _near_zero(x: Node) -> Node:
    return multiply_add(x, polynomial(x * x, _NEAR_ZERO), x)


def vector_erf(x: Node) -> Node:
    return where(abs(x) < 1, _near_zero(x), copysign(1 - _tail(x), x))


def vector_erfc(x: Node) -> Node:
    tail = _tail(x)
    return where(abs(x) < 0.5, 1 - _near_zero(x), where(x < 0, 2 - tail, tail))
