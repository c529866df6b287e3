"""Reading a graph as a term: which nodes go by name, which are hidden, and which are written out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice

from graphnn.graph import Constant, Node
from graphnn.ops import logic, markers, neurons, piecewise, products, rows, tensors
from graphnn.ops.kinds import Elementwise
from graphnn.show.formula import arrays, scalars
from graphnn.show.formula.algebra import joint_shape
from graphnn.show.formula.spelling import ELLIPSIS, Math
from graphnn.show.formula.terms import (
    Level,
    Term,
    cores_and_uses,
    number,
    shared,
    symbol,
)
from graphnn.show.walk import parts_first

_NOTATIONS = scalars.NOTATIONS | arrays.NOTATIONS
_WRITTEN_OUT = (
    neurons.WEIGHTED_SUM,
    neurons.WEIGHTED_PRODUCT,
    neurons.ERROR,
    products.matmul,
    piecewise.CASES,
    tensors.OUTER,
)
"""The composites that are better known by their definitions than by their names."""


class Reader:
    """`name_of` gives the name by which a node is written, or None to write it out."""

    def __init__(self, name_of: Callable[[Node], Math | None], digits: int) -> None:
        self._name_of, self._digits = name_of, digits
        self._composite_of: dict[Node, Node] = {}
        self._searched: set[Node] = set()

    def know_composites(self, y: Node, most: int | None = None) -> None:
        """Derivatives of y use the definitions of its composites, which are to go by the composites' names."""
        found = [y]
        for node in islice(found, most):
            if node not in self._searched:
                self._searched.add(node)
                found += node.predecessors
                inner, named = node.definition, node.name or node.op not in _WRITTEN_OUT
                while named and inner is not None and _is_inside(inner, node):
                    self._composite_of.setdefault(inner, node)
                    inner = inner.definition

    def term(self, root: Node, opened: bool = True, most: int | None = None) -> Term:
        """The root as a term: written out if `opened`, though it has a name. Nodes past `most` become "…"."""
        start = root if opened and root.predecessors else None
        parts: dict[Node, Sequence[Node]] = {}
        uses = Counter([root])
        found = [root]
        for node in islice(found, most):
            if node.op is markers.derivative:
                self.know_composites(node.predecessors[1], most and 20 * most)
            is_named = node is not start and self._name_of(node) is not None
            parts[node] = () if is_named else self._parts(node, start)
            for part in parts[node]:
                uses[part] += 1
                if uses[part] == 1:
                    found.append(part)

        order = list(parts_first(root, lambda node: parts.get(node, ())))
        repeated = {node for node in order if uses[node] > 1}
        terms = self._terms(order, parts, repeated, start)
        # Collecting like terms may leave one use of what had several, and then it can merge too.
        if single := _used_once(terms[root], [terms[node] for node in repeated]):
            terms = self._terms(order, parts, {n for n in repeated if terms[n].core not in single}, start)
        return terms[root] if root.size == 1 else _with_all_elements(terms[root], root)

    def whole_formula(self, root: Node, most: int | None = None) -> Term:
        """`term` for a line of its own, where a condition needs no brackets."""
        term = self.term(root, most=most)
        return scalars.as_condition(term) if root.dtype is bool else term

    def _terms(
        self, order: list[Node], parts: dict[Node, Sequence[Node]], repeated: set[Node], start: Node | None
    ) -> dict[Node, Term]:
        """Each node's term, from those of its parts. The repeated ones stay in one piece."""
        terms: dict[Node, Term] = {}
        for node in order:
            if not parts.get(node):
                term = self._leaf(node)
            elif self._stand_in(node, start) is not None:
                term = terms[parts[node][0]]
            else:
                term = self._written(node, [terms[part] for part in parts[node]])
            terms[node] = shared(term) if node in repeated else term
        return terms

    def _parts(self, node: Node, start: Node | None) -> Sequence[Node]:
        stand_in = self._stand_in(node, start)
        if stand_in is not None:
            return [stand_in]
        return node.predecessors[:1] if node.op is rows.row_sum else node.predecessors

    def _stand_in(self, node: Node, start: Node | None) -> Node | None:
        composite = self._composite_of.get(node)
        return stand_in(node) if composite is None or composite is start else composite

    def _leaf(self, node: Node) -> Term:
        """A node that is not written out: a name, a constant, or "…" for one that was not read."""
        name = self._name_of(node)
        if name is None and isinstance(node, Constant):
            return arrays.array_constant(node, self._digits) if node.shape else number(node.value)
        name = name or (ELLIPSIS if node.predecessors else Math.words(node.op.symbol))
        is_raised = name.text[-1:] in "⁰¹²³⁴⁵⁶⁷⁸⁹ᵀ"
        return symbol(name, node.shape, node.serial, Level.POWER if is_raised else Level.ATOM)

    def _written(self, node: Node, terms: list[Term]) -> Term:
        if node.op in _NOTATIONS:
            return _NOTATIONS[node.op](node, *terms)
        if not isinstance(node.op, Elementwise):
            return arrays.any_operation(node, *terms)
        if node.op in (logic.logical_and, logic.logical_or, logic.logical_xor):
            terms = list(map(scalars.as_condition, terms))
        return scalars.as_number(scalars.by_symbol(node, terms, joint_shape(terms)))


def stand_in(node: Node) -> Node | None:
    """The node to write in place of one that is only a wrapper or the engine's bookkeeping."""
    operands = node.predecessors
    if node.op in _WRITTEN_OUT:
        return node.definition
    if isinstance(node.op, markers.Marker) and node.op is not markers.stop_gradient:
        return operands[0]
    if node.op is rows.row_sum and rows.RowSum.unless(node) is not None:
        return operands[0]  # a derivative for each row
    if node.op is logic.where and _asks_for_selection(operands[0]):
        return operands[1]
    return None


def _used_once(root: Term, candidates: list[Term]) -> set[Term]:
    cores = {term.core for term in candidates if not term.is_short}
    if not cores:
        return cores
    _, uses = cores_and_uses(root)
    return {core for core in cores if uses[core] == 1}


def _is_inside(inner: Node, composite: Node) -> bool:
    """Whether a definition is the composite's own, rather than one of its operands passed on."""
    return not inner.name and all(operand.serial < inner.serial for operand in composite.predecessors)


def _asks_for_selection(condition: Node) -> bool:
    """Whether the condition is one that the engine adds only to keep out a NaN."""
    for _ in range(8):
        if condition.op is markers.selected:
            return True
        if condition.op is markers.derivative:
            return False  # a user's condition on a derivative
        condition = condition.predecessors[0] if condition.predecessors else condition
    return False


def _with_all_elements(term: Term, node: Node) -> Term:
    """A whole formula shows its shape, but for leading axes of length 1."""
    only_lacks_ones = node.shape == (1,) * (node.ndim - len(term.shape)) + term.shape
    return term if only_lacks_ones else arrays.whole(term, node.shape)
