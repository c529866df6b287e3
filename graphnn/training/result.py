"""What a fit returns."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from graphnn.extras import require
from graphnn.graph import Array, Node
from graphnn.training.flat import Flat
from graphnn.training.method import Point, Stop
from graphnn.training.objective import Objective
from graphnn.training.uncertainty import StandardErrors


class History(Sequence[float]):
    """The error at the start, and after each iteration."""

    def __init__(self, flat: Flat, keep_parameters: bool) -> None:
        self._flat = flat
        self._errors: list[float] = []
        self.vectors: list[Array] | None = [] if keep_parameters else None
        """The parameters at the same moments, as flat vectors, if they are kept."""

    def add(self, error: float, x: Array) -> None:
        if self.vectors is not None:
            self.vectors.append(x)
        self._errors.append(error)

    def amend(self, error: float, x: Array) -> None:
        """Replace the latest entry."""
        if self.vectors is not None:
            self.vectors[-1] = x
        self._errors[-1] = error

    @property
    def errors(self) -> Array:
        return np.array(self._errors)

    @property
    def parameters(self) -> list[dict[Node, Any]] | None:
        """Beside each error, the value of each parameter; None unless fit was given `keep_parameters=True`."""
        return None if self.vectors is None else [self._flat.split(x) for x in self.vectors]

    def __getitem__(self, index: Any) -> Any:
        return self._errors[index]

    def __len__(self) -> int:
        return len(self._errors)

    def __repr__(self) -> str:
        return f"<History: {len(self):,} errors, from {self[0]:.6g} to {self[-1]:.6g}>"


class Result:
    """How a fit went. A callback receives it while the fit is still going."""

    def __init__(
        self, objective: Objective, method: str, point: Point, history: History, absolute_sigma: bool
    ) -> None:
        self.objective = objective
        self.method = method
        """The method that ran, which is never "auto"."""
        self.history = history
        self.point = point
        self.stop = Stop(False, "still running")
        self._absolute_sigma = absolute_sigma

    @property
    def converged(self) -> bool:
        """Whether the fit reached a minimum, or `stop_at`."""
        return self.stop.converged

    @property
    def reason(self) -> str:
        """Why it stopped."""
        return self.stop.reason

    @property
    def error(self) -> float:
        return self.point.error

    @property
    def iterations(self) -> int:
        return len(self.history) - 1

    @property
    def node(self) -> Node:
        """What was minimised, as it was given."""
        return self.objective.node

    @property
    def data(self) -> dict[Node, Any]:
        """The feed, by node."""
        return self.objective.feed

    @property
    def backend(self) -> str:
        return self.objective.backend

    @cached_property
    def standard_errors(self) -> StandardErrors:
        """After least squares, `standard_errors[node]` for a parameter or any node that is built from them."""
        return StandardErrors(self.objective, self.point.x, self.error, self._absolute_sigma)

    def plot(self, axes: Any = None, **style: Any) -> Any:
        """Plot the error against the iteration, on new matplotlib axes or the given ones, and return them."""
        if axes is None:
            _, axes = require("matplotlib.pyplot", "plot").subplots()
        errors = self.history.errors
        axes.plot(errors, **{"label": self.method, "marker": "." if len(errors) <= 50 else "", **style})
        axes.set(xlabel="iteration", ylabel="error")
        drawn = np.concatenate([line.get_ydata() for line in axes.lines])
        axes.set_yscale("log" if drawn.min() >= 0 and drawn.max() > 10 * drawn.min() else "linear")
        axes.legend()
        return axes

    def __repr__(self) -> str:
        state = "converged" if self.converged else "not converged"
        return (
            f"<Fit by {self.method!r}, {state}: {self.reason}. "
            f"Error {self.error:.6g} after {self.iterations:,} iteration{'s' * (self.iterations != 1)}>"
        )
