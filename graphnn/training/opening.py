"""How "auto" opens on a network with many rows, where a gradient costs far less than any curvature does."""

from __future__ import annotations

import math

import numpy as np

from graphnn.graph import Array
from graphnn.training.axes import blas, norm
from graphnn.training.method import Method, Point, Stop
from graphnn.training.scales import are_uneven

_TRIALS = 4
"""In one iteration, which then gains about as much as one of the method that follows."""
_MOST_ITERATIONS = 12
_LEAST_PACE = 1e-2
"""An iteration that takes less than this part off the error ends the opening."""
_LONGEST_STRIDE = 0.5
"""For each weight, as a root mean square. Longer ones drive neurons into saturation."""
_MOST_GROWTH = 4
_FAINT = 1e-4
"""A weight with less than this part of the gradient would hardly move."""


class Opening(Method):
    """Quasi-Newton steps, which learn the inverse Hessian from gradients; and then another method."""

    def __init__(self, then: Method) -> None:
        super().__init__(then.objective)
        self._then = then

    def step(self, point: Point) -> Point | Stop:
        if "inverse" in point.memory or (not point.memory and _suits(point)):
            if point.memory.get("left", 1) and (better := self._quasi_newton(point)):
                return better
            point = point.remembering()
        return self._then.step(self._then.completed(point))

    def _quasi_newton(self, point: Point) -> Point | None:
        x, error, gradient, _, memory = point
        longest = _LONGEST_STRIDE * len(x) ** 0.5
        radius = memory.get("radius", longest)
        inverse = np.array(memory["inverse"] if memory else np.eye(len(x)) / norm(gradient), order="F")
        left = memory.get("left", _MOST_ITERATIONS) - 1
        for _ in range(_TRIALS):
            step = blas().dsymv(-1, inverse, gradient)
            length = norm(step)
            if (share := radius / max(length, radius)) < 1:
                step *= share
            trial_error, trial_gradient = self.objective.value_and_grad(trial := x + step, warn=False)
            if not math.isfinite(length + trial_error + norm(trial_gradient)):
                left = 0  # these steps would creep up to the edge of the error's domain, and stick there
                break
            _learn(inverse, step, trial_gradient - gradient, expected=-share * step.dot(gradient))
            if trial_error < error:
                x, error, gradient, radius = trial, trial_error, trial_gradient, min(2 * radius, longest)
            else:
                radius = share * length / 2 or radius
        if error == point.error:
            return None
        if point.error - error < _LEAST_PACE * abs(point.error):
            left = 0
        return Point(x, error, gradient, memory={"inverse": inverse, "radius": radius, "left": left})


def _suits(start: Point) -> bool:
    """Whether the weights have like slopes, and the minimum may be a few strides away, as with normalised data."""
    slope, longest = norm(start.gradient), _LONGEST_STRIDE * len(start.x) ** 0.5
    within_reach = abs(start.error) < _TRIALS * longest * slope
    return within_reach and not are_uneven(abs(start.gradient), _FAINT * slope)


def _learn(inverse: Array, step: Array, turn: Array, expected: float) -> None:
    """BFGS's update, in place, after which the inverse maps the gradient's `turn` to the step.

    Where the error bent less than `expected`, as it does while neurons saturate, the whole inverse grows first.
    """
    bend = float(step.dot(turn))
    growth = 2 if bend <= 0 else min(expected / bend, _MOST_GROWTH)
    if growth > 1:
        inverse *= growth
    if 0 < bend < math.inf:
        image = blas().dsymv(1, inverse, turn)
        shift = blas().daxpy(step, image, a=-(1 + turn.dot(image) / bend) / 2)
        blas().dsyr2(-1 / bend, shift, step, a=inverse, overwrite_a=True)
