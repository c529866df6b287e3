"""Deciding what a point is, once a method can go no further: a minimum, a saddle, a plateau or a stall."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphnn.graph import Array
from graphnn.training.method import Method, Point, Stop
from graphnn.training.objective import Objective
from graphnn.training.quadratic import (
    MOST_FOR_HESSIAN,
    Quadratic,
    estimated_diagonal,
    exact_model,
    gauss_newton_model,
    subspace_model,
)
from graphnn.training.scales import EPSILON, TINY

MINIMUM = Stop(True, "reached a minimum")
ZERO = Stop(True, "the error is zero, but for rounding")
SADDLE = Stop(False, "stopped at a saddle or a maximum: the gradient vanishes, but the error is lower nearby")
UNBOUNDED = Stop(False, "the error falls without bound")
PLATEAU = Stop(False, "stalled on a plateau, where no parameter moves the error; start from other values")
STALL = Stop(
    False, "stalled where the gradient is not zero, as at a kink, a jump or the edge of the error's domain"
)
RUNAWAY = Stop(
    False, "the error levels off as a parameter grows without end, with no minimum; start from other values"
)
FAR_VALLEY = Stop(
    True, "reached a level valley far from the start, which may lead to infinity; try other starting values"
)

_SETTLED = 1e-8
"""At a stationary point, Newton's step is no more than this part of each parameter's scale."""
_VANISHED = 1e-26
"""An error is as good as zero below this, and below this part of the first error."""
_MARGIN = 64
"""A change of the error counts if it is this many times the estimate of its rounding."""
_MOST_PROBED = 8
_DISTANCES = (1e-4, 1e-2, 0.1, 0.5, 0.9, 0.99, 3.0, 10.0)


class Verdict(NamedTuple):
    stop: Stop
    lower: Array | None = None
    """A point with a lower error, if one came to light."""


def examine(objective: Objective, point: Point, stationary: bool = False, negligible: float = 0) -> Verdict:
    """Judge a point by its second derivatives, and where those say nothing, by the error around it.

    The caller may already know that it is `stationary`, and that changes up to `negligible` do not count.
    """
    if objective.size <= MOST_FOR_HESSIAN:
        model = downhill = exact_model(objective, point)
    else:
        diagonal = estimated_diagonal(objective, point, None, seed=0)
        anywhere = np.random.default_rng(0).normal(size=objective.size)
        model = downhill = subspace_model(objective, point, diagonal, anywhere, 1, tolerance=0)
        if point.gradient.any() and not stationary:
            downhill = subspace_model(objective, point, diagonal, point.gradient, 1, tolerance=1e-6)
    if not stationary and not is_stationary(downhill, point):
        return Verdict(STALL)

    margin = max(_MARGIN * model.rounding, negligible)
    if (lower := _lower_nearby(objective, point, model, margin)) is not None:
        return Verdict(SADDLE, lower)
    steepest = float(abs(model.curvatures).max())
    if model.curvatures[0] < -max(1e-6 * steepest, 1e4 * margin):
        return Verdict(SADDLE)
    looks_flat = steepest <= margin and abs(point.error) > max(TINY, negligible)
    if (
        looks_flat
        and _is_level(objective, point, model, margin)
        and not _is_bowl(objective, point, model, margin)
    ):
        return Verdict(PLATEAU)
    return Verdict(MINIMUM)


def stop_or_escape(method: Method, point: Point, stationary: bool = False) -> Point | Stop:
    """For a method that is free to choose its steps, a lower point nearby is a fresh start."""
    stop, lower = examine(method.objective, point, stationary)
    return escaped if lower is not None and (escaped := method.at(lower)).finite else stop


def has_vanished(objective: Objective, point: Point, first_error: float, earlier_error: float) -> bool:
    """Whether the error is as good as zero, as it was earlier, and nowhere nearby below it.

    Rounding is relative, so an error that tends to zero, as a saturating network's does, never runs out of digits.
    """
    negligible = _VANISHED * min(abs(first_error), 1)
    if max(abs(point.error), abs(earlier_error)) > negligible:
        return False
    return examine(objective, point, True, negligible).stop.converged


def judge_growth(objective: Objective, point: Point, start: Array, levelled_at: Array) -> Stop:
    """Judge what looks like a minimum by the way there: far out, a valley to infinity is as flat as one of minima.

    A parameter has run away if it grew tenfold after the error levelled off, and still meets no resistance.
    """
    late = abs(point.x) > 10 * np.maximum(abs(levelled_at), 1)
    far = abs(point.x) > 1e6 * np.maximum(abs(start), 1)
    if not (late | far).any() or objective.size > MOST_FOR_HESSIAN:
        return MINIMUM
    model = exact_model(objective, point)
    if abs(point.error) <= _MARGIN * model.rounding:
        return MINIMUM
    free = _unresisted(model, 16 * EPSILON * model.curvatures[-1])
    if free.any() and point.curvature is not None and objective.squares is not None:
        # J resolves what the Hessian cannot, as in a polynomial of calendar years.
        sharper = gauss_newton_model(objective.squares, point, math.inf)
        free &= _unresisted(sharper, sharper.resolution)
    return RUNAWAY if (free & late).any() else FAR_VALLEY if (free & far).any() else MINIMUM


def _unresisted(model: Quadratic, resolution: float) -> NDArray[np.bool_]:
    """Which parameters take part in a direction whose curvature is too small to tell from none."""
    flat = model.curvatures <= max(resolution, _MARGIN * model.rounding)
    shares: Array = np.linalg.norm(model.axes[:, flat], axis=1)
    return shares > 0.1


def is_stationary(model: Quadratic, point: Point) -> bool:
    """Whether what Newton's step would gain is rounding, or the step itself is next to nothing."""
    if model.steepness(point.gradient) <= _MARGIN * model.rounding:
        return True
    return bool(abs(model.axes @ (model.slopes / model.curvatures)).max() <= _SETTLED)


