"""Derivatives under a total: they flow back row by row, and are summed where the rows end."""

from __future__ import annotations

from typing import NamedTuple

from graphnn.calculus.paths import Paths
from graphnn.graph import Node
from graphnn.ops.arithmetic import add
from graphnn.ops.arrange import embedded, overlaid
from graphnn.ops.markers import keeping
from graphnn.ops.rows import RowSum, row_sum, rows_of_both


class Scope(NamedTuple):
    """A sum that is still owed: over the rows of `over`, but not if `unless` is fed many rows."""

    over: Node
    unless: Node | None


class Tally(dict[Scope | None, Node]):
    """What a node has received from its successors, kept apart by the rows that it is yet to be summed over.

    In a graph without totals there is one entry, under None.
    """

    _slices: dict[Scope | None, list[Node]] | None = None

    def add(self, scope: Scope | None, term: Node | None) -> None:
        if term is None:
            return
        if (so_far := self.get(scope)) is None:
            self[scope] = term
        elif term.op is embedded and term.settings["shape"] == term.shape:
            # Adding a whole array for each element that was indexed would take quadratic time.
            self._slices = self._slices or {}
            self._slices.setdefault(scope, []).append(term)
        else:
            self[scope] = add.build((so_far, term))

    def passed_on(self, node: Node, paths: Paths) -> Tally:
        """What `node` hands to its operands, once all terms are in. If it has no rows, sums owed are paid."""
        while self._slices:
            scope, terms = self._slices.popitem()
            self[scope] += _sum_of_embeddings(terms)
        if not node.per_row and any(self):
            whole = self.whole(node)
            self.clear()
            self.add(None, whole)
        return self._through(node, paths.rows_summed_by[node]) if isinstance(node.op, RowSum) else self

    def whole(self, node: Node) -> Node | None:
        """The settled derivative at `node`: summed over rows, unless the node has rows of its own."""
        settled = None
        for scope, term in self.items():
            paid = _paid(scope, term, node)
            settled = paid if settled is None else settled + paid
        return settled

    def _through(self, total: Node, over: Node) -> Tally:
        """What the operand of a total receives: the same, for each of its rows."""
        inside, unless = Tally(), RowSum.unless(total)
        for scope, term in self.items():
            still_apart = unless
            if scope is not None and unless is not None:
                still_apart = None if scope.unless is None else rows_of_both(scope.unless, unless)
            inside.add(Scope(over, still_apart), _paid(scope, term, total))
        return inside


def sum_rows(x: Node, over: Node, *unless: Node | None) -> Node:
    """Sum x over the rows of `over`, unless one of the other nodes is fed many rows."""
    apart = [node for node in unless if node is not None and node.per_row]
    return row_sum.build((x, over, *([keeping(*apart)] if len(apart) > 1 else apart)))


def _sum_of_embeddings(terms: list[Node]) -> Node:
    if len(terms) < 4:
        return sum(terms[1:], terms[0])
    spans = tuple(term.settings["spans"] for term in terms)
    return overlaid(*[term.predecessors[0] for term in terms], spans=spans, shape=terms[0].shape)


def _paid(scope: Scope | None, term: Node, node: Node) -> Node:
    return term if scope is None else sum_rows(term, scope.over, scope.unless, node)
