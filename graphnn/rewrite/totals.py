"""Moving a total upstream, so that no row stores an array only for it to be added up."""

from __future__ import annotations

from collections.abc import Container, Sequence

import numpy as np

from graphnn.graph import Array, Node, Op
from graphnn.graph.node import NO_SETTINGS, Settings, make_node
from graphnn.ops.arithmetic import add, multiply, negative, subtract
from graphnn.ops.arrange import embedded, overlaid, reshaped, stretched, transposed
from graphnn.ops.indexing import scatter
from graphnn.ops.kinds import Primitive
from graphnn.ops.products import ROWS, Subscripts, contract, multiply_out


class Total(Primitive):
    """In a lowered graph: an operation and the sum of its results over rows, as one step."""

    def __init__(self, name: str, of: Primitive | None = None) -> None:
        super().__init__(name, _sum_rows, tuple)
        self.of = of

    def build(self, operands: Sequence[Node], settings: Settings = NO_SETTINGS) -> Node:
        shape = self.of.shape(operands, settings) if self.of else operands[0].shape
        return make_node(Node, self, shape, operands, settings)

    def evaluate(self, node: Node, operands: Sequence[Array]) -> Array:
        if self.of is contract:
            return _contract_rows(operands[0], operands[1], **node.settings)
        if self.of is scatter:
            return _scatter_rows(operands[0], operands[1], **node.settings)
        return _sum_rows(operands[0])


def _sum_rows(x: Array) -> Array:
    return np.asarray(x.sum(axis=0, keepdims=True))


def _contract_rows(a: Array, b: Array, subscripts: Subscripts) -> Array:
    left, right, result = subscripts
    return multiply_out(a, b, ((ROWS, *left), (ROWS, *right), result))[None]


def _scatter_rows(values: Array, indices: Array, size: int, distinct: bool) -> Array:
    moved = [np.moveaxis(x, 0, -2) for x in np.broadcast_arrays(values, indices)]
    flat = [x.reshape(*x.shape[:-2], x.shape[-2] * x.shape[-1]) for x in moved]
    sums: Array = scatter.value(*flat, size, distinct)
    return sums[None]


total_of_rows = Total("total_of_rows")
total_of_products = Total("total_of_products", contract)
total_of_scatters = Total("total_of_scatters", scatter)

_COMMUTING: set[Op] = {reshaped, transposed, stretched, embedded, negative}
EXPANDING: set[Op] = {contract, scatter, embedded, overlaid}
"""Operations whose result may be far larger than their operands."""


def operands_to_total(node: Node, with_rows: Container[Node], scaled: bool, expanded: bool) -> Sequence[Node]:
    """The operands whose totals give the node's total by the same operation; none if it is to be summed.

    A `scaled` node is a derivative's rows times a shared factor. An `expanded` one stems from `EXPANDING`.
    """
    rowed = [operand for operand in node.predecessors if operand in with_rows]
    is_sum = node.op in (add, subtract, overlaid) and len(rowed) == len(node.predecessors)
    is_scaling = node.op is multiply and len(rowed) == 1
    commutes = node.op in _COMMUTING or (scaled and is_scaling) or (expanded and is_sum)
    return rowed if commutes else ()


def summed_directly(node: Node, with_rows: Container[Node]) -> Node:
    if node.op is contract and all(operand in with_rows for operand in node.predecessors):
        return total_of_products.build(node.predecessors, node.settings)
    if node.op is scatter:
        return total_of_scatters.build(node.predecessors, node.settings)
    return total_of_rows.build([node])
