"""How large a change is large, for each parameter; and how small a change of the error is rounding."""

from __future__ import annotations

import math

import numpy as np

from graphnn.graph import Array
from graphnn.training.method import Point

EPSILON = float(np.finfo(float).eps)
TINY = 1e-290
"""Below this, products underflow and lose their digits."""


def typical_sizes(point: Point, diagonal: Array, most: float = 1) -> Array:
    """A parameter's scale is its own size, unless it only happens to be near zero.

    That shows in the Hessian's `diagonal`: changing such a parameter by its own size does much less to the
    error than the same does for the others. Its scale is then the change that does as much, up to `most`.
    """
    size, sensitivity = abs(point.x), np.sqrt(abs(diagonal))
    effects = np.sort((size * sensitivity)[size * sensitivity > 0])
    gain = (abs(point.gradient[sensitivity > 0]) / sensitivity[sensitivity > 0]).max(initial=0)
    usual = gain  # where no parameter's own size matters, as when all are zero
    if effects.max(initial=0) > EPSILON * gain:
        usual = max(effects[len(effects) // 2], 1e-3 * effects[-1])  # most may be on their way to zero
    reach = np.fmin(usual / sensitivity, most) if usual else np.ones_like(size)
    return np.maximum(size, np.maximum(reach, 1e-140))


def damped(point: Point, diagonal: Array) -> Array:
    """|e″| + mean|e″|, with the mean taken in units of the parameters' scales. It is never zero."""
    scale = typical_sizes(point, diagonal, most=max(1, abs(point.x).max()))
    magnitude = abs(diagonal)
    mean = float(np.mean(magnitude * scale**2))
    return magnitude + (mean if mean > TINY else 1) / scale**2


def are_uneven(sizes: Array, least: float) -> bool:
    """Whether over a fifth of the sizes are below `least`. Zeros, as of a dead neuron, do not count."""
    zeros = len(sizes) - np.count_nonzero(sizes)
    return bool(np.count_nonzero(sizes < least) - zeros > len(sizes) / 5)


def rounding(point: Point, diagonal: Array) -> float:
    """How far rounding may move the error: in its own last place, and in that of the values it compares."""
    blur = EPSILON * float(abs(point.x).dot(np.sqrt(abs(diagonal))))
    size = abs(point.error)
    return 4 * EPSILON * size + blur * (2 * math.sqrt(size) + blur) + TINY


def is_negligible(step: Array, point: Point) -> bool:
    x = point.x  # the first element nearly always settles it
    return abs(step[0]) <= 2 * EPSILON * abs(x[0]) and bool((abs(step) <= 2 * EPSILON * abs(x)).all())
