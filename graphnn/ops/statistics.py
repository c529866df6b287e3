"""Means, spreads, products and counts along axes."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphnn.graph import Node, Shape, as_node
from graphnn.ops import reductions
from graphnn.ops.arithmetic import sqrt
from graphnn.ops.arrange import broadcast_to, concatenate, reshape
from graphnn.ops.dispatch import implements, plain
from graphnn.ops.kinds import Composite, misfit
from graphnn.ops.logic import isnan, where
from graphnn.ops.reductions import axes_of, count_along, reduction, summed, with_axes_kept
from graphnn.ops.shaping import merged_last, squeeze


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


MEAN = Composite("mean", _mean)
VAR = Composite("var", _var)
STD = Composite("std", lambda x, axes, ddof: sqrt(_var(x, axes, ddof)))
PROD = Composite("prod", _prod, symbol="Π")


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
