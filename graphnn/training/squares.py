"""An error that is a sum of squares Σr², and the totals over rows that least squares needs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from graphnn.calculus import grad, jacobian, jvp
from graphnn.graph import Array, Node, Parameter, as_node
from graphnn.ops.arithmetic import sqrt
from graphnn.ops.arrange import concatenate, ravel
from graphnn.ops.logic import where
from graphnn.ops.markers import stop_gradient
from graphnn.ops.products import contract
from graphnn.ops.rows import row_sum
from graphnn.training.flat import Flat
from graphnn.training.terms import Term, squared_terms
from graphnn.training.totals import Totals

Bind: TypeAlias = Callable[[Sequence[Node], Sequence[Node]], Totals]

_LEAST_BLOCK = 8


class Linearised(NamedTuple):
    error: float
    squares: float
    """Σr², which differs from the error by a constant."""
    gradient: Array
    """2Jᵀr"""
    curvature: Array
    """2JᵀJ: the Hessian, if the residuals were linear."""


class Tally(NamedTuple):
    negative_weights: float
    residuals: float
    """How many have a weight other than zero."""
    convention: float
    """The error is χ² times this: ½ if it is written so, and 1/n for a mean."""


class Squares:
    """J, the Jacobian of the residuals, exists for a block of rows at a time, so memory does not grow with rows."""

    def __init__(self, error: Node, terms: Sequence[Term], flat: Flat, bind: Bind) -> None:
        self._error, self._terms, self._flat, self._bind = error, terms, flat, bind
        self._groups: dict[tuple[int, int], list[Term]] = {}
        for term in terms:
            self._groups.setdefault((id(term.over), id(term.outside)), []).append(term)
        self.at_once = sum(term.node.size * (1 if term.over is None else _LEAST_BLOCK) for term in terms)
        """How many residuals, and so rows of J, must be held together."""

    def linearised(self, x: Array) -> Linearised:
        n = len(x)
        results = self._linearised(self._flat.whole(x), False)[0]
        gradient, curvature = 2 * results[2 : 2 + n], 2 * results[2 + n : 2 + n + n * n].reshape(n, n)
        return Linearised(results.item(0), results.item(1), gradient, curvature)

    def in_basis(self, x: Array, basis: Array) -> Array:
        """2(JB)ᵀ(JB), with J multiplied by the basis B before it is squared."""
        results = self._in_basis(np.concatenate([self._flat.whole(x), basis], axis=None), False)[0]
        return 2 * results[: basis.size].reshape(basis.shape)

    def bend(self, x: Array, step: Array) -> Array:
        """What the residuals' curvature along a step adds to the gradient at its end: Jᵀ·r″(step, step)."""
        return self._bend(np.concatenate([self._flat.whole(x), step]), False)[0][: len(x)]

    def tally(self, x: Array) -> Tally:
        return Tally(*self._tally(self._flat.whole(x), False)[0][:3].tolist())

    @cached_property
    def _residuals(self) -> list[Node]:
        return [concatenate([ravel(_weighted(term)) for term in group]) for group in self._groups.values()]

    @cached_property
    def _jacobians(self) -> list[Node]:
        return [jacobian(r, self._flat.targets, unused="zero") for r in self._residuals]

    @cached_property
    def _bend(self) -> Totals:
        step = self._flat.direction()
        bends = [jvp(jvp(r, step, unused="zero"), step, unused="zero") for r in self._residuals]
        overlap = self._total(
            [(stop_gradient(b) * r).sum() for b, r in zip(bends, self._residuals, strict=True)]
        )
        return self._bind(grad(overlap, self._flat.targets, unused="zero"), list(step.values()))

    @cached_property
    def _linearised(self) -> Totals:
        squares = self._total([(r * r).sum() for r in self._residuals])
        slopes = self._total([r @ j for r, j in zip(self._residuals, self._jacobians, strict=True)])
        return self._bind(
            [self._error, squares, slopes, self._total([_gram(j) for j in self._jacobians])], ()
        )

    @cached_property
    def _in_basis(self) -> Totals:
        basis = Parameter("the basis of J", np.zeros((self._flat.size, self._flat.size)))
        return self._bind([self._total([_gram(j @ basis) for j in self._jacobians])], [basis])

    @cached_property
    def _tally(self) -> Totals:
        negative, counted = [], []
        for term in self._terms:
            sign = np.sign(term.factor)
            negative.append(_over_rows((sign * term.weights() < 0).sum(), term))
            negative += [] if term.outside is None else [term.outside < 0]
            counted.append(_over_rows((term.weights() != 0).sum(), term))
        first = next((term for term in self._terms if term.over is not None), self._terms[0])
        convention = as_node(0.5 if first.halved else 1) / (1 if first.divisor is None else first.divisor)
        return self._bind([as_node(sum(negative)), as_node(sum(counted)), convention], ())

    def _total(self, parts: Sequence[Node]) -> Node:
        """Add up one node for each group of terms."""
        totals = [
            _over_rows(part, term) if term.outside is None else term.outside * _over_rows(part, term)
            for part, (term, *_) in zip(parts, self._groups.values(), strict=True)
        ]
        return sum(totals[1:], totals[0])


def find_squares(error: Node, flat: Flat, bind: Bind) -> Squares | None:
    terms = squared_terms(error, flat.parameters)
    if terms is None:
        return None
    squares = Squares(error, terms, flat, bind)
    if all(term.weight is None and term.outside is None for term in terms):
        return squares if all(term.factor > 0 for term in terms) else None
    return None if squares.tally(flat.read()).negative_weights else squares


def _weighted(term: Term) -> Node:
    if term.weight is None:
        return term.node if term.factor == 1 else abs(term.factor) ** 0.5 * term.node
    # A residual that has been selected away may be NaN.
    return where(term.weight == 0, 0, sqrt(term.factor * term.weight) * term.node)


def _gram(j: Node) -> Node:
    return contract(j, j, subscripts=((0, 1), (0, 2), (1, 2)))


def _over_rows(node: Node, term: Term) -> Node:
    return node if term.over is None else row_sum(node, term.over)
