"""Quicker forms of a few operations, from instructions that only AVX-512 has."""

from __future__ import annotations

import math
from collections.abc import Callable

from graphnn.graph import Node, Op
from graphnn.ops.bits import (
    ROUNDER,
    bits_of,
    multiply_add,
    polynomial,
    small_power_of_two,
    times_power_of_two,
)
from graphnn.ops.exponential import LN2_HIGH, LN2_LOW, below_zero, decay, exp_in_range
from graphnn.ops.kinds import Elementwise
from graphnn.runtime.native.assembler import Assembler

_FLOATS, _INTEGERS = "<8 x double>", "<8 x i64>"

_GROWTH = (1, 0.5, 0.1666666666530169, 0.04166666666496045, 0.008333449701253456, 0.0013889034348599464)
"""(eʳ − 1)/r for |r| ≤ ln 2 / 32: a Chebyshev fit that makes eʳ good to 2⁻⁵⁵."""

_power_of_sixteenths = Elementwise(
    "power_of_sixteenths", lambda x: 2 ** ((x.view("u8") & 15) / 16), partials=None
)


def _exp(x: Node) -> Node:
    """With x = k ln 2 + r and k in sixteenths, a table gives 2ᵏ's fraction, and r needs half the terms."""
    rounded = multiply_add(x, 1 / math.log(2), ROUNDER / 16)
    k, fraction = rounded - ROUNDER / 16, _power_of_sixteenths(rounded)
    r = multiply_add(k, -LN2_LOW, multiply_add(k, -LN2_HIGH, x))
    return times_power_of_two(multiply_add(fraction * r, polynomial(r, _GROWTH), fraction), k)


def _scale(code: Assembler, x: str, k: str) -> str:
    """x times 2 to the floor of k."""
    arguments = ((_FLOATS, x), (_FLOATS, k), (_FLOATS, "zeroinitializer"), ("i8", -1), ("i32", 4))
    return code.pure(code.intrinsic(_FLOATS, "x86.avx512.mask.scalef.pd.512", *arguments))


def _look_up(code: Assembler, x: str) -> str:
    """Two registers hold the table."""
    entries = [f"double 0x{bits_of(2 ** (j / 16)):016X}" for j in range(16)]
    low, high = (f"<{', '.join(half)}>" for half in (entries[:8], entries[8:]))
    arguments = (
        (_FLOATS, low),
        (_INTEGERS, code.pure(f"bitcast {_FLOATS} {x} to {_INTEGERS}")),
        (_FLOATS, high),
    )
    return code.pure(code.intrinsic(_FLOATS, "x86.avx512.vpermi2var.pd.512", *arguments))


LOWERED: dict[Op, Callable[..., Node]] = {
    exp_in_range: _exp,
    decay: lambda x: _exp(below_zero(x)),
    small_power_of_two: lambda k: times_power_of_two(1, k),
}
INSTRUCTIONS: dict[Op, Callable[..., str]] = {times_power_of_two: _scale, _power_of_sixteenths: _look_up}
"""Each writes an operation on eight lanes."""
