"""Tracing a NaN, an infinity or a bad index back to its cause, by replaying its row on NumPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from graphnn.graph import Array, Constant, Input, Node, upstream
from graphnn.graph.origin import FORWARD, warn_user
from graphnn.graph.walk import with_definition
from graphnn.ops.indexing import position
from graphnn.ops.kinds import Elementwise, Linear
from graphnn.ops.logic import where
from graphnn.ops.reductions import sum_to
from graphnn.rewrite import RowGroups, lower
from graphnn.rewrite.totals import Total, total_of_rows
from graphnn.runtime.numpy_executor import NumPyExecutor, Values, evaluate
from graphnn.runtime.program import Program, Rows, Stage


class NotFiniteWarning(RuntimeWarning):
    """A NaN or an infinity reached a result."""


class Replay:
    def __init__(self, program: Program, outputs: Sequence[Node], packs: Sequence[Any], rows: Rows) -> None:
        self._program, self._outputs, self._packs, self._rows = program, outputs, packs, rows
        self._executor = NumPyExecutor(program)

    @cached_property
    def _shared(self) -> Values:
        return self._executor.shared_values(self._packs, self._rows)

    def refuse_bad_indices(self, shared: Array) -> None:
        checks = self._program.index_checks
        for check, value in zip(checks, shared[len(shared) - len(checks) :], strict=True):
            if np.isnan(value):
                node = next(node for node in reversed(upstream([check])) if node.op is position)
                row, values = self._first_row([node], lambda array: np.isnan(array))
                indices, size = node.predecessors
                refused = np.isnan(values[node])
                if indices.op is where and np.isnan(values[indices]).any():  # a label that was made NaN
                    indices = indices.predecessors[-1]
                inputs = " and ".join(n.label for n in upstream([node]) if isinstance(n, Input)) or "a node"
                first, last = np.extract(refused, values[indices])[0], values[size][0] - 1
                raise IndexError(
                    f"Index {first:g} from {inputs}{_in_row(row)} is out of range: it must be a whole number "
                    f"from 0 to {last:g}. (Indexed at {_line(node)}.)"
                )

    def warn(self, shared: Array, by_row: list[Array]) -> None:
        node, row, values = self._first_bad_output(shared, by_row)
        bad = ~np.isfinite(values[node][0])
        while True:
            if isinstance(node.op, Total):
                row, values = self._first_row(node.predecessors, lambda array: ~np.isfinite(array))
            if (cause := _cause(node, bad, values)) is None:
                break
            node, bad = cause
        warn_user(
            NotFiniteWarning(self._describe(node, values, bad, row if node in self._program.group else None))
        )

    def _first_bad_output(self, shared: Array, by_row: list[Array]) -> tuple[Node, int | None, Values]:
        start = 0
        for node in self._program.shared_outputs:
            if not np.isfinite(shared[start : (start := start + node.size)]).all():
                return node, None, self._shared
        node = next(
            n for n, a in zip(self._program.row_outputs, by_row, strict=True) if not np.isfinite(a).all()
        )
        return node, *self._first_row([node], lambda array: ~np.isfinite(array))

    def _first_row(self, nodes: Sequence[Node], is_bad: Callable[[Array], Any]) -> tuple[int | None, Values]:
        """The first row in which one of the nodes is bad, or else the last; and all values in that row."""
        group = self._program.group
        rowed = [node for node in nodes if node in group]
        if not rowed:
            return None, self._shared
        stage = Stage(group[rowed[0]], upstream(rowed, lambda n: [p for p in n.predecessors if p in group]))
        row, found = None, self._shared
        for block, values in self._executor.blocks(stage, self._shared, self._rows):
            with np.errstate(all="ignore"):
                evaluate(stage.nodes, values)
            bad = [int(hits[0, 0]) for node in rowed if (hits := np.argwhere(is_bad(values[node]))).size]
            first = min(bad, default=0)
            row, found = block.start + first, values | {n: values[n][first:][:1] for n in stage.nodes}
            if bad:
                break
        return row, found

    def _describe(self, node: Node, values: Values, bad: Any, row: int | None) -> str:
        made = np.extract(bad, values[node][0])
        what = "NaN" if np.isnan(made[:1]).any() else "An infinity"
        if not node.predecessors and node.name:
            return f"{what} reached a result. It was given to {node.label}{_in_row(row)}. Drop or fill that value."
        culprit, during = self._culprit(node)
        whole = self._outermost(culprit)
        part = "" if whole is culprit else f", within {whole.label}"
        kind = f" ({culprit.op.name})" if culprit.name else ""
        operands = self._operand_values(culprit, row) or [values[operand][0] for operand in node.predecessors]
        shown = ", ".join(_brief(operand, bad) for operand in operands[:6])
        return (
            f"{what} reached a result. It was first made by {culprit.label}{kind}{part}, in the {during}"
            f"{_in_row(row)}{f', from operands ({shown})' if operands else ''}. That node was built at {_line(node)}."
        )

    def _culprit(self, node: Node) -> tuple[Node, str]:
        """The user's node that a lowered node works for, and in which pass."""
        graph = set(upstream(self._outputs, with_definition))
        culprit, during = None, FORWARD
        while True:
            culprit = node if culprit is None and node in graph else culprit
            source, detail = node.origin
            if isinstance(source, str):
                return node if culprit is None else culprit, during
            if detail != FORWARD:
                culprit, during = None, str(detail) if during == FORWARD else during
            node = source

    def _outermost(self, node: Node) -> Node:
        """The user's composite whose definition holds `node`, or else the node itself."""
        for composite in upstream(self._outputs):
            if (
                composite.definition is not None
                and composite.serial > node.serial
                and node in _inside(composite)
            ):
                return composite
        return node

    def _operand_values(self, node: Node, row: int | None) -> list[Array]:
        """The values of a user's node's operands, which lowering may have merged or rewritten away."""
        program = self._program
        fed = {*program.many, *(leaf for pack in program.packs for leaf in pack)}
        if any(not n.predecessors and n._value is None and n not in fed for n in upstream([node])):
            return []
        operands = node.predecessors[:6]
        groups = RowGroups(operands, program.many)
        executor = NumPyExecutor(Program(lower(operands, groups), program.packs, program.many))
        rows = self._rows if row is None else Rows([array[row:][:1] for array in self._rows.arrays])
        shared, by_row, _ = executor.run(self._packs, rows)
        found, arrays, start = [], iter(by_row), 0
        for operand in operands:
            if groups.of(operand) is None:
                found.append(shared[start : (start := start + operand.size)].reshape(operand.shape))
            else:
                found.append(next(arrays) if row is None else next(arrays)[0])
        return found


