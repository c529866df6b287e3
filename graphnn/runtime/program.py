"""The one instruction list: lowered nodes, in stages that are shared by all rows or sweep over them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple, Protocol, TypeAlias

from graphnn.graph import Array, Node, upstream
from graphnn.ops.indexing import gather
from graphnn.ops.products import contract
from graphnn.rewrite import Lowered
from graphnn.rewrite.totals import Total, total_of_products, total_of_scatters

Packs: TypeAlias = Sequence[Sequence[Node]]
"""The leaves without rows. The nodes of one pack get their values from one array, or list, end to end."""

Results: TypeAlias = tuple[Array, list[Array]]
"""The shared outputs, flat and end to end; and an array for each output with rows."""

Shortcut: TypeAlias = Callable[[Any], tuple[float, Array] | None]
"""From the first pack to the first shared result and a part of them all; or None, to say: take the general way.

That is its answer to anything but a plain float64 vector of the right length, and where a result is not finite.
"""


def no_shortcut(values: Any) -> None:
    return None


_PRODUCTS = (contract, total_of_products)
_tokens = count()


class Rows:
    """The arrays of the inputs that are fed many rows: float64, aligned and in C order."""

    __slots__ = ("arrays", "counts", "token")

    def __init__(self, arrays: Sequence[Array]) -> None:
        self.arrays = arrays
        self.counts = [len(array) for array in arrays]
        self.token = next(_tokens)
        """Lets an executor recognise these rows without keeping them alive."""


NO_ROWS = Rows(())


class Executor(Protocol):
    def run(self, packs: Sequence[Any], rows: Rows) -> tuple[Array, list[Array], bool]:
        """The results, which the caller owns, and whether all are finite."""

    def shortcut(self, other_packs: Sequence[Any], rows: Rows, part: slice) -> Shortcut:
        """A quicker way to repeat a call so short that Python's share matters; or `no_shortcut`."""


class Stage(NamedTuple):
    group: int | None
    """Whose rows the stage sweeps over; None if it is shared."""
    nodes: list[Node]
    """In a sweep, these start from the inputs with rows, and include the totals."""


class Program:
    def __init__(self, lowered: Lowered, packs: Packs, many: Sequence[Node]) -> None:
        self.packs = packs
        self.many = many
        self.group = lowered.group
        self.index_checks = lowered.index_checks
        self.has_chains = lowered.has_chains
        self.row_outputs = [node for node in lowered.outputs if node in self.group]
        self.shared_outputs = [node for node in lowered.outputs if node not in self.group] + self.index_checks
        self.leaves = [node for node in lowered.nodes if not node.predecessors and node not in self.group]
        self.stages = self._stages(lowered.nodes)
        self.instructions = sum(len(stage.nodes) for stage in self.stages)
        self.swept_instructions = sum(len(stage.nodes) for stage in self.stages if stage.group is not None)

    @cached_property
    def _work_per_row(self) -> list[tuple[int | None, float, float]]:
        """For each stage: its group, all its work, and that of its matrix products."""
        return [
            (group, work_of(nodes), work_of(node for node in nodes if node.op in _PRODUCTS))
            for group, nodes in self.stages
        ]

    def work(self, rows: Rows, with_products: bool = True) -> float:
        """The counted nanoseconds of one call."""
        work = 0.0
        for group, whole, products in self._work_per_row:
            per_row = whole if with_products else whole - products
            work += per_row if group is None else per_row * rows.counts[group]
        return work

    def _stages(self, nodes: list[Node]) -> list[Stage]:
        """A total ends a sweep. What needs a total waits for the next stage."""
        if not self.group:
            return [Stage(None, _eagerly([node for node in nodes if node.predecessors]))]
        level: dict[Node, int] = {}
        shared: dict[int, list[Node]] = {}
        ends: dict[tuple[int, int], list[Node]] = {}
        for node in nodes:
            level[node] = max(map(level.__getitem__, node.predecessors), default=0)
            if isinstance(node.op, Total):
                group = next(self.group[operand] for operand in node.predecessors if operand in self.group)
                ends.setdefault((level[node], group), []).append(node)
                level[node] += 1
            elif node.predecessors and node not in self.group:
                shared.setdefault(level[node], []).append(node)
        for node in self.row_outputs:
            ends.setdefault((level[node], self.group[node]), []).append(node)

        stages = []
        for depth in range(max(level.values()) + 1):
            stages.append(Stage(None, _eagerly(shared.get(depth, []))))
            for (end_depth, group), last in ends.items():
                if end_depth == depth:
                    swept = set(upstream(last, self._operands_with_rows))
                    stages.append(Stage(group, _eagerly([node for node in nodes if node in swept])))
        return [stage for stage in stages if stage.nodes]

    def _operands_with_rows(self, node: Node) -> list[Node]:
        return [operand for operand in node.predecessors if operand in self.group]


def _eagerly(nodes: list[Node]) -> list[Node]:
    """Move each total, and each function of a single operand, up to its operands, which can then be freed."""
    rank = dict(zip(nodes, count()))
    for node in nodes:
        if len(node.predecessors) == 1 or type(node.op) is Total:
            rank[node] = max([rank[n] for n in node.predecessors if n in rank], default=rank[node])
    return sorted(nodes, key=rank.__getitem__)


def work_of(nodes: Iterable[Node]) -> float:
    """Roughly the nanoseconds that machine code needs for these nodes, for one row. Counted, never timed."""
    work = 0.0
    for node in nodes:
        if node.op in _PRODUCTS:
            a, b, _ = node.settings["subscripts"]
            sizes = dict(zip(a + b, node.predecessors[0].shape + node.predecessors[1].shape, strict=True))
            work += 0.025 * math.prod(sizes.values())
        elif node.op is gather or node.op is total_of_scatters:  # they touch only a part of their table
            work += 0.7 * (node.size if node.op is gather else max(n.size for n in node.predecessors))
        elif node.predecessors:
            first = node.predecessors[0]
            work += 0.12 * (max(node.size, first.size) if node.shape or first.shape else 1)
    return work
