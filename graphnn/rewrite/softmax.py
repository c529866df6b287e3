"""Recognising log-sum-exp and softmax where they are written out, over arrays or term by term."""

from __future__ import annotations

import math
from collections.abc import Callable

from graphnn.graph import Constant, Node, Op, Shape
from graphnn.ops.activations import logistic
from graphnn.ops.arithmetic import add, divide, subtract
from graphnn.ops.arrange import reshape, reshaped, sliced, transposed
from graphnn.ops.exponential import exp, log
from graphnn.ops.indexing import gather, index, stack
from graphnn.ops.logarithms import logaddexp
from graphnn.ops.reductions import summed
from graphnn.ops.shaping import broadcast_arrays
from graphnn.ops.softmax import log_softmax, logsumexp, softmax
from graphnn.rewrite.patterns import Lens, Rule

_MOST_TERMS = 64
"""Longer sums of separate exponentials are computed as written. Each share of one costs as much as the sum."""


def _same_node(node: Node) -> Node:
    return node


def _through_index(node: Node, lens: Lens) -> tuple[Node, Callable[[Node], Node]]:
    """For x[key], return x and a function that applies the key. Any other node is returned as it is."""
    entered = len(lens.entered)
    picked = lens.open(node, index)
    if picked is None:
        del lens.entered[entered:]
        return node, _same_node
    return picked.predecessors[0], lambda other: index.build(
        [other, *picked.predecessors[1:]], picked.settings
    )


def _through_reshape(node: Node, op: Op, lens: Lens) -> Node | None:
    """Open a reduction whose axes may have been put back."""
    found = lens.open(node, op, reshaped)
    return lens.open(found.predecessors[0], op) if found is not None and found.op is reshaped else found


def _summed_exponentials(node: Node, lens: Lens) -> tuple[Node, Shape] | None:
    """For Σ exp(x), perhaps reshaped, return x and the axes."""
    total = _through_reshape(node, summed, lens)
    terms = None if total is None else lens.open(total.predecessors[0], exp)
    return None if total is None or terms is None else (terms.predecessors[0], total.settings["axes"])


def _added_exponentials(node: Node, lens: Lens) -> list[Node]:
    """For exp(a) + exp(b) + …, return the exponents; otherwise none. A term 1 is exp(0)."""
    exponents: list[Node] = []
    pending = [node]
    while pending:
        part = pending.pop()
        if (number := lens.number(part)) in (0, 1):
            exponents += [Constant(0)] if number else []  # Python's sum starts from 0
        elif (term := lens.open(part, add, exp)) is None or len(exponents) + len(pending) >= _MOST_TERMS:
            return []
        else:
            (pending if term.op is add else exponents).extend(term.predecessors[::-1])
    return exponents if len(exponents) > 1 else []


def _log_of_sum(node: Node, lens: Lens) -> Node | None:
    found = _summed_exponentials(node.predecessors[0], lens)
    return None if found is None else reshape(logsumexp(found[0], axis=found[1]), node.shape)


def _log_of_mean(node: Node, lens: Lens) -> Node | None:
    mean = _through_reshape(node.predecessors[0], divide, lens)
    if mean is None or (count := lens.number(mean.predecessors[1]) or 0) <= 0:
        return None
    found = _summed_exponentials(mean.predecessors[0], lens)
    if found is None:
        return None
    return reshape(logsumexp(found[0], axis=found[1]), node.shape) - math.log(count)


def _log_of_terms(node: Node, lens: Lens) -> Node | None:
    exponents = _added_exponentials(node.predecessors[0], lens)
    if len(exponents) > 2:
        return logsumexp(stack(broadcast_arrays(*exponents)), axis=0)
    return logaddexp(exponents[0], exponents[1]) if exponents else None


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
    return None if inner is None else outer(inner(softmax(found[0], axis=found[1])))


def _share_of_terms(node: Node, lens: Lens) -> Node | None:
    term = lens.open(node.predecessors[0], exp)
    exponents = [] if term is None else _added_exponentials(node.predecessors[1], lens)
    for place, exponent in enumerate(exponents):
        if term is not None and lens.same(exponent, term.predecessors[0]):
            if len(exponents) == 2:
                return logistic(exponent - exponents[1 - place])
            return softmax(stack(broadcast_arrays(*exponents)), axis=0)[place]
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
                gap = pick(log_softmax(x, axis=axes))
                return gap if part is node.predecessors[0] else -gap
    return None


def rules() -> list[Rule]:
    return [
        *(Rule(log, inner, _log_of_sum) for inner in (summed, reshaped)),
        *(Rule(log, inner, _log_of_mean) for inner in (divide, reshaped)),
        *(Rule(log, inner, _log_of_softmax) for inner in (divide, reshaped, sliced, gather, transposed)),
        *(Rule(divide, inner, _share_of_sum) for inner in (summed, reshaped)),
        *(Rule(subtract, inner, _gap_to_logsumexp) for inner in (add, reshaped)),
        Rule(log, add, _log_of_terms),
        Rule(divide, add, _share_of_terms),
    ]
