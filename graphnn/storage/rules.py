"""What each primitive assumes of its operands and settings.

Code that builds a graph meets these by construction, and machine code relies on them. A file must prove them.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import Any

from graphnn.graph import Node, Op, Shape
from graphnn.graph.node import Settings
from graphnn.graph.pickling import is_built_in
from graphnn.ops.arrange import trailing
from graphnn.ops.kinds import Elementwise, Primitive
from graphnn.ops.markers import keeping
from graphnn.ops.rows import row_sum, rows_of_both

MOST_AXES = 32
MOST_ELEMENTS = 1 << 48
"""Far above any memory, and far enough below 2⁶³ that offsets in bytes cannot overflow."""


def require_shape(shape: Any) -> None:
    if shape and not _is_shape(shape):
        raise ValueError(
            f"A shape is at most {MOST_AXES} whole numbers, with at most {MOST_ELEMENTS:,} elements in all, "
            f"but got {shape!r:.100}."
        )


def require_sound(op: Op, operands: Sequence[Node], settings: Settings) -> None:
    """Elementwise operations check themselves, and a composite is as sound as its definition."""
    if not isinstance(op, Primitive) or isinstance(op, Elementwise) or not is_built_in(op):
        return
    shapes = [operand.shape for operand in operands]
    try:
        sound = op.name in RULES and RULES[op.name](*shapes, **settings)
    except (TypeError, ValueError):  # the operands or settings are not even those that the rule takes
        sound = False
    if not sound:
        raise ValueError(
            f"{op.name} cannot have operands of shapes {shapes!s:.100} and {dict(settings)!s:.150}."
        )


class RowConditions:
    """`rows_of_both` only tells a row sum whether to add. As a value, it would hide whose rows it has."""

    def __init__(self) -> None:
        self._conditions: set[Node] = set()

    def admit(self, node: Node) -> None:
        """Check each node after its operands."""
        operands = node.predecessors
        if node.op is rows_of_both or (node.op is keeping and operands[0] in self._conditions):
            self._conditions.add(node)
        elif node.op is not keeping:
            self.require_values(operands[:2] if node.op is row_sum else operands)

    def require_values(self, nodes: Iterable[Node]) -> None:
        if not self._conditions.isdisjoint(nodes):
            raise ValueError("rows_of_both is a condition for row_sum, and has no value.")


def _are_whole(values: Any) -> bool:
    return type(values) is tuple and all(type(value) is int for value in values)


def _is_shape(shape: Any) -> bool:
    return (
        _are_whole(shape)
        and len(shape) <= MOST_AXES
        and min(shape, default=0) >= 0
        and math.prod(size or 1 for size in shape) <= MOST_ELEMENTS
    )


def _are_axes(x: Shape, axes: Any) -> bool:
    """Different axes of x, counted from the right."""
    return _are_whole(axes) and len(set(axes)) == len(axes) and all(-len(x) <= axis < 0 for axis in axes)


def _is_square(x: Shape, /) -> bool:
    return len(x) >= 2 and x[-1] == x[-2]


def _reshape(x: Shape, *, rank: int, shape: Shape) -> bool:
    known = type(rank) is int and 0 <= rank <= len(x) and _is_shape(shape)
    return known and math.prod(trailing(x, rank)) == math.prod(shape)


def _broadcast(x: Shape, *, shape: Shape) -> bool:
    if not _is_shape(shape) or len(shape) > len(x):
        return False
    return all(old in (1, new) for old, new in zip(trailing(x, len(shape)), shape, strict=True))


def _slice(x: Shape, *, spans: Any) -> bool:
    if type(spans) is not tuple or len(spans) > len(x) or not all(map(_are_whole, spans)):
        return False
    for (start, count, step), size in zip(spans, trailing(x, len(spans)), strict=True):
        last = start + (count - 1) * step
        inside = 0 <= start < size and 0 <= last < size if count > 0 else count == 0 and start >= 0
        if not inside or not 0 < abs(step) <= MOST_ELEMENTS or start > MOST_ELEMENTS:
            return False
    return True


def _embed(x: Shape, *, spans: Any, shape: Shape) -> bool:
    if not (_is_shape(shape) and _slice(shape, spans=spans) and len(shape) == len(spans) <= len(x)):
        return False
    return trailing(x, len(spans)) == tuple(count for _, count, _ in spans)


def _overlay(*parts: Shape, spans: Any, shape: Shape) -> bool:
    fitting = [_embed(part, spans=own, shape=shape) for part, own in zip(parts, spans, strict=True)]
    return all(fitting) and len(set(map(len, parts))) == 1


def _concatenate(*parts: Shape, axis: int, starts: Shape) -> bool:
    return (
        _are_axes(parts[0], (axis,))
        and len({(len(part), trailing(part, -axis - 1)) for part in parts}) == 1
        and _are_whole(starts)
        and starts == tuple(accumulate((part[axis] for part in parts[:-1]), initial=0))
    )


def _gather(x: Shape, indices: Shape, *, distinct: bool) -> bool:
    return type(distinct) is bool and len(x) == len(indices) >= 1 and (x[-1] > 0 or not math.prod(indices))


def _scatter(x: Shape, indices: Shape, *, size: int, distinct: bool) -> bool:
    return (
        _is_shape((size,)) and _gather((*x[:-1], size), indices, distinct=distinct) and x[-1:] == indices[-1:]
    )


def _contract(a: Shape, b: Shape, *, subscripts: Any) -> bool:
    left, right, result = subscripts
    return (
        all(_are_whole(labels) and len(set(labels)) == len(labels) for labels in subscripts)
        and (len(left), len(right)) == (len(a), len(b))
        and all(label >= 0 and uses > 1 for label, uses in Counter(left + right + result).items())
    )


def _derivative(expression: Shape, y: Shape, *others: Shape, method: str, **options: Any) -> bool:
    if options != ({"cross_terms": bool(options.get("cross_terms"))} if method == "second" else {}):
        return False
    if method in ("grad", "second"):
        return others == (expression,) and math.prod(y) == 1
    if method == "jacobian":
        return len(others) == 1 and expression == y + others[0]
    if method == "jvp":
        half = len(others) // 2
        return expression == y and others[:half] == others[half:]
    return method in ("unused", "contribution") and not others


RULES: dict[str, Callable[..., bool]] = {
    "reshape": _reshape,
    "transpose": lambda x, *, axes: len(axes) <= len(x) and _are_axes(trailing(x, len(axes)), axes),
    "broadcast": _broadcast,
    "slice": _slice,
    "embed": _embed,
    "overlay": _overlay,
    "concatenate": _concatenate,
    "gather": _gather,
    "scatter": _scatter,
    "last_writer": lambda targets, *, size: bool(targets) and _is_shape((size,)),
    "sum": lambda x, *, axes: _are_axes(x, axes),
    "largest": lambda x, *, axes: _are_axes(x, axes) and all(x[axis] for axis in axes),
    **dict.fromkeys(("cumsum", "argsort"), lambda x, *, axis: _are_axes(x, (axis,))),
    "searchsorted": lambda edges, x, *, side: len(edges) == len(x) >= 1 and side in ("left", "right"),
    **dict.fromkeys(("contract", "chain_contract"), _contract),
    **dict.fromkeys(("inv", "cofactors", "det", "det_sign", "logabsdet", "cholesky"), _is_square),
    "diagonalised": _is_square,
    "solve_columns": lambda a, b, /: _is_square(a) and len(a) == len(b) and a[-1] == b[-2],
    "total": lambda x, /: True,
    "row_sum": lambda *shapes: len(shapes) in (2, 3),
    "rows_of_both": lambda a, b, /: True,
    "derivative": _derivative,
    "keeping": lambda *shapes: True,
    "probe": lambda x, /: True,
    "stop_gradient": lambda x, /: True,
    "differentiated_as": lambda value, model, /: value == model,
}
"""From the operands' shapes and the settings to whether they agree. A primitive without a rule is refused."""