def _inside(composite: Node) -> set[Node]:
    outside = set(composite.predecessors)
    return set(upstream([composite], lambda node: () if node in outside else with_definition(node))) - outside


def _cause(node: Node, bad: Any, values: Values) -> tuple[Node, Any] | None:
    """An operand that is not finite where it feeds the node's `bad` elements, and where that is."""
    for place, operand in enumerate(node.predecessors):
        suspect = ~np.isfinite(values[operand][0])
        if suspect.any() and (suspect := suspect & _feeding(node, place, bad, values)).any():
            return operand, suspect
    return None


def _feeding(node: Node, place: int, bad: Any, values: Values) -> Any:
    """Which elements of an operand feed the node's `bad` ones: those that a transpose sends something to."""
    op, operands = node.op, node.predecessors
    if op is where:
        bad = bad & (place > 0) & ((values[operands[0]][0] != 0) == (place == 1))
    received: Node = Constant(np.broadcast_to(bad, node.shape))
    if isinstance(op, Linear) and place in op.varying(node):
        varying = op.varying(node)
        stand_ins = [
            Constant(np.ones(n.shape) if i in varying else values[n][0]) for i, n in enumerate(operands)
        ]
        received = op.transposed(received, op.build(stand_ins, node.settings), place)
    elif not isinstance(op, Elementwise) and op is not total_of_rows:
        return True
    nodes = upstream([received := sum_to(received, operands[place].shape)])
    found: Values = {leaf: leaf.value[None] for leaf in nodes if isinstance(leaf, Constant)}
    evaluate(nodes, found)
    return found[received][0] != 0


def _line(node: Node) -> str:
    while not isinstance(source := node.origin[0], str):
        node = source
    return f"{source}:{node.origin[1]}"


def _in_row(row: int | None) -> str:
    return "" if row is None else f" in row {row}"


def _brief(value: Array, bad: Any) -> str:
    if value.ndim and value.shape == np.shape(bad) and np.any(bad):
        first = tuple(np.argwhere(bad)[0].tolist())
        return f"{value[first]:.6g} at index {first[0] if value.ndim == 1 else first}"
    if value.size > 6:
        return f"shape {value.shape} from {value.min():.6g} to {value.max():.6g}"
    return np.array2string(np.asarray(value), formatter={"float_kind": "{:.6g}".format}, separator=", ")
