"""Finding the elementwise operation whose declaration is wrong."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from graphnn.checking.differences import compare
from graphnn.checking.points import Point
from graphnn.checking.report import Diagnosis, Finding
from graphnn.checking.truth import Truth
from graphnn.checking.variations import Variations
from graphnn.graph import Node, Nodes, Parameter, upstream
from graphnn.graph.pickling import is_built_in
from graphnn.graph.walk import with_definition
from graphnn.ops.arrange import broadcast_to
from graphnn.ops.kinds import Elementwise
from graphnn.show.text import number, printable

_MOST_TRIES = 8
"""So many nodes of each operation are tried, and so many elements of each."""


def wrong_lowerings(y: Node, points: Sequence[Point]) -> Iterator[Finding]:
    """A user's `lowered` form is what machine code runs, so it must equal `value`."""
    own = {
        node.op: node
        for node in upstream([y], with_definition)
        if isinstance(node.op, Elementwise) and not is_built_in(node.op)
    }
    for op, node in own.items():
        if op.lowered is None:
            continue
        lowered = broadcast_to(op.lowered(*node.predecessors), node.shape)
        for run in (Variations([node, lowered], point.feed) for point in points):
            value, other = np.broadcast_arrays(run.value(node), run.value(lowered))
            differs = ~np.isclose(other, value, 1e-9, run.rounding(lowered), equal_nan=True)
            if differs.any():
                verdict = f"The lowered form of {printable(op.name)} differs from its value."
                details = [f"It gives {number(other[differs][0], 10)} for {number(value[differs][0], 10)}."]
                yield Finding(node, False, verdict, details)
                break


def wrong_partials(derivative: Node, point: Point) -> Iterator[Diagnosis]:
    """Try each elementwise operation's partials by themselves, at the operands that it has here."""
    run = Variations([derivative], point.feed)
    tries: Counter[Elementwise] = Counter()
    for node in upstream([derivative], with_definition):
        op = node.op
        if node not in run or not isinstance(op, Elementwise):
            continue
        if (op.partials or not is_built_in(op)) and tries[op] < _MOST_TRIES:
            tries[op] += 1
            found = next(_wrong_partial(node, op, run), None)
            if found is not None:
                tries[op] = _MOST_TRIES
                yield found


def _wrong_partial(node: Node, op: Elementwise, run: Variations) -> Iterator[Diagnosis]:
    shape = run.value(node).shape
    columns = []
    for operand in node.predecessors:
        value = run.value(operand)
        rows = value.shape[: value.ndim - operand.ndim]
        padded = value.reshape(rows + (1,) * (node.ndim - operand.ndim) + operand.shape)
        columns.append(np.broadcast_to(padded, shape).flat[:_MOST_TRIES])
    for values in zip(*columns, strict=True):
        operands = [Parameter("operand", value) for value in values]
        alone = op.link(*operands)
        point = Point({operand: np.asarray(operand.value) for operand in operands})
        truth = Truth(alone, operands, 1)
        for position, (operand, compared) in enumerate(compare(truth, point).items()):
            comparison = next((c for c in compared if c.is_finite and not c.agrees), None)
            if comparison and not truth.kink(operand, point):
                which = f" for operand {position + 1}" * (len(operands) > 1)
                yield Diagnosis(
                    "wrong partial",
                    f"The partial of {printable(op.name)}{which} is wrong: at "
                    f"{', '.join(number(value, 6) for value in values)} it gives {number(comparison.engine, 6)}, "
                    f"but the value changes at the rate {number(comparison.numerical.slope, 6)}.",
                    Nodes([node]),
                )
