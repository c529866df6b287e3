"""Numerical differences with an estimate of their error, and no step to tune."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from graphnn.checking.points import Point
from graphnn.checking.truth import Truth
from graphnn.checking.variations import JOLT, Variations
from graphnn.graph import Array, Node

_MOST_ELEMENTS = 200
_MOST_WORK = 100_000_000
"""How many numbers may be computed at one point. Fewer elements are tried in a graph that needs more."""
_STEPS = 24


class Estimate(NamedTuple):
    slope: float
    error: float


class Comparison(NamedTuple):
    place: tuple[int, ...]
    engine: float
    numerical: Estimate
    rounding: float

    @property
    def gap(self) -> float:
        return abs(self.engine - self.numerical.slope)

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.engine) and math.isfinite(self.numerical.error)

    @property
    def agrees(self) -> bool:
        return self.gap <= self.numerical.error + self.rounding + 1e-8 * abs(self.numerical.slope)


def _steps(x: float) -> Array:
    """Rising powers of two. A function may vary on the scale of x or of 1, so they span both."""
    size = np.log2(abs(x)) if x and np.isfinite(x) else 0.0
    exponents = np.linspace(max(min(size, 0) - 32, size - 48, -1000), max(size, 0) - 2, _STEPS)
    return np.asarray(2.0 ** np.unique(np.round(exponents)), np.float64)


def _estimate(x: float, steps: Array, values: Array, noise: float) -> Estimate:
    """From the values at x ∓ step and x ∓ 2·step: the best of the steps that agree with all smaller ones.

    Small steps drown in rounding. Large ones may look exact and yet have stepped over what matters.
    """
    near, far = (values[:, 1] - values[:, 0]) / (2 * steps), (values[:, 3] - values[:, 2]) / (4 * steps)
    slopes = near + (near - far) / 3  # Richardson's extrapolation
    errors = 2 * abs(near - far) + (noise + JOLT * (abs(values).max(axis=1) + abs(x * near))) / steps
    best, low, high = Estimate(np.nan, np.inf), -np.inf, np.inf
    for slope, error in zip(slopes, errors, strict=True):
        low, high = max(low, slope - error), min(high, slope + error)
        if low > high or not np.isfinite(error):
            break
        if error < best.error:
            best = Estimate(float(slope), float(error))
    return best


def compare(truth: Truth, point: Point) -> dict[Node, list[Comparison]]:
    """The truth at each leaf against differences of the derivative one order below it."""
    below = truth.below.derivative
    run = Variations(list(below.values()), point.feed, stable=True)
    most = np.clip(_MOST_WORK // (4 * _STEPS * max(run.work, 1) * len(below)), 5, _MOST_ELEMENTS)
    random, tried = np.random.default_rng(0), []
    for node in below:
        shape, value = truth.value(node, point).shape, point.feed[node]
        for flat in np.sort(random.choice(math.prod(shape), min(most, math.prod(shape)), replace=False)):
            place = tuple(map(int, np.unravel_index(flat, shape)))
            own = place[len(shape) - value.ndim :]
            tried.append((node, place, own, _steps(value[own])))

    def nudges() -> Iterator[dict[Node, Array]]:
        for node, _, own, steps in tried:
            for amount in np.outer(steps, (-1, 1, -2, 2)).flat:
                moved = np.zeros(point.feed[node].shape)
                moved[own] = amount
                yield {node: moved}

    outcomes = run.nudged(nudges())
    noise = {output: run.rounding(output) for output in set(below.values())}
    rounding = {node: truth.rounding(node, point) for node in below}
    compared: dict[Node, list[Comparison]] = {node: [] for node in below}
    for node, place, own, steps in tried:
        output = below[node]
        seen = place[: noise[output].ndim]
        values = np.array([outcome(output)[seen] for outcome in islice(outcomes, 4 * len(steps))])
        estimate = _estimate(point.feed[node][own], steps, values.reshape(-1, 4), noise[output][seen])
        if point.given or np.isfinite(estimate.error):  # a random point may be at the edge of the domain
            engine = float(truth.value(node, point)[place])
            compared[node].append(Comparison(place, engine, estimate, float(rounding[node][place])))
    return compared
