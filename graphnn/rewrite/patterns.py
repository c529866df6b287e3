"""Matching a node against a pattern, which is itself a small graph over placeholders."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from graphnn.graph import Constant, Node, Op, Placeholder, scalar_of
from graphnn.graph.leaves import PLACEHOLDER
from graphnn.ops.arithmetic import add, multiply
from graphnn.ops.logic import maximum

_DEEPEST_COMPARISON = 4
_COMMUTATIVE = {add, multiply, maximum}

_Bindings: TypeAlias = dict[Node, Node]
"""The node that each placeholder has matched."""


class Lens:
    """What a rule sees of the graph. It records the nodes that a rule looks into, and so would bypass."""

    def __init__(
        self,
        stands_for: Mapping[Node, Node],
        keep: Container[Node],
        logarithms: dict[Node, Node] | None = None,
    ) -> None:
        self._stands_for = stands_for
        self._keep = keep
        self.entered: list[Node] = []
        self.logarithms = {} if logarithms is None else logarithms
        """The stable logarithms of the sums that were rewritten so far, for longer sums to build on."""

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
    other: Op | None = None
    """What the other operand must be, if that matters."""

    def may_match(self, operand_ops: Sequence[Op | None]) -> bool:
        if self.other is None:
            return self.inner in operand_ops
        return operand_ops in ([self.inner, self.other], [self.other, self.inner])


def pattern(written: Callable[..., Node], better: Callable[..., Node]) -> Rule:
    """The rule that replaces one expression by another. Sums, products and maxima match in either order."""
    variables = [Placeholder() for _ in range(written.__code__.co_argcount)]
    root = written(*variables)

    def replace(node: Node, lens: Lens) -> Node | None:
        bound = _match_operands(root, node, lens, {})
        return None if bound is None else better(*map(bound.__getitem__, variables))

    operands = sorted(root.predecessors, key=lambda operand: not operand.predecessors)
    inner, *other = [operand.op for operand in operands if operand.op is not PLACEHOLDER]
    return Rule(root.op, inner, replace, *other)


def _match_operands(wanted: Node, node: Node, lens: Lens, bound: _Bindings) -> _Bindings | None:
    operands, entered = node.predecessors, len(lens.entered)
    for order in (operands, operands[::-1]) if node.op in _COMMUTATIVE else (operands,):
        found: _Bindings | None = bound
        for position, part in enumerate(wanted.predecessors):
            if found is not None:
                found = _match(part, order[position], lens, found)
        if found is not None:
            return found
        del lens.entered[entered:]
    return None


def _match(wanted: Node, node: Node, lens: Lens, bound: _Bindings) -> _Bindings | None:
    if wanted.op is PLACEHOLDER:
        if wanted in bound:
            return bound if lens.same(bound[wanted], node) else None
        return {**bound, wanted: node}
    opened = lens.open(node, wanted.op)
    if opened is None:
        return None
    if not wanted.predecessors:
        return bound if scalar_of(opened) == scalar_of(wanted) else None
    return _match_operands(wanted, opened, lens, bound)
