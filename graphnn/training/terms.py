"""Reading an error as a sum of weighted squares, however it was written."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from graphnn.graph import Constant, Node, constant, scalar_of, upstream
from graphnn.graph.walk import with_definition
from graphnn.ops import arithmetic as ar
from graphnn.ops.arrange import broadcast_to
from graphnn.ops.kinds import Linear
from graphnn.ops.logic import where
from graphnn.ops.markers import keeping
from graphnn.ops.norms import LENGTH
from graphnn.ops.products import contract
from graphnn.ops.reductions import sum_to
from graphnn.ops.rows import row_sum, total


class Term(NamedTuple):
    """factor · outside · Σ weight · node, summed over elements and over the rows of `over`."""

    node: Node
    factor: float = 1.0
    weight: Node | None = None
    outside: Node | None = None
    """A single weight that stands outside the total, where it may itself depend on totals."""
    over: Node | None = None
    halved: bool = False
    """Whether `factor` includes a ½ that was written as such."""
    divisor: Node | None = None
    """The count by which a mean or an average has divided the term."""

    def weights(self) -> Node:
        return broadcast_to(1 if self.weight is None else self.weight, self.node.shape)

    def times(self, weight: Node, divide: bool = False) -> Term:
        number = scalar_of(weight)
        if number and np.isfinite(number):
            number = 1 / number if divide else number
            return self._replace(factor=self.factor * number, halved=self.halved or number == 0.5)
        weight = 1 / weight if divide else weight
        return self._replace(weight=weight if self.weight is None else self.weight * weight)


class _Moving:
    """The nodes whose values depend on the parameters."""

    def __init__(self, error: Node, parameters: Iterable[Node]) -> None:
        self.known = dict.fromkeys(parameters, True)
        self._learn(error)

    def __contains__(self, node: Node) -> bool:
        if node not in self.known:
            self._learn(node)
        return self.known[node]

    def _learn(self, top: Node) -> None:
        for node in upstream([top], lambda n: () if n in self.known else with_definition(n)):
            # The other operands of a row sum only say how many rows there are.
            sources = node.predecessors[:1] if node.op is row_sum else with_definition(node)
            if node not in self.known:
                self.known[node] = any(self.known[source] for source in sources)


def squared_terms(error: Node, parameters: Iterable[Node]) -> list[Term] | None:
    """Terms whose nodes, once squared, add up to the error but for a constant; None if there are none such."""
    moving = _Moving(error, parameters)
    squares: list[Term] = []
    pending = [Term(error)]
    # A sum that reuses its parts, as x + x does, may have exponentially many terms.
    for _ in range(16 * len(moving.known)):
        if not pending:
            return squares or None
        term = pending.pop()
        if term.node not in moving:
            continue
        if (square := _as_square(term, moving)) is not None:
            squares.append(square)
        elif parts := list(_parts(term, moving)):
            pending += reversed(parts)
        else:
            break
    return None


def _parts(term: Term, moving: _Moving) -> Iterator[Term]:
    """The same sum, one step further upstream. Nothing, if the node is not linear in what moves."""
    node, operands = term.node, term.node.predecessors
    if node.definition is not None:
        if node.op.name in ("average", "mean") and node.definition.op is ar.divide:
            count = node.definition.predecessors[1]
            term = term._replace(divisor=count if term.divisor is None else term.divisor * count)
        yield term._replace(node=node.definition)
    elif node.op in (ar.add, ar.subtract):
        yield _onto(operands[0], term)
        yield _onto(operands[1], term if node.op is ar.add else term.times(constant(-1)))
    elif node.op in (ar.negative, ar.positive, keeping):
        yield _onto(operands[0], term.times(constant(-1)) if node.op is ar.negative else term)
    elif node.op in (ar.multiply, ar.divide):
        term, factors = _without_fixed_factors(term, moving)
        if len(factors) == 1:
            yield _onto(factors[0], term)
    elif _is_square(node) and (radicand := _radicand(operands[0])) is not None:
        yield term._replace(node=radicand)
    elif node.op is where and operands[0] not in moving:
        yield _onto(operands[1], term.times(where(operands[0], 1, 0)))
        yield _onto(operands[2], term.times(where(operands[0], 0, 1)))
    elif node.op is total:  # if it is within another total, that one has a single row
        if term.weight is not None and term.weight.size == 1:
            outside = term.weight if term.outside is None else term.weight * term.outside
            term = term._replace(outside=outside.reshape(()), weight=None)
        yield term._replace(node=operands[0], over=operands[0])
    elif isinstance(node.op, Linear):
        places = [place for place, operand in enumerate(operands) if operand in moving]
        if set(places) <= set(node.op.varying(node)) and (node.op is not contract or len(places) == 1):
            for place in places:
                plain = term.weight is None and node.op.name in ("sum", "reshape", "concatenate")
                weight = None if plain else node.op.transposed(term.weights(), node, place)
                yield term._replace(node=operands[place], weight=weight)


def _as_square(term: Term, moving: _Moving) -> Term | None:
    """If the term's node is a square, the term with the residual in its place."""
    node, operands = term.node, term.node.predecessors
    if _is_square(node):
        if _radicand(operands[0]) is not None:
            return None
        root = defined(operands[0])
        return term._replace(node=root.predecessors[0] if root.op is ar.absolute else operands[0])
    if node.op in (ar.multiply, ar.divide):
        term, factors = _without_fixed_factors(term, moving)
    elif node.op is contract and not node.shape and len(set(node.settings["subscripts"][:2])) == 1:
        term, factors = _without_fixed_factors(term._replace(node=operands[0] * operands[1]), moving)
    else:
        return None
    return _onto(factors[0], term) if len(factors) == 2 and _alike(*factors) else None


