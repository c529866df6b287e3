"""The safeguarded Newton methods. Each chooses a model of the error, and leaves the rest to step control."""

from __future__ import annotations

import numpy as np

from graphnn.graph import Array
from graphnn.training.axes import norm, where_finite
from graphnn.training.method import Method, Point, Stop
from graphnn.training.objective import Objective
from graphnn.training.quadratic import (
    MOST_FOR_HESSIAN,
    Proposal,
    Quadratic,
    estimated_diagonal,
    exact_model,
    gauss_newton_model,
    subspace_model,
)
from graphnn.training.rough import Rough, suits_rough_steps
from graphnn.training.safeguard import radius_at, safeguarded_step
from graphnn.training.scales import damped, rounding, typical_sizes
from graphnn.training.squares import Squares
from graphnn.training.verdict import MINIMUM, is_stationary, stop_or_escape

MOST_FOR_LEAST_SQUARES = 4096
_MOST_BEND = 0.375
"""The largest correction to a step, as a part of its length."""
_PATIENCE = 6
"""The slow steps after which Levenberg's method first tries the exact Hessian."""
_ROUGH_STEPS = 60
_STEPS_PER_DIAGONAL = 4


class Line:
    """The error along one direction as a parabola, whose curvature is exact."""

    def __init__(
        self, objective: Objective, point: Point, direction: Array, diagonal: Array, divisor: Array
    ) -> None:
        self.rounding = rounding(point, diagonal)
        self._divisor = divisor
        self._direction = direction / norm(direction / typical_sizes(point, diagonal))
        self._slope = float(point.gradient @ self._direction)
        curvature = float(self._direction @ objective.hessp(point.x, self._direction, warn=False))
        self._curvature = curvature if np.isfinite(curvature) else 0

    def within(self, radius: float) -> Proposal:
        damping = max(-self._slope / radius - self._curvature, 0)
        length = radius if damping or not self._curvature else -self._slope / self._curvature
        gain = -length * (self._slope + self._curvature * length / 2)
        return Proposal(length * self._direction, gain, length, damping)

    def steepness(self, gradient: Array) -> float:
        return float(gradient @ (gradient / self._divisor))


class Geodesic:
    """Gauss and Newton's model, with steps that bend as the residuals do (Transtrum and Sethna 2012).

    They follow a curved valley where straight ones crawl. And a step that would have to bend much is too long,
    even if it lowers the error: such steps lose a peak, or swap two decays.
    """

    def __init__(self, squares: Squares, point: Point) -> None:
        self.straight = gauss_newton_model(squares, point, radius_at(point))
        self.rounding, self.steepness = self.straight.rounding, self.straight.steepness
        self._squares, self._x = squares, point.x

    def within(self, radius: float) -> Proposal:
        proposal = self.straight.within(radius)
        while proposal.gain > 1e4 * self.rounding:
            bend = self.straight.answer(self._squares.bend(self._x, proposal.step), proposal.damping)
            excess = norm(bend / self.straight.scale) / (_MOST_BEND * proposal.length)
            if not np.isfinite(excess):
                break
            if excess <= 1:
                return proposal._replace(step=proposal.step + bend)
            proposal = self.straight.within(proposal.length / 2)
        return proposal


class Trust(Method):
    """Newton's step with the whole Hessian, kept within the region where its model has proved good."""

    def step(self, point: Point) -> Point | Stop:
        if self.objective.size <= MOST_FOR_HESSIAN:
            better = safeguarded_step(self, point, exact_model(self.objective, point))
        else:
            better = self._step_by_products(point) if point.gradient.any() else None
        return better or stop_or_escape(self, point)

    def _step_by_products(self, point: Point) -> Point | None:
        steps, radius = int(point.memory.get("steps", 0)), radius_at(point)
        diagonal = estimated_diagonal(self.objective, point, point.memory.get("diagonal"), seed=steps)
        for tolerance in (0.1, 1e-6):
            model = subspace_model(self.objective, point, diagonal, point.gradient, radius, tolerance)
            if better := safeguarded_step(self, point, model):
                return better.remembering(**better.memory, diagonal=diagonal, steps=steps + 1)
        return None


