"""What neurons and their errors are made of, each as one node."""

from __future__ import annotations

import math
from collections.abc import Sized
from typing import Any

from graphnn.graph import Node, as_node, scalar_of
from graphnn.graph.op import computed_unless_nodes
from graphnn.ops import reductions
from graphnn.ops.kinds import Composite, misfit
from graphnn.ops.products import matmul
from graphnn.ops.statistics import prod


def _weighted_sum(*operands: Node, terms: int | None) -> Node:
    """The operands are the terms, their weights, and the bias if any. With `terms` None they are arrays."""
    if terms is None:
        products = [matmul(operands[0], operands[1])]
    else:
        products = [weight * node for node, weight in zip(operands[:terms], operands[terms:], strict=False)]
    first, *others = products + list(operands[2 * len(products) :])
    return sum(others, first)


WEIGHTED_SUM = Composite("weighted_sum", _weighted_sum, symbol="Σ")


def weighted_sum(nodes: Any, weights: Any, bias: Any = 0) -> Any:
    """Σ wᵢoᵢ + b, as one node.

    Parameters
    ----------
    nodes
        A list of nodes, or one array node.
    weights
        One weight for each, or for a whole layer a matrix in which `weights[i, j]` weighs the link i → j.
    bias
        Added to the sum.

    Examples
    --------
    >>> float(weighted_sum([1, 2], [10, 100], bias=5))
    215.0
    """
    offset = as_node(bias)
    offsets = [] if scalar_of(offset) == 0 and offset is not bias else [offset]
    if isinstance(nodes, list | tuple):
        _require_one_each("weighted_sum", nodes, weights)
        result = WEIGHTED_SUM.link(*nodes, *weights, *(offsets if nodes else [offset]), terms=len(nodes))
    else:
        result = WEIGHTED_SUM.link(nodes, weights, *offsets, terms=None)
    return computed_unless_nodes(result, [nodes, weights, bias])


def _weighted_product(*operands: Node, terms: int | None) -> Node:
    """The operands are the factors and then their weights. With `terms` None they are two arrays."""
    if terms is not None:
        powers = [node**weight for node, weight in zip(operands[:terms], operands[terms:], strict=True)]
        return math.prod(powers[1:], start=powers[0])
    nodes, weights = operands
    if nodes.ndim != 1 or weights.ndim > 2 or weights.shape[:1] != nodes.shape:
        raise misfit("weighted_product", operands, "Give a vector, and a weight or a row of weights for each")
    return prod(nodes.reshape(nodes.shape + (1,) * (weights.ndim - 1)) ** weights, axis=0)


WEIGHTED_PRODUCT = Composite("weighted_product", _weighted_product, symbol="Π")


def weighted_product(nodes: Any, weights: Any) -> Any:
    """Π oᵢ^wᵢ, as one node. The arguments are as for `weighted_sum`.

    Examples
    --------
    >>> float(weighted_product([2, 9], [3, 0.5]))
    24.0
    """
    if isinstance(nodes, list | tuple) and nodes:
        _require_one_each("weighted_product", nodes, weights)
        result = WEIGHTED_PRODUCT.link(*nodes, *weights, terms=len(nodes))
    else:
        result = WEIGHTED_PRODUCT.link(nodes, weights, terms=None)
    return computed_unless_nodes(result, [nodes, weights])


def _require_one_each(name: str, nodes: Any, weights: Any) -> None:
    if not isinstance(weights, Sized) or getattr(weights, "ndim", 1) == 0:
        raise TypeError(f"{name} takes a list with a weight for each node, but got {weights!r:.60}.")
    if len(nodes) != len(weights):
        raise ValueError(f"{name} got {len(nodes)} nodes but {len(weights)} weights. Give one each.")


def _error(estimate: Node, target: Node, power: float) -> Node:
    if target.size != 1 and estimate.shape != target.shape:
        raise misfit("error", [estimate, target], "The estimate and the target must have one shape")
    residual = estimate - target
    return reductions.sum((residual if power % 2 == 0 else abs(residual)) ** power) / power


ERROR = Composite("error", _error)


def error(estimate: Any, target: Any, power: float = 2) -> Any:
    """Σ |estimate − target|ᴾ / P over the elements of a row, as one node.

    Examples
    --------
    >>> float(error([1, 2], [1, 5]))
    4.5
    """
    if isinstance(power, Node) or not 0 < power < math.inf:
        raise ValueError(f"The power of an error is a positive number, but got {power!r}.")
    return ERROR(estimate, target, power=float(power))
