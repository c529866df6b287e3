"""Matching a node against a pattern, which is itself a small graph over placeholders."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping
from typing import NamedTuple

import numpy as np

from graphnn.graph import Constant, Node, Op, Placeholder, scalar_of
from graphnn.ops.arithmetic import add, multiply
from graphnn.ops.logic import maximum

_DEEPEST_COMPARISON = 4


class Lens:
    """What a rule sees of the graph. It records the nodes that a rule looks into, and so would bypass."""

    def __init__(self, stands_for: Mapping[Node, Node], keep: Container[Node]) -> None:
        self._stands_for = stands_for
        self._keep = keep
        self.entered: list[Node] = []

    def open(self, node: Node, *ops: Op) -> Node | None:
        """The node as the engine computes it, if that is by one of these operations and it may be bypassed."""
        while node not in self._keep:
            self.entered.append(node)
            if node.definition is not None and node.op in ops:
                return node
            if node not in self._stands_for:
                return node if node.op in ops else None
            node = self._stands_for[node]
        return None

    def number(self, node: Node) -> float | None:
        """The value of a scalar constant that may be bypassed."""
        return None if self.open(node, node.op) is None else scalar_of(node)

    def same(self, a: Node, b: Node, depth: int = _DEEPEST_COMPARISON) -> bool:
        """Whether two nodes are one, or one short expression written twice."""
        if a is b or (
            isinstance(a, Constant) and isinstance(b, Constant) and np.array_equal(a.value, b.value)
        ):
            return True
        if not depth or not a.predecessors or a in self._keep or b in self._keep:
            return False
        self.entered += (a, b)
        alike = a.op is b.op and a.settings == b.settings and len(a.predecessors) == len(b.predecessors)
        return alike and all(
            self.same(x, y, depth - 1) for x, y in zip(a.predecessors, b.predecessors, strict=True)
        )


class Rule(NamedTuple):
    """`replace(node, lens)` gives a better form or None. It is tried on `op` nodes with an `inner` operand."""

    op: Op
    inner: Op
    replace: Callable[[Node, Lens], Node | None]


def pattern(written: Callable[..., Node], better: Callable[..., Node]) -> Rule:
    """The rule that replaces one expression by another. Sums, products and maxima match in either order."""
    variables = [Placeholder() for _ in range(written.__code__.co_argcount)]
    root = written(*variables)

    def replace(node: Node, lens: Lens) -> Node | None:
        bound = _match_operands(root, node, lens, {})
        return None if bound is None else better(*[bound[variable] for variable in variables])

    return Rule(root.op, next(operand.op for operand in root.predecessors if operand.predecessors), replace)


def _match_operands(wanted: Node, node: Node, lens: Lens, bound: dict[Node, Node]) -> dict[Node, Node] | None:
    orders = (
        [node.predecessors, node.predecessors[::-1]]
        if node.op in (add, multiply, maximum)
        else [node.predecessors]
    )
    entered = len(lens.entered)
    for operands in orders:
        found: dict[Node, Node] | None = bound
        for part, operand in zip(wanted.predecessors, operands, strict=True):
            if found is not None:
                found = _match(part, operand, lens, found)
        if found is not None:
            return found
        del lens.entered[entered:]
    return None


def _match(wanted: Node, node: Node, lens: Lens, bound: dict[Node, Node]) -> dict[Node, Node] | None:
    if isinstance(wanted, Placeholder):
        if wanted in bound:
            return bound if lens.same(bound[wanted], node) else None
        return {**bound, wanted: node}
    opened = lens.open(node, wanted.op)
    if opened is None:
        return None
    if not wanted.predecessors:
        return bound if scalar_of(opened) == scalar_of(wanted) else None
    return _match_operands(wanted, opened, lens, bound)
