"""Standard errors after least squares."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from graphnn.calculus import jacobian
from graphnn.graph import Array, Graph, Node
from graphnn.runtime import Function
from graphnn.runtime.feed import read_feed
from graphnn.training.axes import principal_axes, sharpened
from graphnn.training.newton import MOST_FOR_LEAST_SQUARES
from graphnn.training.objective import Objective

_UNDETERMINED = 1e-13
"""A singular value of J below this part of the largest is rounding: the data says nothing in its direction."""


class StandardErrors(Mapping[Node, Any]):
    """The standard error of each parameter, by node or name, and of any node that is built from them.

    It is infinite for a quantity that the data does not determine.
    """

    def __init__(self, objective: Objective, x: Array, error: float, absolute_sigma: bool) -> None:
        squares = objective.squares
        if squares is None:
            raise ValueError(
                f"Standard errors need a sum of squares, and {objective.node.label} is not one. For a "
                "negative log-likelihood, invert gn.Objective(e, data).hess(p)."
            )
        if objective.size > MOST_FOR_LEAST_SQUARES:
            raise ValueError(
                f"Standard errors of {objective.size:,} parameters need a dense matrix of "
                f"{objective.size**2 / 2**27:,.1f} GiB, and the limit is {MOST_FOR_LEAST_SQUARES:,} parameters. "
                "Fit again with parameters= naming those that matter."
            )
        linearised, tally = squares.linearised(x), squares.tally(x)
        if not np.isclose(linearised.error, error, rtol=1e-6, atol=1e-24 * abs(x @ linearised.curvature @ x)):
            raise ValueError(
                "The data, or a parameter that was not fitted, has changed since this fit. "
                "Read .standard_errors before changing it."
            )

        diagonal = linearised.curvature.diagonal()
        self._scale = np.where(diagonal > 0, diagonal, 1) ** -0.5
        curvatures, self._axes = principal_axes(linearised.curvature, self._scale)
        if curvatures[0] < 1e-8 * curvatures[-1]:
            curvatures, self._axes = sharpened(squares, x, self._scale, curvatures, self._axes)
        self._determined = curvatures > _UNDETERMINED**2 * curvatures[-1]
        self._lengths = np.sqrt(curvatures[self._determined] / 2)

        self.degrees_of_freedom = int(tally.residuals) - len(self._lengths)
        if absolute_sigma:
            self._variance = tally.convention
        else:
            self._variance = (
                linearised.squares / self.degrees_of_freedom if self.degrees_of_freedom > 0 else np.inf
            )

        self._graph, self._flat = objective.graph, objective.flat
        self._values = {p: np.copy(objective.feed.get(p, p._value)) for p in self._graph.parameters}
        self._values.update(self._flat.split(x))

    def __getitem__(self, key: Node | str) -> Any:
        return self.at(key)

    def at(self, node: Node | str, feed: Any = None, /, **named: Any) -> Any:
        """The standard error of a node that has inputs too, such as the fitted curve. Feed it as in a call."""
        node = self._graph[node] if isinstance(node, str) else node
        if not isinstance(node, Node):
            raise KeyError(f"Standard errors are looked up by node or name, but got {node!r:.60}.")
        graph = Graph(node)
        if set(graph.parameters).isdisjoint(self._flat.parameters):
            raise KeyError(f"{node.label} does not depend on any parameter that was fitted.")
        given = self._values | read_feed(graph, [feed], named)
        if missing := [n for n in graph.inputs if n not in given]:
            raise KeyError(f"{node.label} depends on {missing[0].label}. Use .at(node, {missing[0].name}=…).")
        [slopes] = Function(jacobian(node, self._flat.targets, unused="zero")).evaluate(given)
        along = (slopes * self._scale) @ self._axes
        spread = np.linalg.norm(along[..., self._determined] / self._lengths, axis=-1)
        loose = np.linalg.norm(along[..., ~self._determined], axis=-1) > 1e-7 * np.linalg.norm(along, axis=-1)
        errors = np.where(loose, np.inf, np.where(spread > 0, self._variance**0.5, 0) * spread)
        return errors.reshape(errors.shape[:-1] + node.shape)[()]

    @property
    def covariance(self) -> Array:
        """Of the flat vector, in the order of `Objective.x0`. All is infinite unless the data determines every one."""
        if not self._determined.all() or self._variance == np.inf:
            return np.full(self._axes.shape, np.inf)
        root = self._scale[:, None] * self._axes / self._lengths
        covariance: Array = self._variance * root @ root.T
        return covariance

    @property
    def correlation(self) -> Array:
        """In the order of `covariance`. All is NaN unless the data determines every parameter."""
        if not self._determined.all():
            return np.full(self._axes.shape, np.nan)
        root = self._axes / self._lengths
        root /= np.linalg.norm(root, axis=1, keepdims=True)
        correlation: Array = root @ root.T
        return correlation

    def __iter__(self) -> Iterator[Node]:
        return iter(self._flat.parameters)

    def __len__(self) -> int:
        return len(self._flat.parameters)

    def __repr__(self) -> str:
        def brief(value: Any, digits: int) -> str:
            return np.array2string(
                np.asarray(value), formatter={"all": f"{{:.{digits}g}}".format}, threshold=6
            )

        lines = [
            f"{p.name} = {brief(self._values[p], 7)} ± {brief(self[p], 3)}"
            for p in self._flat.parameters[:20]
        ]
        return "\n".join(lines + [f"… and {len(self) - 20:,} more"] * (len(self) > 20))
