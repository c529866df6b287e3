"""Tracing a NaN or a bad index to its row in the whole data set. Only the block that has it is fetched."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from graphnn.graph import Array, Constant, Node, upstream
from graphnn.runtime.diagnosis import Replay
from graphnn.runtime.numpy_executor import Values, evaluate
from graphnn.runtime.program import NO_ROWS, Program, Rows
from graphnn.training.cluster.sweeps import Sweep


class ClusterReplay(Replay):
    def __init__(
        self, program: Program, outputs: Sequence[Node], values: Mapping[Node, Array], sweeps: Sequence[Sweep]
    ) -> None:
        """The `values` are those of the parameters, and of the totals over all rows."""
        super().__init__(program, outputs, (), NO_ROWS)
        self._given = values
        self._sweep_of = {total: sweep for sweep in sweeps for total in sweep.totals}

    @cached_property
    def _shared(self) -> Values:
        values: Values = {n: n.value[None] for n in self._program.leaves if isinstance(n, Constant)}
        values.update((node, np.asarray(value)[None]) for node, value in self._given.items())
        with np.errstate(all="ignore"):
            for stage in self._program.stages:
                if stage.group is None:
                    evaluate(stage.nodes, values)
        return values

    def _first_row(self, nodes: Sequence[Node], is_bad: Callable[[Array], Any]) -> tuple[int | None, Values]:
        if not any(node in self._program.group for node in nodes):
            return None, self._shared
        total = self._total_of(nodes)
        sweep = self._sweep_of[total]
        number = sweep.spoiled_blocks(self._given).get(total, 0)  # none is, if only their sum overflows
        block = sweep.blocks.fetch(number)
        self._rows = Rows([block.get(node, np.empty((0, *node.shape))) for node in self._program.many])
        row, values = super()._first_row(nodes, is_bad)
        return sweep.blocks.spans[number][0] + (row or 0), values

    def _total_of(self, nodes: Sequence[Node]) -> Node:
        """The total that has these operands, or that checks these indices."""
        for total in self._sweep_of:
            if total.predecessors is nodes:
                return total
        checks = [node for node in upstream(self._program.index_checks) if node in self._sweep_of]
        return next(total for total in checks if nodes[0] in set(upstream([total])))

    def _operand_values(self, node: Node, row: int | None) -> list[Array]:
        """One block would give other totals, so the lowered node's own operands have to do."""
        return []
