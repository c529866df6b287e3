"""The machine-level steps from which lowered forms build exp, log and their kin."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphnn.graph import Array, Node, as_node
from graphnn.ops.kinds import Elementwise


def _on_bits(name: str, function: Callable[..., Any]) -> Elementwise:
    """An operation on the 64 bits of two floats, read as unsigned integers."""

    def value(x: Array, y: Array) -> Any:
        return function(x.view(np.uint64), y.view(np.uint64)).view(np.float64)

    return Elementwise(name, value, partials=None)


bits_and = _on_bits("bits_and", np.bitwise_and)
bits_or = _on_bits("bits_or", np.bitwise_or)
bits_add = _on_bits("bits_add", np.add)
bits_subtract = _on_bits("bits_subtract", np.subtract)
shift_left = _on_bits("shift_left", np.left_shift)
shift_right = _on_bits("shift_right", np.right_shift)

multiply_add = Elementwise("multiply_add", lambda x, y, z: x * y + z, partials=None)
"""Rounded once, where the processor can."""

rarely = Elementwise("rarely", lambda condition, slow, fast: np.where(condition, slow, fast), partials=None)
"""Like `where`, but machine code computes `slow` only if some lane needs it."""

ROUNDER = 1.5 * 2.0**52
"""Adding this rounds to a whole number, and leaves that number in the lowest bits."""


def pattern(bits: int) -> float:
    """The float whose bits spell this integer."""
    return float(np.uint64(bits).view(np.float64))


def bits_of(number: float) -> int:
    """The integer that a float's bits spell."""
    return int(np.float64(number).view(np.uint64))


def head(x: Node) -> Node:
    """The first 26 bits. The product of two heads is exact."""
    return bits_and(x, pattern(2**64 - 2**27))


def polynomial(x: Node, coefficients: Sequence[float]) -> Node:
    """c₀ + c₁x + c₂x² + …, by Horner's rule."""
    result = as_node(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = multiply_add(x, result, coefficient)
    return result


BIAS, FRACTION_BITS = 1023, pattern(52)


def _times_power_of_two(x: Node, k: Node) -> Node:
    """2ᵏ comes in two halves, since alone it may overflow or be subnormal where the product is not."""
    exponents = k + (ROUNDER + 2 * BIAS)
    half = shift_right(exponents, pattern(1))
    return x * shift_left(half, FRACTION_BITS) * shift_left(bits_subtract(exponents, half), FRACTION_BITS)


times_power_of_two = Elementwise(
    "times_power_of_two",
    lambda x, k: x * np.exp2(k // 2) * np.exp2(k - k // 2),
    partials=None,
    lowered=_times_power_of_two,
)
"""For a whole k below 2,000 in size. AVX-512 has it as one instruction."""

small_power_of_two = Elementwise(
    "small_power_of_two",
    np.exp2,
    partials=None,
    lowered=lambda k: shift_left(k + (ROUNDER + BIAS + 64), FRACTION_BITS) * 2.0**-64,
)
"""For a whole k from −1,080 to 0. The last factor takes it into the subnormals."""
