"""Gauss and Newton's model by Cholesky factors: much cheaper than its principal axes, but blind where it is flat."""

from __future__ import annotations

import math

import numpy as np

from graphnn.training.axes import norm
from graphnn.training.method import Point
from graphnn.training.quadratic import Proposal
from graphnn.training.scales import rounding, typical_sizes

_LEAST_DAMPING = 1e-10
"""As a part of the largest curvature. It keeps a singular matrix positive."""
_MOST_FACTORISATIONS = 12


class Rough:
    def __init__(self, point: Point) -> None:
        assert point.curvature is not None
        diagonal = point.curvature.diagonal()
        self.rounding = rounding(point, diagonal)
        self._scale = scale = typical_sizes(point, diagonal)
        self._curvature = scale[:, None] * point.curvature * scale
        self._slopes = point.gradient * scale

    def within(self, radius: float) -> Proposal:
        """Newton's iteration for the damping (Moré and Sorensen 1983), until the step about fills the radius."""
        from scipy.linalg.lapack import dpotrf, dpotrs, dtrtrs

        least, identity = _LEAST_DAMPING * self._curvature.max(), np.eye(len(self._scale))
        damping = max(0.1 * norm(self._slopes) / radius, least)
        for _ in range(_MOST_FACTORISATIONS):
            root, failed = dpotrf(self._curvature + damping * identity)
            t = -dpotrs(root, self._slopes)[0]
            if failed or not 0 < (length := norm(t)) < math.inf:
                break
            if length <= 1.1 * radius and (length >= 0.9 * radius or damping <= least):
                gain = -float(t @ (self._slopes + self._curvature @ t / 2))
                return Proposal(self._scale * t, gain, length, damping if damping > least else 0)
            shrinking = dtrtrs(root, t / length, trans=1)[0]
            damping = max(damping + (length / radius - 1) / (shrinking @ shrinking), least)
        return Proposal(0 * self._scale, 0, 0, 0)

    def steepness(self, gradient: object) -> float:
        """It cannot tell which of two points is better within rounding."""
        return math.inf
