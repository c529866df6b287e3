"""Sums in the log domain."""

from __future__ import annotations

import math

import numpy as np

from graphnn.graph import Node, scalar_of
from graphnn.ops.activations import logistic
from graphnn.ops.exponential import decay, exp2, log1p_of_fraction
from graphnn.ops.kinds import Elementwise
from graphnn.ops.logic import isinf, maximum, where

_LN2 = math.log(2)


def _gap(x: Node, y: Node) -> Node:
    """x − y, where equal infinities tie."""
    if any(fixed is not None and math.isfinite(fixed) for fixed in map(scalar_of, (x, y))):
        return x - y
    return where(isinf(x) & (x == y), 0, x - y)


def _shares(gap: Node) -> tuple[Node, Node]:
    return logistic(gap), logistic(-gap)


logaddexp = Elementwise(
    "logaddexp",
    np.logaddexp,
    lambda x, y, result: _shares(_gap(x, y)),
    lowered=lambda x, y: maximum(x, y) + log1p_of_fraction(decay(_gap(x, y))),
)
logaddexp2 = Elementwise(
    "logaddexp2",
    np.logaddexp2,
    lambda x, y, result: _shares(_gap(x, y) * _LN2),
    lowered=lambda x, y: maximum(x, y) + log1p_of_fraction(exp2(-abs(_gap(x, y)))) / _LN2,
)
