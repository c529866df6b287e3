"""An error that is a sum of squares Σr², evaluated on the data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from graphnn.graph import Array
from graphnn.runtime import Recipe
from graphnn.training.flat import Flat
from graphnn.training.residuals import Residuals
from graphnn.training.totals import Totals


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
    def __init__(self, residuals: Residuals, flat: Flat, bound: Mapping[Recipe, Totals]) -> None:
        self.residuals, self._flat, self._bound = residuals, flat, bound

    def linearised(self, x: Array) -> Linearised:
        n, results = len(x), self._evaluate(self.residuals.linearised, x)
        gradient, curvature = results[2 : 2 + n], results[2 + n : 2 + n + n * n].reshape(n, n)
        return Linearised(results.item(0), results.item(1), gradient, curvature)

    def in_basis(self, x: Array, basis: Array) -> Array:
        """2(JB)ᵀ(JB), with J multiplied by the basis B before it is squared."""
        return self._evaluate(self.residuals.in_basis, x, basis)[: basis.size].reshape(basis.shape)

    def bend(self, x: Array, step: Array) -> Array:
        """What the residuals' curvature along a step adds to the gradient at its end: Jᵀ·r″(step, step)."""
        return self._evaluate(self.residuals.bend, x, step)[: len(x)]

    def tally(self, x: Array) -> Tally:
        return Tally(*self._evaluate(self.residuals.tally, x)[:3].tolist())

    def has_negative_weights(self) -> bool:
        terms = self.residuals.terms
        if all(term.weight is None and term.outside is None for term in terms):
            return not all(term.factor > 0 for term in terms)
        return bool(self.tally(self._flat.read()).negative_weights)

    def _evaluate(self, recipe: Recipe, x: Array, extra: Array | None = None) -> Array:
        whole = self._flat.whole(x)
        return self._bound[recipe](
            whole if extra is None else np.concatenate([whole, extra], axis=None), False
        )
