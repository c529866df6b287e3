"""Reading what a caller feeds: which node each value is for, and whether it is one row or many."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from graphnn.graph import Array, Graph, Input, Node, Parameter, as_numbers
from graphnn.graph.graph import suggest


def read_feed(graph: Graph, args: Sequence[Any], keywords: Mapping[str, Any]) -> dict[Node, Any]:
    """The values as given, by input or parameter."""
    if len(args) > 1:
        raise TypeError(f"Only one value can go by position. Feed inputs by name: {_names(graph.inputs)}.")
    feed = _positional(graph, args[0]) if args and args[0] is not None else {}
    for name, value in keywords.items():
        if name not in graph:
            known = (str(node.name) for node in (*graph.inputs, *graph.parameters))
            raise TypeError(f"No input or parameter is named {name!r}. {suggest(name, known)}")
        _enter(feed, graph, name, value)
    return feed


def _positional(graph: Graph, given: Any) -> dict[Node, Any]:
    inputs = graph.inputs
    if type(given) is not dict and hasattr(given, "columns"):
        found: dict[Node, Any] = {node: given[node.name] for node in inputs if node.name in given.columns}
        return {inputs[0]: given} if not found and len(inputs) == 1 and inputs[0].shape else found
    if isinstance(given, Mapping) or (len(inputs) != 1 and hasattr(given, "items")):
        feed: dict[Node, Any] = {}
        for key, value in given.items():
            if key in graph:
                _enter(feed, graph, key, value)
        return feed
    if len(inputs) != 1:
        raise TypeError(
            f"A value can go by position only where there is one input, but there are {len(inputs)}. "
            f"Feed by name: {_names(inputs or graph.parameters)}."
        )
    return {inputs[0]: given}


def _enter(feed: dict[Node, Any], graph: Graph, key: Node | str, value: Any) -> None:
    node = graph[key]
    if not isinstance(node, Input | Parameter):
        raise ValueError(
            f"Only inputs and parameters can be fed, and {node.label} is neither. "
            "To put something else in its place, use Graph.replace."
        )
    if node in feed:
        raise TypeError(f"{node.label} was fed twice. Give it once.")
    feed[node] = value


def require_inputs(inputs: Sequence[Node], feed: Mapping[Node, Any]) -> None:
    if missing := [node for node in inputs if node not in feed]:
        raise ValueError(
            f"No value was fed for the input{'s' * (len(missing) > 1)} {_names(missing)}. "
            f"Pass {missing[0].name}=…, or a mapping or DataFrame with that name."
        )


def checked(node: Node, value: Any) -> Array:
    """A fed value as float64, of the node's shape or, for an input, with one more axis for rows."""
    array = as_numbers(value, node.label)
    shape = node.shape
    if array.shape != shape:
        if not isinstance(node, Input):
            raise ValueError(f"{node.label} has shape {shape}, but got {array.shape}. Only inputs take rows.")
        if not array.ndim or array.shape[1:] != shape:
            many = f"({', '.join(['rows', *map(str, shape)])}{',' * (not shape)})"
            raise ValueError(
                f"{node.label} has shape {shape}, so it takes {shape} or {many}, but got {array.shape}. "
                + _advice(shape, array.shape)
            )
    if node.settings.get("whole") and (broken := np.argwhere(np.atleast_1d(array != np.floor(array)))).size:
        row = f" in row {broken[0, 0]}" if array.shape != shape else ""
        raise ValueError(
            f"{node.label} holds whole numbers, but got {np.atleast_1d(array)[tuple(broken[0])]}{row}. "
            "Round the values, or drop that row."
        )
    return array


def _advice(shape: tuple[int, ...], given: tuple[int, ...]) -> str:
    if len(given) > 1 and shape in (given[::-1], given[::-1][1:]):
        return "Is it transposed?"
    if given[-1:] == (1,) and given[1:-1] == shape:
        return "Drop the last axis with [..., 0]."
    if shape[-1:] == (1,) and given[1:] == shape[:-1]:
        return "Add an axis with [..., None]."
    return "Reshape the data, or declare the input with the shape of one row."


def require_equal_rows(many: Sequence[Node], groups: Sequence[int], counts: Sequence[int]) -> None:
    for position, leader in enumerate(groups):
        if counts[position] != counts[leader]:
            a, b = many[leader], many[position]
            raise ValueError(
                f"{a.label} got {counts[leader]} rows, shape {(counts[leader], *a.shape)}, but {b.label} got "
                f"{counts[position]}, shape {(counts[position], *b.shape)}. Feed both equally many rows, "
                "or one of them a single row without the extra axis."
            )


def in_c_order(array: Array) -> Array:
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else np.array(array, order="C")


def _names(nodes: Iterable[Node]) -> str:
    names = [repr(node.name) for node in nodes]
    return ", ".join(names[:8]) + ", …" * (len(names) > 8)
