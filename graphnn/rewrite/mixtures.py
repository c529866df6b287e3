"""The logarithm of a weighted sum of exponentials, as in the likelihood of a mixture.

ln Σ w·eˣ = m + ln Σ w·eˣ⁻ᵐ for any m, so m needs no derivative, and a weight may be zero or negative.
"""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

from graphnn.graph import Constant, Node, Shape
from graphnn.ops.arithmetic import add, divide, multiply
from graphnn.ops.arrange import broadcast_to, reshape, zeros
from graphnn.ops.exponential import exp, log
from graphnn.ops.logic import maximum
from graphnn.ops.markers import differentiated_as
from graphnn.ops.products import contract
from graphnn.ops.reductions import largest, summed, with_axes_kept
from graphnn.ops.softmax import safe_shift
from graphnn.rewrite.patterns import Lens

_MOST_FACTORS = 4
_MOST_TERMS = 64
_LARGEST_EXPONENT = 709


class _Term(NamedTuple):
    weight: Node
    exponent: Node

    def least_shift(self) -> Node:
        """The logarithm of the term's size, or more if the exponential would overflow beside a zero weight."""
        return self.exponent + maximum(log(abs(self.weight)), -_LARGEST_EXPONENT)


def _term(node: Node, lens: Lens, depth: int = _MOST_FACTORS) -> _Term | None:
    """An exponential, multiplied or divided by anything."""
    entered = len(lens.entered)
    found = lens.open(node, exp, multiply, divide)
    if found is not None and found.op is exp:
        return _Term(Constant(1), found.predecessors[0])
    if found is not None and depth:
        for inner, factor in [found.predecessors, found.predecessors[::-1]][: 1 + (found.op is multiply)]:
            if term := _term(inner, lens, depth - 1):
                return _Term(found.op(term.weight, factor), term.exponent)
    del lens.entered[entered:]
    return None


def _shift(least: Node) -> Node:
    """Any number will do, so formulas show 0. `actual_shift` is the stable form of that 0."""
    return differentiated_as(zeros(least.shape), safe_shift(least))


def actual_shift(node: Node, lens: Lens) -> Node | None:
    return node.predecessors[1] if node.predecessors[1].op is safe_shift else None


def _shifted_back(total: Node, shift: Node) -> Node:
    return log(+total) + shift  # the plus keeps these rules from matching their own result


def _along_axes(term: _Term, axes: Shape) -> Node | None:
    sizes = term.least_shift()
    if not sizes.size:
        return None
    shift = _shift(largest(sizes, axes=axes))
    gaps = broadcast_to(term.exponent, sizes.shape) - with_axes_kept(shift, sizes, axes)
    return _shifted_back(summed(term.weight * exp(gaps), axes=axes), shift)


def log_of_weighted_sum(terms: Node, axes: Shape, lens: Lens) -> Node | None:
    """For ln Σ terms, where the terms are w·exp(x)."""
    term = _term(terms, lens)
    return None if term is None else _along_axes(term, axes)


def log_of_weighted_dot(node: Node, lens: Lens) -> Node | None:
    """log(w @ exp(x)) and log(exp(x) @ w), for a vector w."""
    if (product := lens.open(node.predecessors[0], contract)) is None:
        return None
    *labels, kept = product.settings["subscripts"]
    for place, weights in enumerate(product.predecessors):
        paired, own = labels[place], labels[1 - place]
        weighs = len(paired) == 1 and paired[0] in own and kept == tuple(n for n in own if n != paired[0])
        if weighs and (term := _term(product.predecessors[1 - place], lens)):
            axis = own.index(paired[0]) - len(own)
            aligned = reshape(weights, (weights.size, *[1] * (-1 - axis)))
            return _along_axes(_Term(term.weight * aligned, term.exponent), (axis,))
    return None


def log_of_weighted_terms(node: Node, lens: Lens) -> Node | None:
    """log(p·exp(a) + q·exp(b) + …), where a term may also be a number."""
    terms: list[_Term] = []
    pending, has_exponential = [node.predecessors[0]], False
    while pending:
        part = pending.pop()
        if len(terms) + len(pending) > _MOST_TERMS:
            return None
        if (found := lens.open(part, add)) is not None:
            pending += found.predecessors[::-1]
        elif term := _term(part, lens):
            terms.append(term)
            has_exponential = True
        elif (number := lens.number(part)) is None:
            return None
        elif number:
            terms.append(_Term(part, Constant(0)))
    if not has_exponential:
        return None
    shift = _shift(reduce(maximum, [term.least_shift() for term in terms]))
    return _shifted_back(reduce(add, [weight * exp(exponent - shift) for weight, exponent in terms]), shift)
