"""The logarithm of a weighted sum of exponentials, as in the likelihood of a mixture.

ln Σ w·eˣ = m + ln Σ w·eˣ⁻ᵐ for any m, so m needs no derivative, and a weight may be zero or negative.
"""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

from graphnn.graph import Constant, Node, Shape
from graphnn.ops.arithmetic import add, divide, multiply
from graphnn.ops.arrange import broadcast_to, reshape, transpose, transposed, zeros
from graphnn.ops.exponential import exp, log
from graphnn.ops.logic import maximum, minimum
from graphnn.ops.markers import differentiated_as
from graphnn.ops.products import Labels, contract
from graphnn.ops.reductions import largest, summed, with_axes_kept
from graphnn.ops.softmax import safe_shift
from graphnn.rewrite.patterns import Lens

_MOST_FACTORS = 4
_MOST_TERMS = 64
_LARGEST_EXPONENT = 709
_HEADROOM = 256
"""A sum may be as large as e²⁵⁶, and its square, which second derivatives need, is still far from overflow."""


class _Term(NamedTuple):
    """weight · exp(exponent)."""

    weight: Node
    exponent: Node

    def least_shift(self) -> Node:
        """The logarithm of the term's size, or more if the exponential would overflow beside a zero weight."""
        return self.exponent + maximum(log(abs(self.weight)), -_LARGEST_EXPONENT)


def _times(term: _Term, factor: _Term | Node) -> _Term:
    if isinstance(factor, Node):
        return _Term(term.weight * factor, term.exponent)
    return _Term(term.weight * factor.weight, term.exponent + factor.exponent)


def _term(node: Node, lens: Lens, depth: int = _MOST_FACTORS) -> _Term | None:
    """An exponential, transposed, or multiplied or divided by anything."""
    entered = len(lens.entered)
    found = lens.open(node, exp, multiply, divide, transposed)
    if found is not None and found.op is exp:
        return _Term(Constant(1), found.predecessors[0])
    if found is not None and depth:
        a, b = found.predecessors[0], found.predecessors[-1]
        first = _term(a, lens, depth - 1)
        second = _term(b, lens, depth - 1) if found.op is multiply else None
        if first and found.op is transposed:
            moved = [transposed(broadcast_to(x, a.shape), **found.settings) if x.shape else x for x in first]
            return _Term(*moved)
        if first and found.op is divide:
            return _Term(first.weight / b, first.exponent)
        if first:
            return _times(first, second or b)
        if second:
            return _times(second, a)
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


def log_of_product(node: Node, lens: Lens) -> Node | None:
    """log(exp(x) @ w), for any product of two arrays of which one or both are exponentials."""
    product = lens.open(node.predecessors[0], contract)
    if product is None or not all(operand.size for operand in product.predecessors):
        return None
    factors = [_term(operand, lens) or operand for operand in product.predecessors]
    *labels, kept = product.settings["subscripts"]
    for place, factor in enumerate(factors):
        own, paired = labels[place], labels[1 - place]
        by_vector = len(paired) == 1 and paired[0] in own and kept == tuple(n for n in own if n != paired[0])
        if by_vector and isinstance(factor, _Term):
            return _weighted_by_vector(factor, factors[1 - place], own.index(paired[0]) - len(own))
    return _with_shifted_operands(product, factors)


def _weighted_by_vector(term: _Term, vector: _Term | Node, axis: int) -> Node | None:
    """Each element is in one sum alone, so each sum has a shift of its own."""

    def aligned(x: Node) -> Node:
        return reshape(x, (x.size, *[1] * (-1 - axis)))

    weights = aligned(vector) if isinstance(vector, Node) else _Term(*map(aligned, vector))
    return _along_axes(_times(term, weights), (axis,))


def _with_shifted_operands(product: Node, factors: list[_Term | Node]) -> Node | None:
    """The sums that share an exponential share its shift, so that a matrix product stays one.

    A sum may give the largest exponential no weight. So that the others do not underflow where they would
    not as written, the shift takes off no more than it must.
    """
    terms = {place: factor for place, factor in enumerate(factors) if isinstance(factor, _Term)}
    *labels, kept = product.settings["subscripts"]
    operands, shifts = list(product.predecessors), []
    for place, term in terms.items():
        exponent = broadcast_to(term.exponent, operands[place].shape)
        axes = tuple(axis for axis in range(-exponent.ndim, 0) if labels[place][axis] not in kept)
        peak = largest(exponent, axes=axes)
        shift = _shift(peak - minimum(maximum(peak, 0), _HEADROOM / len(terms)))
        operands[place] = term.weight * exp(exponent - with_axes_kept(shift, exponent, axes))
        shifts.append(_lined_up(shift, tuple(n for n in labels[place] if n in kept), kept))
    return _shifted_back(contract.build(operands, product.settings), reduce(add, shifts)) if terms else None


def _lined_up(x: Node, labels: Labels, wanted: Labels) -> Node:
    """Arrange the labelled axes of x so that it broadcasts against an array with the wanted labels."""
    sizes = dict(zip(labels, x.shape, strict=True))
    ordered = transpose(x, [labels.index(label) for label in wanted if label in sizes])
    return reshape(ordered, tuple(sizes.get(label, 1) for label in wanted))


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
