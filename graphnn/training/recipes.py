"""All that training may ask of an error, as nodes. None of it depends on the data."""

from __future__ import annotations

from functools import cached_property

from graphnn.calculus import grad, hessian, hvp, second
from graphnn.graph import Node, upstream
from graphnn.graph.origin import engine_pass
from graphnn.ops.arithmetic import add
from graphnn.ops.kinds import Elementwise
from graphnn.ops.products import contract
from graphnn.ops.rows import total
from graphnn.runtime import Recipe
from graphnn.training.flat import Flat
from graphnn.training.residuals import Residuals
from graphnn.training.terms import defined, squared_terms

_FEWEST_IN_NETWORK = 13


def totalled(error: Node) -> Node:
    scalar = error.reshape(()) if error.shape else error
    return total(scalar) if scalar.per_row else scalar


class Recipes:
    """Each is derived on first use. Its variables are the parameters, whole, and then any direction."""

    def __init__(self, error: Node, flat: Flat) -> None:
        self._error, self._flat = error, flat

    @cached_property
    def value(self) -> Recipe:
        return self._flat.recipe([self._error])

    @cached_property
    @engine_pass
    def value_and_grad(self) -> Recipe:
        return self._flat.recipe([self._error, *grad(self._error, self._flat.targets)])

    @cached_property
    def second(self) -> Recipe:
        return self._flat.recipe(second(self._error, self._flat.targets))

    @cached_property
    def hessp(self) -> Recipe:
        vector = self._flat.direction()
        return self._flat.recipe(list(hvp(self._error, vector).values()), *vector.values())

    @cached_property
    def hess(self) -> Recipe:
        return self._flat.recipe([hessian(self._error, self._flat.targets)])

    @cached_property
    def residuals(self) -> Residuals | None:
        """If the error is written as a sum of squares."""
        terms = squared_terms(self._error, self._flat.parameters)
        return None if terms is None else Residuals(self._error, terms, self._flat)

    @cached_property
    def is_network(self) -> bool:
        """Whether the parameters are many, and there are activations, each of a weighted sum.

        Such weights have one scale, and neurons, unlike the peaks of a curve, may swap roles without harm.
        """
        nodes = map(defined, upstream([self._error]))
        sums = [n.predecessors[0] for n in nodes if isinstance(n.op, Elementwise) and n.op.span]
        is_weighted = [defined(node).op in (add, contract) for node in sums]
        return self._flat.size >= _FEWEST_IN_NETWORK and any(is_weighted) and all(is_weighted)
