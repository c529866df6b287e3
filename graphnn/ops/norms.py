"""Norms of vectors and matrices."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphnn.graph import Node, Shape, as_node
from graphnn.ops import reductions
from graphnn.ops.arithmetic import sqrt
from graphnn.ops.dispatch import implements, plain
from graphnn.ops.kinds import Composite, Elementwise, misfit
from graphnn.ops.logic import where
from graphnn.ops.markers import stop_gradient
from graphnn.ops.reductions import axes_of, count_along, largest, reduction, summed, with_axes_kept

scaled_sqrt = Elementwise(
    "scaled_sqrt",
    lambda square, scale: scale * np.sqrt(square),
    lambda square, scale, result: (scale / (2 * sqrt(square)), sqrt(square)),
    lowered=lambda square, scale: scale * sqrt(square),
)
"""scale · √square as one step, since the second derivative of the root alone may be out of range."""


def _length(x: Node, axes: Shape, keepdims: bool) -> Node:
    """The Euclidean norm, as s·‖x/s‖ for a scale s that needs no derivative.

    Ordinarily s is 1. Far out it is about √‖x‖, with which the squares are as large as ‖x‖ and the factors
    of a second derivative as large as 1/‖x‖, so that all stay in range.
    """
    peak = largest(abs(x), axes=axes) if count_along(x, axes) else summed(x, axes=axes)
    tiny, huge = (peak > 0) & (peak < 1e-50), (peak > 1e50) & (peak < np.inf)
    scale = stop_gradient(where(tiny | huge, sqrt(peak), 1) * where(huge, 4096, 1))  # room to add the squares
    kept = with_axes_kept(scale, x, axes)
    square = reductions.sum((x * (1 / kept)) ** 2, axes, keepdims=keepdims)
    return scaled_sqrt(square, kept if keepdims else scale)


def _is_ordinary(square: Any) -> Any:
    return (square > 1e-290) & (square < 1e290)


rescued_sqrt = Elementwise(
    "rescued_sqrt",
    lambda square, rescue: np.where(_is_ordinary(square), np.sqrt(square), rescue),
    lambda square, rescue, result: (1 / (2 * result), None),
    lowered=lambda square, rescue: where(_is_ordinary(square), sqrt(square), rescue),
)
"""The root of the first operand, or the second where that is out of range. Only saved files hold it."""


def _vector_norm(x: Node, axes: Shape, power: float) -> Node:
    if math.isinf(power):
        return (reductions.max if power > 0 else reductions.min)(abs(x), axes)
    if power in (0, 1):
        return summed(abs(x) if power else x != 0, axes=axes)
    return summed(abs(x) ** power, axes=axes) ** (1 / power)


LENGTH = Composite("norm", _length)
# JSON has no infinity, so the setting is text: "inf", "1.0".
VECTOR_NORM = Composite("vector_norm", lambda x, axes, ord: _vector_norm(x, axes, float(ord)))


@implements("linalg.vector_norm")
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: float = 2) -> Node:
    if plain(ord) == 2:
        return LENGTH.link(x, axes=axes_of(as_node(x), axis), keepdims=bool(keepdims))
    return reduction(VECTOR_NORM, x, axis, keepdims, ord=str(float(ord)))


@implements("linalg.norm")
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Node:
    node, ord = as_node(x), plain(ord)
    axes = axes_of(node, axis)
    if ord is None or (ord == "fro" and len(axes) == 2):
        return vector_norm(node, axis=axis, keepdims=keepdims)
    if len(axes) == 1 and not isinstance(ord, str):
        return vector_norm(node, axis=axis, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise misfit(
            f"norm with ord={ord!r}", [node], "Give one axis for a vector norm, or two for a matrix norm"
        )
    if ord not in (1, -1, math.inf, -math.inf):
        raise TypeError(
            f"graphnn does not support linalg.norm of a matrix with ord={ord!r}. Use 'fro', ±1 or ±inf."
        )
    down, across = axes if axis is None else axis
    sums = reductions.sum(abs(node), down if abs(ord) == 1 else across, keepdims=True)
    return (reductions.max if ord > 0 else reductions.min)(sums, axes, keepdims=keepdims)
