"""Which nodes have many rows, and whose rows they are, given the inputs that are fed many."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import count
from operator import or_

from graphnn.graph import Node, upstream
from graphnn.graph.walk import with_definition
from graphnn.ops.markers import derivative
from graphnn.ops.rows import RowSum, rows_of_both


class RowGroups:
    """Inputs that meet in some node form a group, and must be fed equally many rows."""

    def __init__(self, outputs: Sequence[Node], many: Sequence[Node]) -> None:
        self.many = many
        self._leader = list(range(len(many)))
        self._input_of = {node: number for number, node in enumerate(many)}
        if not many:
            return
        nodes = upstream(outputs, with_definition)
        for node in nodes:
            if node.predecessors and (number := self._rows_through(node)) is not None:
                self._input_of[node] = number
        if any(isinstance(node.op, RowSum) for node in nodes):
            # A trace also asks for the nodes of a derivative's expression. They are judged as part of it.
            used = {operand for node in nodes for operand in node.predecessors}
            self._refuse_mixing([output for output in outputs if output not in used])

    def of(self, node: Node) -> int | None:
        """The group whose rows `node` has, as the position in `many` of its first input; or None."""
        number = self._input_of.get(node)
        return None if number is None else self._find(number)

    def _find(self, number: int) -> int:
        while self._leader[number] != number:
            self._leader[number] = self._leader[self._leader[number]]
            number = self._leader[number]
        return number

    def _meet(self, nodes: Sequence[Node]) -> int | None:
        groups = {self._input_of[node] for node in nodes if node in self._input_of}
        if len(groups) < 2:
            return groups.pop() if groups else None
        first, *others = sorted(map(self._find, groups))
        for other in others:
            self._leader[other] = first
        return first

    def _rows_through(self, node: Node) -> int | None:
        operands = node.predecessors
        if node.definition is not None:
            return self._input_of.get(node.definition)
        if node.op is derivative:
            return self._meet(operands[:2])
        if node.op is rows_of_both and not all(operand in self._input_of for operand in operands):
            return None
        group = self._meet(operands)
        if isinstance(node.op, RowSum) and self.is_summed(node):
            return None
        return group

    def is_summed(self, row_sum: Node) -> bool:
        """Whether a total or row sum really adds rows up, for this feed."""
        return RowSum.over(row_sum) in self._input_of and RowSum.unless(row_sum) not in self._input_of

    def _refuse_mixing(self, outputs: Sequence[Node]) -> None:
        """Only derivatives may hand a total back to its rows, so their own expressions are passed over."""
        totals: set[Node] = set()
        for node in upstream(outputs, _written_by_users):
            operands = _written_by_users(node)
            if node.op is derivative and operands[0] in totals:
                self._refuse_rows_for_what_is_shared(node)
            if node not in self._input_of:
                if isinstance(node.op, RowSum) or not totals.isdisjoint(operands):
                    totals.add(node)
            elif node.op is not derivative and not totals.isdisjoint(operands):
                raise ValueError(
                    f"In {node.label}, a total meets the many rows of {self.many[self._input_of[node]].label}, "
                    "but rows must be independent. Feed that input one row, put it under the total, "
                    "or declare the whole array as one input and use np.sum."
                )

    def _refuse_rows_for_what_is_shared(self, node: Node) -> None:
        """In a derivative of a total, they would be paired with the total's own rows and summed away."""
        y, *wrt = node.predecessors[1:]
        if node.settings["method"] == "jvp":
            pairs = zip(wrt, wrt[len(wrt) // 2 :], strict=False)
            strays = [tangent for moved, tangent in pairs if moved not in self._input_of]
        else:
            strays = [] if node in self._input_of else wrt
        if fed_many := [self.many[self._input_of[stray]] for stray in strays if stray in self._input_of]:
            raise ValueError(
                f"In a derivative of {y.label}, {fed_many[0].label} gives many rows to something that "
                "all the rows of a total share. Feed it one row at a time."
            )


def first_with_same_rows(nodes: Sequence[Node]) -> Sequence[Node]:
    """For each of the nodes, the first of them that has the same rows, whatever is fed."""
    if len(nodes) < 2:
        return nodes
    origins: dict[Node, int] = {}  # a bit for each node at which rows begin
    bits = (1 << place for place in count())
    for node in upstream(nodes, _takes_rows_from):
        parts = _takes_rows_from(node)
        origins[node] = reduce(or_, map(origins.__getitem__, parts)) if parts else next(bits)
    first: dict[int, Node] = {}
    return [first.setdefault(origins[node], node) for node in nodes]


def _takes_rows_from(node: Node) -> Sequence[Node]:
    """The nodes that give `node` rows if any of them has rows. None, if it is not as simple as that."""
    if isinstance(node.op, RowSum) or node.op is rows_of_both:
        return ()
    if node.definition is not None:
        return (node.definition,)
    return [part for part in node.predecessors[: 2 if node.op is derivative else None] if part.per_row]


def _written_by_users(node: Node) -> Sequence[Node]:
    if node.definition is not None:
        return (node.definition,)
    if node.op is derivative:  # y, and any tangents
        return node.predecessors[1:] if node.settings["method"] == "jvp" else node.predecessors[1:2]
    return node.predecessors
