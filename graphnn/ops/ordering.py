"""What depends on the order of elements: sorting, searching, interpolation and the places of extremes."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphnn.graph import Node, Shape, as_node
from graphnn.ops.arrange import ravel
from graphnn.ops.dispatch import implements
from graphnn.ops.indexing import gather
from graphnn.ops.kinds import Composite, Primitive, misfit
from graphnn.ops.logic import isnan, where
from graphnn.ops.piecewise import integer
from graphnn.ops.reductions import first_largest, reduction, with_one_axis
from graphnn.ops.shaping import merged_last, moveaxis

ARGMAX = Composite("argmax", lambda x, axes: integer(first_largest(x, axes)))
ARGMIN = Composite("argmin", lambda x, axes: integer(first_largest(-x, axes)))


def _place_of_extreme(op: Composite, a: Any, axis: Any, keepdims: bool) -> Node:
    place = reduction(op, a, axis, keepdims)
    return integer(place) if keepdims else place  # a reshape holds floats


implements("argmax")(lambda a, axis=None, *, keepdims=False: _place_of_extreme(ARGMAX, a, axis, keepdims))
implements("argmin")(lambda a, axis=None, *, keepdims=False: _place_of_extreme(ARGMIN, a, axis, keepdims))

ARGSORT = Primitive("argsort", lambda x, axis: x.argsort(axis, kind="stable"), lambda x, axis: x, dtype=int)


def _sort(x: Node, axis: int) -> Node:
    last = moveaxis(x, axis, -1)
    return moveaxis(gather(last, ARGSORT(last, axis=-1), distinct=True), -1, axis)


SORT = Composite("sort", _sort)


@implements("argsort")
def argsort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Node:
    """Always stable, which serves for every `kind`."""
    x, axis = with_one_axis(a, axis)
    return ARGSORT(x, axis=axis)


@implements("sort")
def sort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Node:
    x, axis = with_one_axis(a, axis)
    return SORT(x, axis=axis)


def _median(x: Node, axes: Shape) -> Node:
    ordered = _sort(merged_last(x, axes), -1)
    half, odd = divmod(ordered.shape[-1], 2)
    if not half and not odd:
        raise misfit("median", [x], "An empty axis has no median")
    middle = ordered[..., half] if odd else (ordered[..., half - 1] + ordered[..., half]) / 2
    return where(isnan(ordered[..., -1]), ordered[..., -1], middle)


MEDIAN = Composite("median", _median)
implements("median")(lambda a, axis=None, *, keepdims=False: reduction(MEDIAN, a, axis, keepdims))


def _search(edges: Any, x: Any, side: Any) -> Any:
    before = np.broadcast_shapes(edges.shape[:-1], x.shape[:-1])
    if edges.size == edges.shape[-1] and before == x.shape[:-1]:
        return np.searchsorted(edges.ravel(), x, side)
    each = np.vectorize(lambda a, v: np.searchsorted(a, v, side), [float], signature="(n),(m)->(m)")
    return each(edges, x)


search = Primitive(
    "searchsorted",
    _search,
    lambda edges, x, side: (*np.broadcast_shapes(edges[:-1], x[:-1]), x[-1]),
    dtype=int,
)


@implements("searchsorted")
def searchsorted(a: Any, v: Any, side: str = "left") -> Node:
    edges, x = as_node(a), as_node(v)
    if edges.ndim != 1 or side not in ("left", "right"):
        raise misfit("searchsorted", [edges, x], "It searches a vector, from side 'left' or 'right'")
    return integer(search(edges, ravel(x), side=side).reshape(x.shape))


def _interp(x: Node, knots: Node, heights: Node) -> Node:
    if knots.ndim != 1 or knots.shape != heights.shape or knots.size < 2:
        raise misfit("interp", [knots, heights], "It needs two vectors of equal length, at least 2")
    piece = searchsorted(knots[1:-1], x, "right")
    slope = (heights[piece + 1] - heights[piece]) / (knots[piece + 1] - knots[piece])
    inside = heights[piece] + slope * (x - knots[piece])
    return where(x < knots[0], heights[0], where(x >= knots[-1], heights[-1], inside))


INTERP = Composite("interp", _interp)


@implements("interp")
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Node:
    point, knots = as_node(x), as_node(xp)
    result = INTERP.link(point, knots, fp)
    if left is not None:
        result = where(point < knots[0], left, result)
    return result if right is None else where(point > knots[-1], right, result)
