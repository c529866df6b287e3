"""Indexing: slices become views, and index arrays become one gather from the flattened operand."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from graphnn.graph import Array, Constant, Input, Node, Parameter, Shape, as_node
from graphnn.graph.op import holds_nodes
from graphnn.graph.walk import element_sources
from graphnn.ops.arithmetic import floor
from graphnn.ops.arrange import concatenate, ravel, reshape, sliced, transpose
from graphnn.ops.dispatch import implements
from graphnn.ops.kinds import Composite, Elementwise, Linear, misfit
from graphnn.ops.logic import where

Key: TypeAlias = tuple[int | tuple[int | None, ...] | str | None, ...]
"""A subscript as plain data: an int, a slice's three fields, None, "...", or "array" for the next operand."""

position: Elementwise = Elementwise(
    "position",
    lambda i, size: np.where((i == np.floor(i)) & (i >= -size) & (i < size), i + size * (i < 0), np.nan),
    partials=None,
    lowered=lambda i, size: where((i == floor(i)) & (i >= -size) & (i < size), i + size * (i < 0), np.nan),
    dtype=int,
)
"""An index counted from the start, or NaN if it is out of range, which the runtime turns into an error."""


def _offsets(indices: Array, size: int) -> Any:
    return np.where((indices >= 0) & (indices < size), indices, 0).astype(np.intp)


def _scatter(values: Array, indices: Array, size: int, distinct: bool) -> Array:
    values, offsets = np.broadcast_arrays(values, _offsets(indices, size))
    before = values.shape[:-1]
    starts = size * np.arange(math.prod(before)).reshape(*before, 1)
    sums = np.bincount((starts + offsets).ravel(), values.ravel(), math.prod(before) * size)
    return sums.astype(np.float64, copy=False).reshape(*before, size)


gather: Linear = Linear(
    "gather",
    lambda x, indices, distinct: np.take_along_axis(x, _offsets(indices, x.shape[-1]), -1),
    lambda x, indices, distinct: (*np.broadcast_shapes(x[:-1], indices[:-1]), indices[-1]),
    lambda adjoint, node, _: scatter(
        adjoint, node.predecessors[1], size=node.predecessors[0].shape[-1], **node.settings
    ),
    operands=1,
    copies=lambda node, _: (
        not node.settings["distinct"] or node.shape[:-1] != node.predecessors[0].shape[:-1]
    ),
    picks=True,
)
"""Takes along the last axis. The operands have equal rank; `distinct` promises that no index repeats."""

scatter: Linear = Linear(
    "scatter",
    _scatter,
    lambda x, indices, size, distinct: (*np.broadcast_shapes(x[:-1], indices[:-1]), size),
    lambda adjoint, node, _: gather(adjoint, node.predecessors[1], distinct=node.settings["distinct"]),
    operands=1,
    copies=lambda node, _: node.shape[:-1] != node.predecessors[0].shape[:-1],
    fills=True,
)
"""Adds each element at its index along a last axis of `size` zeros."""


def _index(x: Node, *arrays: Node, key: Key) -> Node:
    """NumPy's rules: slice first, then pick along the axes that have index arrays."""
    spans: list[tuple[int, int, int]] = []
    shape: list[int] = []
    picks: dict[int, Node] = {}
    operands = iter(arrays)
    for entry in _one_entry_per_axis(x, key):
        if entry is None:
            shape.append(1)
            continue
        axis = len(spans)
        size = x.shape[axis]
        if isinstance(entry, tuple):
            kept = range(size)[slice(*entry)]
            spans.append((kept.start, len(kept), kept.step) if kept else (0, 0, 1))
            shape.append(len(kept))
        elif isinstance(entry, int) and not arrays:
            if not -size <= entry < size:
                raise _out_of_range(x, axis, entry)
            spans.append((entry % size, 1, 1))
        else:  # beside an index array, an integer counts as one too
            indices = Constant(entry) if isinstance(entry, int) else next(operands)
            picks[len(shape)] = _positions(x, axis, indices)
            spans.append((0, size, 1))
            shape.append(size)
    whole = all(span == (0, size, 1) for span, size in zip(spans, x.shape, strict=True))
    view = reshape(x if whole else sliced(x, spans=tuple(spans)), tuple(shape))
    if not picks:
        return view
    places = [place for place, entry in enumerate(key) if isinstance(entry, int) or entry == "array"]
    return _pick(view, picks, together=places[-1] - places[0] == len(places) - 1)


def _one_entry_per_axis(x: Node, key: Key) -> Key:
    used = sum(entry not in (None, "...") for entry in key)
    if used > x.ndim or key.count("...") > 1:
        raise IndexError(
            f"{x.label} has shape {x.shape}, so it takes at most {x.ndim} indices and one '...', but got {used}. "
            "A node's shape never counts rows."
        )
    gap = key.index("...") if "..." in key else len(key)
    return (*key[:gap], *[(None, None, None)] * (x.ndim - used), *key[gap + 1 :])


def _out_of_range(x: Node, axis: int, wrong: float) -> IndexError:
    return IndexError(f"Index {wrong:.15g} is out of range for axis {axis} of {x.label}, of shape {x.shape}.")


def _positions(x: Node, axis: int, indices: Node) -> Node:
    size = x.shape[axis]
    if isinstance(indices, Constant):
        found = position.value(indices.value, size)
        if np.isnan(found).any():
            raise _out_of_range(x, axis, np.extract(np.isnan(found), indices.value)[0])
        return Constant(found)
    if indices.size and not size:
        raise IndexError(f"Axis {axis} of {x.label} is empty, so no index is in range.")
    return position(indices, size)


