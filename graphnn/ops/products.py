"""The one contraction, and the matrix products made of it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from graphnn.graph import Array, Node, Shape, as_node
from graphnn.graph.node import Settings
from graphnn.ops.arrange import broadcast_to, leading
from graphnn.ops.dispatch import implements
from graphnn.ops.kinds import Composite, Linear, misfit

Labels: TypeAlias = tuple[int, ...]
Subscripts: TypeAlias = tuple[Labels, Labels, Labels]
"""A label for each axis of the two operands and the result, as in einsum. Each is in two or all of them."""

ROWS = -1
"""The label that backends give to the axis of rows."""


@lru_cache(maxsize=1024)
def _as_matrix_product(subscripts: Subscripts, a_shape: Shape, b_shape: Shape) -> tuple[Shape, ...]:
    """The transposes and reshapes that turn a contraction into a stack of matrix products."""
    a, b, result = subscripts
    sizes = dict(zip(a + b, a_shape + b_shape, strict=True))
    stack = [label for label in result if label in a and label in b]
    left = [label for label in result if label not in b]
    right = [label for label in result if label not in a]
    inner = [label for label in a if label not in result]
    counts = [math.prod(sizes[label] for label in group) for group in (stack, left, inner, right)]
    product = stack + left + right
    return (
        tuple(map(a.index, stack + left + inner)),
        (counts[0], counts[1], counts[2]),
        tuple(map(b.index, stack + inner + right)),
        (counts[0], counts[2], counts[3]),
        tuple(sizes[label] for label in product),
        tuple(map(product.index, result)),
    )


def multiply_out(a: Array, b: Array, subscripts: Subscripts) -> Array:
    """Contract two arrays through BLAS."""
    a_axes, a_shape, b_axes, b_shape, shape, axes = _as_matrix_product(subscripts, a.shape, b.shape)
    left, right = a.transpose(a_axes).reshape(a_shape), b.transpose(b_axes).reshape(b_shape)
    return (left * right if a_shape[2] == 1 else left @ right).reshape(shape).transpose(axes)


def _contract(a: Array, b: Array, subscripts: Subscripts) -> Array:
    left, right, result = subscripts
    if len(a) == len(b):
        return multiply_out(a, b, ((ROWS, *left), (ROWS, *right), (ROWS, *result)))
    if len(b) == 1:
        return multiply_out(a, b[0], ((ROWS, *left), right, (ROWS, *result)))
    return multiply_out(a[0], b, (left, (ROWS, *right), (ROWS, *result)))


def _transposed(adjoint: Node, node: Node, position: int) -> Node:
    subscripts = node.settings["subscripts"]
    other = 1 - position
    labels = (subscripts[2], subscripts[other], subscripts[position])
    return chain_contract(adjoint, node.predecessors[other], subscripts=labels)


def _copies(node: Node, position: int) -> bool:
    subscripts = node.settings["subscripts"]
    sizes = zip(subscripts[2], node.shape, strict=True)
    return any(size > 1 and label not in subscripts[position] for label, size in sizes)


class Contraction(Linear):
    """Sums products of elements of two operands, so it is linear in each while the other is fixed."""

    def __init__(self, name: str) -> None:
        super().__init__(name, _contract, tuple, _transposed, copies=_copies, symbol="·")

    def shape(self, operands: Sequence[Node], settings: Settings) -> Shape:
        a, b, result = settings["subscripts"]
        sizes: dict[int, int] = {}
        for label, size in zip(a + b, operands[0].shape + operands[1].shape, strict=True):
            if sizes.setdefault(label, size) != size:
                raise misfit("a product", operands, "The axes that it pairs must have equal lengths")
        return tuple(sizes[label] for label in result)

    def stacked(self, node: Node, stacks: Sequence[Node | None]) -> Node:
        operands, subscripts = list(node.predecessors), list(node.settings["subscripts"])
        label = 1 + max(subscripts[0] + subscripts[1], default=0)
        for position, stack in enumerate(stacks):
            if stack is not None:
                operands[position], subscripts[position] = stack, (label, *subscripts[position])
        return self.build(operands, {"subscripts": (*subscripts[:2], (label, *subscripts[2]))})


contract = Contraction("contract")

chain_contract = Contraction("chain_contract")
"""A contraction in the chain rule: as in `chain`, a factor that was not selected makes its term 0."""


def _matmul(a: Node, b: Node) -> Node:
    if not a.shape or not b.shape:
        raise misfit("matmul", [a, b], "Use * to multiply by a scalar")
    a_core, b_core = min(a.ndim, 2), min(b.ndim, 2)
    if a.shape[-1] != b.shape[-b_core]:
        raise misfit("matmul", [a, b], "The last axis of the first must match the rows of the second")
    a_stack, b_stack = leading(a.shape, a_core), leading(b.shape, b_core)
    if a_stack and b_stack:
        try:
            a_stack = b_stack = np.broadcast_shapes(a_stack, b_stack)
        except ValueError:
            raise misfit("matmul", [a, b], "The axes before the last two must match, or be 1") from None
        a, b = broadcast_to(a, a_stack + a.shape[-2:]), broadcast_to(b, b_stack + b.shape[-2:])
    i, j, k = (0,) * (a_core - 1), (1,), (2,) * (b_core - 1)
    a_labels, b_labels = (tuple(range(3, 3 + len(stack))) for stack in (a_stack, b_stack))
    return contract(a, b, subscripts=(a_labels + i + j, b_labels + j + k, (a_labels or b_labels) + i + k))


matmul = Composite("matmul", _matmul, symbol="@")
implements("matmul", "linalg.matmul")(matmul.link)


@implements("dot")
def dot(a: Any, b: Any) -> Node:
    x, y = as_node(a), as_node(b)
    if not x.shape or not y.shape:
        return x * y
    if y.ndim <= 2:
        return matmul(x, y)
    left = tuple(range(x.ndim))
    *stack, last = range(x.ndim, x.ndim + y.ndim - 1)
    return contract(x, y, subscripts=(left, (*stack, left[-1], last), (*left[:-1], *stack, last)))
