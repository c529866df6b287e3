"""Points at which a derivative does not exist, because the slope differs on the two sides."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphnn.checking.variations import Variations
from graphnn.graph import Array, Node

_STEP = 2.0**-40
_FURTHER = 16


class Kink(NamedTuple):
    elements: NDArray[np.bool_]
    """Which elements of the derivative jump."""
    place: tuple[int, ...]
    """The first of them."""
    left: float
    right: float
    order: int


def _steps(run: Variations, nodes: Iterable[Node]) -> dict[Node, Array]:
    """Tiny, and uneven so that ties are broken."""
    random, sizes = np.random.default_rng(0), {node: abs(run.value(node)) for node in nodes}
    return {
        node: _STEP * random.uniform(1, 2, size.shape) * np.where(np.isfinite(size) & (size > 0), size, 1)
        for node, size in sizes.items()
    }


def jumps(run: Variations, moved: Iterable[Node]) -> Callable[[Node], NDArray[np.bool_]]:
    """For any output, which of its elements jump when these nodes move a little to either side."""
    steps = _steps(run, moved)
    sides = (-1, 1, -_FURTHER, _FURTHER)
    outcomes = list(run.nudged({node: side * step for node, step in steps.items()} for side in sides))

    def jumping(output: Node) -> NDArray[np.bool_]:
        left, right, far_left, far_right = (outcome(output) for outcome in outcomes)
        # A smooth change shrinks with the step. A jump does not.
        gap = abs(right - left)
        found = np.asarray((gap > abs(far_right - far_left) / 2) & (gap > 1e-6 * abs(right)))
        return np.asarray(found & (gap > 4 * run.rounding(output))) if found.any() else found

    return jumping


def find_kink(run: Variations, derivative: Node, node: Node, base: Node, order: int) -> Kink | None:
    """`base` is the node of the graph that `node` is, or indexes."""
    elements = jumps(run, [base])(derivative)
    if not elements.any():
        return None
    place, step = tuple(map(int, np.argwhere(elements)[0])), _steps(run, [base])[base]
    if base is node:  # one-sided slopes are those of one element moving alone
        own, alone = place[len(place) - step.ndim :], np.zeros(step.shape)
        alone[own] = step[own]
        step = alone
    left, right = (float(outcome(derivative)[place]) for outcome in run.nudged([{base: -step}, {base: step}]))
    trace = 1e-9 * max(abs(left), abs(right))  # what the step itself leaves of a 0
    return Kink(elements, place, left * (abs(left) >= trace), right * (abs(right) >= trace), order)