def _is_square(node: Node) -> bool:
    return node.op is ar.square or (node.op is ar.power and scalar_of(node.predecessors[1]) == 2)


def _radicand(node: Node) -> Node | None:
    """What the node is the square root of, if it is one."""
    if node.op is LENGTH:
        return (node.predecessors[0] ** 2).sum(node.settings["axes"]).reshape(node.shape)
    return root.predecessors[0] if (root := defined(node)).op is ar.sqrt else None


def defined(node: Node) -> Node:
    """What a composite comes down to; any other node itself."""
    while node.definition is not None:
        node = node.definition
    return node


def _without_fixed_factors(term: Term, moving: _Moving) -> tuple[Term, list[Node]]:
    """Move what is fixed in a product into the weight, and return the moving factors too."""
    factors: list[Node] = []
    pending = [
        (operand, term.node.op is ar.divide and at == 1) for at, operand in enumerate(term.node.predecessors)
    ]
    for node, below in pending:
        is_product = node.op is ar.multiply or (node.op is ar.divide and node.predecessors[1] not in moving)
        if is_product and len(pending) < 64:
            first, last = node.predecessors
            pending += [(first, below), (last, below != (node.op is ar.divide))]
        elif node not in moving:
            term = term.times(node, divide=below)
        elif below:
            return term, []
        else:
            factors.append(node)
    return term, factors


def _onto(operand: Node, term: Term) -> Term:
    """Move a term from an elementwise node to its operand, each element of which may have been repeated."""
    if operand.shape == term.node.shape:
        return term._replace(node=operand)
    return term._replace(node=operand, weight=sum_to(term.weights(), operand.shape))


def _alike(first: Node, second: Node) -> bool:
    """Whether two nodes are the same expression, as in (o − z)·(o − z)."""
    pairs, seen = [(first, second)], set()
    for a, b in pairs:
        if a is b or (id(a), id(b)) in seen:
            continue
        seen.add((id(a), id(b)))
        if isinstance(a, Constant) and isinstance(b, Constant) and np.array_equal(a.value, b.value):
            continue
        if a.definition is not None or b.definition is not None:
            pairs.append((defined(a), defined(b)))
        elif a.op is b.op and 0 < len(a.predecessors) == len(b.predecessors) and _same_settings(a, b):
            pairs += zip(a.predecessors, b.predecessors, strict=True)
        else:
            return False
    return True


def _same_settings(a: Node, b: Node) -> bool:
    return a.settings.keys() == b.settings.keys() and all(
        np.array_equal(value, b.settings[key]) if isinstance(value, np.ndarray) else value == b.settings[key]
        for key, value in a.settings.items()
    )
