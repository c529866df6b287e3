"""Lowering: from a user's graph to the primitives that compute it, each once, for one pattern of rows."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from operator import is_
from typing import NamedTuple

import numpy as np

from graphnn.graph import Constant, Node, Op, upstream
from graphnn.graph.node import NO_SETTINGS, Settings, make_node
from graphnn.graph.origin import FORWARD, engine_pass, working_for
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
from graphnn.rewrite.simplify import SIMPLER, unstretched
from graphnn.rewrite.totals import EXPANDING, Total, operands_to_total, summed_directly
from graphnn.rewrite.unfold import Unfolded

_UNMASKED: dict[Op, Op] = {chain: multiply, chain_contract: contract}
_LARGEST_FOLDED = 1 << 14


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
    unfolded = Unfolded(outputs)
    builder = _Builder(rows)
    image: dict[Node, Node] = {}
    chained: set[Node] = set()
    tests_chains = False
    for node in unfolded.order:
        op = node.op
        source = unfolded.stands_for.get(node, node.predecessors[0] if isinstance(op, Marker) else None)
        if source is not None:
            image[node] = image[source]
            if source in chained:
                chained.add(node)
            continue
        working_for.set((node, FORWARD))
        if op is selected:
            image[node] = builder.adopt(broadcast_to(1, node.shape))
            continue
        if op in _UNMASKED or not chained.isdisjoint(node.predecessors):
            chained.add(node)
            tests_chains = tests_chains or op.dtype is not float
        operands = [image[operand] for operand in node.predecessors]
        if rows.many and (product := builder.scales.reordered(node, operands)) is not None:
            image[node] = builder.adopt(broadcast_to(product, node.shape))
        elif not isinstance(op, RowSum):
            image[node] = builder.emit(node, _UNMASKED.get(op, op), operands)
        elif rows.is_summed(node):
            image[node] = builder.total(operands[0], rows.of(RowSum.over(node)) or 0)
        else:
            image[node] = operands[0]

    results = [builder.with_rows(image[output], rows.of(output)) for output in outputs]
    needed = set(upstream(results))
    checks = [builder.check(node) for node in list(builder.nodes) if node.op is position and node in needed]
    needed.update(upstream(checks, lambda node: () if node in needed else node.predecessors))
    nodes = [node for node in builder.nodes if node in needed]
    return Lowered(nodes, results, checks, builder.group, bool(chained), tests_chains)


class _Builder:
    """Makes lowered nodes: simplified, folded where constant, and merged where equal."""

    def __init__(self, rows: RowGroups) -> None:
        self.nodes: dict[Node, None] = {}
        self.group: dict[Node, int] = {}
        self.scales = Scales(self.group, self.adopt)
        self._rows = rows
        self._known: dict[Hashable, Node] = {}
        self._totals: dict[Node, Node] = {}
        self._expanded: set[Node] = set()

    def emit(self, like: Node, op: Op, operands: Sequence[Node]) -> Node:
        """The lowered node for `op` on lowered operands, with the settings and shape of `like`."""
        if not operands:
            return self._leaf(like)
        settings = like.settings
        if like.shape and isinstance(op, Elementwise):
            operands = [unstretched(operand) for operand in operands]
        key = _key(op, operands, settings)
        node = self._known.get(key)
        if node is None:
            simpler = SIMPLER[op](*operands, **settings) if op in SIMPLER else None
            if simpler is not None:
                node = self.adopt(simpler)
            elif op is like.op and all(map(is_, operands, like.predecessors)):
                node = self._add(like)
            else:
                node = self._add(op.build(operands, settings))
            self._known[key] = node
        return node if node.shape == like.shape else self.adopt(broadcast_to(node, like.shape))

    def adopt(self, fresh: Node) -> Node:
        """Lower a short expression that a rule has just built over lowered nodes."""
        if fresh in self.nodes:
            return fresh
        return self.emit(fresh, fresh.op, [self.adopt(operand) for operand in fresh.predecessors])

    def _leaf(self, node: Node) -> Node:
        if isinstance(node, Constant) and node.size <= 64:
            node = self._known.setdefault((node.shape, node.value.tobytes()), node)
        elif (group := self._rows.of(node)) is not None:
            self.group[node] = group
        self.nodes[node] = None
        return node

    def _add(self, node: Node) -> Node:
        fixed = True
        for operand in node.predecessors:
            fixed = fixed and isinstance(operand, Constant)
            if operand in self.group and not isinstance(node.op, Total):
                group = self.group.setdefault(node, self.group[operand])
                assert group == self.group[operand], "machine code relies on operands having the same rows"
        if (
            fixed
            and isinstance(node.op, Primitive)
            and node.op is not stretched
            and node.size <= _LARGEST_FOLDED
        ):
            with np.errstate(all="ignore"):
                value = node.op.evaluate(node, [operand._value[None] for operand in node.predecessors])[0]
            if np.isfinite(value).all():  # otherwise the node stays, to be named in the warning
                return self._leaf(Constant(value))
        if node.shape and (node.op in EXPANDING or self._stays_expanded(node)):
            self._expanded.add(node)
        self.nodes[node] = None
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

    def with_rows(self, x: Node, group: int | None) -> Node:
        """An output has the rows of its graph, even if its value turns out to be the same for all."""
        if group is None or x in self.group:
            return x
        repeated = positive.build([x])
        self.nodes[repeated], self.group[repeated] = None, group
        return repeated

    def check(self, positions: Node) -> Node:
        within_row = self.adopt(reductions.sum(positions))
        return self.total(within_row, self.group[within_row]) if within_row in self.group else within_row


def _key(op: Op, operands: Sequence[Node], settings: Settings) -> Hashable:
    if op is add or op is multiply:
        a, b = operands
        return (op, a.serial, b.serial) if a.serial < b.serial else (op, b.serial, a.serial)
    serials = [operand.serial for operand in operands]
    return (op, *serials) if settings is NO_SETTINGS else (op, *serials, *settings.items())
