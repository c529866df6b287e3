"""Holding the engine, and users' own operations, against numerical differences."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from graphnn.checking import words
from graphnn.checking.kinks import find_kink
from graphnn.checking.points import Point, Points
from graphnn.checking.report import Diagnosis, Finding
from graphnn.checking.truth import Truth, derive
from graphnn.checking.variations import JOLT, Variations
from graphnn.graph import Array, Graph, Node, Nodes, Parameter, upstream
from graphnn.graph.walk import with_definition
from graphnn.ops import reductions
from graphnn.ops.kinds import Elementwise
from graphnn.show.text import number, printable

_POINTS = 3
_MOST_ELEMENTS = 200
_MOST_WORK = 100_000_000
"""How many numbers may be computed at one point. Fewer elements are tried in a graph that needs more."""
_STEPS = 24
_MOST_TRIES = 8


class Estimate(NamedTuple):
    slope: float
    error: float


class Comparison(NamedTuple):
    place: tuple[int, ...]
    engine: float
    numerical: Estimate
    rounding: float

    @property
    def gap(self) -> float:
        return abs(self.engine - self.numerical.slope)

    @property
    def agrees(self) -> bool:
        return self.gap <= self.numerical.error + self.rounding + 1e-8 * abs(self.numerical.slope)


def _steps(x: float) -> Array:
    """Rising powers of two. A function may vary on the scale of x or of 1, so they span both."""
    size = np.log2(abs(x)) if x and np.isfinite(x) else 0.0
    exponents = np.linspace(max(min(size, 0) - 32, size - 48, -1000), max(size, 0) - 2, _STEPS)
    steps: Array = 2.0 ** np.unique(np.round(exponents))
    return steps


def _estimate(x: float, steps: Array, values: Array, noise: float) -> Estimate:
    """From the values at x ∓ step and x ∓ 2·step: the best of the steps that agree with all smaller ones.

    Small steps drown in rounding. Large ones may look exact and yet have stepped over what matters.
    """
    near, far = (values[:, 1] - values[:, 0]) / (2 * steps), (values[:, 3] - values[:, 2]) / (4 * steps)
    slopes = near + (near - far) / 3  # Richardson's extrapolation
    errors = 2 * abs(near - far) + (noise + JOLT * (abs(values).max(axis=1) + abs(x * near))) / steps
    best, low, high = Estimate(np.nan, np.inf), -np.inf, np.inf
    for slope, error in zip(slopes, errors, strict=True):
        low, high = max(low, slope - error), min(high, slope + error)
        if low > high or not np.isfinite(error):
            break
        if error < best.error:
            best = Estimate(float(slope), float(error))
    return best


def _compare(truth: Truth, below: Variations, node: Node, point: Point, most: int) -> Iterator[Comparison]:
    """`below` computes the derivative one order lower, whose differences should give the truth."""
    true, value, noise = truth.value(node, point), point.feed[node], below.rounding()
    rounding = truth.rounding(node, point)
    chosen = np.sort(np.random.default_rng(0).permutation(true.size)[:most])
    places = [tuple(map(int, np.unravel_index(flat, true.shape))) for flat in chosen]
    own = [place[true.ndim - value.ndim :] for place in places]

    def nudges() -> Iterator[dict[Node, Array]]:
        for element in own:
            for amount in np.outer(_steps(value[element]), (-1, 1, -2, 2)).flat:
                moved = np.zeros(value.shape)
                moved[element] = amount
                yield {node: moved}

    results = below.nudged(nudges())
    for place, element in zip(places, own, strict=True):
        steps, seen = _steps(value[element]), place[: noise.ndim]
        values = np.array([result[seen] for [result] in islice(results, 4 * len(steps))]).reshape(-1, 4)
        estimate = _estimate(value[element], steps, values, noise[seen])
        yield Comparison(place, float(true[place]), estimate, float(rounding[place]))


def check_numerically(y: Node, graph: Graph, points: Points, order: int) -> list[Finding]:
    """A finding for each input and parameter. An array y is checked through a random weighted sum."""
    leaves = [node for node in (*graph.inputs, *graph.parameters) if node.dtype is float]
    if not leaves:
        raise ValueError(f"{y.label} has no inputs or parameters, so there is no derivative to check.")
    if y.shape:
        weighted = reductions.sum(y * np.random.default_rng(0).uniform(0.5, 1.5, y.shape) ** (y.size > 1))
        y = weighted.named(y.name) if y.name else weighted
    tried = [*filter(None, [points.given]), *islice(points.others(), _POINTS - bool(points.given))]
    truths = [Truth(y, leaves, k) for k in range(1, order + 1)]
    lower = [dict(zip(leaves, derive(y, leaves, k), strict=True)) for k in range(order)]
    return [_finding(truths, [below[node] for below in lower], node, tried, len(leaves)) for node in leaves]


def _finding(
    truths: Sequence[Truth], lower: Sequence[Node], node: Node, tried: list[Point], share: int
) -> Finding:
    """Each order in turn, since differences of a wrong gradient prove nothing."""
    y = truths[0].y
    for truth, below in zip(truths, lower, strict=True):
        title = words.slope(y, node, truth.order)
        if tried[0].given and (kink := find_kink(truth, node, tried[0])):
            details = [kink.text, "graphnn's value there is a convention. Check it at another point."]
            return Finding(node, False, f"{title} does not exist at this point.", details)
        compared: list[Comparison] = []
        for point in tried:
            run = Variations([below], point.feed, stable=True)
            most = int(np.clip(_MOST_WORK // (4 * _STEPS * max(run.work, 1) * share), 2, _MOST_ELEMENTS))
            here = list(_compare(truth, run, node, point, most))
            if not point.given:  # a random point may be at the edge of the domain
                here = [c for c in here if np.isfinite(c.numerical.error)]
            if wrong := [c for c in here if not (c.agrees and np.isfinite(c.numerical.error))]:
                return _disagreement(truth, node, point, max(wrong, key=lambda c: c.gap))
            compared += here
    true = truths[-1].value(node, tried[0])
    sampled = f", on {most:,} of its {true.size:,} elements" if most < true.size else ""
    verdict = (
        f"{title} agrees with numerical differences at {len(tried)} point{'s' * (len(tried) > 1)}{sampled}."
    )
    faint = [c for c in compared if 0 < abs(c.engine) < c.numerical.error and abs(c.engine) > c.rounding]
    details = [f"{len(faint):,} of the {len(compared):,} slopes were too small for differences to see."]
    return Finding(node, True, verdict, details if faint else [], expected=true)


def _disagreement(truth: Truth, node: Node, point: Point, worst: Comparison) -> Finding:
    title, (slope, error) = words.slope(truth.y, node, truth.order), worst.numerical
    finding = Finding(node, False, f"{title} disagrees with numerical differences.")
    finding.expected = truth.value(node, point)
    where = [words.values(point.feed) or "a random point" * (not point.given)]
    where += [f"for {words.element(node, worst.place)}"] * bool(worst.place)
    if not np.isfinite(error):
        finding.verdict = f"{title} could not be checked."
        finding.details = [
            f"{words.subject(truth.y)} is not finite on both sides of this point. Try another."
        ]
        return finding
    digits = words.digits_to_tell_apart(worst.engine, slope)
    finding.details = [
        f"At {', '.join(filter(None, where))}:".replace("At for", "For"),
        f"graphnn      {number(worst.engine, digits)}",
        f"differences  {number(slope, digits)} ± {number(error, 1)}",
    ]
    finding.diagnoses = list(islice(_wrong_partials(truth.derivative[node], point), 3))
    if not finding.diagnoses:
        finding.details.append("Each elementwise rule holds by itself. Does the function jump at this point?")
    return finding


def _wrong_partials(derivative: Node, point: Point) -> Iterator[Diagnosis]:
    """Try each elementwise operation's partials by themselves, at the operands that it has here."""
    run = Variations([derivative], point.feed)
    tries: Counter[Elementwise] = Counter()
    for node in upstream([derivative], with_definition):
        op = node.op
        if isinstance(op, Elementwise) and op.partials and tries[op] < _MOST_TRIES:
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
        truth, below = Truth(alone, operands, 1), Variations([alone], point.feed)
        for position, operand in enumerate(operands):
            [comparison] = _compare(truth, below, operand, point, 1)
            if comparison.gap > 0 and not comparison.agrees and not find_kink(truth, operand, point):
                which = f" for operand {position + 1}" * (len(operands) > 1)
                yield Diagnosis(
                    "wrong partial",
                    f"The partial of {printable(op.name)}{which} is wrong: at "
                    f"{', '.join(number(value, 6) for value in values)} it gives {number(comparison.engine, 6)}, "
                    f"but the value changes at the rate {number(comparison.numerical.slope, 6)}.",
                    Nodes([node]),
                )
