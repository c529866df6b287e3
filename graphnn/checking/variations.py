"""Running a graph many times at once, each time with some of its nodes nudged.

Rounding, numerical differences, kinks and mistakes are all found this way. What a claim is held
against never comes from here, but from the engine's own backend.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial, reduce
from itertools import islice
from typing import TypeAlias

import numpy as np

from graphnn.graph import Array, Constant, Node, upstream
from graphnn.graph.origin import engine_pass
from graphnn.graph.walk import with_definition
from graphnn.ops.arithmetic import add, chain, power
from graphnn.ops.kinds import Elementwise, Primitive
from graphnn.ops.markers import Marker, selected, stop_gradient
from graphnn.ops.products import ROWS, chain_contract, multiply_out
from graphnn.ops.rows import RowSum, row_sum
from graphnn.rewrite import Unfolded
from graphnn.rewrite.rows import RowGroups

Nudge: TypeAlias = Mapping[Node, "Array | float"]
"""What to add to each of some nodes."""

Outcome: TypeAlias = Callable[[Node], Array]
"""Gives the value of any output in one variation."""

JOLT = 16 * 2.0**-52
"""How far rounding is taken to move a result: several times the real amount, as a margin."""

_VARIATIONS = ROWS - 1
_JOLTS = 8
_ELEMENTS_AT_ONCE = 1 << 22
_MOST_AT_ONCE = 512
_MOST_REPEATED = 1 << 14
"""Rather than copy more numbers than this to give each row an operand, variations are run one by one."""


class Passing(Elementwise):
    """An operation whose value is its first operand. Nudging the others reruns only the derivatives."""


class Variations:
    """Some outputs at one feed. Inside, each value has the axes (variation, row, *shape).

    The graph runs as written, the way a person would compute it, unless `stable` is given.
    """

    @engine_pass
    def __init__(self, outputs: Sequence[Node], feed: Mapping[Node, Array], stable: bool = False) -> None:
        self._outputs = dict.fromkeys(outputs)
        if stable:
            unfolded = Unfolded(outputs)
            self._order, self._stands_for = unfolded.order, dict(unfolded.stands_for)
        else:
            self._order = upstream(outputs, with_definition)
            self._stands_for = {n: n.definition for n in self._order if n.definition is not None}
        many = [node for node, value in feed.items() if value.ndim > node.ndim]
        self._rows, self._counts = RowGroups(outputs, many), [len(feed[node]) for node in many]
        self._terms = self._fuse_sums_of_products()
        self._stands_for |= {n: n.predecessors[0] for n in self._order if self._passes_through(n)}
        self._plain: dict[Node, Array] = {}
        for node in self._order:
            if node.predecessors:
                self._plain[node] = self._compute(node, self._plain)
            else:
                value = np.asarray(feed.get(node, node._value))
                self._plain[node] = value[None] if value.ndim > node.ndim else value[None, None]
        self.work = sum(value.size for value in self._plain.values())
        """How many numbers one variation computes."""
        self._at_once = min(_MOST_AT_ONCE, max(1, _ELEMENTS_AT_ONCE // max(self.work, 1)))

    def _passes_through(self, node: Node) -> bool:
        """Whether its value is just that of its first operand."""
        if node in self._stands_for:
            return False
        if isinstance(node.op, RowSum):
            return not self._rows.is_summed(node)
        return isinstance(node.op, (Marker, Passing))

    def _fuse_sums_of_products(self) -> dict[Node, list[Node]]:
        """The terms of each gradient's sum over rows. A row's outer product is large, and is never made."""
        uses = Counter([*self._outputs, *self._stands_for.values()])
        uses.update(operand for node in self._order for operand in node.predecessors)
        terms: dict[Node, list[Node]] = {}
        self._fused: set[Node] = set()
        for node in self._order:
            if node.op is row_sum and self._rows.is_summed(node):
                terms[node], pending = [], [node.predecessors[0]]
                for part in pending:
                    is_sum = part.op is add and all(n.shape == part.shape for n in part.predecessors)
                    if uses[part] == 1 and (is_sum or part.op is chain_contract):
                        self._fused.add(part)
                    if part in self._fused and is_sum:
                        pending += part.predecessors
                    else:
                        terms[node].append(part)
        self._order = [node for node in self._order if node not in self._fused]
        return terms

    def __contains__(self, node: Node) -> bool:
        return node in self._plain

    def value(self, node: Node) -> Array:
        """The value of any node under the outputs, with nothing nudged."""
        plain: Array = self._outside(node, self._plain[node], 1)[0]
        return plain

    def nudged(self, nudges: Iterable[Nudge]) -> Iterator[Outcome]:
        """The outputs' values under each nudge in turn."""
        pending = iter(nudges)
        while batch := list(islice(pending, self._at_once)):
            amounts: dict[Node, list[tuple[int, Array | float]]] = {}
            for variation, nudge in enumerate(batch):
                for node, amount in nudge.items():
                    amounts.setdefault(node, []).append((variation, amount))
            alter = partial(_add, amounts, len(batch))
            yield from self._run(self._downstream(amounts), len(batch), alter, same_branches=False)

    def _downstream(self, nodes: Iterable[Node]) -> list[Node]:
        """All whose values may follow those of these nodes, in order."""
        reached = upstream(filter(self.__contains__, nodes), lambda node: self._users.get(node, ()))
        return sorted(reached, key=self._position.__getitem__)

    @cached_property
    def _position(self) -> dict[Node, int]:
        return {node: position for position, node in enumerate(self._order)}

    @cached_property
    @engine_pass
    def _users(self) -> dict[Node, list[Node]]:
        users = defaultdict(list)
        for node in self._order:
            for part in self._parts(node):
                users[part].append(node)
        return users

    @cached_property
    def jolted(self) -> list[Outcome]:
        """The outputs' values several times over, with every result on the way rounded at random."""
        random, count = np.random.default_rng(0), min(_JOLTS, self._at_once)

        def jolt(node: Node, value: Array) -> Array:
            if not self._is_rounded(node):
                return value
            return value * (1 + JOLT * random.standard_normal((count, *value.shape[1:])))

        batches = [self._run(self._order, count, jolt, same_branches=True) for _ in range(0, _JOLTS, count)]
        return [outcome for batch in batches for outcome in batch]

    def rounding(self, output: Node) -> Array:
        """How far rounding may move each element of one output."""
        return spread(self.value(output), [outcome(output) for outcome in self.jolted])

    def _is_rounded(self, node: Node) -> bool:
        if isinstance(node, Constant):
            return bool(np.any(node.value != np.rint(node.value)))
        return (
            isinstance(node.op, Primitive) and not isinstance(node.op, Marker) and bool(node.op.varying(node))
        )

    def _run(
        self, nodes: Iterable[Node], count: int, alter: Callable[[Node, Array], Array], same_branches: bool
    ) -> Iterator[Outcome]:
        """Run these nodes again, in `count` variations. `alter` gets each value before it is used."""
        values = self._plain.copy()
        changed: set[Node] = set()
        for node in nodes:
            is_current = changed.isdisjoint(self._parts(node))
            value = values[node] if is_current else self._compute(node, values, same_branches)
            values[node] = alter(node, value)
            if values[node] is not self._plain[node]:
                changed.add(node)
        results = {node: self._outside(node, values[node], count) for node in self._outputs}
        return (partial(_pick, results, variation) for variation in range(count))

    def _parts(self, node: Node) -> Sequence[Node]:
        """The nodes whose changes reach this one."""
        if node.op is stop_gradient:
            return ()
        if node in self._terms:
            factors = (term.predecessors if term in self._fused else [term] for term in self._terms[node])
            return [factor for of_one_term in factors for factor in of_one_term]
        return [self._stands_for[node]] if node in self._stands_for else node.predecessors

    def _summed(self, term: Node, over: Node, values: Mapping[Node, Array]) -> Array:
        if term not in self._fused:
            return np.asarray(self._outside(over, values[term], len(values[term])).sum(1)[:, None])
        count = max(len(values[operand]) for operand in term.predecessors)
        a, b = (self._outside(over, _finite(values[operand]), count) for operand in term.predecessors)
        left, right, result = term.settings["subscripts"]
        labels = ((_VARIATIONS, ROWS, *left), (_VARIATIONS, ROWS, *right), (_VARIATIONS, *result))
        return multiply_out(a, b, labels)[:, None]

    def _compute(self, node: Node, values: Mapping[Node, Array], same_branches: bool = False) -> Array:
        op = node.op
        if node in self._stands_for:
            return values[self._stands_for[node]]
        assert isinstance(op, Primitive)
        if op is selected:
            return np.ones((1, 1, *node.shape))
        if isinstance(op, RowSum):
            terms = self._terms.get(node, node.predecessors[:1])
            return reduce(np.add, [self._summed(term, RowSum.over(node), values) for term in terms])
        operands = [values[operand] for operand in node.predecessors]
        if same_branches:  # and the same indices and exponents, which must stay whole
            moving = (0,) if op is power else op.varying(node)
            operands = [values[n] if i in moving else self._plain[n] for i, n in enumerate(node.predecessors)]
        result = _apply(op, node, operands)
        if (op is chain or op is chain_contract) and np.isnan(result).any():
            return _apply(op, node, [_finite(x) for x in operands])
        return result

    def _outside(self, like: Node, value: Array, count: int) -> Array:
        """`count` variations, with an axis of rows only if `like` has rows."""
        group = self._rows.of(like)
        if group is None:
            return np.broadcast_to(value[:, 0], (count, *value.shape[2:]))
        return np.broadcast_to(value, (count, self._counts[group], *value.shape[2:]))


