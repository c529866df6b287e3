"""Recognising log-sum-exp and softmax where they are written out, over arrays or term by term."""

from __future__ import annotations

import math
from collections.abc import Callable, Container

from graphnn.graph import Constant, Node, Op, Shape
from graphnn.ops.activations import logistic
from graphnn.ops.arithmetic import add, divide, subtract
from graphnn.ops.arrange import reshape, reshaped, sliced, transposed
from graphnn.ops.exponential import exp, log
from graphnn.ops.indexing import gather, index, stack
from graphnn.ops.logarithms import logaddexp
from graphnn.ops.markers import differentiated_as, stop_gradient
from graphnn.ops.products import contract
from graphnn.ops.reductions import summed
from graphnn.ops.shaping import broadcast_arrays
from graphnn.ops.softmax import log_softmax, logsumexp, softmax
from graphnn.rewrite import mixtures
from graphnn.rewrite.patterns import Lens, Rule

_MOST_TERMS = 1024
"""Longer chains of + are computed as written. Without a limit, x = x + x would have countless terms."""

_MOST_SHARES = 64
"""Each share of a sum of separate exponentials costs as much to build as the whole sum."""


def _same_node(node: Node) -> Node:
    return node


def _through_index(node: Node, lens: Lens) -> tuple[Node, Callable[[Node], Node]]:
    """For x[key], return x and a function that applies the key. Any other node is returned as it is."""
    entered = len(lens.entered)
    picked = lens.open(node, index)
    if picked is None:
        del lens.entered[entered:]
        return node, _same_node
    base, *arrays = picked.predecessors
    return base, lambda other: index.build([other, *arrays], picked.settings)


def _through_reshape(node: Node, op: Op, lens: Lens) -> Node | None:
    """Open a reduction whose axes may have been put back."""
    found = lens.open(node, op, reshaped)
    return lens.open(found.predecessors[0], op) if found is not None and found.op is reshaped else found


def _terms(
    node: Node, op: Op, lens: Lens, most: int = _MOST_TERMS, whole: Container[Node] = ()
) -> list[Node]:
    """The terms of a + b + …, if each is made by `op`, is the number 1, or is in `whole`; otherwise none."""
    terms: list[Node] = []
    pending = [node]
    while pending:
        part = pending.pop()
        if part in whole and part is not node:
            terms.append(part)
        elif (number := lens.number(part)) in (0, 1):
            terms += [part] if number else []  # Python's sum starts from 0
        elif (term := lens.open(part, add, op)) is None or len(terms) + len(pending) >= most:
            return []
        elif term.op is add:
            pending += term.predecessors
        else:
            terms.append(term)
    return terms[::-1] if len(terms) > 1 else []


def _summed(node: Node, lens: Lens) -> tuple[Node, Shape] | None:
    """For np.sum(x, axes), perhaps reshaped, or Python's sum(x), return x and the axes."""
    if (total := _through_reshape(node, summed, lens)) is not None:
        return total.predecessors[0], total.settings["axes"]
    terms = _terms(node, index, lens)
    if not terms or any(term.settings.get("key") != (place,) for place, term in enumerate(terms)):
        return None
    x = terms[0].predecessors[0]
    whole = len(terms) == len(x) and all(term.predecessors[0] is x for term in terms)
    return (x, (-x.ndim,)) if whole else None


def _summed_exponentials(node: Node, lens: Lens) -> tuple[Node, Shape] | None:
    """For Σ exp(x), return x and the axes."""
    found = _summed(node, lens)
    terms = None if found is None else lens.open(found[0], exp)
    return None if found is None or terms is None else (terms.predecessors[0], found[1])


def _exponent(term: Node) -> Node:
    """A term 1 is exp(0)."""
    return term.predecessors[0] if term.op is exp else Constant(0)


def _logarithm_of(total: Node, lens: Lens) -> Node | None:
    """The logarithm of Σ exp(x) or Σ w·exp(x), without the axes that were summed."""
    if (found := _summed(total, lens)) is None:
        return None
    terms, axes = found
    if (plain := lens.open(terms, exp)) is None:
        return mixtures.log_of_weighted_sum(terms, axes, lens)
    return logsumexp.link(plain.predecessors[0], axis=axes)


def _log_of_sum(node: Node, lens: Lens) -> Node | None:
    found = _logarithm_of(node.predecessors[0], lens)
    return None if found is None else reshape(found, node.shape)


