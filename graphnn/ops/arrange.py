"""The primitives that rearrange elements, and NumPy's functions that are directly one of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from graphnn.graph import Array, Constant, Node, Shape, as_node
from graphnn.ops.dispatch import implements, plain
from graphnn.ops.kinds import Linear, misfit

Spans: TypeAlias = tuple[tuple[int, int, int], ...]
"""The start, count and step of a slice along each of the last axes."""


def leading(shape: Shape, rank: int) -> Shape:
    """The axes before the last `rank`."""
    return shape[: len(shape) - rank]


def trailing(shape: Shape, rank: int) -> Shape:
    """The last `rank` axes."""
    return shape[len(shape) - rank :]


def dummy(shape: Shape) -> Any:
    """An array of this shape that takes no memory, on which NumPy can check arguments its own way."""
    return np.broadcast_to(np.False_, shape)


def _slices(spans: Spans) -> tuple[Any, ...]:
    slices = []
    for start, count, step in spans:
        stop = start + count * step
        slices.append(slice(start, stop if stop >= 0 else None, step))  # a negative stop would wrap around
    return (..., *slices)


def _embed(x: Array, spans: Spans, shape: Shape) -> Array:
    result = np.zeros(leading(x.shape, len(spans)) + shape)
    result[_slices(spans)] = x
    return result


def _overlay(*parts: Array, spans: Sequence[Spans], shape: Shape) -> Array:
    result = np.zeros(np.broadcast_shapes(*{leading(part.shape, len(shape)) for part in parts}) + shape)
    for part, where in zip(parts, spans, strict=True):
        result[_slices(where)] += part
    return result


def _permutation(ndim: int, axes: Shape) -> Shape:
    return (*range(ndim - len(axes)), *(ndim + axis for axis in axes))


def _joined_shape(*shapes: Shape, axis: int) -> Shape:
    before = np.broadcast_shapes(*{shape[:axis] for shape in shapes})
    return (*before, sum(shape[axis] for shape in shapes), *trailing(shapes[0], -axis - 1))


def _join(*parts: Array, axis: int, starts: Shape) -> Array:
    before = np.broadcast_shapes(*{part.shape[:axis] for part in parts})
    whole = [p if p.shape[:axis] == before else np.broadcast_to(p, before + p.shape[axis:]) for p in parts]
    return np.concatenate(whole, axis)


def part_spans(node: Node, position: int) -> Spans:
    """Where a `joined` node holds its operand at `position`."""
    axis, part = node.settings["axis"], node.predecessors[position]
    whole = [(0, size, 1) for size in trailing(part.shape, -axis - 1)]
    return ((node.settings["starts"][position], part.shape[axis], 1), *whole)


reshaped: Linear = Linear(
    "reshape",
    lambda x, rank, shape: x.reshape(leading(x.shape, rank) + shape),
    lambda x, rank, shape: leading(x, rank) + shape,
    lambda adjoint, node, _: adjoint.reshape(node.predecessors[0].shape),
    view=True,
)
"""Gives the last `rank` axes a new `shape`."""

transposed: Linear = Linear(
    "transpose",
    lambda x, axes: x.transpose(_permutation(x.ndim, axes)),
    lambda x, axes: tuple(x[axis] for axis in _permutation(len(x), axes)),
    lambda adjoint, node, _: adjoint.transpose(np.argsort(_permutation(node.ndim, node.settings["axes"]))),
    view=True,
)

stretched = Linear(
    "broadcast",
    lambda x, shape: np.broadcast_to(x, leading(x.shape, len(shape)) + shape),
    lambda x, shape: leading(x, len(shape)) + shape,
    lambda adjoint, node, _: adjoint,  # the engine sums whatever is larger than its operand
    copies=lambda node, _: True,
    view=True,
)
"""Stretches axes of length 1 so that the last axes have this `shape`."""

sliced: Linear = Linear(
    "slice",
    lambda x, spans: x[_slices(spans)],
    lambda x, spans: leading(x, len(spans)) + tuple(count for _, count, _ in spans),
    lambda adjoint, node, _: embedded(
        adjoint, **node.settings, shape=trailing(node.predecessors[0].shape, len(node.settings["spans"]))
    ),
    view=True,
)

embedded: Linear = Linear(
    "embed",
    _embed,
    lambda x, spans, shape: leading(x, len(spans)) + shape,
    lambda adjoint, node, _: sliced(adjoint, spans=node.settings["spans"]),
    fills=True,
)
"""Zeros of this `shape`, with the operand written into a slice of them."""

overlaid: Linear = Linear(
    "overlay",
    _overlay,
    lambda *parts, spans, shape: np.broadcast_shapes(*{leading(x, len(shape)) for x in parts}) + shape,
    lambda adjoint, node, position: sliced(adjoint, spans=node.settings["spans"][position]),
    copies=lambda node, position: (
        leading(node.predecessors[position].shape, len(node.settings["shape"]))
        != leading(node.shape, len(node.settings["shape"]))
    ),
    fills=True,
)
"""The sum of many embeddings, at the cost of one."""

joined = Linear(
    "concatenate",
    _join,
    lambda *shapes, axis, starts: _joined_shape(*shapes, axis=axis),
    lambda adjoint, node, position: sliced(adjoint, spans=part_spans(node, position)),
    copies=lambda node, position: (
        node.predecessors[position].shape[: node.settings["axis"]] != node.shape[: node.settings["axis"]]
    ),
    picks=True,
)


@implements("reshape")
def reshape(a: Any, /, shape: Any) -> Node:
    x = as_node(a)
    spelled_out = type(shape) is tuple and all(type(n) is int and n >= 0 for n in shape)
    if not spelled_out or math.prod(shape) != x.size:
        try:
            shape = dummy(x.shape).reshape(plain(shape)).shape
        except ValueError:
            raise misfit("reshape", [x], f"Shape {shape} does not hold {x.size} elements") from None
    return x if shape == x.shape else reshaped.build([x], {"rank": x.ndim, "shape": shape})


@implements("ravel")
def ravel(a: Any) -> Node:
    x = as_node(a)
    return reshape(x, (x.size,))


@implements("transpose")
def transpose(a: Any, axes: Any = None) -> Node:
    x = as_node(a)
    order = tuple(range(x.ndim))[::-1] if axes is None else normalize_axis_tuple(axes, x.ndim)
    if len(order) != x.ndim:
        raise misfit("transpose", [x], f"The axes {axes} must list each axis once")
    if order == tuple(range(x.ndim)):
        return x
    return transposed(x, axes=tuple(axis - x.ndim for axis in order))


@implements("broadcast_to")
def broadcast_to(array: Any, shape: Any) -> Node:
    x = as_node(array)
    if type(shape) is tuple and shape == x.shape:
        return x
    try:
        shape = np.broadcast_to(dummy(x.shape), plain(shape)).shape
    except ValueError:
        raise misfit("broadcast_to", [x], f"Only axes of length 1 stretch to {shape}") from None
    x = reshape(x, (1,) * (len(shape) - x.ndim) + x.shape)
    return x if shape == x.shape else stretched(x, shape=shape)


def zeros(shape: Shape) -> Node:
    """Zeros that take no memory."""
    return broadcast_to(Constant(0), shape)


@implements("concatenate")
def concatenate(arrays: Sequence[Any], /, axis: int | None = 0) -> Node:
    parts = [ravel(part) if axis is None else as_node(part) for part in arrays]
    if not parts[0].shape:
        raise misfit("concatenate", parts, "Scalars have no axis to join along, so use np.stack")
    along = normalize_axis_index(axis or 0, parts[0].ndim)
    others = {(part.ndim, part.shape[:along], part.shape[along + 1 :]): part for part in parts}
    if len(others) > 1:
        raise misfit("concatenate", list(others.values()), f"All axes but axis {along} must match")
    if len(parts) == 1:
        return parts[0]
    starts = tuple(accumulate((part.shape[along] for part in parts[:-1]), initial=0))
    return joined.build(parts, {"axis": along - parts[0].ndim, "starts": starts})
