"""Reductions along axes."""

from __future__ import annotations

import builtins
import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from graphnn.graph import Constant, Node, Shape, as_node
from graphnn.ops.arrange import broadcast_to, ravel, reshape
from graphnn.ops.dispatch import implements, plain
from graphnn.ops.kinds import Composite, Linear, Primitive, misfit
from graphnn.ops.logic import isnan, where
from graphnn.ops.markers import differentiated_as


def axes_of(x: Node, axis: Any) -> Shape:
    """NumPy's `axis` argument as sorted axes, counted from the right."""
    try:
        axes = range(x.ndim) if axis is None else normalize_axis_tuple(plain(axis), x.ndim)
    except np.exceptions.AxisError:
        raise np.exceptions.AxisError(
            f"{x.label} has shape {x.shape}, so it has no axis {axis}. Axes never count rows: "
            "use gn.total or gn.average to reduce over those."
        ) from None
    return tuple(sorted(axis - x.ndim for axis in axes))


def with_one_axis(a: Any, axis: int | None) -> tuple[Node, int]:
    """The array and its axis, counted from the right. For no axis, NumPy flattens."""
    x = as_node(a)
    if axis is None:
        return ravel(x), -1
    [found] = axes_of(x, axis)
    return x, found


def _without(shape: Shape, axes: Shape) -> Shape:
    return tuple(size for axis, size in enumerate(shape, -len(shape)) if axis not in axes)


def with_axes_kept(reduced: Node, x: Node, axes: Shape) -> Node:
    """Put back, with length 1, the axes that a reduction took from x."""
    return reshape(reduced, tuple(1 if axis in axes else size for axis, size in enumerate(x.shape, -x.ndim)))


def _spread(adjoint: Node, node: Node, position: int) -> Node:
    x = node.predecessors[0]
    return broadcast_to(with_axes_kept(adjoint, x, node.settings["axes"]), x.shape)


summed = Linear("sum", lambda x, axes: x.sum(axes), _without, _spread, symbol="Σ")

largest = Primitive("largest", lambda x, axes: x.max(axes), _without)
"""The maximum, with no derivative."""


def count_along(x: Node, axes: Shape) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def places(x: Node, axes: Shape) -> Constant:
    """0, 1, 2, … along the axes taken together, in a shape that broadcasts against x."""
    shape = [x.shape[axis] if axis in axes else 1 for axis in range(builtins.min(axes, default=0), 0)]
    return Constant(np.arange(count_along(x, axes)).reshape(shape))


def _largest(x: Node, axes: Shape) -> Node:
    if not count_along(x, axes):
        raise misfit("max or min", [x], "An empty axis has no extreme")
    return largest(x, axes=axes)


def first_largest(x: Node, axes: Shape) -> Node:
    """The place of the first NaN, or else of the first maximum."""
    wins: Node = (x == with_axes_kept(_largest(x, axes), x, axes)) | isnan(x)
    return 0 - largest(where(wins, Constant(-places(x, axes).value), -count_along(x, axes)), axes=axes)


@implements("sum", "add.reduce")
def sum(a: Any, axis: Any = None, *, keepdims: bool = False) -> Node:
    x = as_node(a)
    axes = axes_of(x, axis)
    result = summed(x, axes=axes) if axes else x
    return with_axes_kept(result, x, axes) if keepdims else result


def sum_to(x: Node, shape: Shape) -> Node:
    """Undo broadcasting: sum over the axes that were added to `shape`, or stretched from length 1."""
    if x.shape == shape:
        return x
    padded = (1,) * (x.ndim - len(shape)) + shape
    return reshape(sum(x, tuple(axis for axis in range(x.ndim) if x.shape[axis] != padded[axis])), shape)


def _max(x: Node, axes: Shape) -> Node:
    """Differentiated as the mean of the elements that tie for the maximum, so that they share equally."""
    peak = _largest(x, axes)
    beaten = x < with_axes_kept(peak, x, axes)
    mean_of_ties = summed(where(beaten, 0, x), axes=axes) / summed(~beaten, axes=axes)
    return differentiated_as(peak, mean_of_ties)


greatest = Composite("max", _max)
least = Composite("min", lambda x, axes: -_max(-x, axes))


def reduction(op: Composite, a: Any, axis: Any, keepdims: bool, **settings: Any) -> Node:
    """Apply a composite that takes `axes` with NumPy's `axis` and `keepdims` arguments."""
    x = as_node(a)
    axes = axes_of(x, axis)
    result = op(x, axes=axes, **settings)
    return with_axes_kept(result, x, axes) if keepdims else result


@implements("max", "amax", "maximum.reduce")
def max(a: Any, axis: Any = None, *, keepdims: bool = False) -> Node:
    return reduction(greatest, a, axis, keepdims)


@implements("min", "amin", "minimum.reduce")
def min(a: Any, axis: Any = None, *, keepdims: bool = False) -> Node:
    return reduction(least, a, axis, keepdims)


@implements("any", "logical_or.reduce")
def any(a: Any, axis: Any = None, *, keepdims: bool = False) -> Node:
    return sum(as_node(a) != 0, axis, keepdims=keepdims) > 0


@implements("all", "logical_and.reduce")
def all(a: Any, axis: Any = None, *, keepdims: bool = False) -> Node:
    return sum(as_node(a) == 0, axis, keepdims=keepdims) == 0
