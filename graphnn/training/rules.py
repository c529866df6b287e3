"""The methods that apply their rule as written, wherever it leads."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from graphnn.graph import Array
from graphnn.training.batches import Batches
from graphnn.training.method import Method, Point, Stop, require_count, require_number
from graphnn.training.objective import Objective
from graphnn.training.verdict import examine

Memory: TypeAlias = Mapping[str, Any]

DIVERGED = Stop(False, "diverged: the next step leads to NaN or infinity, so the last finite point is kept")
_AT_REST = 1e-9
"""Steps this small, next to the largest so far, are worth a look at whether the point is a minimum."""


class Rule(Method):
    batches: Batches | None = None

    def change(self, x: Array, gradient: Array, memory: Memory) -> tuple[Array, Memory]:
        """What to add to the parameters, and what to remember."""
        raise NotImplementedError

    def step(self, point: Point) -> Point | Stop:
        x, memory = point.x, point.memory
        steps = int(memory.get("steps", 0))
        for gradient_at in self.batches.shuffled(steps) if self.batches else [lambda _: point.gradient]:
            change, memory = self.change(x, gradient_at(x), memory)
            x = x + change
        following = self.at(x)
        if not following.finite:
            return DIVERGED

        moved = float(abs(x - point.x).max())
        largest, looks = max(moved, point.memory.get("largest", 0)), point.memory.get("looks", 0)
        stuck = not moved and self._is_stuck(point, memory)
        if stuck or 0 < moved <= largest * _AT_REST * 0.01**looks:
            stop, looks = examine(self.objective, point).stop, looks + 1
            if stuck or stop.converged:
                return stop
        return following.remembering(**memory, steps=steps + 1, largest=largest, looks=looks)

    def _is_stuck(self, point: Point, memory: Memory) -> bool:
        """Whether the next step is none either. One alone may be a turning point, or a pause of Rprop's."""
        return bool((point.x + self.change(point.x, point.gradient, memory)[0] == point.x).all())


class Descent(Rule):
    """w ← w − rate·v, where v ← momentum·v + e′."""

    def __init__(
        self,
        objective: Objective,
        rate: float = 0.01,
        momentum: float = 0,
        batch: int | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(objective)
        self._rate = require_number("rate", rate, 0)
        self._momentum = require_number("momentum", momentum, 0, below=1)
        seed = require_count("seed", seed, 0)
        if batch is not None:
            self.batches = Batches(objective, require_count("batch", batch, 1), seed)

    def change(self, x: Array, gradient: Array, memory: Memory) -> tuple[Array, Memory]:
        velocity = self._momentum * memory.get("velocity", 0) + gradient
        return -self._rate * velocity, {"velocity": velocity}


class Adam(Descent):
    """Kingma and Ba's rule: a running mean of e′, over the root of a running mean of its square."""

    def __init__(
        self,
        objective: Objective,
        rate: float = 0.001,
        momentum: float = 0.9,
        batch: int | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(objective, rate, momentum, batch, seed)

    def change(self, x: Array, gradient: Array, memory: Memory) -> tuple[Array, Memory]:
        count = memory.get("count", 0) + 1
        mean = self._momentum * memory.get("mean", 0) + (1 - self._momentum) * gradient
        square = 0.999 * memory.get("square", 0) + 0.001 * gradient**2
        size = np.sqrt(square / (1 - 0.999**count)) + 1e-8
        change = -self._rate * mean / (1 - self._momentum**count) / size
        return change, {"count": count, "mean": mean, "square": square}


class Sign(Rule):
    """Rprop: each weight has its own stride, which grows while e′ keeps its sign and halves when it turns."""

    def __init__(self, objective: Objective, rate: float = 0.01) -> None:
        super().__init__(objective)
        self._rate = require_number("rate", rate, 0)

    def change(self, x: Array, gradient: Array, memory: Memory) -> tuple[Array, Memory]:
        agreement = np.sign(gradient) * memory.get("sign", 0)
        growth = np.where(agreement > 0, 1.2, np.where(agreement < 0, 0.5, 1))
        stride = np.minimum(memory.get("stride", self._rate) * growth, max(50, self._rate))
        sign = np.where(agreement < 0, 0, np.sign(gradient))
        return -sign * stride, {"sign": sign, "stride": stride}


class RawNewton(Rule):
    """w ← w − e′/e″ for every weight at once, with nothing to keep it safe."""

    def change(self, x: Array, gradient: Array, memory: Memory) -> tuple[Array, Memory]:
        curvature = self.objective.second(x, warn=False)
        return np.where((gradient == 0) & (curvature == 0), 0, -gradient / curvature), {}
