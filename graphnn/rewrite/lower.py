"""Lowering: from a user's graph to the primitives that compute it, each once, for one pattern of rows."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from operator import attrgetter, is_
from typing import NamedTuple

import numpy as np

from graphnn.graph import Constant, Node, Op, upstream
from graphnn.graph.leaves import CONSTANT
from graphnn.graph.node import NO_SETTINGS, Settings, make_node
from graphnn.graph.origin import BACKWARD, FORWARD, engine_pass, working_for
from graphnn.ops import reductions
from graphnn.ops.arithmetic import add, chain, multiply, positive
from graphnn.ops.arrange import broadcast_to, stretched
from graphnn.ops.indexing import position
from graphnn.ops.kinds import Elementwise, Primitive
from graphnn.ops.markers import Marker, selected
from graphnn.ops.products import chain_contract, contract
from graphnn.ops.rows import ROW_COUNT, RowSum
from graphnn.rewrite.rows import RowGroups
from graphnn.rewrite.scales import Scales
from graphnn.rewrite.simplify import simplified, unstretched
from graphnn.rewrite.totals import EXPANDING, Total, operands_to_total, summed_directly
from graphnn.rewrite.unfold import Unfolded

_UNMASKED: dict[Op, Op] = {chain: multiply, chain_contract: contract}
_PASSING = (Marker, RowSum)
"""Their value is that of their first operand, unless there are rows to sum."""
_LARGEST_FOLDED = 1 << 14
"""The most elements of a constant that is computed while lowering."""
_LARGEST_MERGED = 64
"""The most elements of a constant that is merged with equal ones."""


class Lowered(NamedTuple):
    nodes: list[Node]
    """Leaves and primitives, each after its operands."""
    outputs: list[Node]
    index_checks: list[Node]
    """Shared scalars that are NaN if an index is out of range."""
    group: dict[Node, int]
    """For each node with many rows, whose rows they are."""
    has_chains: bool
    """Whether masks could turn a NaN among the outputs into a number."""
    tests_chains: bool
    """Whether a comparison could hide such a NaN, so that masks are needed from the start."""


@engine_pass
def lower(outputs: Sequence[Node], rows: RowGroups) -> Lowered:
    """Lower without masks: see `with_masks`."""
    unfolded, builder = Unfolded(outputs), _Builder(rows)
    stands_for = unfolded.stands_for

    def sources(node: Node) -> Sequence[Node]:
        """What the node's value is computed from."""
        if node in stands_for:
            return (stands_for[node],)
        if isinstance(node.op, _PASSING):
            return node.predecessors[:1]
        return () if node.op is selected else node.predecessors

    order = _needed(outputs, unfolded.order, sources)
    has_chains = _has_chains(order)
    tests = [node for node in order if node.op.dtype is not float] if has_chains else []
    tests_chains = _has_chains(upstream(tests, sources))
    results = builder.lower(outputs, order, stands_for)
    checks = builder.index_checks(results)
    nodes = _needed(results + checks, builder.nodes(), attrgetter("predecessors"))
    return Lowered(nodes, results, checks, builder.group, has_chains, tests_chains)


def _needed(
    outputs: Sequence[Node], order: list[Node], sources: Callable[[Node], Sequence[Node]]
) -> list[Node]:
    """Those nodes of a topological order that lead to the outputs."""
    wanted, found = set(outputs), []
    for node in reversed(order):
        if node in wanted:
            wanted.remove(node)
            wanted.update(sources(node))
            found.append(node)
    return found[::-1]


def _has_chains(nodes: Sequence[Node]) -> bool:
    return not _UNMASKED.keys().isdisjoint(map(attrgetter("op"), nodes))


