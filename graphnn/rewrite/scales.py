"""Moving shared scalars to the end of the chain rule's products, so that a total takes them once, not each row.

The chain rule leaves the order of its factors open. A user's own arithmetic is never reordered.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from typing import NamedTuple, TypeAlias

from graphnn.graph import Constant, Node, as_node
from graphnn.graph.origin import FORWARD
from graphnn.ops.arithmetic import chain, divide, multiply, negative

Adopt: TypeAlias = Callable[[Node], Node]
"""Lowers a short expression over lowered nodes."""

_PRODUCTS = {chain, multiply, divide, negative}

_MOST_FACTORS = 2
"""A longer product of weights might overflow by itself, where the slopes between them would keep it in range."""


class _Scaled(NamedTuple):
    rows: Node | None
    scale: Node | None
    factors: int
    """How many factors of the scale are not constants."""


class Scales:
    def __init__(self, with_rows: Container[Node]) -> None:
        self._with_rows = with_rows
        self._scaled: dict[Node, _Scaled] = {}

    def reordered(self, node: Node, operands: Sequence[Node], adopt: Adopt) -> Node | None:
        """A product in a derivative, on lowered operands, as what has rows times what has not; or None."""
        made_by = node.origin[1]
        if node.op not in _PRODUCTS or not isinstance(made_by, str) or made_by == FORWARD:
            return None
        if operands[0] not in self._with_rows and (node.op is divide or operands[-1] not in self._with_rows):
            return None
        a, b = self._parts(operands[0]), self._parts(as_node(-1) if node.op is negative else operands[1])
        if node.op is divide:
            if b.rows is not None:
                return None
            b = b._replace(scale=adopt(1 / operands[1]))
        scale = _times(a.scale, b.scale, adopt)
        if scale is None or a.factors + b.factors > _MOST_FACTORS:
            return None
        rows = _times(a.rows, b.rows, adopt)
        product = _times(rows, scale, adopt)
        if product is not None and product is not rows:
            self._scaled[product] = _Scaled(rows, scale, a.factors + b.factors)
        return product

    def __contains__(self, product: Node) -> bool:
        return product in self._scaled

    def _parts(self, x: Node) -> _Scaled:
        if x.shape or x in self._with_rows:
            return self._scaled.get(x) or _Scaled(x, None, 0)
        return _Scaled(None, x, not isinstance(x, Constant))


def _times(a: Node | None, b: Node | None, adopt: Adopt) -> Node | None:
    return b if a is None else a if b is None else adopt(a * b)
