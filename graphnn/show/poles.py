"""Finding the poles that lie between the samples of a plotted curve."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from graphnn.graph import Array

_HALVINGS = 30


class _Sample(NamedTuple):
    x: float
    value: float = np.nan
    slope: float = np.nan
    curvature: float = np.nan

    @property
    def steepening(self) -> float:
        """1 if the curve grows steeper to the right, and −1 if to the left."""
        return float(np.sign(self.slope) * np.sign(self.curvature))


def broken_at_poles(evaluate: Callable[[float], Array], output: int, xs: Array, curve: Array) -> Array:
    """`xs` over the `curve` of one output: its values, slopes and curvatures, as `evaluate` gives them.

    Each pole adds a point close to it on either side, and between them a NaN, where a plotted line breaks.
    """

    def sample(x: float) -> _Sample:
        return _Sample(x, *evaluate(x)[output])

    samples = list(map(_Sample, xs, *curve))
    poles = [_pole_between(left, right, sample) for left, right in pairwise(samples)]
    close = (xs[1] - xs[0]) / 1000
    for pole in poles:
        if pole is not None:
            samples += [sample(pole - close), _Sample(pole), sample(pole + close)]
    return np.transpose(sorted(samples))


def _pole_between(left: _Sample, right: _Sample, sample: Callable[[float], _Sample]) -> float | None:
    """Where a curve steepens into an interval from both ends, bisect toward its steepest point.

    If the curve is smooth there, slope × width dwindles with the width. It holds up only at a pole.
    """
    if not left.steepening > 0 > right.steepening:
        return None
    greatest = 0.0
    for halvings in range(_HALVINGS):
        rise = min(abs(left.slope), abs(right.slope)) / 2**halvings
        greatest = max(greatest, rise)
        if rise <= greatest / 4:
            return None
        middle = sample((left.x + right.x) / 2)
        if not np.isfinite(middle.value):
            break
        left, right = (middle, right) if middle.steepening > 0 else (left, middle)
    return middle.x
