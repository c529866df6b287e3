"""Arrays put together from other arrays' elements: nested lists, assignment, padding, tiling, diagonals."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from graphnn.graph import Array, Constant, Node, as_node
from graphnn.graph.op import computed_unless_nodes, holds_nodes
from graphnn.ops.arrange import broadcast_to, concatenate, embedded, ravel, reshape
from graphnn.ops.dispatch import implements, plain
from graphnn.ops.indexing import Key, gather, index, is_condition, subscript
from graphnn.ops.kinds import Composite, Primitive, misfit
from graphnn.ops.logic import maximum, where
from graphnn.ops.reductions import axes_of
from graphnn.ops.shaping import along


def array(items: Any) -> Any:
    """An array node from a nested list of nodes and numbers: what `np.array` cannot do.

    Examples
    --------
    >>> import graphnn as gn
    >>> t = gn.Input("t")
    >>> gn.array([[1, t], [0, t * t]])(t=3)
    array([[1., 3.],
           [0., 9.]])
    """
    return computed_unless_nodes(as_node(items), [items])


def numbered(x: Node) -> Any:
    """An array of x's shape that holds each element's place in the flattened x."""
    return np.arange(x.size).reshape(x.shape)


def _last_writer(targets: Array, size: int) -> Array:
    *before, count = targets.shape
    writers = np.full((math.prod(before), size + 1), -1)
    columns = np.where(np.isnan(targets), size, targets).astype(np.intp).reshape(len(writers), count)
    np.maximum.at(writers, (np.arange(len(writers))[:, None], columns), np.arange(count))
    return writers[:, :size].reshape(*before, size).astype(np.float64)


last_writer = Primitive("last_writer", _last_writer, lambda targets, size: (*targets[:-1], size))
"""For each of `size` places, the last position in the operand that names it, or −1."""


def _assign(x: Node, value: Node, *arrays: Node, key: Key) -> Node:
    places = Constant(numbered(x))
    targets = index.build([places, *arrays], {"key": key})
    if value.ndim > targets.ndim and value.size == math.prod(value.shape[value.ndim - targets.ndim :]):
        value = reshape(value, value.shape[value.ndim - targets.ndim :])
    try:
        values = ravel(broadcast_to(value, targets.shape))
    except ValueError:
        raise misfit("assign", [x, value], f"The index selects shape {targets.shape}") from None
    if not targets.size:
        return x
    if targets.size == 1:
        return where(places == reshape(targets, ()), reshape(values, ()), x)
    writers = last_writer(ravel(targets), size=x.size)
    written = gather(values, maximum(writers, 0), distinct=False)
    return reshape(where(writers < 0, ravel(x), written), x.shape)


ASSIGN = Composite("assign", _assign)


def assign(x: Any, key: Any, value: Any) -> Any:
    """A copy of x in which `x[key] = value`. Where an index repeats, the last value stays.

    Parameters
    ----------
    x
        A node or an array. It is not changed.
    key
        Any index, which may hold integer inputs; `np.s_[1:, 0]` spells slices. Or a condition of x's shape.
    value
        Broadcast to the elements that `key` selects. For a condition, it is one number.

    Examples
    --------
    >>> import graphnn as gn
    >>> t = gn.Input("t")
    >>> gn.assign(np.zeros(3), np.s_[1:], t)(t=5)
    array([0., 5., 5.])
    """
    whole, part = as_node(x), as_node(value)
    if isinstance(key, Node) and key.predecessors and is_condition(key):
        if key.shape != whole.shape or part.shape:
            advice = "A condition needs the array's shape and a single value, or else np.where"
            raise misfit("assign", [whole, key, part], advice)
        return where(key, part, whole)
    selection = subscript(whole, key)
    result = ASSIGN.build([whole, part, *selection.predecessors[1:]], selection.settings)
    return computed_unless_nodes(result, [x, key, value])


def _picking(function: Callable[..., Any]) -> Composite:
    """A NumPy function that only picks elements. Applied to their numbers, it says which."""
    op = Composite(function.__name__, lambda x, **settings: ravel(x)[function(numbered(x), **settings)])
    signature = inspect.signature(function)

    @implements(op.name)
    def link(*args: Any, **kwargs: Any) -> Node:
        (_, x), *settings = signature.bind(*args, **kwargs).arguments.items()
        return op.link(x, **{name: plain(value) for name, value in settings})

    return op


TILE, REPEAT, ROLL = _picking(np.tile), _picking(np.repeat), _picking(np.roll)
DIAGONAL, ROT90 = _picking(np.diagonal), _picking(np.rot90)


@implements("delete")
def delete(arr: Any, obj: Any, axis: int | None = None) -> Node:
    return ravel(arr)[np.delete(numbered(as_node(arr)), plain(obj), axis)]


def _diag(x: Node, k: int) -> Node:
    if x.ndim != 1:
        return ravel(x)[np.diag(numbered(x), k)]
    side = x.size + abs(k)
    span = (k if k >= 0 else -k * side, x.size, side + 1)
    return reshape(embedded(x, spans=(span,), shape=(side * side,)), (side, side))


DIAG = Composite("diag", _diag)
TRIL = Composite("tril", lambda x, k: where(np.tril(np.ones(x.shape[-2:]), k), x, 0))
TRIU = Composite("triu", lambda x, k: where(np.triu(np.ones(x.shape[-2:]), k), x, 0))

implements("diag")(lambda v, k=0: DIAG.link(v, k=plain(k)))
implements("diagflat")(lambda v, k=0: DIAG.link(ravel(v), k=plain(k)))
implements("tril")(lambda m, k=0: TRIL.link(m, k=plain(k)))
implements("triu")(lambda m, k=0: TRIU.link(m, k=plain(k)))


def _pad(x: Node, *fill: Node, pad_width: Any, mode: str) -> Node:
    if mode != "constant":
        copying: Any = mode
        return ravel(x)[np.pad(numbered(x), pad_width, copying)]
    sides = np.arange(fill[0].size).reshape(fill[0].shape) + x.size
    return concatenate([x, *fill], None)[np.pad(numbered(x), pad_width, constant_values=sides)]


PAD = Composite("pad", _pad)


@implements("pad")
def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Node:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise TypeError(
            f"graphnn does not support pad with mode {mode!r}. Use constant, edge, reflect, symmetric or wrap."
        )
    if isinstance(pad_width, dict):
        widths = {axes_of(array, axis)[0]: width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(widths.get(axis, 0), 2) for axis in range(-array.ndim, 0)]
    fill = [constant_values] if mode == "constant" else []
    return PAD.link(array, *fill, pad_width=plain(pad_width), mode=mode)


@implements("take")
def take(a: Any, indices: Any, axis: int | None = None) -> Node:
    if not holds_nodes(indices) and np.asarray(indices).dtype == bool:
        indices = np.asarray(indices, int)  # unlike a subscript, take reads them as 0 and 1
    return along(ravel(a) if axis is None else as_node(a), axis or 0, indices)


@implements("take_along_axis")
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Node:
    x = ravel(arr) if axis is None else as_node(arr)
    chosen = as_node(indices) if holds_nodes(indices) else np.asarray(indices)
    if chosen.ndim != x.ndim:
        raise misfit("take_along_axis", [x, as_node(chosen)], "They must have equally many axes")
    key: list[Any] = list(np.indices(x.shape, sparse=True))
    key[axes_of(x, axis or 0)[0]] = chosen
    return x[tuple(key)]
