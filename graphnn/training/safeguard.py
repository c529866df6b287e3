"""Step control, for every method that never raises the error: try a step, and shorten it until it is better."""

from __future__ import annotations

from typing import Protocol

from graphnn.graph import Array
from graphnn.training.method import Method, Point
from graphnn.training.quadratic import Proposal
from graphnn.training.scales import is_negligible

_LARGEST_RADIUS = 1e100
_MOST_TRIALS = 60
_MOST_LEVEL_STEPS = 40
"""Steps in a row that only shrink the gradient. They add the digits that the error is too blunt to show."""


class Model(Protocol):
    rounding: float

    def within(self, radius: float) -> Proposal: ...

    def steepness(self, gradient: Array) -> float: ...


def radius_at(point: Point) -> float:
    """How far to trust a model, in units of the scales. The first step changes parameters by about 5%."""
    return float(point.memory.get("radius", 0.05 * len(point.x) ** 0.5))


def safeguarded_step(method: Method, point: Point, model: Model) -> Point | None:
    """A better point, which remembers the radius in which to trust the next model; None if there is none."""
    radius = radius_at(point)
    # A parameter that leaves zero takes a larger scale, in which a widened radius would be a wild leap.
    largest_next = max(4 * radius, 1)
    level_steps = point.memory.get("level_steps", 0)
    proposal = model.within(radius)
    while proposal.damping and proposal.gain < 1e3 * model.rounding and radius < _LARGEST_RADIUS:
        proposal = model.within(radius := radius * 16)  # so short a step could not be told from none

    for _ in range(_MOST_TRIALS):
        if not proposal.gain > 0 or is_negligible(proposal.step, point):
            break
        trial = method.at(point.x + proposal.step)
        fall = point.error - trial.error
        if trial.finite and fall > model.rounding:
            agreement = fall / proposal.gain
            if agreement < 0.25:
                radius = proposal.length / 2
            elif agreement > 0.75:
                radius = max(radius, 2 * proposal.length)
            return trial.remembering(radius=min(radius, largest_next))
        level = trial.finite and fall >= -model.rounding and level_steps < _MOST_LEVEL_STEPS
        if level and model.steepness(trial.gradient) < 0.99 * model.steepness(point.gradient):
            return trial.remembering(radius=radius, level_steps=level_steps + 1)
        if proposal.gain < model.rounding / 16:
            break
        proposal = model.within(radius := proposal.length * _shrinkage(point, trial, proposal))
    return None


def _shrinkage(point: Point, trial: Point, proposal: Proposal) -> float:
    """Where the parabola through both errors, with the slope at the first, is lowest; within reason."""
    slope = float(point.gradient @ proposal.step)
    bend = trial.error - point.error - slope
    return min(max(-slope / (2 * bend), 0.2), 0.5) if trial.finite and bend > 0 else 0.25