def _log_of_mean(node: Node, lens: Lens) -> Node | None:
    mean = _through_reshape(node.predecessors[0], divide, lens)
    if mean is None or (count := lens.number(mean.predecessors[1]) or 0) <= 0:
        return None
    found = _logarithm_of(mean.predecessors[0], lens)
    return None if found is None else reshape(found, node.shape) - math.log(count)


def _log_of_terms(node: Node, lens: Lens) -> Node | None:
    """log(exp(a) + exp(b) + …). A running sum builds on its last logarithm, or it would take quadratic time."""
    total, known = node.predecessors[0], lens.logarithms
    terms = _terms(total, exp, lens, whole=known)
    exponents = [known[term] if term in known else _exponent(term) for term in terms]
    if len(exponents) > 2:
        known[total] = logsumexp.link(stack(broadcast_arrays(*exponents)), axis=0)
    elif exponents:
        known[total] = logaddexp.link(*exponents)
    return known.get(total)


def _part_of(whole: Node, axes: Shape, part: Node, total: Node, lens: Lens) -> Callable[[Node], Node] | None:
    """If `part` is `whole` or an index of it, and lines up with a `total` over the axes: how to take that part."""
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(whole.shape, -whole.ndim))
    if lens.same(part, whole):
        return _same_node if (1,) * (whole.ndim - total.ndim) + total.shape == kept else None
    base, pick = _through_index(part, lens)
    return pick if not total.shape and lens.same(base, whole) else None


def _share_of_sum(node: Node, lens: Lens) -> Node | None:
    """exp(x) / Σ exp(x), where the numerator may be indexed before or after the exp."""
    numerator, total = node.predecessors
    found = _summed_exponentials(total, lens)
    if found is None:
        return None
    base, outer = _through_index(numerator, lens)
    term = lens.open(base, exp)
    if term is None or (outer is not _same_node and total.shape):
        return None
    inner = _part_of(*found, term.predecessors[0], total, lens)
    return None if inner is None else outer(inner(softmax.link(found[0], axis=found[1])))


def _share_of_terms(node: Node, lens: Lens) -> Node | None:
    """exp(a) / (exp(a) + exp(b) + …)."""
    term = lens.open(node.predecessors[0], exp)
    if term is None:
        return None
    exponents = [_exponent(part) for part in _terms(node.predecessors[1], exp, lens, _MOST_SHARES)]
    for place, exponent in enumerate(exponents):
        if lens.same(exponent, term.predecessors[0]):
            if len(exponents) == 2:
                return logistic(exponent - exponents[1 - place])
            return softmax.link(stack(broadcast_arrays(*exponents)), axis=0)[place]
    return None


def _log_of_softmax(node: Node, lens: Lens) -> Node | None:
    base, pick = _through_index(node.predecessors[0], lens)
    shares = lens.open(base, softmax)
    return None if shares is None else pick(log_softmax.build(shares.predecessors, shares.settings))


def _gap_to_logsumexp(node: Node, lens: Lens) -> Node | None:
    """x − logsumexp(x) and its negative, which cancel where one class has nearly all the probability."""
    for part, total in (node.predecessors, node.predecessors[::-1]):
        if (found := _through_reshape(total, logsumexp, lens)) is not None:
            x, axes = found.predecessors[0], found.settings["axes"]
            if (pick := _part_of(x, axes, part, total, lens)) is not None:
                gap = pick(log_softmax.link(x, axis=axes))
                return gap if part is node.predecessors[0] else -gap
    return None


def rules() -> list[Rule]:
    return [
        *(Rule(log, inner, _log_of_sum) for inner in (summed, reshaped, add)),
        *(Rule(log, inner, _log_of_mean) for inner in (divide, reshaped)),
        *(Rule(log, inner, _log_of_softmax) for inner in (divide, reshaped, sliced, gather, transposed)),
        *(Rule(divide, inner, _share_of_sum) for inner in (summed, reshaped, add)),
        *(Rule(subtract, inner, _gap_to_logsumexp) for inner in (add, reshaped)),
        Rule(log, add, _log_of_terms),
        Rule(log, add, mixtures.log_of_weighted_terms),
        Rule(log, contract, mixtures.log_of_product),
        Rule(differentiated_as, stop_gradient, mixtures.actual_shift),
        Rule(divide, add, _share_of_terms),
    ]
