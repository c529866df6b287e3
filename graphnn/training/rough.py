"""Gauss and Newton's model by one Cholesky factor: far cheaper than its axes, but blind to scales and flatness."""

from __future__ import annotations

import math

from graphnn.training.axes import lapack, norm
from graphnn.training.method import Point
from graphnn.training.quadratic import Proposal
from graphnn.training.scales import rounding

_LEAST_DAMPING = 1e-10
"""As a part of the curvatures' length. It keeps a singular matrix positive."""
_CURVATURE_SHARE = 0.05
"""A damping of |gradient|/radius would hold a step within the radius by itself. The curvature does most of that."""


class Rough:
    """Marquardt's way: the radius sets the damping, and the step is as long as it turns out."""

    def __init__(self, point: Point) -> None:
        assert point.curvature is not None
        diagonal = point.curvature.diagonal()
        self.rounding = rounding(point, diagonal)
        self._curvature, self._gradient = point.curvature, point.gradient
        self._least = _LEAST_DAMPING * norm(diagonal)

    def within(self, radius: float) -> Proposal:
        damping = max(_CURVATURE_SHARE * norm(self._gradient) / radius, self._least)
        damped = self._curvature.copy()
        damped.ravel()[:: len(damped) + 1] += damping
        _, step, failed = lapack().dposv(damped.T, -self._gradient, 1, 1, 1)  # lower, and both in place
        gain = 0 if failed else (damping * step.dot(step) - step.dot(self._gradient)) / 2
        return Proposal(step, float(gain), radius, damping if damping > self._least else 0)

    def steepness(self, gradient: object) -> float:
        """It cannot tell which of two points is better within rounding."""
        return math.inf
