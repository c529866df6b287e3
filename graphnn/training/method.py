"""What a training method is: a function from one point to the next, or to a reason to stop."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from graphnn.graph import Array
from graphnn.training.objective import Objective


class Point(NamedTuple):
    x: Array
    error: float
    gradient: Array
    curvature: Array | None = None
    """2JᵀJ, for least squares."""
    memory: Mapping[str, Any] = {}
    """All that the method carries from step to step, as numbers and arrays. A checkpoint is this and x."""

    @property
    def finite(self) -> bool:
        # A NaN or an infinity shows in this sum, which is far quicker. But so does an overflow.
        diagonal = self.x if self.curvature is None else self.curvature.diagonal()
        if math.isfinite(self.error + self.x.dot(self.gradient) + self.x.dot(diagonal)):
            return True
        arrays = [self.x, self.gradient] + ([] if self.curvature is None else [self.curvature])
        return math.isfinite(self.error) and all(np.isfinite(array).all() for array in arrays)

    def remembering(self, **memory: Any) -> Point:
        return Point(self.x, self.error, self.gradient, self.curvature, memory)


class Stop(NamedTuple):
    converged: bool
    reason: str


class Method:
    """A step changes neither the method nor the parameters, so it can be interrupted anywhere."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective

    def at(self, x: Array) -> Point:
        return Point(x, *self.objective.value_and_grad(x, warn=False))

    def completed(self, point: Point) -> Point:
        """A point that another method made, with all that this one needs."""
        return point

    def step(self, point: Point) -> Point | Stop:
        raise NotImplementedError


def require_number(name: str, value: object, least: float, below: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) < below:
        bounds = f"at least {least:g}" + (f" and below {below:g}" if below < math.inf else "")
        raise ValueError(f"{name} is a finite number, {bounds}, but got {value!r:.60}.")
    return float(value)


def require_count(name: str, value: object, least: int) -> int:
    if require_number(name, value, least) % 1:
        raise ValueError(f"{name} is a whole number, but got {value!r}.")
    return int(value)  # type: ignore[call-overload, no-any-return]
