"""The reference backend: one NumPy call an instruction."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any, TypeAlias

import numpy as np

from graphnn.graph import Array, Constant, Node
from graphnn.ops.rows import ROW_COUNT
from graphnn.rewrite.totals import Total
from graphnn.runtime.program import Program, Rows, Shortcut, Stage, no_shortcut
from graphnn.runtime.summation import PairwiseSum

Values: TypeAlias = dict[Node, Array]
"""Each array has a leading axis of rows, of length 1 if it is shared."""

Spent: TypeAlias = Sequence[Sequence[Node]]
"""For each node of a stage, the operands that nothing reads after it."""

_ELEMENTS_PER_BLOCK = 1 << 21
_MOST_ROWS_PER_BLOCK = 1 << 14


def evaluate(nodes: Sequence[Node], values: Values, spent: Spent = ()) -> None:
    """Add the nodes' values, dropping after each node those that `spent` lists for it."""
    node: Any
    for node, unneeded in zip_longest(nodes, spent, fillvalue=()):
        if node.predecessors:
            values[node] = node.op.evaluate(node, [values[operand] for operand in node.predecessors])
            for operand in unneeded:
                del values[operand]


class NumPyExecutor:
    def __init__(self, program: Program) -> None:
        self.program = program
        self._constants: Values = {
            node: node.value[None] for node in program.leaves if isinstance(node, Constant)
        }
        self._counts = [node for node in program.leaves if node.op is ROW_COUNT]
        kept = {*program.shared_outputs, *program.row_outputs}
        self._spent: list[Spent] = []
        for stage in reversed(program.stages):
            self._spent.insert(0, _last_uses(stage, kept))
            if stage is not program.stages[0]:
                kept.update(n for node in stage.nodes for n in node.predecessors if n not in program.group)

    def run(self, packs: Sequence[Any], rows: Rows) -> tuple[Array, list[Array], bool]:
        program = self.program
        row_results = [np.empty((rows.counts[program.group[n]], *n.shape)) for n in program.row_outputs]
        values = self.shared_values(packs, rows, row_results, forget=True)
        shared = np.concatenate([values[node].ravel() for node in program.shared_outputs] or [np.empty(0)])
        return shared, row_results, all(np.isfinite(result).all() for result in (shared, *row_results))

    def shortcut(self, other_packs: Sequence[Any], rows: Rows, part: slice) -> Shortcut:
        return no_shortcut

    def shared_values(
        self, packs: Sequence[Any], rows: Rows, row_results: Sequence[Array] = (), forget: bool = False
    ) -> Values:
        """Run all stages, filling `row_results` if given, and return what is shared by all rows."""
        values = self._constants.copy()
        for nodes, pack in zip(self.program.packs, packs, strict=True):
            flat, start = np.asarray(pack, np.float64).reshape(-1), 0
            for node in nodes:
                values[node] = flat[start : (start := start + node.size)].reshape(1, *node.shape)
        for node in self._counts:
            values[node] = np.array([rows.counts[node.settings["group"]]], np.float64)
        with np.errstate(all="ignore"):
            for stage, spent in zip(self.program.stages, self._spent, strict=True):
                if stage.group is None:
                    evaluate(stage.nodes, values, spent if forget else ())
                else:
                    self._sweep(stage, spent, values, rows, row_results)
        return values

    def _sweep(
        self,
        stage: Stage,
        spent: Spent,
        values: Values,
        rows: Rows,
        results: Sequence[Array],
    ) -> None:
        totals = {node: PairwiseSum((1, *node.shape)) for node in stage.nodes if isinstance(node.op, Total)}
        for block, block_values in self.blocks(stage, values, rows):
            evaluate(stage.nodes, block_values, spent)
            for node, total in totals.items():
                total.add(block_values[node])
            for node, result in zip(self.program.row_outputs, results, strict=False):
                if node in block_values and self.program.group[node] == stage.group:
                    result[block] = block_values[node]
        values.update((node, total.result()) for node, total in totals.items())

    def blocks(self, stage: Stage, values: Values, rows: Rows) -> Iterator[tuple[slice, Values]]:
        """Each block of the stage's rows, with the values from which it starts."""
        assert stage.group is not None
        widest = max(node.size for node in stage.nodes if not isinstance(node.op, Total))
        height = min(_MOST_ROWS_PER_BLOCK, max(1, _ELEMENTS_PER_BLOCK // max(widest, 1)))
        fed = list(zip(self.program.many, rows.arrays, strict=True))
        for start in range(0, rows.counts[stage.group], height):
            block = slice(start, start + height)
            yield block, values | {node: array[block] for node, array in fed}


def _last_uses(stage: Stage, kept: set[Node]) -> Spent:
    own = set(stage.nodes) - kept
    spent = []
    for node in reversed(stage.nodes):
        spent.append(tuple(own.intersection(node.predecessors)))
        own.difference_update(node.predecessors)
    return spent[::-1]
