"""NumPy's functions that reshape, join and split. NumPy itself checks their arguments, on a dummy."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from graphnn.graph import Node, Shape, as_node
from graphnn.ops.arrange import broadcast_to, concatenate, dummy, ravel, reshape, transpose
from graphnn.ops.dispatch import NUMPY, implements, plain
from graphnn.ops.markers import keeping
from graphnn.ops.reductions import axes_of


def along(x: Node, axis: int, key: Any) -> Node:
    """Index one axis."""
    return x[(slice(None),) * normalize_axis_index(axis, x.ndim) + (key,)]


def merged_last(x: Node, axes: Shape) -> Node:
    """Move the axes, counted from the right, to the end, and make them one."""
    others = [axis for axis in range(-x.ndim, 0) if axis not in axes]
    shape = (*[x.shape[axis] for axis in others], math.prod(x.shape[axis] for axis in axes))
    return reshape(transpose(x, [*others, *axes]), shape)


def _reshaping(function: Callable[..., Any]) -> Callable[..., Node]:
    def reshaped_alike(a: Any, *args: Any, **kwargs: Any) -> Node:
        x = as_node(a)
        return reshape(x, function(dummy(x.shape), *args, **kwargs).shape)

    return reshaped_alike


def _transposing(function: Callable[..., Any]) -> Callable[..., Node]:
    def transposed_alike(a: Any, *args: Any, **kwargs: Any) -> Node:
        x = as_node(a)
        # Each axis of the dummy is as long as its own number, so the new shape is the permutation.
        return transpose(x, function(dummy(tuple(range(x.ndim))), *args, **kwargs).shape)

    return transposed_alike


def _for_each(function: Callable[[Any], Node]) -> Callable[..., Any]:
    return lambda *arrays: function(arrays[0]) if len(arrays) == 1 else tuple(map(function, arrays))


squeeze, expand_dims = _reshaping(np.squeeze), _reshaping(np.expand_dims)
moveaxis = _transposing(np.moveaxis)
_AT_LEAST = {1: _reshaping(np.atleast_1d), 2: _reshaping(np.atleast_2d), 3: _reshaping(np.atleast_3d)}

NUMPY.update({f"atleast_{rank}d": _for_each(function) for rank, function in _AT_LEAST.items()})
NUMPY.update(squeeze=squeeze, expand_dims=expand_dims, moveaxis=moveaxis)
NUMPY.update(swapaxes=_transposing(np.swapaxes), rollaxis=_transposing(np.rollaxis))
implements("matrix_transpose", "linalg.matrix_transpose")(_transposing(np.matrix_transpose))

implements("shape")(lambda a: a.shape)
implements("ndim")(lambda a: a.ndim)
implements("size")(lambda a, axis=None: np.size(dummy(a.shape), axis))
implements("copy", "real", "conjugate")(lambda a: +a)


@implements("full_like")
def full_like(a: Any, fill_value: Any, *, shape: Any = None) -> Node:
    """The result takes the same feed as `a`, and has its rows."""
    x = as_node(a)
    return keeping(broadcast_to(fill_value, x.shape if shape is None else shape), x)


implements("imag")(lambda val: full_like(val, 0))
implements("zeros_like")(lambda a, *, shape=None: full_like(a, 0, shape=shape))
implements("ones_like")(lambda a, *, shape=None: full_like(a, 1, shape=shape))


@implements("broadcast_arrays")
def broadcast_arrays(*args: Any) -> tuple[Node, ...]:
    nodes = [as_node(array) for array in args]
    shape = np.broadcast_shapes(*[node.shape for node in nodes])
    return tuple(broadcast_to(node, shape) for node in nodes)


@implements("meshgrid")
def meshgrid(*xi: Any, indexing: Any = "xy") -> tuple[Node, ...]:
    vectors = list(map(ravel, xi))
    sparse = np.meshgrid(*[dummy(x.shape) for x in vectors], indexing=indexing, sparse=True)
    return broadcast_arrays(*[reshape(x, like.shape) for x, like in zip(vectors, sparse, strict=True)])


@implements("linspace")
def linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Node:
    first, last = broadcast_arrays(start, stop)
    shares = np.linspace(0, 1, plain(num), endpoint).reshape(num, *[1] * first.ndim)
    return first * as_node(1 - shares) + last * as_node(shares)


@implements("flip")
def flip(m: Any, axis: Any = None) -> Node:
    x = as_node(m)
    axes = axes_of(x, axis)
    return x[tuple(slice(None, None, -1 if axis in axes else None) for axis in range(-x.ndim, 0))]


implements("flipud")(lambda m: flip(m, 0))
implements("fliplr")(lambda m: flip(m, 1))


@implements("hstack")
def hstack(tup: Sequence[Any]) -> Node:
    parts = list(map(_AT_LEAST[1], tup))
    return concatenate(parts, min(parts[0].ndim - 1, 1))


implements("vstack")(lambda tup: concatenate(list(map(_AT_LEAST[2], tup)), 0))
implements("dstack")(lambda tup: concatenate(list(map(_AT_LEAST[3], tup)), 2))
implements("append")(lambda arr, values, axis=None: concatenate([arr, values], axis))


@implements("column_stack")
def column_stack(tup: Sequence[Any]) -> Node:
    return concatenate([reshape(x, (x.size, 1)) if x.ndim < 2 else x for x in map(as_node, tup)], 1)


def _splitting(function: Callable[..., Any]) -> Callable[..., Any]:
    def split_alike(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Node]:
        x = as_node(ary)
        parts = function(np.arange(x.shape[axes_of(x, axis)[0]]), plain(indices_or_sections))
        return [along(x, axis, slice(part[0], part[-1] + 1) if part.size else slice(0)) for part in parts]

    return split_alike


split = implements("split")(_splitting(np.split))
implements("array_split")(_splitting(np.array_split))
implements("hsplit")(
    lambda ary, indices_or_sections: split(ary, indices_or_sections, min(np.ndim(ary) - 1, 1))
)
implements("vsplit")(lambda ary, indices_or_sections: split(ary, indices_or_sections, 0))
implements("dsplit")(lambda ary, indices_or_sections: split(ary, indices_or_sections, 2))
implements("unstack")(lambda x, axis=0: tuple(moveaxis(x, axis, 0)))
