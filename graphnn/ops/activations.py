"""Activations: what a neuron applies to its sum."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphnn.graph import Array, Node
from graphnn.ops.arithmetic import multiply
from graphnn.ops.exponential import decay, log1p_of_fraction
from graphnn.ops.kinds import Elementwise
from graphnn.ops.logic import where


def _logistic_value(x: Array) -> Any:
    small = np.exp(-abs(x))
    return np.where(x < 0, small, 1.0) / (1 + small)


def _logistic_slope_value(x: Array) -> Any:
    small = np.exp(-abs(x))
    return small / np.square(1 + small)


def _logistic_pair(x: Node) -> tuple[Node, Node]:
    """σ(−|x|) and σ(|x|). A kernel with both the logistic and its slope computes them once."""
    small = decay(x)
    larger = 1 / (1 + small)
    return small * larger, larger


logistic: Elementwise = Elementwise(
    "logistic",
    _logistic_value,
    lambda x, result: (result * (1 - result),),
    lowered=lambda x: where(x < 0, *_logistic_pair(x)),
    span=(0, 1),
    symbol="σ",
).described("logistic(x): 1 / (1 + e⁻ˣ).")

logistic_slope = Elementwise(
    "logistic_slope",
    _logistic_slope_value,
    lambda x, result: (-result * np.tanh(x / 2),),
    lowered=lambda x: multiply(*_logistic_pair(x)),
    symbol="σ′",
)
"""σ(1 − σ), without the cancellation."""

relu = Elementwise(
    "relu",
    lambda x: np.maximum(x, 0.0),
    lambda x, result: (where(x <= 0, 0, 1),),
    lowered=lambda x: where(x < 0, 0, x),
    span=(0, np.inf),
).described("relu(x): max(x, 0), with slope 0 at 0.")

softplus = Elementwise(
    "softplus",
    lambda x: np.maximum(x, 0.0) + np.log1p(np.exp(-abs(x))),
    lambda x, result: (logistic(x),),
    lowered=lambda x: relu(x) + log1p_of_fraction(decay(x)),
    span=(0, np.inf),
).described("softplus(x): ln(1 + eˣ).")
