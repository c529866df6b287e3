"""From a JSON document and its values back to a node, graph or network. Nothing in them is trusted."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from graphnn.graph import Array, Constant, Graph, Input, Node, Op, Parameter, Placeholder, Shape, upstream
from graphnn.graph.leaves import CONSTANT
from graphnn.graph.node import make_node
from graphnn.graph.origin import engine_pass, user_line, working_for
from graphnn.graph.walk import with_definition
from graphnn.network import Network
from graphnn.network.parts import MAP_FIELDS, NEURON_FIELDS, NODE_FIELDS, NodeMap, Parts, held_nodes
from graphnn.ops import OPERATIONS
from graphnn.ops.function import Function
from graphnn.storage.container import Refused
from graphnn.storage.costs import NODE_BYTES, Budget, foreseen_bytes
from graphnn.storage.plain import from_json
from graphnn.storage.rules import RowConditions, require_shape, require_sound

_Value = TypeVar("_Value")
_REQUIRED: Any = object()


@engine_pass
def rebuild(
    document: Mapping[str, Any], values: Array, users: Mapping[str, Op], file_size: int, max_memory: float
) -> Node | Graph | Network:
    working_for.set(user_line())
    reader = _Reader(values, users, Budget(file_size, max_memory))
    # An operation that is handed nonsense can raise nearly anything.
    try:
        with np.errstate(all="ignore"):
            return reader.read(document)
    except Refused:
        raise
    except Exception as cause:
        raise Refused(f"it is not valid{reader.whereabouts}: {cause!s:.400}") from cause


def _field(record: Any, key: str, kind: type[_Value], default: _Value = _REQUIRED) -> _Value:
    if not isinstance(record, dict):
        raise ValueError(f"{record!r:.60} is not a record.")
    value = record.get(key, default)
    if type(value) is not kind:
        found = "missing" if value is _REQUIRED else f"{value!r:.60}"
        raise ValueError(f"{key!r} must be of type {kind.__name__}, but is {found}.")
    return value


def _earlier(items: Sequence[_Value], place: object) -> _Value:
    if type(place) is not int or not 0 <= place < len(items):
        raise ValueError(f"{place!r:.40} is not the place of an earlier entry.")
    return items[place]


class _Reader:
    def __init__(self, values: Array, users: Mapping[str, Op], budget: Budget) -> None:
        self.whereabouts = ""
        self._values, self._users, self._budget = values, users, budget
        self._conditions = RowConditions()
        self._functions: list[Function] = []
        self._function_bytes: dict[Op, int] = {}
        self._constants: dict[tuple[int, Shape], Array] = {}

    def read(self, document: Mapping[str, Any]) -> Node | Graph | Network:
        functions, records = _field(document, "functions", list), _field(document, "nodes", list)
        self._survey([*(_field(function, "nodes", list) for function in functions), records])
        for number, function in enumerate(functions):
            before = self._budget.spent
            body = self._table(_field(function, "nodes", list), f" of function {number}")
            arguments = [node for node in body if isinstance(node, Placeholder)]
            op = Function(_field(function, "name", str), arguments, _earlier(body, function.get("result")))
            self._conditions.require_values([op.body])
            self._functions.append(op)
            self._function_bytes[op] = self._budget.spent - before
        nodes = self._table(records, "")

        kind = _field(document, "kind", str)
        if kind == "network":
            network = _network(document, nodes)
            self._conditions.require_values(held_nodes(network))
            return network
        outputs = [_earlier(nodes, place) for place in _field(document, "outputs", list)]
        self._conditions.require_values(outputs)
        if kind == "graph":
            return Graph(*outputs)
        if kind != "node" or len(outputs) != 1:
            raise ValueError("It must hold one node, a graph or a network.")
        return outputs[0]

    def _survey(self, tables: Sequence[list[Any]]) -> None:
        """Before building anything: are the user's operations at hand, and do nested functions explode?"""
        counts: list[int] = []
        for records in tables:
            calls = [record["function"] for record in records if _field(record, "function", int, -1) >= 0]
            counts.append(len(records) + sum(_earlier(counts, function) for function in calls))
            self._budget.require(counts[-1] * NODE_BYTES)
        self._budget.require(sum(counts) * NODE_BYTES)
        named = {_field(record, "user", str) for records in tables for record in records if "user" in record}
        if missing := sorted(named - set(self._users)):
            listed = ", ".join(f"{name!r:.60}" for name in missing[:8]) + ", …" * (len(missing) > 8)
            raise Refused(
                f"it uses operations of your own, which a file holds by name only: {listed}. "
                "Pass them, as in load(path, operations=[…])."
            )

    def _table(self, records: Sequence[Any], of_function: str) -> list[Node]:
        nodes: list[Node] = []
        for place, record in enumerate(records):
            self.whereabouts = f" at node {place}{of_function}"
            shape = tuple(_field(record, "shape", list, []))
            require_shape(shape)
            operands = [_earlier(nodes, operand) for operand in _field(record, "of", list, [])]
            node = self._link(record, operands) if operands else self._leaf(record, shape, bool(of_function))
            if node.shape != shape:
                raise ValueError(f"{node.op.name} gives shape {node.shape}, but the file says {shape}.")
            self._conditions.admit(node)
            nodes.append(node.named(record["name"]) if "name" in record else node)
        self.whereabouts = ""
        return nodes

    def _leaf(self, record: Mapping[str, Any], shape: Shape, in_function: bool) -> Node:
        self._budget.spend(NODE_BYTES)
        match _field(record, "op", str), in_function:
            case "input", False:
                return Input(
                    _field(record, "name", str), shape, int if _field(record, "whole", bool) else float
                )
            case "parameter", False:
                trainable = self._array(record, "trainable", shape) if "trainable" in record else None
                return Parameter(
                    _field(record, "name", str), self._array(record, "at", shape), trainable=trainable
                )
            case "placeholder", True:
                return Placeholder(shape, _field(record, "per_row", bool))
            case "constant", _:
                # Functions that captured one large constant still share its memory.
                key = _field(record, "at", int), shape
                if key not in self._constants:
                    self._constants[key] = Constant(self._array(record, "at", shape)).value
                return make_node(Constant, CONSTANT, shape, value=self._constants[key])
        raise ValueError(f"{record['op']!r:.60} cannot stand here without operands.")

    def _array(self, record: Mapping[str, Any], key: str, shape: Shape) -> Array:
        start, size = _field(record, key, int), math.prod(shape)
        if not 0 <= start <= len(self._values) - size:
            raise ValueError(f"It claims {size:,} numbers from place {start}, of only {len(self._values):,}.")
        self._budget.spend(8 * size)
        return self._values[start : start + size].reshape(shape)

    def _link(self, record: Mapping[str, Any], operands: Sequence[Node]) -> Node:
        op = self._operation(record, operands)
        settings = {key: from_json(value) for key, value in _field(record, "settings", dict, {}).items()}
        require_sound(op, operands, settings)
        foreseen = self._function_bytes.get(op) or foreseen_bytes(op, operands, settings)
        self._budget.require(foreseen)
        node = op.build(operands, settings)
        require_shape(node.shape)
        self._budget.spend(max(foreseen, self._inspect_definition(node)) + NODE_BYTES)
        return node

    def _inspect_definition(self, node: Node) -> int:
        """A composite hands its settings on, so check what it built too. Returns the bytes that this holds."""
        if node.definition is None:
            return 0
        operands, size = set(node.predecessors), 0
        for inner in upstream([node.definition], lambda n: () if n in operands else with_definition(n)):
            if inner not in operands:
                require_shape(inner.shape)
                require_sound(inner.op, inner.predecessors, inner.settings)
                shared = isinstance(node.op, Function) or not isinstance(inner, Constant)
                size += NODE_BYTES + (0 if shared else 8 * inner.size)
        return size

    def _operation(self, record: Mapping[str, Any], operands: Sequence[Node]) -> Op:
        if "user" in record:
            return self._users[record["user"]]
        if "function" in record:
            function = _earlier(self._functions, record["function"])
            if [node.shape for node in operands] != [node.shape for node in function.arguments]:
                raise ValueError(f"The operands do not fit the function {function.name!r:.60}.")
            return function
        name = _field(record, "op", str)
        if name not in OPERATIONS:
            raise Refused(f"it uses the operation {name!r:.60}, which this graphnn lacks. Upgrade graphnn.")
        return OPERATIONS[name]


def _network(document: Mapping[str, Any], nodes: Sequence[Node]) -> Network:
    fields: dict[str, Any] = {field: _earlier(nodes, document.get(field)) for field in NODE_FIELDS}
    for field in MAP_FIELDS:
        pairs = _field(document, field, list)
        fields[field] = NodeMap({from_json(key): _earlier(nodes, place) for key, place in pairs})
    for field in NEURON_FIELDS:
        fields[field] = from_json(_field(document, field, list))
    parts = Parts(**fields)

    if parts.input_neurons:
        fits = (len(parts.input_neurons), len(parts.output_neurons)) == (parts.input.size, parts.output.size)
    else:
        layers = list(range(1, len(parts.sums) + 1))
        fits = list(parts.weights) == list(parts.sums) == list(parts.outputs) == layers
    if not (
        fits
        and all(isinstance(node, Input) and node.ndim == 1 for node in (parts.input, parts.target))
        and all(isinstance(node, Parameter) for node in (*parts.weights.values(), *parts.biases.values()))
        and all(node.predecessors for node in parts.sums.values())
        and (parts.output.shape, parts.error.shape) == (parts.target.shape, ())
    ):
        raise ValueError("Its nodes do not make up a network.")
    return Network.from_parts(parts)
