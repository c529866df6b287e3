"""From a node, graph or network to a JSON document and its arrays.

A composite is written by name, without its definition. A derivative that uses a node inside a definition
has that node upstream, so it is written like any other, and a file never relies on how a composite is built.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphnn.graph import Array, Constant, Graph, Input, Node, Op, Parameter, Placeholder, upstream
from graphnn.graph.pickling import is_built_in
from graphnn.network import Network
from graphnn.network.parts import MAP_FIELDS, NEURON_FIELDS, NODE_FIELDS, held_nodes
from graphnn.ops.function import Function
from graphnn.storage.plain import to_json


def describe(thing: Node | Graph | Network) -> tuple[dict[str, Any], list[Array]]:
    writer = _Writer()
    if isinstance(thing, Network):
        nodes, place = writer.table(held_nodes(thing))
        held = {"kind": "network"} | _network(thing, place)
    else:
        outputs = [thing] if isinstance(thing, Node) else thing.outputs
        nodes, place = writer.table(outputs)
        held = {
            "kind": "node" if isinstance(thing, Node) else "graph",
            "outputs": [place[n] for n in outputs],
        }
    return held | {"functions": writer.functions, "nodes": nodes}, writer.arrays


def _network(network: Network, place: dict[Node, int]) -> dict[str, Any]:
    what = "the name of a neuron"
    fields: dict[str, Any] = {field: place[getattr(network, field)] for field in NODE_FIELDS}
    for field in MAP_FIELDS:
        fields[field] = [[to_json(key, what), place[node]] for key, node in getattr(network, field).items()]
    for field in NEURON_FIELDS:
        fields[field] = to_json(getattr(network, field), what)
    return fields


class _Writer:
    def __init__(self) -> None:
        self.functions: list[dict[str, Any]] = []
        self.arrays: list[Array] = []
        self._length = 0
        self._constants: dict[bytes | Node, int] = {}
        self._function_of: dict[Op | str, int] = {}
        self._users: dict[str, Op] = {}

    def table(
        self, outputs: Sequence[Node], arguments: Sequence[Node] = ()
    ) -> tuple[list[dict[str, Any]], dict[Node, int]]:
        """A record for each node, and each node's place among them. A function's arguments come first."""
        place = {node: number for number, node in enumerate(dict.fromkeys([*arguments, *upstream(outputs)]))}
        records = []
        for node, number in place.items():
            if isinstance(node, Placeholder) and number >= len(arguments):
                raise ValueError(
                    "Cannot save a node from inside a function that was given to Node. Save what Node returned."
                )
            record = self._operation(node)
            if node.predecessors:
                record["of"] = [place[operand] for operand in node.predecessors]
            if node.shape:
                record["shape"] = [int(size) for size in node.shape]
            if node.name:
                record["name"] = node.name
            records.append(record)
        return records, place

    def _operation(self, node: Node) -> dict[str, Any]:
        op = node.op
        if isinstance(node, Input):
            return {"op": op.name, "whole": node.dtype is int}
        if isinstance(node, Placeholder):
            return {"op": op.name, "per_row": node.per_row}
        if isinstance(node, Parameter):
            record = {"op": op.name, "at": self._store(node.value)}
            return record if node.trainable is None else record | {"trainable": self._store(node.trainable)}
        if isinstance(node, Constant):
            key = node if node.size > 64 else node.value.tobytes()
            if key not in self._constants:
                self._constants[key] = self._store(node.value)
            return {"op": op.name, "at": self._constants[key]}
        if isinstance(op, Function):
            return {"function": self._function(op)}
        if not is_built_in(op) and self._users.setdefault(op.name, op) is not op:
            raise ValueError(
                f"Cannot save two different operations that are both named {op.name!r}, because a file knows "
                "them by name. Make the operation once and reuse it, or rename one."
            )
        record = {"op" if is_built_in(op) else "user": op.name}
        settings = {key: to_json(value, f"a setting of {node.label}") for key, value in node.settings.items()}
        return record | {"settings": settings} if settings else record

    def _store(self, value: Any) -> int:
        """Append to the values, and say where."""
        self.arrays.append(np.asarray(value, np.float64))
        self._length += value.size
        return int(self._length - value.size)

    def _function(self, op: Function) -> int:
        """The place of a user's function in the list. Those that built equal bodies share one."""
        if op not in self._function_of:
            nodes, place = self.table([op.body], op.arguments)
            record = {"name": op.name, "nodes": nodes, "result": place[op.body]}
            self._function_of[op] = self._function_of.setdefault(json.dumps(record), len(self.functions))
            if self._function_of[op] == len(self.functions):
                self.functions.append(record)
        return self._function_of[op]
