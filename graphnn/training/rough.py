"""Gauss and Newton's model by one Cholesky factor: far cheaper than its axes, but blind to scales and flatness."""

from __future__ import annotations

import math

from graphnn.training.axes import lapack, norm
from graphnn.training.method import Point
from graphnn.training.quadratic import Proposal
from graphnn.training.scales import are_uneven, rounding

_LEAST_DAMPING = 1e-10
"""As a part of the curvatures' length. It keeps a singular matrix positive."""
_CURVATURE_SHARE = 0.05
"""A damping of |gradient|/radius would hold a step within the radius by itself. The curvature does most of that."""
_FARTHEST = 12
"""How far the most sensitive weight may have to move, if it alone were to remove the error."""
_FAINT = 1e-8
"""The damping would hold a weight still that has less than this part of the curvature."""


def suits_rough_steps(start: Point) -> bool:
    """Whether all weights have a scale of about 1, as with normalised data."""
    assert start.curvature is not None
    diagonal = start.curvature.diagonal()
    curvature = norm(diagonal)
    return abs(start.error) < _FARTHEST**2 * curvature and not are_uneven(diagonal, _FAINT * curvature)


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
