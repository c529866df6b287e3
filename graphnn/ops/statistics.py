"""Means, spreads, products and running totals."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphnn.graph import Node, Shape, as_node
from graphnn.ops import reductions
from graphnn.ops.arithmetic import sqrt
from graphnn.ops.arrange import broadcast_to, concatenate, ravel, reshape
from graphnn.ops.dispatch import implements, plain
from graphnn.ops.kinds import Composite, Linear, misfit
from graphnn.ops.logic import isnan, where
from graphnn.ops.reductions import axes_of, count_along, reduction, summed, with_axes_kept
from graphnn.ops.shaping import along, flip, merged_last, moveaxis, squeeze


def _mean(x: Node, axes: Shape) -> Node:
    return summed(x, axes=axes) / count_along(x, axes)


def _var(x: Node, axes: Shape, ddof: float) -> Node:
    deviations = x - with_axes_kept(_mean(x, axes), x, axes)
    return summed(deviations**2, axes=axes) / max(count_along(x, axes) - ddof, 0)


def _prod(x: Node, axes: Shape) -> Node:
    """Multiplies halves together. With no division, the derivatives are right at zeros, to any order."""
    factors = merged_last(x, axes)
    if not factors.shape[-1]:
        return summed(x, axes=axes) + 1
    while (count := factors.shape[-1]) > 1:
        half = count // 2
        pairs = factors[..., :half] * factors[..., half : 2 * half]
        factors = concatenate([pairs, factors[..., -1:]], -1) if count % 2 else pairs
    return reshape(factors, factors.shape[:-1])


def _running_product(x: Node) -> Node:
    """Along the last axis. The odd places are the running product of pairs; each even one needs one more factor."""
    count = x.shape[-1]
    if count < 2:
        return x
    odd = _running_product(x[..., :-1:2] * x[..., 1::2])
    even = odd[..., : (count - 1) // 2] * x[..., 2::2]
    interleaved = np.argsort([0, *range(1, count, 2), *range(2, count, 2)])
    return concatenate([x[..., :1], odd, even], -1)[..., interleaved]


MEAN = Composite("mean", _mean)
VAR = Composite("var", _var)
STD = Composite("std", lambda x, axes, ddof: sqrt(_var(x, axes, ddof)))
PROD = Composite("prod", _prod, symbol="Π")
CUMPROD = Composite("cumprod", lambda x, axis: moveaxis(_running_product(moveaxis(x, axis, -1)), -1, axis))

CUMSUM: Linear = Linear(
    "cumsum",
    lambda x, axis: x.cumsum(axis),
    lambda x, axis: x,
    lambda adjoint, node, _: flip(CUMSUM(flip(adjoint, **node.settings), **node.settings), **node.settings),
    copies=lambda node, _: True,
)


@implements("mean")
def mean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Node:
    return reduction(MEAN, a, axis, keepdims)


@implements("average")
def weighted_mean(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Node:
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    x, w = as_node(a), as_node(weights)
    if w.shape != x.shape:
        if axis is None or np.ndim(axis) or w.shape != (x.shape[axis],):
            raise misfit("average", [x, w], "Give a weight for each element, or for each along one axis")
        w = broadcast_to(reshape(w, (-1,) + (1,) * (-1 - axes_of(x, axis)[0])), x.shape)
    return reductions.sum(x * w, axis, keepdims=keepdims) / reductions.sum(w, axis, keepdims=keepdims)


@implements("var")
def var(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Node:
    return reduction(VAR, a, axis, keepdims, ddof=plain(ddof))


@implements("std")
def std(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Node:
    return reduction(STD, a, axis, keepdims, ddof=plain(ddof))


@implements("nansum")
def nansum(a: Node, axis: Any = None, *, keepdims: bool = False) -> Node:
    return reductions.sum(where(isnan(a), 0, a), axis, keepdims=keepdims)


@implements("nanmean")
def nanmean(a: Node, axis: Any = None, *, keepdims: bool = False) -> Node:
    return nansum(a, axis, keepdims=keepdims) / reductions.sum(~isnan(a), axis, keepdims=keepdims)


@implements("cov")
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: float | None = None) -> Node:
    parts = [as_node(part) for part in (m, y) if part is not None]
    if any(part.ndim not in (1, 2) for part in parts):
        raise misfit("cov", parts, "It takes vectors or matrices")
    variables = concatenate([x[None] if x.ndim == 1 else x if rowvar else x.T for x in parts])
    deviations = variables - mean(variables, 1, keepdims=True)
    if ddof is None:
        ddof = 0 if bias else 1
    return squeeze(deviations @ deviations.T / max(variables.shape[1] - plain(ddof), 0))


@implements("ptp")
def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Node:
    return reductions.max(a, axis, keepdims=keepdims) - reductions.min(a, axis, keepdims=keepdims)


@implements("count_nonzero")
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Node:
    return reductions.sum(as_node(a) != 0, axis, keepdims=keepdims).astype(int)


@implements("prod", "multiply.reduce")
def prod(a: Any, axis: Any = None, *, keepdims: bool = False) -> Node:
    return reduction(PROD, a, axis, keepdims)


def with_one_axis(a: Any, axis: int | None) -> tuple[Node, int]:
    """The array and its axis, counted from the right. For no axis, NumPy flattens."""
    x = as_node(a)
    if axis is None:
        return ravel(x), -1
    [found] = axes_of(x, axis)
    return x, found


@implements("cumsum", "add.accumulate")
def cumsum(a: Any, axis: int | None = None) -> Node:
    x, axis = with_one_axis(a, axis)
    return CUMSUM(x, axis=axis)


@implements("cumprod", "multiply.accumulate")
def cumprod(a: Any, axis: int | None = None) -> Node:
    x, axis = with_one_axis(a, axis)
    return CUMPROD(x, axis=axis)


def _diff(x: Node, n: int, axis: int) -> Node:
    for _ in range(min(n, x.shape[axis])):
        x = along(x, axis, slice(1, None)) - along(x, axis, slice(-1))
    return x


DIFF = Composite("diff", _diff)


@implements("diff")
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Node:
    x, axis = with_one_axis(a, axis)
    if n <= 0:
        if n < 0:
            raise ValueError(f"The order of diff cannot be negative, but got {n}.")
        return x
    edge = tuple(1 if place == axis else size for place, size in enumerate(x.shape, -x.ndim))
    parts = [as_node(part) for part in (prepend, x, append) if part is not None]
    whole = concatenate([part if part.shape else broadcast_to(part, edge) for part in parts], axis)
    return DIFF(whole, n=plain(n), axis=axis)


@implements("trapezoid")
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Node:
    heights, axis = with_one_axis(y, axis)
    if x is not None:
        dx = reshape(diff(x), (-1,) + (1,) * (-1 - axis)) if as_node(x).ndim == 1 else diff(x, axis=axis)
    sides = along(heights, axis, slice(1, None)) + along(heights, axis, slice(-1))
    return reductions.sum(sides * dx / 2, axis)