def _lower_nearby(objective: Objective, point: Point, model: Quadratic, margin: float) -> Array | None:
    lowest, found = point.error - margin, None
    for direction in _doubtful_directions(point, model, margin):
        # Close to zero a parameter's scale is tiny, and would hide the slope beyond the inflection of x³.
        stretch = 1 / abs(direction).max()
        for distance in _DISTANCES + (1e-4 * stretch, 0.1 * stretch) * int(stretch > 100):
            for x in (point.x + distance * direction, point.x - distance * direction):
                if -math.inf < (error := objective.value(x, warn=False)) < lowest:
                    lowest, found = error, x
        if found is not None:
            break
    return found


def _doubtful_directions(point: Point, model: Quadratic, margin: float) -> Iterator[Array]:
    """Those in which the error does not clearly curve upward."""
    idle = np.flatnonzero(abs(model.diagonal) * model.scale**2 <= margin)
    doubtful = model.axes[:, model.curvatures <= max(1e3 * model.resolution, margin)]
    for axis in doubtful.T[:_MOST_PROBED]:
        yield model.scale * axis / abs(axis).max()
    for index in idle[:_MOST_PROBED]:
        yield model.scale * (np.arange(len(model.scale)) == index)
    for index in np.flatnonzero(point.x == 0)[
        :_MOST_PROBED
    ]:  # abs has a kink there, which no derivative shows
        yield 1e-3 * model.scale * (np.arange(len(model.scale)) == index)
    if doubtful.shape[1] > 1:  # x·y·z is flat along each axis, but not between them
        for mixture in np.random.default_rng(0).normal(size=(_MOST_PROBED, doubtful.shape[1])):
            yield model.scale * (doubtful @ mixture)


def _is_level(objective: Objective, point: Point, model: Quadratic, margin: float) -> bool:
    """Whether the error stays the same to one side, as it does not around the flat minimum of 1 + x⁴."""
    direction = model.scale * np.random.default_rng(0).uniform(0.05, 0.1, objective.size)
    errors = [objective.value(point.x + step, warn=False) for step in (direction, -direction)]
    return any(abs(error - point.error) <= margin for error in errors)


def _is_bowl(objective: Objective, point: Point, model: Quadratic, margin: float) -> bool:
    """Whether further out the error rises as its curvature says. Near zero, the scales are too small to show that."""
    if model.flat[-1] or model.curvatures[-1] < 0:
        return False
    rise = 100 * margin
    step = model.scale * model.axes[:, -1] * np.sqrt(2 * rise / model.curvatures[-1])
    errors = [objective.value(x, warn=False) for x in (point.x + step, point.x - step)]
    return all(rise / 2 < error - point.error < 2 * rise for error in errors)
