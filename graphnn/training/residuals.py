"""The totals over rows that least squares needs, as nodes. `Squares` says what each means."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from graphnn.calculus import grad, jacobian, jvp
from graphnn.graph import Node, Parameter, as_node
from graphnn.ops.arithmetic import sqrt
from graphnn.ops.arrange import concatenate, ravel
from graphnn.ops.logic import where
from graphnn.ops.markers import stop_gradient
from graphnn.ops.products import contract
from graphnn.ops.rows import row_sum
from graphnn.runtime import Recipe
from graphnn.training.flat import Flat
from graphnn.training.terms import Term

_LEAST_BLOCK = 8


class Residuals:
    """J, the Jacobian of the residuals, exists for a block of rows at a time, so memory does not grow with rows."""

    def __init__(self, error: Node, terms: Sequence[Term], flat: Flat) -> None:
        self._error, self.terms, self._flat = error, terms, flat
        self._groups: dict[tuple[int, int], list[Term]] = {}
        for term in terms:
            self._groups.setdefault((id(term.over), id(term.outside)), []).append(term)
        self.at_once = sum(term.node.size * (1 if term.over is None else _LEAST_BLOCK) for term in terms)
        """How many residuals, and so rows of J, must be held together."""

    @cached_property
    def _residuals(self) -> list[Node]:
        return [concatenate([ravel(_weighted(term)) for term in group]) for group in self._groups.values()]

    @cached_property
    def _jacobians(self) -> list[Node]:
        return [jacobian(r, self._flat.targets, unused="zero") for r in self._residuals]

    @cached_property
    def bend(self) -> Recipe:
        step = self._flat.direction()
        bends = [jvp(jvp(r, step, unused="zero"), step, unused="zero") for r in self._residuals]
        overlap = self._total(
            [(stop_gradient(b) * r).sum() for b, r in zip(bends, self._residuals, strict=True)]
        )
        return self._flat.recipe(grad(overlap, self._flat.targets, unused="zero"), *step.values())

    @cached_property
    def linearised(self) -> Recipe:
        squares = self._total([(r * r).sum() for r in self._residuals])
        slopes = self._total([r @ j for r, j in zip(self._residuals, self._jacobians, strict=True)])
        curvature = self._total([_gram(j) for j in self._jacobians])
        return self._flat.recipe([self._error, squares, 2 * slopes, 2 * curvature])

    @cached_property
    def in_basis(self) -> Recipe:
        basis = Parameter("the basis of J", np.zeros((self._flat.size, self._flat.size)))
        return self._flat.recipe([2 * self._total([_gram(j @ basis) for j in self._jacobians])], basis)

    @cached_property
    def tally(self) -> Recipe:
        negative, counted = [], []
        for term in self.terms:
            sign = np.sign(term.factor)
            negative.append(_over_rows((sign * term.weights() < 0).sum(), term))
            negative += [] if term.outside is None else [term.outside < 0]
            counted.append(_over_rows((term.weights() != 0).sum(), term))
        first = next((term for term in self.terms if term.over is not None), self.terms[0])
        convention = as_node(0.5 if first.halved else 1) / (1 if first.divisor is None else first.divisor)
        return self._flat.recipe([as_node(sum(negative)), as_node(sum(counted)), convention])

    def _total(self, parts: Sequence[Node]) -> Node:
        """Add up one node for each group of terms."""
        totals = [
            _over_rows(part, term) if term.outside is None else term.outside * _over_rows(part, term)
            for part, (term, *_) in zip(parts, self._groups.values(), strict=True)
        ]
        return sum(totals[1:], totals[0])


def _weighted(term: Term) -> Node:
    if term.weight is None:
        return term.node if term.factor == 1 else abs(term.factor) ** 0.5 * term.node
    # A residual that has been selected away may be NaN.
    return where(term.weight == 0, 0, sqrt(term.factor * term.weight) * term.node)


def _gram(j: Node) -> Node:
    return contract(j, j, subscripts=((0, 1), (0, 2), (1, 2)))


def _over_rows(node: Node, term: Term) -> Node:
    return node if term.over is None else row_sum(node, term.over)
