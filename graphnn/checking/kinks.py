"""Points at which a derivative does not exist, because the slope differs on the two sides."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphnn.calculus.targets import find_targets
from graphnn.checking import words
from graphnn.checking.points import Point
from graphnn.checking.truth import Truth, derive
from graphnn.checking.variations import Variations
from graphnn.graph import Array, Node
from graphnn.show.text import number

_STEP = 2.0**-40
_FURTHER = 16


class Kink(NamedTuple):
    elements: NDArray[np.bool_]
    """Which elements of the derivative jump."""
    text: str


def find_kink(truth: Truth, node: Node, point: Point) -> Kink | None:
    """A second derivative is missing where it jumps, and also where the first does."""
    for order in range(1, truth.order + 1):
        [derivative] = [truth.derivative[node]] if order == truth.order else derive(truth.y, [node], order)
        if kink := _jump(truth.y, node, derivative, order, point):
            return kink
    return None


def _jump(y: Node, node: Node, derivative: Node, order: int, point: Point) -> Kink | None:
    base = find_targets(y, [node], "refuse")[0].base
    assert base is not None
    variations = Variations([derivative], point.feed)
    size = abs(variations.value(base))
    uneven = np.random.default_rng(0).uniform(1, 2, size.shape)  # so that ties are broken
    steps: Array = _STEP * uneven * np.where(np.isfinite(size) & (size > 0), size, 1)
    sides = (-1, 1, -_FURTHER, _FURTHER)
    [left], [right], [far_left], [far_right] = variations.nudged({base: side * steps} for side in sides)
    # A smooth change shrinks with the step. A jump does not.
    gap = abs(right - left)
    jumps = (gap > abs(far_right - far_left) / 2) & (gap > 1e-6 * abs(right))
    if jumps.any():
        jumps &= gap > 4 * variations.rounding()
    if not jumps.any():
        return None

    place = tuple(map(int, np.argwhere(jumps)[0]))
    if base is node:
        alone = np.zeros(steps.shape)
        own = place[len(place) - steps.ndim :]
        alone[own] = steps[own]
        [left], [right] = variations.nudged([{base: -alone}, {base: alone}])
    # What is within a step of 0 is 0.
    scale = max(abs(left[place]), abs(right[place]))
    below, above = (number(0 if abs(x) < 1e-9 * scale else x, 6) for x in (left[place], right[place]))
    what = "slope" if order == 1 else "second derivative"
    text = (
        f"{words.subject(y)} is not {'twice ' * (order - 1)}differentiable here: its {what} in "
        f"{words.element(node, place)} is {below} from the left and {above} from the right."
    )
    return Kink(np.asarray(jumps), text)
