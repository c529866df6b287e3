"""A copy of a graph in which the backward pass can be made to go wrong at any link.

The copy has the same values. Each link has a gate, which scales what flows back through it, and may have
detours, through which something else flows back instead.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphnn.checking.variations import Passing
from graphnn.graph import Graph, Node, Parameter
from graphnn.graph.origin import engine_pass
from graphnn.graph.walk import relink
from graphnn.ops import reductions
from graphnn.ops.kinds import Elementwise, Primitive
from graphnn.ops.markers import stop_gradient
from graphnn.ops.neurons import WEIGHTED_SUM
from graphnn.ops.products import matmul

MOST_LINKS = 400

_gated = Passing("gated", lambda x, gate: x, lambda x, gate, result: (gate, None))
_detoured = Passing("detoured", lambda x, via, slope: x, lambda x, via, slope, result: (1, slope, None))


class Link(NamedTuple):
    predecessor: Node
    successor: Node
    position: int
    gate: Parameter
    """1, until it is nudged."""
    slope: Parameter | None
    """0, until it is nudged. It takes the place of the link's partial derivative."""
    transposed: Parameter | None
    """0, until it is nudged. At 1, a product flows back with its other matrix transposed."""


class Gated:
    """`y` is the copy, with gates on the links that lead from `source`: the nearest ones, if there are many."""

    @engine_pass
    def __init__(self, graph: Graph, source: Node) -> None:
        self.links: list[Link] = []
        has_room = True
        image = {source: source}
        for node in graph.nodes:
            if node is not source and any(operand in image for operand in node.predecessors):
                operands = [image.get(operand, operand) for operand in node.predecessors]
                flowing = [i for i in _varying(node) if node.predecessors[i] in image]
                has_room = has_room and len(self.links) + len(flowing) <= MOST_LINKS
                image[node] = self._copy(node, operands, flowing if has_room else [])
        self.y = image[graph.outputs[0]]

    def _copy(self, node: Node, operands: Sequence[Node], flowing: Sequence[int]) -> Node:
        gates = {position: Parameter("gate", 1.0) for position in flowing}
        copy = relink(node, [_gated(n, gates[i]) if i in gates else n for i, n in enumerate(operands)])
        for position, gate in gates.items():
            slope = transposed = None
            if (direct := _without_its_factor(node, operands[position])) is not None:
                slope = Parameter("slope", np.zeros(node.shape))
                copy = _detoured(copy, direct, slope)
            if (product := _with_the_other_transposed(node, operands, position)) is not None:
                transposed = Parameter("transposed", 0.0)
                copy = _detoured(copy, product, transposed)
            self.links.append(Link(node.predecessors[position], node, position, gate, slope, transposed))
        return copy


def _varying(node: Node) -> Sequence[int]:
    if isinstance(node.op, Primitive):
        return node.op.varying(node)
    return [position for position, operand in enumerate(node.predecessors) if operand.dtype is float]


def _without_its_factor(node: Node, operand: Node) -> Node | None:
    """Something of the node's shape whose slope in the operand is 1, where the shapes allow it."""
    if (node.definition is None and not isinstance(node.op, Elementwise)) or operand.per_row > node.per_row:
        return None
    if operand.shape == node.shape or not operand.shape or isinstance(node.op, Elementwise):
        return operand
    return reductions.sum(operand) if node.size == 1 else None


def _with_the_other_transposed(node: Node, operands: Sequence[Node], position: int) -> Node | None:
    """Only a square matrix can be left untransposed without an error of shape."""
    is_product = node.op is matmul or (node.op is WEIGHTED_SUM and node.settings["terms"] is None)
    if not is_product or position > 1:
        return None
    other = operands[1 - position]
    if other.ndim != 2 or other.shape[0] != other.shape[1]:
        return None
    turned = stop_gradient(other.T)
    product: Node = operands[0] @ turned if position == 0 else turned @ operands[1]
    return product