def _finite(factor: Array) -> Array:
    """A stand-in for the engine's masks, which keep out of a product what a selection did not use."""
    return np.where(np.isfinite(factor), factor, 0)


def _pick(results: Mapping[Node, Array], variation: int, output: Node) -> Array:
    return np.asarray(results[output][variation])


def _apply(op: Primitive, node: Node, operands: Sequence[Array]) -> Array:
    """An operation takes one leading axis, so variations and rows share it."""
    if all(x.shape[1] == 1 for x in operands):  # no rows
        result = op.evaluate(node, [x[:, 0] for x in operands])
        return result.reshape(len(result), 1, *node.shape)
    lead = np.broadcast_shapes(*(x.shape[:2] for x in operands))
    if min(lead) > 1 and any(
        x.shape[1] == 1 < len(x) and x[0].size * lead[1] > _MOST_REPEATED for x in operands
    ):
        each = ([x[variation % len(x)][None] for x in operands] for variation in range(lead[0]))
        return np.concatenate([_apply(op, node, one) for one in each])
    flat = []
    for x in operands:
        full = x if x.shape[:2] in (lead, (1, 1)) else np.broadcast_to(x, lead + x.shape[2:])
        flat.append(full.reshape(full.shape[0] * full.shape[1], *x.shape[2:]))
    result = op.evaluate(node, flat)
    return result.reshape(*((1, 1) if len(result) == 1 else lead), *node.shape)


def _add(
    amounts: Mapping[Node, list[tuple[int, Array | float]]], count: int, node: Node, value: Array
) -> Array:
    if node not in amounts:
        return value
    shape = np.broadcast_shapes(value.shape[1:], *{np.shape(amount) for _, amount in amounts[node]})
    moved = np.broadcast_to(value, (count, *shape)).copy()
    for variation, amount in amounts[node]:
        moved[variation] += amount
    return moved


def spread(centre: Array, others: Sequence[Array]) -> Array:
    """For each element, the greatest finite distance from the centre."""
    distances = abs(np.array(others) - centre)
    widest: Array = np.where(np.isfinite(distances), distances, 0).max(axis=0)
    return widest
