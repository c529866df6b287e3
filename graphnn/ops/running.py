"""What runs along one axis: running sums and products, differences, and the trapezoid rule."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphnn.graph import Node, as_node
from graphnn.ops import reductions
from graphnn.ops.arrange import broadcast_to, concatenate, reshape
from graphnn.ops.dispatch import implements, plain
from graphnn.ops.kinds import Composite, Linear
from graphnn.ops.reductions import with_one_axis
from graphnn.ops.shaping import along, flip, moveaxis


def _running_product(x: Node) -> Node:
    """Along the last axis. The odd places are the running product of pairs; each even one needs one more factor."""
    count = x.shape[-1]
    if count < 2:
        return x
    odd = _running_product(x[..., :-1:2] * x[..., 1::2])
    even = odd[..., : (count - 1) // 2] * x[..., 2::2]
    interleaved = np.argsort([0, *range(1, count, 2), *range(2, count, 2)])
    return concatenate([x[..., :1], odd, even], -1)[..., interleaved]


CUMPROD = Composite("cumprod", lambda x, axis: moveaxis(_running_product(moveaxis(x, axis, -1)), -1, axis))

CUMSUM: Linear = Linear(
    "cumsum",
    lambda x, axis: x.cumsum(axis),
    lambda x, axis: x,
    lambda adjoint, node, _: flip(CUMSUM(flip(adjoint, **node.settings), **node.settings), **node.settings),
    copies=lambda node, _: True,
)


@implements("cumsum", "add.accumulate")
def cumsum(a: Any, axis: int | None = None) -> Node:
    x, axis = with_one_axis(a, axis)
    return CUMSUM(x, axis=axis)


@implements("cumprod", "multiply.accumulate")
def cumprod(a: Any, axis: int | None = None) -> Node:
    x, axis = with_one_axis(a, axis)
    return CUMPROD(x, axis=axis)


def _diff(x: Node, n: int, axis: int) -> Node:
    for _ in range(min(n, x.shape[axis])):
        x = along(x, axis, slice(1, None)) - along(x, axis, slice(-1))
    return x


DIFF = Composite("diff", _diff)


@implements("diff")
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Node:
    x, axis = with_one_axis(a, axis)
    if plain(n) < 0:
        raise ValueError(f"The order of diff cannot be negative, but got {n}.")
    if n == 0:
        return x
    edge = tuple(1 if place == axis else size for place, size in enumerate(x.shape, -x.ndim))
    parts = [as_node(part) for part in (prepend, x, append) if part is not None]
    whole = concatenate([part if part.shape else broadcast_to(part, edge) for part in parts], axis)
    return DIFF(whole, n=plain(n), axis=axis)


@implements("trapezoid")
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Node:
    heights, axis = with_one_axis(y, axis)
    if x is not None:
        dx = reshape(diff(x), (-1,) + (1,) * (-1 - axis)) if as_node(x).ndim == 1 else diff(x, axis=axis)
    sides = along(heights, axis, slice(1, None)) + along(heights, axis, slice(-1))
    return reductions.sum(sides * dx / 2, axis)
