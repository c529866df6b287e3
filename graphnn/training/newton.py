"""The safeguarded Newton methods. Each chooses a model of the error, and leaves the rest to step control."""

from __future__ import annotations

import numpy as np

from graphnn.graph import Array
from graphnn.training.method import Method, Point, Stop
from graphnn.training.objective import Objective
from graphnn.training.quadratic import (
    MOST_FOR_HESSIAN,
    Proposal,
    estimated_diagonal,
    exact_model,
    gauss_newton_model,
    subspace_model,
)
from graphnn.training.safeguard import FIRST_RADIUS, safeguarded_step
from graphnn.training.scales import damped, rounding, typical_sizes
from graphnn.training.verdict import MINIMUM, is_stationary, stop_or_escape

MOST_FOR_LEAST_SQUARES = 4096
_PATIENCE = 6
"""The slow steps after which Levenberg's method first tries the exact Hessian."""


class Line:
    """The error along one direction as a parabola, whose curvature is exact."""

    def __init__(
        self, objective: Objective, point: Point, direction: Array, diagonal: Array, scale: Array
    ) -> None:
        self.rounding = rounding(point, diagonal)
        self._divisor = damped(diagonal, scale)
        self._direction = direction / abs(direction / scale).max()
        self._slope = float(point.gradient @ self._direction)
        self._curvature = float(self._direction @ objective.hessp(point.x, self._direction, warn=False))

    def within(self, radius: float) -> Proposal:
        curvature = self._curvature if np.isfinite(self._curvature) else 0
        inside = curvature * radius > -self._slope
        length = -self._slope / curvature if inside else radius
        return Proposal(
            length * self._direction, -length * (self._slope + curvature * length / 2), length, inside
        )

    def steepness(self, gradient: Array) -> float:
        return float(gradient @ (gradient / self._divisor))


class Newton(Method):
    """Each weight's own e′/e″, with e″ kept positive, and successive directions made conjugate."""

    def step(self, point: Point) -> Point | Stop:
        diagonal = np.nan_to_num(self.objective.second(point.x, warn=False), posinf=0, neginf=0)
        scale = typical_sizes(point, diagonal)
        gradient, memory = point.gradient, point.memory
        downhill = -gradient / damped(diagonal, scale)
        directions = [downhill]
        if "direction" in memory:
            # Polak and Ribière's share of the last direction, which keeps this step from undoing that one.
            share = downhill @ (gradient - memory["gradient"]) / memory["slope"]
            conjugate = downhill + share * memory["direction"]
            if share > 0 and gradient @ conjugate < 0:
                directions.insert(0, conjugate)
        for direction in directions if downhill.any() else ():
            line = Line(self.objective, point, direction, diagonal, scale)
            if better := safeguarded_step(self, point, line):
                return better.remembering(
                    **better.memory, direction=direction, gradient=gradient, slope=gradient @ downhill
                )
        return stop_or_escape(self, point)


class Trust(Method):
    """Newton's step with the whole Hessian, kept within the region where its model has proved good."""

    def step(self, point: Point) -> Point | Stop:
        if self.objective.size <= MOST_FOR_HESSIAN:
            better = safeguarded_step(self, point, exact_model(self.objective, point))
        else:
            better = self._step_by_products(point) if point.gradient.any() else None
        return better or stop_or_escape(self, point)

    def _step_by_products(self, point: Point) -> Point | None:
        steps, radius = int(point.memory.get("steps", 0)), point.memory.get("radius", FIRST_RADIUS)
        diagonal = estimated_diagonal(self.objective, point, point.memory.get("diagonal"), seed=steps)
        for tolerance in (0.1, 1e-6):
            model = subspace_model(self.objective, point, diagonal, point.gradient, radius, tolerance)
            if better := safeguarded_step(self, point, model):
                return better.remembering(**better.memory, diagonal=diagonal, steps=steps + 1)
        return None


class Levenberg(Method):
    """Levenberg and Marquardt's method for sums of squares: the trust region, with 2JᵀJ for the Hessian.

    That leaves out the residuals' own curvature, and converges slowly where they stay large. So after slow
    steps it tries the exact Hessian, and keeps to that while it describes a bowl.
    """

    def __init__(self, objective: Objective) -> None:
        super().__init__(objective)
        if objective.size > MOST_FOR_LEAST_SQUARES:
            raise ValueError(
                f"'levenberg' factorises a dense matrix, which for {objective.size:,} parameters takes "
                f"{objective.size**2 / 2**27:,.1f} GiB, and its limit is {MOST_FOR_LEAST_SQUARES:,} parameters. "
                "Use method='newton' or 'trust'."
            )
        if objective.squares is None:
            raise ValueError(
                f"'levenberg' needs a sum of squares with weights that are fixed and not negative, and "
                f"{objective.node.label} is not one. Use method='trust' or 'auto'."
            )
        self._squares = objective.squares

    def at(self, x: Array) -> Point:
        error, _, gradient, curvature = self._squares.linearised(x)
        return Point(x, error, gradient, curvature)

    def step(self, point: Point) -> Point | Stop:
        small = self.objective.size <= MOST_FOR_HESSIAN
        slow, patience = point.memory.get("slow", 0), point.memory.get("patience", _PATIENCE)
        better = None
        if small and slow >= patience:
            exact = exact_model(self.objective, point)
            if exact.curvatures[0] > 1e2 * exact.resolution:
                better = safeguarded_step(self, point, exact)
            if better is None:
                slow, patience = 0, 2 * patience
        if better is None:
            model = gauss_newton_model(self._squares, point, point.memory.get("radius", FIRST_RADIUS))
            better = safeguarded_step(self, point, model)
        if better is None:
            if self._squares.linearised(point.x).squares <= model.rounding:
                return MINIMUM
            stationary = is_stationary(model, point)
            if small and not stationary:
                better = safeguarded_step(self, point, exact_model(self.objective, point))
            if better is None:
                return stop_or_escape(self, point, stationary)
        is_slow = point.error - better.error < 1e-3 * abs(point.error)
        return better.remembering(**better.memory, slow=(slow + 1) * is_slow, patience=patience)