class Newton(Trust):
    """Each weight's own e′/e″, with e″ kept positive, and successive directions made conjugate.

    Once those steps are lost in the error's rounding, it finishes with the whole Hessian. With many weights,
    e″ costs more than the rest of a step and changes slowly, so it serves for several.
    """

    def step(self, point: Point) -> Point | Stop:
        better = None if "level_steps" in point.memory else self._step_by_weight(point)
        return better or super().step(point)

    def _step_by_weight(self, point: Point) -> Point | None:
        gradient, memory = point.gradient, point.memory
        uses = memory.get("uses", 0) % _STEPS_PER_DIAGONAL if self.objective.size > MOST_FOR_HESSIAN else 0
        diagonal = memory["second"] if uses else where_finite(self.objective.second(point.x, warn=False))
        divisor = damped(point, diagonal)
        downhill = -gradient / divisor
        directions = [downhill] if downhill.any() else []
        if "direction" in memory:
            # Polak and Ribière's share of the last direction, which keeps this step from undoing that one.
            share = downhill @ (gradient - memory["gradient"]) / memory["slope"]
            conjugate = downhill + share * memory["direction"]
            if share > 0 and gradient @ conjugate < 0:
                directions.insert(0, conjugate)
        for direction in directions:
            if better := safeguarded_step(
                self, point, Line(self.objective, point, direction, diagonal, divisor)
            ):
                slope = gradient @ downhill
                return better.remembering(
                    **better.memory,
                    direction=direction,
                    gradient=gradient,
                    slope=slope,
                    second=diagonal,
                    uses=uses + 1,
                )
        return None


class Levenberg(Method):
    """Levenberg and Marquardt's method for sums of squares: the trust region, with 2JᵀJ for the Hessian.

    That leaves out the residuals' own curvature, and converges slowly where they stay large. So after slow
    steps it tries the exact Hessian, and keeps to that while it describes a bowl or keeps a better pace.

    A network starts with rough steps, which are straight and cheap. Bending saves it few iterations.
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

    def completed(self, point: Point) -> Point:
        if point.curvature is not None:
            return point
        return self.at(point.x)._replace(error=point.error, memory=point.memory)

    def step(self, point: Point) -> Point | Stop:
        starts_rough = not point.memory and self.objective.recipes.is_network and suits_rough_steps(point)
        if rough := _ROUGH_STEPS if starts_rough else point.memory.get("rough"):
            if rough > 1 and (better := safeguarded_step(self, point, Rough(point))):
                return better.remembering(**better.memory, rough=rough - 1)
            point = point.remembering()  # a rough step's radius is in other units
        return self._careful_step(point)

    def _careful_step(self, point: Point) -> Point | Stop:
        slow, patience = point.memory.get("slow", 0), point.memory.get("patience", _PATIENCE)
        if slow >= patience and point.gradient.any():
            exact = self._exact(point)
            is_bowl = exact.curvatures[0] > 1e2 * exact.resolution
            better = safeguarded_step(self, point, exact)
            if better and (is_bowl or point.error - better.error > point.memory["pace"]):
                return better.remembering(
                    **better.memory, slow=slow, patience=patience, pace=point.memory["pace"]
                )
            slow, patience = 0, min(2 * patience, 8 * _PATIENCE)

        model = Geodesic(self._squares, point)
        better = safeguarded_step(self, point, model)
        if better is None:
            if self._squares.linearised(point.x).squares <= model.rounding:
                return MINIMUM
            stationary = is_stationary(model.straight, point)
            if not stationary:
                better = safeguarded_step(self, point, self._exact(point))
            if better is None:
                return stop_or_escape(self, point, stationary)
        pace = point.error - better.error
        slow = slow + 1 if pace < 1e-3 * abs(point.error) else 0
        return better.remembering(**better.memory, slow=slow, patience=patience, pace=pace)

    def _exact(self, point: Point) -> Quadratic:
        if self.objective.size <= MOST_FOR_HESSIAN:
            return exact_model(self.objective, point)
        assert point.curvature is not None
        diagonal = point.curvature.diagonal()
        return subspace_model(
            self.objective, point, diagonal, point.gradient, radius_at(point), tolerance=1e-3
        )