class _Builder:
    """Makes lowered nodes: simplified, folded where constant, and merged where equal."""

    def __init__(self, rows: RowGroups) -> None:
        self._known: dict[Hashable, Node] = {}
        """By what they compute, each after its operands. Several keys may lead to one node."""
        self.group: dict[Node, int] = {}
        self.scales = Scales(self.group)
        self._rows = rows
        self._totals: dict[Node, Node] = {}
        self._expanded: set[Node] = set()

    def lower(
        self, outputs: Sequence[Node], order: Sequence[Node], stands_for: Mapping[Node, Node]
    ) -> list[Node]:
        rows = self._rows
        changed: dict[Node, Node] = {}
        for node in order:
            op, operands = node.op, node.predecessors
            if node in stands_for:
                image = changed.get(stands_for[node], stands_for[node])
            elif not operands:
                image = self._leaf(node)
            elif op is selected:
                image = self.adopt(broadcast_to(1, node.shape))
            elif isinstance(op, _PASSING) and not (isinstance(op, RowSum) and rows.is_summed(node)):
                image = changed.get(operands[0], operands[0])
            else:
                working_for.set(node.origin if node.origin[1] is BACKWARD else (node, FORWARD))
                image = self._computed(node, list(map(changed.get, operands, operands)))
            if image is not node:
                changed[node] = image
        return [self._with_rows(changed.get(output, output), rows.of(output)) for output in outputs]

    def nodes(self) -> list[Node]:
        """All that were made, each after its operands."""
        return list(dict.fromkeys(self._known.values()))

    def _computed(self, node: Node, operands: Sequence[Node]) -> Node:
        op = node.op
        if self._rows.many:
            if isinstance(op, RowSum):
                return self.total(operands[0], self._rows.of(RowSum.over(node)) or 0)
            if (product := self.scales.reordered(node, operands, self.adopt)) is not None:
                return self.adopt(broadcast_to(product, node.shape))
        return self.emit(node, _UNMASKED.get(op, op), operands)

    def emit(self, like: Node, op: Op, operands: Sequence[Node]) -> Node:
        """The lowered node for `op` on lowered operands, with the settings and shape of `like`."""
        settings = like.settings
        if like.shape and isinstance(op, Elementwise):
            operands = [unstretched(operand) for operand in operands]
        key = _key(op, operands, settings)
        node = self._known.get(key)
        if node is None:
            if (simpler := simplified(op, operands, like.shape)) is not None:
                node = self.adopt(simpler)
            elif op is like.op and all(map(is_, operands, like.predecessors)):
                node = self._admit(like)
            else:
                node = self._admit(op.build(operands, settings))
            self._known[key] = node
        return node if node.shape == like.shape else self.adopt(broadcast_to(node, like.shape))

    def adopt(self, fresh: Node) -> Node:
        """Lower a short expression that a rule has just built over lowered nodes."""
        if not fresh.predecessors:
            return self._leaf(fresh)
        if self._known.get(_key(fresh.op, fresh.predecessors, fresh.settings)) is fresh:
            return fresh
        return self.emit(fresh, fresh.op, [self.adopt(operand) for operand in fresh.predecessors])

    def _leaf(self, node: Node) -> Node:
        if node.op is CONSTANT and node.size <= _LARGEST_MERGED:
            return self._known.setdefault((node.shape, node._value.tobytes()), node)
        if (group := self._rows.of(node)) is not None:
            self.group[node] = group
        return self._known.setdefault(node.serial, node)

    def _admit(self, node: Node) -> Node:
        """Note whose rows a new node has, or fold it if it is constant."""
        fixed = True
        for operand in node.predecessors:
            fixed = fixed and operand.op is CONSTANT
            if operand in self.group and not isinstance(node.op, Total):
                group = self.group.setdefault(node, self.group[operand])
                assert group == self.group[operand], "machine code relies on operands having the same rows"
        if fixed and (constant := _folded(node)) is not None:
            return self._leaf(constant)
        if node.shape and (node.op in EXPANDING or self._stays_expanded(node)):
            self._expanded.add(node)
        return node

    def _stays_expanded(self, node: Node) -> bool:
        return not self._expanded.isdisjoint(operands_to_total(node, self.group, scaled=True, expanded=True))

    def total(self, x: Node, group: int) -> Node:
        """The sum of a lowered node over the rows of a group."""
        if x not in self.group:
            count = make_node(Node, ROW_COUNT, (), settings={"group": group})
            return self.adopt(x * self._known.setdefault((ROW_COUNT, group), count))

        def parts(node: Node) -> Sequence[Node]:
            if node in self._totals:
                return ()
            return operands_to_total(node, self.group, node in self.scales, node in self._expanded)

        for node in upstream([x], parts):
            if parts(node):
                operands = [self._totals[n] if n in self.group else n for n in node.predecessors]
                self._totals[node] = self.emit(node, node.op, operands)
            elif node not in self._totals:
                self._totals[node] = self.adopt(summed_directly(node, self.group))
        return self._totals[x]

    def _with_rows(self, x: Node, group: int | None) -> Node:
        """An output has the rows of its graph, even if its value turns out to be the same for all."""
        if group is None or x in self.group:
            return x
        repeated = positive.build([x])
        self._known[repeated.serial], self.group[repeated] = repeated, group
        return repeated

    def index_checks(self, results: Sequence[Node]) -> list[Node]:
        """For each index that the results use, the sum of its positions."""
        if not any(node.op is position for node in self._known.values()):
            return []
        sums = [self.adopt(reductions.sum(node)) for node in upstream(results) if node.op is position]
        return [self.total(node, self.group[node]) if node in self.group else node for node in sums]


def _folded(node: Node) -> Constant | None:
    """The value of a node of constants. One that is not finite is not folded, so that the warning can name it."""
    if not isinstance(node.op, Primitive) or node.op is stretched or node.size > _LARGEST_FOLDED:
        return None
    with np.errstate(all="ignore"):
        value = node.op.evaluate(node, [operand._value[None] for operand in node.predecessors])[0]
    return Constant(value) if np.isfinite(value).all() else None


def _key(op: Op, operands: Sequence[Node], settings: Settings) -> Hashable:
    if op is add or op is multiply:
        a, b = operands
        return (op, a.serial, b.serial) if a.serial < b.serial else (op, b.serial, a.serial)
    serials = [operand.serial for operand in operands]
    return (op, *serials) if settings is NO_SETTINGS else (op, *serials, *settings.items())