def _pick(x: Node, picks: dict[int, Node], together: bool) -> Node:
    """Index with arrays. Their axes stay in place if they stand `together`, and otherwise come first."""
    try:
        picked = np.broadcast_shapes(*(indices.shape for indices in picks.values()))
    except ValueError:
        mismatch = misfit("indexing", list(picks.values()), "Index arrays must broadcast")
        raise IndexError(*mismatch.args) from None
    strides = [math.prod(x.shape[axis + 1 :]) for axis in range(x.ndim)]

    # Each pick takes a block of the other axes. Its offsets are where the block starts, plus those within it.
    fixed = all(isinstance(indices, Constant) for indices in picks.values())
    first, *rest = [(i._value if fixed else i) * strides[axis] for axis, i in picks.items()]
    starts = sum(rest, first)
    within = np.zeros(())
    for axis in range(x.ndim):
        if axis not in picks:
            within = np.add.outer(within, np.arange(x.shape[axis]) * strides[axis])
    offsets = starts.reshape(picked + (1,) * within.ndim) + within

    distinct = np.unique(starts).size == starts.size if fixed else starts.size == 1
    result = reshape(gather(ravel(x), ravel(offsets), distinct=distinct), offsets.shape)
    order = list(range(len(picked), result.ndim))
    place = min(picks) if together else 0
    order[place:place] = range(len(picked))
    return transpose(result, order)


index = Composite("index", _index)


def subscript(x: Any, key: Any) -> Node:
    """x[key]."""
    x = as_node(x)
    entries: list[Any] = []
    arrays: list[Node] = []
    masks: dict[int, Shape] = {}
    for entry in key if isinstance(key, tuple) else (key,):
        if entry is None or entry is ...:
            entries.append(None if entry is None else "...")
        elif isinstance(entry, slice):
            entries.append(_slice_fields(x, entry))
        elif isinstance(entry, int | np.integer) and not isinstance(entry, bool):
            entries.append(int(entry))
        elif (mask := _fixed_mask(entry)) is not None:
            masks[len(entries)] = mask.shape
            entries += ["array"] * mask.ndim
            arrays += map(Constant, mask.nonzero())
        else:
            entries.append("array")
            arrays.append(_index_array(x, entry))
    for place, shape in masks.items():
        _check_mask(x, tuple(entries), place, shape)
    return index.link(x, *arrays, key=tuple(entries))


def _slice_fields(x: Node, entry: slice) -> tuple[int | None, ...]:
    fields = (entry.start, entry.stop, entry.step)
    if holds_nodes(fields):
        raise TypeError(
            f"A slice of {x.label} has fixed bounds, since they set its shape. "
            "In place of x[i : i + n], write x[i + np.arange(n)]."
        )
    return tuple(None if field is None else operator.index(field) for field in fields)


def _fixed_mask(entry: Any) -> Any:
    if isinstance(entry, Constant) and is_condition(entry):
        entry = entry.value != 0
    if holds_nodes(entry):
        return None
    array = np.asarray(entry)
    return array if array.dtype == bool and array.ndim else None


def _check_mask(x: Node, key: Key, place: int, shape: Shape) -> None:
    """A mask that begins at `place` in the key must have the shape of the axes that it stands for."""
    marked = _one_entry_per_axis(x, (*key[:place], "mask", *key[place + 1 :]))
    axis = [entry for entry in marked if entry is not None].index("mask")
    if x.shape[axis : axis + len(shape)] != shape:
        raise IndexError(
            f"A mask of shape {shape} does not fit {x.label}, of shape {x.shape}, at axis {axis}."
        )


def is_condition(node: Node) -> bool:
    """Whether NumPy would hold this as booleans: it is a condition, or conditions picked and rearranged."""
    return all(part.dtype is bool or part.settings.get("boolean") for part in element_sources(node))


def _index_array(x: Node, entry: Any) -> Node:
    if holds_nodes(entry):
        node = as_node(entry)
        if is_condition(node):
            raise TypeError(
                f"Indexing {x.label} by a condition would give a shape that depends on the data. "
                "Use np.where(condition, x, 0)."
            )
        if isinstance(node, Input | Parameter) and node.dtype is float:
            raise TypeError(f"{node.label} holds floats, so it cannot index. Use Input(..., dtype=int).")
        return node
    array = np.asarray(entry)
    if array.dtype.kind not in "iu" and array.size:
        hint = " To find a node by name, use gn.Graph(y)[name]." * isinstance(entry, str)
        raise IndexError(
            f"Indices of {x.label} are whole numbers, slices or masks, but got {entry!r:.60}.{hint}"
        )
    return Constant(array)


def _stack(*parts: Node, axis: int) -> Node:
    shapes = {part.shape: part for part in parts}
    if len(shapes) > 1:
        raise misfit("stack", list(shapes.values()), "All must have one shape")
    shape = (*parts[0].shape[:axis], 1, *parts[0].shape[axis:])
    return concatenate([reshape(part, shape) for part in parts], axis)


stacked = Composite("stack", _stack)


@implements("stack")
def stack(arrays: Sequence[Any], axis: int = 0) -> Node:
    parts = [as_node(part) for part in arrays]
    return stacked.build(parts, {"axis": normalize_axis_index(axis, parts[0].ndim + 1)})
