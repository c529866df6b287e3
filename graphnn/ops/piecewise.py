"""Functions made of pieces: cases, clipping, rounding and remainders."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphnn.graph import Constant, Node, as_node
from graphnn.graph.op import computed_unless_nodes
from graphnn.ops.arithmetic import copysign, floor, rint, trunc
from graphnn.ops.dispatch import implements, plain
from graphnn.ops.kinds import Composite, Elementwise
from graphnn.ops.logic import isfinite, isnan, logical_or, maximum, minimum, where


def _cases(*operands: Node) -> Node:
    """The operands are a condition and its value for each case, and then the value otherwise."""
    result = operands[-1]
    for place in reversed(range(0, len(operands) - 1, 2)):
        result = where(operands[place], operands[place + 1], result)
    return result


CASES = Composite("cases", _cases)


def cases(*pairs: tuple[Any, Any], otherwise: Any) -> Any:
    """The value of the first case that holds, as one node. The other cases never reach a derivative.

    Parameters
    ----------
    *pairs
        A (condition, value) for each case.
    otherwise
        The value where none holds.

    Examples
    --------
    >>> import graphnn as gn
    >>> x = gn.Input("x")
    >>> gn.cases((x < 0, 0), (x < 1, x * x), otherwise=1)(x=[-1, 0.5, 2])
    array([0.  , 0.25, 1.  ])
    """
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"Each case is a pair (condition, value), but got {pair!r:.60}.")
    operands = [*[part for pair in pairs for part in pair], otherwise]
    return computed_unless_nodes(CASES.link(*operands), operands)


@implements("select")
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    if len(condlist) != len(choicelist):
        raise ValueError(
            f"select got {len(condlist)} conditions but {len(choicelist)} choices. Give one each."
        )
    return cases(*zip(condlist, choicelist, strict=True), otherwise=default)


def _clip(x: Node, low: Node, high: Node) -> Node:
    fixed = isinstance(low, Constant) and isinstance(high, Constant)
    if not fixed or np.isin(low._value, high._value).any():
        x = where((x == low) & (low == high), low, x)  # between equal bounds, x has no say
    return minimum(maximum(x, low), high)


CLIP = Composite("clip", _clip)


@implements("clip")
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Node:
    low = min if a_min is None else a_min
    high = max if a_max is None else a_max
    if low is None:
        return as_node(a) if high is None else minimum.link(a, high)
    return maximum.link(a, low) if high is None else CLIP.link(a, low, high)


def _ignoring_nan(extreme: Elementwise, name: str) -> Composite:
    op = Composite(name, lambda x, y: where(isnan(y), x, where(isnan(x), y, extreme(x, y))))
    implements(name)(op.link)
    return op


FMAX, FMIN = _ignoring_nan(maximum, "fmax"), _ignoring_nan(minimum, "fmin")


@implements("nan_to_num")
def nan_to_num(x: Node, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    high = sys.float_info.max if posinf is None else posinf
    low = -sys.float_info.max if neginf is None else neginf
    return cases((isnan(x), nan), (x == np.inf, high), (x == -np.inf, low), otherwise=x)


@implements("isclose")
def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08) -> Node:
    x, y = as_node(a), as_node(b)
    near = abs(x - y) <= abs(y) * as_node(rtol) + as_node(atol)
    return logical_or(near & isfinite(y), x == y)


heaviside = Elementwise(
    "heaviside",
    np.heaviside,
    lambda x, at_zero, result: (None, where(x == 0, 1, 0)),
    lowered=lambda x, at_zero: where(x > 0, 1, where(x < 0, 0, where(x == 0, at_zero, x))),
)
signbit = Elementwise("signbit", np.signbit, partials=None, lowered=lambda x: copysign(1, x) < 0, dtype=bool)

integer = Elementwise("integer", np.trunc, partials=None, lowered=trunc, dtype=int)
"""The whole part, as an index."""

implements("fix")(trunc.link)


@implements("astype")
def astype(x: Node, dtype: Any = float) -> Node:
    kind = np.dtype(dtype)
    if kind.kind == "b":
        return x != 0
    if kind.kind == "i":
        return integer(x)
    if kind != np.float64:
        raise TypeError(f"graphnn does not support astype({kind}). Nodes hold float64, int or bool.")
    return +x


@implements("round", "around")
def rounded(a: Node, decimals: int = 0) -> Node:
    scale: float = 10.0 ** abs(plain(decimals))
    if decimals < 0:
        return rint(a / scale) * scale
    return rint(a * scale) / scale if decimals else rint(a)


def _wraps(x: Node, y: Node) -> tuple[Node, Node]:
    """C's remainder, which has the sign of x; and where Python's, with the sign of y, differs from it."""
    rest = fmod(x, y)
    return rest, (rest != 0) & ((rest < 0) != (y < 0))


def _remainder(x: Node, y: Node) -> Node:
    rest, wraps = _wraps(x, y)
    return where(wraps, rest + y, copysign(rest, y))


def _floor_divide(x: Node, y: Node) -> Node:
    """Not floor(x / y), which rounds first: 1 // 0.1 is 9."""
    rest, wraps = _wraps(x, y)
    nearly = (x - rest) / y - wraps
    quotient = floor(nearly) + (nearly - floor(nearly) > 0.5)
    return where(y == 0, x / y, copysign(quotient, x / y))


fmod: Elementwise = Elementwise(
    "fmod", np.fmod, lambda x, y, result: (1, rint((result - x) / y)), c_name="fmod"
)
floor_divide = Elementwise("floor_divide", np.floor_divide, partials=None, lowered=_floor_divide, symbol="//")
remainder = Elementwise(
    "remainder", np.remainder, lambda x, y, result: (1, -(x // y)), lowered=_remainder, symbol="mod"
)
implements("divmod")(lambda x, y: (floor_divide.link(x, y), remainder.link(x, y)))
